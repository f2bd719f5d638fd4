"""Wrappers for any gymnasium vector env.

They work in all three autoreset modes, with `reset_mask` and with `send` and `recv`. They
transform `final_obs` too, and add their own state to snapshots.
"""

from paceline.wrappers._base import Wrapper
from paceline.wrappers._conversion import NumpyToJax, NumpyToTorch
from paceline.wrappers._episodes import ClipReward, RecordEpisodeStatistics
from paceline.wrappers._flat import ContinuousObservation, FlattenAction, FlattenObservation
from paceline.wrappers._frame_stack import FrameStackObservation
from paceline.wrappers._normalize import NormalizeObservation, NormalizeReward
from paceline.wrappers._time_limit import TimeLimit
from paceline.wrappers._world_model import DiscountInfo, ImageObservation, OneHotAction

__all__ = [
    "ClipReward",
    "ContinuousObservation",
    "DiscountInfo",
    "FlattenAction",
    "FlattenObservation",
    "FrameStackObservation",
    "ImageObservation",
    "NormalizeObservation",
    "NormalizeReward",
    "NumpyToJax",
    "NumpyToTorch",
    "OneHotAction",
    "RecordEpisodeStatistics",
    "TimeLimit",
    "Wrapper",
]
