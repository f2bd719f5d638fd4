"""The installed libraries' own envs, wrappers and pools, under the names that they have today."""

import inspect
import pkgutil
import types
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from paceline._versions import (
    ATARI_ENTRY_POINTS,
    BEFORE_1_0,
    GYMNASIUM,
    AutoresetMode,
    release,
)


def sync_pool(factories: Sequence[Callable[[], Any]], mode: AutoresetMode) -> Any:
    """Gymnasium's `SyncVectorEnv`. Before 1.1 it has only one autoreset mode."""
    if GYMNASIUM >= (1, 1):
        return gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode)
    if mode is not (AutoresetMode.SAME_STEP if BEFORE_1_0 else AutoresetMode.NEXT_STEP):
        raise ValueError(
            f"gymnasium {gymnasium.__version__} has no autoreset_mode, so there is no reference"
        )
    return gymnasium.vector.SyncVectorEnv(factories)


def atari_env(keywords: dict[str, Any], defaults: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class of gymnasium's Atari envs, and those of `keywords` that it takes."""
    import ale_py

    is_ale_pys = release(ale_py.__version__) >= (0, 9)
    kind = pkgutil.resolve_name(ATARI_ENTRY_POINTS[0 if is_ale_pys else 1])
    absent = keywords.keys() - inspect.signature(kind.__init__).parameters.keys()
    for name in sorted(name for name in absent if keywords[name] != defaults[name]):
        raise ValueError(f"ale-py {ale_py.__version__} has no {name}, so there is no reference")
    return kind, {name: value for name, value in keywords.items() if name not in absent}


def _old_wrappers() -> Any:
    """Most of the wrappers of 1.0 were there already, as experimental ones."""
    stable: Any = gymnasium.wrappers
    coming: Any = gymnasium.experimental.wrappers  # type: ignore[attr-defined]

    def stacked(env: Any, stack_size: int, padding_type: str = "reset") -> Any:
        is_zero = padding_type == "zero"
        return (coming.FrameStackObservationV0 if is_zero else stable.FrameStack)(env, stack_size)

    return types.SimpleNamespace(
        AtariPreprocessing=stable.AtariPreprocessing,
        ClipReward=coming.ClipRewardV0,
        FrameStackObservation=stacked,
        GrayscaleObservation=coming.GrayscaleObservationV0,
        ReshapeObservation=coming.ReshapeObservationV0,
        ResizeObservation=stable.ResizeObservation,
        TimeLimit=stable.TimeLimit,
        TransformObservation=coming.LambdaObservationV0,
    )


wrappers: Any = _old_wrappers() if BEFORE_1_0 else gymnasium.wrappers
