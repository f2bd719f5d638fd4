"""Stepping a native env beside its reference, to find where they first differ."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from paceline._families.tools import TOOLS
from paceline._make import ids as _ids
from paceline._make.registry import make_vec
from paceline._tools import keywords
from paceline._vector.foreign import capabilities_of
from paceline._vector.options import PoolOptions
from paceline._versions import BEFORE_1_0, SAME_STEP_0_29, AutoresetMode


def verify(
    env_id: str, *, num_envs: int = 2, steps: int = 500, seed: int = 0, **kwargs: Any
) -> str | None:
    """Describe the first difference from the reference under random play, if there is one."""
    family, spec = _ids.require_native(env_id)
    kwargs, options = keywords.split(kwargs)
    if "num_workers" in kwargs:
        options["num_workers"] = kwargs.pop("num_workers")
    check_options(options, num_envs)
    tools = TOOLS[family.name]
    with contextlib.closing(make_vec(env_id, num_envs, "native", options, **kwargs)) as ours:
        mode = ours.metadata["autoreset_mode"]
        kwargs = family.python_keywords(kwargs)
        with contextlib.closing(tools.reference(spec, num_envs, mode, kwargs)) as theirs:
            difference = first_difference(ours, theirs, steps, seed, tools.tolerance)
    if difference and (why := tools.why_different(spec, kwargs)):
        return f"{difference}. That is to be expected: {why}."
    return difference


def check_options(options: dict[str, Any], num_envs: int) -> None:
    for name, no_effect in (("batch_size", num_envs), ("reset_pool", 0)):
        if options.get(name) not in (None, no_effect):
            raise ValueError(f"the reference has no {name}, so there is nothing to compare with")
    parsed = PoolOptions.parse({"autoreset_mode": options.get("autoreset_mode")}, num_envs)
    if parsed.autoreset_mode is AutoresetMode.SAME_STEP and parsed.flat_infos != BEFORE_1_0:
        own = SAME_STEP_0_29 if BEFORE_1_0 else "SameStep"
        raise ValueError(f"the installed gymnasium's same-step autoreset_mode is {own}")


def first_difference(
    ours: VectorEnv, theirs: VectorEnv, steps: int, seed: int, tolerance: float = 0.0
) -> str | None:
    for name in ("single_observation_space", "single_action_space"):
        if getattr(ours, name) != getattr(theirs, name):
            return f"{name} is {getattr(ours, name)}, and the reference's {getattr(theirs, name)}"
    for moment, names, mine, reference in _play(ours, theirs, steps, seed):
        ended = reference[2] | reference[3] if "terminated" in names else None
        if ended is not None and capabilities_of(ours).signals_life_loss:
            # A flag may then stand for a lost life, which has no final observation.
            ended = ended & mine[4].get("_final_obs", False)
        for name, a, b in zip(names, mine, reference, strict=True):
            for text in differences(name, a, b, tolerance, ended):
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


def differences(
    name: str, ours: Any, theirs: Any, tolerance: float = 0.0, ended: Any = None
) -> Iterator[str]:
    """How a batched value differs from the reference's.

    Our infos may have more entries, such as `lives` after a reset where SB3's wrappers return
    nothing. A final observation, though, must be there exactly where the reference has one.

    `ended` marks the envs whose episode has just ended, for a reference that does not mark its
    final observations. Without either mark, ours is taken.
    """
    if isinstance(ours, dict) != isinstance(theirs, dict):
        yield f"{name} is {type(ours).__name__}, and the reference's {type(theirs).__name__}"
    elif isinstance(theirs, dict):
        yield from _info_differences(name, ours, theirs, tolerance, ended)
    elif name == "reward":
        yield from _array_differences(name, ours, np.asarray(theirs, np.float64), tolerance)
    else:
        yield from _array_differences(name, ours, theirs, tolerance)


def _info_differences(
    name: str, ours: dict[str, Any], theirs: dict[str, Any], tolerance: float, ended: Any
) -> Iterator[str]:
    if "final_obs" in ours and "final_obs" not in theirs:
        yield f"{name} has 'final_obs', and the reference's has not"
    for key, value in theirs.items():
        label, mask = f"{name}[{key!r}]", f"_{key.lstrip('_')}"
        if key == "final_obs" and ended is not None and not ended.any() and key not in ours:
            continue
        if key not in ours:
            yield f"{name} lacks {key!r}"
        elif _is_wall_time(key, theirs):
            continue
        elif key == "final_obs":
            # ALE's vector env leaves arbitrary bytes in the rows of envs that did not end.
            marked = ours.get(mask, np.ones(len(value), bool))
            expected = theirs.get(mask, marked if ended is None else ended)
            yield from _array_differences(f"{name}[{mask!r}]", marked, expected, 0)
            for env in np.flatnonzero(expected):
                pair = ours[key][env], value[env]
                yield from differences(f"{label} of env {env}", *pair, tolerance)
        elif isinstance(value, dict):
            yield from differences(label, ours[key], value, tolerance)
        else:
            # A reference without a mask has the value for every env.
            kept = theirs.get(mask, slice(None))
            if not np.all(ours.get(mask, np.ones(len(value), bool))[kept]):
                yield f"{label} is marked as absent for an env that has it in the reference"
            yield from differences(label, ours[key][kept], value[kept], tolerance)


def _is_wall_time(key: str, info: dict[str, Any]) -> bool:
    return key == "t" and {"r", "l"} <= info.keys()


def _array_differences(name: str, ours: Any, theirs: Any, tolerance: float) -> Iterator[str]:
    """Before gymnasium 1.0, an array of objects may hold each env's own info or observation."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in (key for key in theirs if not _is_wall_time(key, theirs)):
            yield from _array_differences(f"{name}[{key!r}]", ours.get(key), theirs[key], tolerance)
        return
    a, b = np.asarray(ours), np.asarray(theirs)
    if a.dtype == b.dtype == object and a.shape == b.shape != ():
        for index, pair in enumerate(zip(a, b, strict=True)):
            yield from _array_differences(f"{name}[{index}]", *pair, tolerance)
        return
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        yield f"{name} is {a.dtype}{list(a.shape)}, and the reference's {b.dtype}{list(b.shape)}"
        return
    wrong = ~np.isclose(a, b, 0, tolerance, equal_nan=True) if a.dtype.kind == "f" else a != b
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        yield (
            f"{name} at index {list(at)} is {a[at]}, and the reference's {b[at]} "
            f"({wrong.sum()} of {wrong.size} values differ)"
        )
