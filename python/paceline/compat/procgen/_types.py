"""gym3's base classes and types if it is installed, and otherwise look-alikes."""

from types import SimpleNamespace
from typing import TYPE_CHECKING

try:
    from gym3 import Env, ToBaselinesVecEnv
    from gym3.types import DictType, Discrete, TensorType
except ImportError:
    if not TYPE_CHECKING:
        Env = ToBaselinesVecEnv = object
        DictType, Discrete, TensorType = dict, SimpleNamespace, SimpleNamespace

__all__ = ["DictType", "Discrete", "Env", "TensorType", "ToBaselinesVecEnv"]
