"""`make_vec` and `list_envs`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, VectorizeMode
from gymnasium.vector import VectorEnv

from paceline._backends.native.backend import NativeVectorEnv
from paceline._backends.native.build import EnvRequest, PoolOptions, check_memory
from paceline._backends.native.families import FAMILIES
from paceline._backends.native.families.base import POOL_KEYWORDS
from paceline._backends.python import make_python_vec
from paceline._backends.python.options import ENV_BYTES
from paceline._make import ids as _ids
from paceline._vector import arguments
from paceline._vector.memory import check_fits

Wrapper = Callable[[gymnasium.Env[Any, Any]], Any]
Wanted = tuple[str | EnvSpec, dict[str, Any]]

_MODES = [None, "native", "sync", "async", "vector_entry_point", "ray"]
_OWN_ARGUMENTS = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")


def list_envs(family: str | None = None) -> list[str]:
    """The ids of the native envs, or of one family: "atari", "procgen" or "classic_control"."""
    names = list(FAMILIES) if family is None else [arguments.choice("family", family, [*FAMILIES])]
    return [env_id for name in names for env_id in FAMILIES[name].specs()]


def make_vec(
    id: str | EnvSpec | Sequence[str | EnvSpec],
    num_envs: int = 1,
    vectorization_mode: VectorizeMode | str | None = None,
    vector_kwargs: dict[str, Any] | None = None,
    wrappers: Sequence[Wrapper] | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """Make a vector env, as `gymnasium.make_vec` does.

    Args:
        id: An env id or spec, or a list with one for each env.
        num_envs: How many envs to run. A list of ids or of `env_kwargs` implies it.
        vectorization_mode: "native" runs Rust envs on threads, "sync" runs Python envs in this
            process and "async" in worker processes. The default is the native env if there is
            one and no `wrappers`, else the id's own vector entry point, else "async". "ray" runs
            `num_shards` pools of native or Python envs on the actors of a Ray cluster.
        vector_kwargs: Options of the pool, such as `autoreset_mode`, `num_threads` or
            `num_workers`, `batch_size`, `record_episode_statistics` and `reset_pool`. Native envs
            also take them as keywords.
        wrappers: Functions that wrap each Python env.
        **kwargs: Keywords for every env. `env_kwargs=[{...}, ...]` adds each env's own.

    Example:
        >>> envs = paceline.make_vec("ALE/Pong-v5", num_envs=8)
        >>> obs, info = envs.reset(seed=0)
        >>> obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
        >>> obs.shape
        (8, 4, 84, 84)
    """
    if isinstance(id, EnvSpec):
        # The spec of a vector env holds the arguments that it was made with.
        own = dict(id.kwargs)
        num_envs = own.pop("num_envs", num_envs)
        vectorization_mode = own.pop("vectorization_mode", vectorization_mode)
        vector_kwargs = own.pop("vector_kwargs", vector_kwargs)
        wrappers = own.pop("wrappers", wrappers)
        moved = ("env_kwargs", "preprocessing", *POOL_KEYWORDS) if _ids.find_native(id) else ()
        kwargs = {name: own.pop(name) for name in moved if name in own} | kwargs
        id = dataclasses.replace(id, kwargs=own)
    if isinstance(vectorization_mode, VectorizeMode):
        vectorization_mode = vectorization_mode.value
    mode = arguments.choice("vectorization_mode", vectorization_mode, _MODES)
    vector_kwargs, wrappers = dict(vector_kwargs or {}), list(wrappers or [])
    if mode == "ray":
        from paceline._backends.ray import RAY_KEYWORDS, make_ray_vec

        _move_options(RAY_KEYWORDS, kwargs, vector_kwargs)
    wanted, num_envs = _each_env(id, num_envs, kwargs)

    envs: VectorEnv
    native = all(_ids.find_native(env_id) for env_id, _ in wanted)
    if native and not wrappers and mode in (None, "native", "vector_entry_point"):
        mode, envs = "native", _make_native(wanted, num_envs, vector_kwargs)
        spec = envs._orders[0].spec
    elif native and not wrappers and mode == "ray":
        orders, choices, options = _orders(wanted, vector_kwargs)
        envs = make_ray_vec([orders[choice] for choice in choices], num_envs, [], options)
        spec = orders[0].spec
    else:
        specs = [(_ids.find_registered(env_id), keywords) for env_id, keywords in wanted]
        spec = specs[0][0]
        if mode == "native":
            cause = "cannot take Python `wrappers`" if native else f"does not exist for {id!r}"
            raise ValueError(f'a native env {cause}; use vectorization_mode="async"')
        if native and len(wanted) < num_envs and wanted[0][1].get("rand_seed") is not None:
            raise ValueError("rand_seed would be the same in every Python env; use reset(seed=...)")
        if mode is None:
            batched = spec.vector_entry_point and len(wanted) == 1 and not wrappers
            mode = "vector_entry_point" if batched else "async"
        if mode == "vector_entry_point":
            if len(wanted) > 1:
                raise ValueError("a vector entry point takes one id and no env_kwargs")
            return gymnasium.make_vec(spec, num_envs, mode, vector_kwargs, wrappers, **wanted[0][1])
        if mode == "ray":
            envs = make_ray_vec(specs, num_envs, wrappers, vector_kwargs)
        else:
            check_fits(num_envs, ENV_BYTES)  # Before a list of that length is built.
            envs = make_python_vec(mode, specs * (num_envs // len(specs)), wrappers, vector_kwargs)

    if isinstance(id, (str, EnvSpec)):
        # Without the mode that only we have, gymnasium can make envs from this spec too.
        named = None if mode == "native" else mode
        values = (num_envs if num_envs != 1 else None, named, vector_kwargs, wrappers)
        given = {name: v for name, v in zip(_OWN_ARGUMENTS, values, strict=True) if v}
        envs.spec = dataclasses.replace(spec, kwargs={**spec.kwargs, **kwargs, **given})
    return envs


def _each_env(env_id: Any, num_envs: Any, kwargs: dict[str, Any]) -> tuple[list[Wanted], int]:
    """Each env's id and keywords, or a single pair if all are alike, and the number of envs."""
    num_envs = arguments.integer("num_envs", num_envs, 1)
    shared = dict(kwargs)
    own = shared.pop("env_kwargs", None)
    if own is not None and not (
        isinstance(own, (list, tuple)) and all(isinstance(entry, Mapping) for entry in own)
    ):
        raise TypeError(f"env_kwargs must be a list with a dict for each env, got {own!r}")
    ids = env_id if isinstance(env_id, (list, tuple)) else None
    if ids is None and own is None:
        return [(env_id, shared)], num_envs
    counts = {name: len(v) for name, v in (("id", ids), ("env_kwargs", own)) if v is not None}
    count = num_envs if num_envs != 1 else max(counts.values())
    for name, length in counts.items():
        if length != count or length == 0:
            raise ValueError(f"{name} needs one entry for each of {count or 1} envs, got {length}")
    own = own or [{}] * count
    pairs = zip(ids or [env_id] * count, own, strict=True)
    return [(one, {**shared, **keywords}) for one, keywords in pairs], count


