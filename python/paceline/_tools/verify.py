"""Stepping a native env beside its reference, to find where they first differ."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from paceline._make import ids as _ids
from paceline._make.registry import make_vec
from paceline._tools.families import TOOLS
from paceline._vector.options import POOL_KEYWORDS


def verify(
    env_id: str, *, num_envs: int = 2, steps: int = 500, seed: int = 0, **kwargs: Any
) -> str | None:
    """Describe the first difference from the reference under random play, if there is one."""
    family, spec = _ids.require_native(env_id)
    for name in ("batch_size", "reset_pool"):
        if name in kwargs:
            raise ValueError(f"the reference has no {name}, so there is nothing to compare with")
    with contextlib.ExitStack() as stack:
        ours = make_vec(env_id, num_envs, **kwargs)
        stack.callback(ours.close)
        for name in POOL_KEYWORDS:
            kwargs.pop(name, None)
        mode = ours.metadata["autoreset_mode"]
        theirs = TOOLS[family.name].reference(spec, num_envs, mode, kwargs)
        stack.callback(theirs.close)
        return first_difference(ours, theirs, steps, seed, TOOLS[family.name].tolerance)


def first_difference(
    ours: VectorEnv, theirs: VectorEnv, steps: int, seed: int, tolerance: float = 0.0
) -> str | None:
    for name in ("single_observation_space", "single_action_space"):
        if getattr(ours, name) != getattr(theirs, name):
            return f"{name} is {getattr(ours, name)}, and the reference's {getattr(theirs, name)}"
    for moment, names, mine, reference in _play(ours, theirs, steps, seed):
        for name, a, b in zip(names, mine, reference, strict=True):
            for text in differences(name, a, b, tolerance):
                return f"{moment}: {text}"
    return None


def _play(
    ours: VectorEnv, theirs: VectorEnv, steps: int, seed: int
) -> Iterator[tuple[str, tuple[str, ...], Any, Any]]:
    yield "reset", ("observation", "info"), ours.reset(seed=seed), theirs.reset(seed=seed)
    ours.action_space.seed(seed)
    for step in range(1, steps + 1):
        actions = ours.action_space.sample()
        mine = ours.step(actions)
        names = ("observation", "reward", "terminated", "truncated", "info")
        yield f"step {step}", names, mine, theirs.step(actions)
        ended = mine[2] | mine[3]
        if ours.metadata["autoreset_mode"].value == "Disabled" and ended.any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)]
            yield f"reset after step {step}", ("observation", "info"), resets[0], resets[1]


def differences(name: str, ours: Any, theirs: Any, tolerance: float = 0.0) -> Iterator[str]:
    """How a batched value differs from the reference's. Our infos may have more keys."""
    if isinstance(theirs, dict):
        for key, value in theirs.items():
            if key == "final_obs":
                # ALE's vector env leaves arbitrary bytes in the rows of envs that did not end.
                for env in np.flatnonzero(ours.get("_final_obs", [])):
                    label = f"{name}['final_obs'] of env {env}"
                    yield from _array_differences(label, ours[key][env], value[env], tolerance)
            elif key not in ours:
                yield f"{name} lacks {key!r}"
            elif isinstance(value, np.ndarray) and (mask := f"_{key.lstrip('_')}") in theirs:
                kept = theirs[mask]
                yield from differences(f"{name}[{key!r}]", ours[key][kept], value[kept], tolerance)
            else:
                yield from differences(f"{name}[{key!r}]", ours[key], value, tolerance)
    elif name == "reward":
        yield from _array_differences(name, ours, np.asarray(theirs, np.float64), tolerance)
    else:
        yield from _array_differences(name, ours, theirs, tolerance)


def _array_differences(name: str, ours: Any, theirs: Any, tolerance: float) -> Iterator[str]:
    a, b = np.asarray(ours), np.asarray(theirs)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        yield f"{name} is {a.dtype}{list(a.shape)}, and the reference's {b.dtype}{list(b.shape)}"
        return
    wrong = ~(np.abs(a - b) <= tolerance) if a.dtype.kind == "f" else a != b
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        yield (
            f"{name} at index {list(at)} is {a[at]}, and the reference's {b[at]} "
            f"({wrong.sum()} of {wrong.size} values differ)"
        )
