"""What differs between the versions of the libraries that paceline runs beside.

The rest of the package is written for gymnasium 1.1 and later. It takes from here whatever an
earlier release lacks, or keeps somewhere else.
"""

import enum
import functools
import importlib
import math
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np


def release(version: str) -> tuple[int, ...]:
    """The major and minor number: (0, 29) for "0.29.1"."""
    return tuple(int(part) for part in version.split(".")[:2])


GYMNASIUM = release(gymnasium.__version__)
#: Before 1.0, wrappers forward attributes, and vector envs reset in the step that ends an episode.
BEFORE_1_0 = GYMNASIUM < (1, 0)
#: Before numpy 2, arithmetic on a `float32` scalar and a Python number gives a `float64`.
NUMPY_1 = release(np.__version__) < (2, 0)

#: The `autoreset_mode` of gymnasium 0.29's vector envs: "SameStep", with that release's infos.
SAME_STEP_0_29 = "SameStep0.29"
#: What the installed gymnasium's vector envs do.
DEFAULT_AUTORESET_MODE = SAME_STEP_0_29 if BEFORE_1_0 else "NextStep"

#: The attribute in which `TransformObservation` and `TransformReward` keep their function.
TRANSFORM_FUNCTION = "f" if BEFORE_1_0 else "func"

#: Until ale-py 0.9, shimmy had its env for gymnasium.
ATARI_ENTRY_POINTS = ("ale_py.env:AtariEnv", "shimmy.atari_env:AtariEnv")

if TYPE_CHECKING or GYMNASIUM >= (1, 1):
    from gymnasium.vector import AutoresetMode
else:

    class AutoresetMode(enum.Enum):
        """When a vector env resets an env whose episode has ended."""

        NEXT_STEP = "NextStep"
        SAME_STEP = "SameStep"
        DISABLED = "Disabled"


if TYPE_CHECKING or not BEFORE_1_0:
    from gymnasium.spaces.utils import is_space_dtype_shape_equiv
    from gymnasium.vector import VectorEnv as VectorEnvBase
    from gymnasium.vector import VectorWrapper
    from gymnasium.vector.utils import batch_differing_spaces
    from gymnasium.wrappers.utils import RunningMeanStd, create_zero_array

    #: The bases of all that can wrap a vector env.
    VECTOR_WRAPPERS: Any = (VectorWrapper,)
else:
    from gymnasium.experimental.wrappers.utils import RunningMeanStd, create_zero_array

    from paceline._versions.backports import (
        VectorEnvBase,
        VectorWrapper,
        batch_differing_spaces,
        is_space_dtype_shape_equiv,
    )

    VECTOR_WRAPPERS = (
        VectorWrapper,
        gymnasium.Wrapper,
        gymnasium.vector.VectorEnvWrapper,
        gymnasium.experimental.vector.VectorWrapper,
    )

#: Gymnasium's wrappers of whole batches. Before 1.0 the plain wrappers did that job too.
vector_wrappers: Any = importlib.import_module(
    "gymnasium.wrappers" if BEFORE_1_0 else "gymnasium.wrappers.vector"
)
DictInfoToList: type = getattr(
    vector_wrappers, "VectorListInfo" if BEFORE_1_0 else "DictInfoToList"
)

__all__ = [
    "ATARI_ENTRY_POINTS",
    "BEFORE_1_0",
    "DEFAULT_AUTORESET_MODE",
    "GYMNASIUM",
    "NUMPY_1",
    "SAME_STEP_0_29",
    "TRANSFORM_FUNCTION",
    "VECTOR_WRAPPERS",
    "AutoresetMode",
    "DictInfoToList",
    "RunningMeanStd",
    "VectorEnvBase",
    "VectorWrapper",
    "batch_differing_spaces",
    "create_zero_array",
    "get_wrapper_attr",
    "has_wrapper_attr",
    "is_space_dtype_shape_equiv",
    "numpy_has_system_sines",
    "release",
    "set_wrapper_attr",
    "start_of",
    "vector_wrappers",
]


@functools.cache
def numpy_has_system_sines() -> bool:
    """Some builds of numpy have sines of their own, whose last bit differs from the system's."""
    angles = np.linspace(-20, 20, 1001)
    pairs = ((math.sin, np.sin), (math.cos, np.cos))
    return all(list(map(ours, angles)) == theirs(angles).tolist() for ours, theirs in pairs)


def start_of(space: Any) -> Any:
    """The least value of a Discrete or MultiDiscrete. Gymnasium 0.28's MultiDiscrete has none."""
    return space.start if hasattr(space, "start") else np.zeros_like(space.nvec)


def _searches_wrappers(env: Any) -> bool:
    """False for the envs of gym and of gymnasium before 1.0, whose wrappers forward attributes."""
    return hasattr(type(env), "set_wrapper_attr")


def get_wrapper_attr(env: Any, name: str) -> Any:
    """Read an attribute as the vector envs of `env`'s own library do."""
    return env.get_wrapper_attr(name) if _searches_wrappers(env) else getattr(env, name)


def set_wrapper_attr(env: Any, name: str, value: Any) -> None:
    """Write an attribute as the vector envs of `env`'s own library do."""
    if _searches_wrappers(env):
        env.set_wrapper_attr(name, value)
    else:
        setattr(env, name, value)


def has_wrapper_attr(env: Any, name: str) -> bool:
    """Whether any layer of `env` has the attribute."""
    if _searches_wrappers(env):
        return env.has_wrapper_attr(name)
    # `hasattr` on a wrapper of gymnasium 0.29 prints a warning.
    while env is not env.unwrapped:
        if name in dir(env):
            return True
        env = env.env
    return hasattr(env, name)
