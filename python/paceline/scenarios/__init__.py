"""Sequences of tasks for continual learning."""

from paceline.scenarios._generators import atari_scenario, gym_scenario
from paceline.scenarios._streams import Experience, Scenario

__all__ = ["Experience", "Scenario", "atari_scenario", "gym_scenario"]
