"""A vector env around a simulator that is batched already."""

from paceline._simulator.env import SimulatorVectorEnv

__all__ = ["SimulatorVectorEnv"]
