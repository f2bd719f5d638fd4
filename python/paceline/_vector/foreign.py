"""Asking any gymnasium vector env, ours or not and under any wrappers, how it behaves."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from paceline._vector import arguments
from paceline._vector.backend import Capabilities
from paceline._versions import (
    BEFORE_1_0,
    DEFAULT_AUTORESET_MODE,
    GYMNASIUM,
    VECTOR_WRAPPERS,
    AutoresetMode,
)


def layers(env: Any) -> Iterator[Any]:
    """`env` and what it wraps, outermost first."""
    yield env
    if isinstance(env, VECTOR_WRAPPERS):
        yield from layers(env.env)


def autoreset_mode_of(env: Any) -> AutoresetMode:
    # The attribute comes first because some envs share one `metadata` between instances.
    mode = vars(env).get("autoreset_mode") or getattr(env.unwrapped, "autoreset_mode", None)
    default = env.metadata.get("autoreset_mode", DEFAULT_AUTORESET_MODE)
    return arguments.autoreset_mode(mode or default)


def has_flat_infos(env: Any) -> bool:
    """Whether the infos are laid out as in gymnasium 0.29."""
    undeclared = BEFORE_1_0 and "autoreset_mode" not in env.metadata
    return getattr(env.unwrapped, "_flat_infos", undeclared)


def batch_size_of(env: Any) -> int:
    return getattr(env.unwrapped, "batch_size", None) or env.num_envs


def capabilities_of(env: Any) -> Capabilities:
    """What the innermost env declares, or, if it is not one of ours, what it seems to offer."""
    base = env.unwrapped
    if isinstance(declared := getattr(base, "capabilities", None), Capabilities):
        return declared
    return Capabilities(send_recv=hasattr(base, "async_reset"), snapshots=hasattr(base, "snapshot"))


def check_life_loss(env: Any, owner: str) -> None:
    """For code that takes the end of an episode to mean that a reset is due."""
    same_step = autoreset_mode_of(env) == AutoresetMode.SAME_STEP
    if capabilities_of(env).signals_life_loss and not same_step:
        raise ValueError(
            f"under life_loss_info=True, {owner} cannot tell a lost life from the end of a game. "
            'Pass autoreset_mode="SameStep", or use preprocessing="cleanrl".'
        )


def is_gymnasium_batch(env: Any) -> bool:
    """Whether `env` is one of gymnasium's own vector envs that ignore `reset_mask`."""
    package = "gymnasium.envs." if GYMNASIUM >= (1, 1) else "gymnasium."
    return type(env).__module__.startswith(package) and isinstance(env, VectorEnv)


def autoreset_flags(env: Any) -> str | None:
    """The attribute in which one of gymnasium's vector envs marks the envs to reset next."""
    if type(env) is gymnasium.vector.SyncVectorEnv:
        return "_autoreset_envs"
    return "prev_done" if is_gymnasium_batch(env) and hasattr(env, "prev_done") else None


def find_method(env: Any, name: str) -> Any:
    """A method of the outermost layer that has it. Gymnasium's wrappers forward none."""
    while not hasattr(env, name) and isinstance(env, VECTOR_WRAPPERS):
        env = env.env
    return getattr(env, name)
