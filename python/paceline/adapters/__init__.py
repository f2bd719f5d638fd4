"""Vector envs in the forms that trainers take. Each trainer's package is imported on use.

Any autoreset mode will do for paceline's envs. Same-step autoreset is the fastest, because the
other two need a second call to reset the envs that ended.
"""

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gymnasium.vector import VectorEnv

from paceline._vector import arguments

if TYPE_CHECKING:
    from paceline.adapters._sb3_factories import SB3VecEnv as SB3VecEnv
    from paceline.adapters._sb3_frame_stack import VecFrameStack as VecFrameStack

# The classes are public too, but `import *` must work without Stable-Baselines3.
__all__ = ["to_sb3", "to_skrl", "to_torchrl"]
_SB3_CLASSES = {"SB3VecEnv": "_sb3_factories", "VecFrameStack": "_sb3_frame_stack"}


def __getattr__(name: str) -> Any:
    if name not in _SB3_CLASSES:
        raise AttributeError(f"module 'paceline.adapters' has no attribute {name!r}")
    arguments.require("stable_baselines3", name, "stable-baselines3")
    return pkgutil.resolve_name(f"{__name__}.{_SB3_CLASSES[name]}:{name}")


def to_sb3(envs: VectorEnv) -> Any:
    """`envs` as a Stable-Baselines3 `VecEnv`.

    Example:
        >>> from stable_baselines3 import PPO
        >>> envs = paceline.make_vec("CartPole-v1", num_envs=8, autoreset_mode="SameStep")
        >>> model = PPO("MlpPolicy", paceline.adapters.to_sb3(envs), n_steps=8).learn(64)
    """
    arguments.require("stable_baselines3", "to_sb3", "stable-baselines3")
    from paceline.adapters._sb3 import SB3Adapter

    return SB3Adapter(envs)


def to_skrl(envs: VectorEnv, device: Any = None) -> Any:
    """`envs` as an env for skrl's torch trainers, in place of `wrap_env`.

    Args:
        envs: The vector env.
        device: Where the tensors go. The default is the env's own, or else skrl's.

    Returns:
        The skrl env.
    """
    arguments.require("skrl.envs.wrappers.torch", "to_skrl", "skrl torch")
    from paceline.adapters._skrl import SkrlEnv

    return SkrlEnv(envs, device)


def to_torchrl(envs: VectorEnv, device: Any = None, *, info_keys: Sequence[str] = ()) -> Any:
    """`envs` as a TorchRL `EnvBase` with `batch_size=[num_envs]`.

    If the envs record statistics, as an Atari pool is made to, the keys `("episode", "r")` and
    `("episode", "l")` hold a game's score and length on the step that ends it, and otherwise 0.

    Args:
        envs: The vector env.
        device: Where the tensors go. The default is the env's own, or else the CPU.
        info_keys: Infos to pass on beside the observation, each of them one number for an env.

    Returns:
        The TorchRL env.
    """
    arguments.require("torchrl", "to_torchrl", "torchrl")
    from paceline.adapters._torchrl import TorchRLEnv

    return TorchRLEnv(envs, device, info_keys)
