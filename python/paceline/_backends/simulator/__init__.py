"""A vector env around a simulator that is batched already."""

from paceline._backends.simulator.env import SimulatorVectorEnv

__all__ = ["SimulatorVectorEnv"]