def _move_options(names: Sequence[str], keywords: dict[str, Any], options: dict[str, Any]) -> None:
    for name in names:
        if name in keywords and options.setdefault(name, keywords[name]) != keywords[name]:
            raise ValueError(f"{name} is given twice: {options[name]!r} and {keywords[name]!r}")
        keywords.pop(name, None)


def _orders(
    wanted: list[Wanted], vector_kwargs: dict[str, Any]
) -> tuple[list[EnvRequest], list[int], dict[str, Any]]:
    """The kinds of native env, the kind of each of `wanted`, and the pool's options."""
    orders: list[EnvRequest] = []
    known: dict[str, int] = {}
    choices = []
    options = dict(vector_kwargs)
    for env_id, keywords in wanted:
        own = dict(keywords)
        _move_options(POOL_KEYWORDS, own, options)
        found = _ids.find_native(env_id)
        assert found is not None
        order = EnvRequest(found[0].name, found[1], own)
        choices.append(known.setdefault(repr(order), len(orders)))
        if choices[-1] == len(orders):
            orders.append(order)
    return orders, choices, options


def _make_native(
    wanted: list[Wanted], num_envs: int, vector_kwargs: dict[str, Any]
) -> NativeVectorEnv:
    orders, choices, options = _orders(wanted, vector_kwargs)
    pool_options = PoolOptions.parse(options, num_envs)
    # An absurd count has to be refused before anything of that length is built.
    check_memory([orders[0].config()], num_envs)
    envs = NativeVectorEnv(orders, choices * (num_envs // len(choices)), pool_options)
    if pool_options.reset_pool:
        envs._fill_reset_pool()
    return envs
