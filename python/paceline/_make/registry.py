"""`make_vec` and `list_envs`."""

import dataclasses
import enum
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._accelerate.recognise import warn_if_a_version_is_the_cause
from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest, check_memory
from paceline._backends.native.family import NotNativeError, families
from paceline._backends.native.vector_env import NativeVectorEnv
from paceline._backends.python import factories
from paceline._backends.python.options import WORKER_KEYWORDS
from paceline._backends.python.vector_envs import AsyncVectorEnv, SyncVectorEnv
from paceline._make import ids
from paceline._vector import arguments
from paceline._vector.env import VectorEnv
from paceline._vector.memory import check_fits
from paceline._vector.options import POOL_KEYWORDS, PoolOptions
from paceline._versions import AutoresetMode

Wrapper = Callable[[gymnasium.Env[Any, Any]], Any]
#: An id, and the keywords for its env.
Wanted = tuple[str | EnvSpec, dict[str, Any]]

_MODES = [None, "native", "sync", "async", "vector_entry_point", "ray"]
_OWN_ARGUMENTS = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")
#: Options of a pool that no env is likely to have a use for in its `**kwargs`.
_UNMISTAKABLE = (
    "autoreset_mode",
    "record_episode_statistics",
    "reset_pool",
    "thread_affinity_offset",
)


class _Default:
    """Marks a keyword as not given. `None` cannot, because it may be meant for the env."""

    def __repr__(self) -> str:
        return "<default>"


_DEFAULT: Any = _Default()


def list_envs(family: str | None = None) -> list[str]:
    """List the envs that run natively.

    Args:
        family: "atari", "box2d", "classic_control", "mujoco", "procgen" or "toy_text". The
            default is all.

    Returns:
        Their ids.

    Example:
        >>> "CartPole-v1" in paceline.list_envs("classic_control")
        True
    """
    names = (
        list(families()) if family is None else [arguments.choice("family", family, [*families()])]
    )
    return [env_id for name in names for env_id in families()[name].specs()]


def make_vec(
    id: str | EnvSpec | Sequence[str | EnvSpec],
    num_envs: int = 1,
    vectorization_mode: enum.Enum | str | None = None,
    vector_kwargs: dict[str, Any] | None = None,
    wrappers: Sequence[Wrapper] | None = None,
    *,
    preprocessing: str = _DEFAULT,
    env_kwargs: Sequence[Mapping[str, Any]] | None = _DEFAULT,
    autoreset_mode: AutoresetMode | str = _DEFAULT,
    batch_size: int | None = _DEFAULT,
    num_threads: int | None = _DEFAULT,
    thread_affinity_offset: int | None = _DEFAULT,
    record_episode_statistics: bool = _DEFAULT,
    reset_pool: int | None = _DEFAULT,
    **kwargs: Any,
) -> VectorEnv:
    """Make a vector env, as `gymnasium.make_vec` does.

    Args:
        id: An env id or spec, or a list with one for each env.
        num_envs: How many envs to run. A list of ids or of `env_kwargs` implies it.
        vectorization_mode: "native" runs Rust envs on threads, "sync" runs Python envs in this
            process and "async" in worker processes. The default is the native env if there is
            one and no `wrappers`, else the id's own vector entry point, else "sync", or "async" if
            an option needs workers. "ray" runs `num_shards` pools on a Ray cluster.
        vector_kwargs: Options of the pool. They may also be given as keywords.
        wrappers: Functions that wrap each Python env.
        preprocessing: Atari's pipeline: "ale", "gymnasium", "sb3", "cleanrl", "envpool" or "none".
        env_kwargs: Each env's own keywords.
        autoreset_mode: "NextStep" (the default), "SameStep" or "Disabled".
        batch_size: How many envs `recv` returns. The default is all.
        num_threads: How many cores to use. The default is all that the process may.
        thread_affinity_offset: Pin worker `i` to the usable core `offset + i`.
        record_episode_statistics: Report each finished game in `info["episode"]`.
        reset_pool: Make this many fresh starts once, and begin every game from a copy of one.
        **kwargs: Keywords for every env.

    Returns:
        The pool. An id's own vector entry point returns what it likes.

    Example:
        >>> envs = paceline.make_vec("ALE/Pong-v5", num_envs=8)
        >>> obs, info = envs.reset(seed=0)
        >>> obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
        >>> obs.shape
        (8, 4, 84, 84)
    """
    named = locals().copy()
    kwargs = {
        k: named[k] for k in make_vec.__kwdefaults__ or () if named[k] is not _DEFAULT
    } | kwargs
    if isinstance(id, EnvSpec):
        # The spec of a vector env holds the arguments that it was made with.
        own = dict(id.kwargs)
        num_envs = own.pop("num_envs", num_envs)
        vectorization_mode = own.pop("vectorization_mode", vectorization_mode)
        vector_kwargs = own.pop("vector_kwargs", vector_kwargs)
        wrappers = own.pop("wrappers", wrappers)
        moved = ("env_kwargs", "preprocessing", *POOL_KEYWORDS) if ids.find_native(id) else ()
        kwargs = {name: own.pop(name) for name in moved if name in own} | kwargs
        id = dataclasses.replace(id, kwargs=own)
    if isinstance(vectorization_mode, enum.Enum):
        vectorization_mode = vectorization_mode.value
    mode = arguments.choice("vectorization_mode", vectorization_mode, _MODES)
    options, wrappers = dict(vector_kwargs or {}), list(wrappers or [])
    if mode == "ray":
        from paceline._backends.ray.actors import RAY_KEYWORDS

        _move_options(RAY_KEYWORDS, kwargs, options)

    envs: VectorEnv
    made = None
    wanted, num_envs = _each_env(id, num_envs, kwargs)
    native = all(ids.find_native(env_id) for env_id, _ in wanted)
    if native and not wrappers and mode not in ("sync", "async"):
        made = _make_native_if_suitable(wanted, num_envs, options, mode)
    if made is not None:
        envs, spec = made
        # Without the mode that only we have, gymnasium can make envs from this spec too.
        mode = "ray" if mode == "ray" else None
    else:
        if mode == "native":
            ids.find_registered(wanted[0][0])
            cause = "cannot take Python `wrappers`" if native else f"does not exist for {id!r}"
            raise ValueError(f'a native env {cause}; use vectorization_mode="async"')
        if native and len(wanted) < num_envs and wanted[0][1].get("rand_seed") is not None:
            raise ValueError("rand_seed would be the same in every Python env; use reset(seed=...)")
        specs = [(ids.find_registered(one), ids.python_keywords(one, own)) for one, own in wanted]
        spec = specs[0][0]
        if mode is None and spec.entry_point is None:
            mode = "vector_entry_point"
        if mode != "vector_entry_point":
            for one, keywords in specs:
                _move_options(_pool_keywords(one, keywords, native), keywords, options)
            kwargs = {k: v for k, v in kwargs.items() if k in specs[0][1] or k == "env_kwargs"}
        is_chosen = mode is not None
        if mode is None:
            batched = spec.vector_entry_point and len(specs) == 1 and not (wrappers or options)
            mode = "vector_entry_point" if batched else _default_python_mode(options)
        if mode == "vector_entry_point":
            if len(specs) > 1:
                raise ValueError("a vector entry point takes one id and no env_kwargs")
            own_pool = gymnasium.make_vec(spec, num_envs, mode, options, wrappers, **specs[0][1])
            return cast(VectorEnv, own_pool)
        check_fits(num_envs, factories.ENV_BYTES)  # Before a list of that length is built.
        env_fns = factories.from_specs(specs * (num_envs // len(specs)), wrappers)
        envs = _python_pool(mode)(env_fns, **options)
        envs._draws_seeds = native and ids.require_native(wanted[0][0])[0].draws_seeds
        if mode == "sync" and not is_chosen:
            envs._backend.hint_if_costly('vectorization_mode="async"')  # type: ignore[attr-defined]

    if isinstance(id, (str, EnvSpec)):
        values = (num_envs if num_envs != 1 else None, mode, options, wrappers)
        given = {name: value for name, value in zip(_OWN_ARGUMENTS, values, strict=True) if value}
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


def _move_options(
    names: Collection[str], keywords: dict[str, Any], options: dict[str, Any]
) -> None:
    for name in names:
        if name in keywords and options.setdefault(name, keywords[name]) != keywords[name]:
            raise ValueError(f"{name} is given twice: {options[name]!r} and {keywords[name]!r}")
        keywords.pop(name, None)


def _pool_keywords(spec: EnvSpec, keywords: dict[str, Any], native: bool) -> list[str]:
    """Those of a Python env's `keywords` that are meant for the pool. The env has first claim."""
    names = [name for name in keywords if name in POOL_KEYWORDS or name in WORKER_KEYWORDS]
    if not names or spec.entry_point is None or native:
        return names
    named, takes_any = factories.env_keywords(spec)
    return [
        name for name in names if name not in named and (name in _UNMISTAKABLE or not takes_any)
    ]


def _default_python_mode(options: dict[str, Any]) -> str:
    return "async" if any(name in WORKER_KEYWORDS for name in options) else "sync"


def _python_pool(mode: str) -> Callable[..., VectorEnv]:
    if mode != "ray":
        return SyncVectorEnv if mode == "sync" else AsyncVectorEnv
    from paceline._backends.ray.vector_env import RayVectorEnv

    return RayVectorEnv


def _make_native_if_suitable(
    wanted: list[Wanted], num_envs: int, options: dict[str, Any], mode: str | None
) -> tuple[VectorEnv, EnvSpec] | None:
    """`None` if the family leaves these arguments to Python envs."""
    env_id, keywords = wanted[0]
    may_fall_back = mode != "native" and ids.require_native(env_id)[0].python_fallback
    given = {**keywords, **options}
    wants_workers = mode != "ray" and any(name in WORKER_KEYWORDS for name in given)
    if may_fall_back and (wants_workers or isinstance(given.get("observation_mode"), tuple)):
        return None
    if any(_has_changed(one, own, mode) for one, own in wanted):
        return None
    copies = [(one, dict(own)) for one, own in wanted]
    try:
        return _make_native(copies, num_envs, dict(options), on_ray=mode == "ray")
    except NotNativeError as error:
        if may_fall_back:
            return None
        name = env_id if isinstance(env_id, str) else env_id.id
        raise NotNativeError(f"{name} has no native env here: {error}") from None


def _has_changed(env_id: str | EnvSpec, keywords: dict[str, Any], mode: str | None) -> bool:
    """Whether the Python env is patched, so that only it gives the data that the program wants."""
    family, spec = ids.require_native(env_id)
    kind = family.changed_class(spec, keywords)
    if kind is not None and (mode == "native" or "preprocessing" in keywords):
        cause = f"{kind.__name__} is edited, patched or of an unknown version"
        raise NotNativeError(f"{spec.id} has no native env here: {cause}")
    if kind is not None:
        warn_if_a_version_is_the_cause(kind)
    return kind is not None


def _make_native(
    wanted: list[Wanted], num_envs: int, options: dict[str, Any], on_ray: bool
) -> tuple[VectorEnv, EnvSpec]:
    """The pool, and the spec of its first env."""
    requests: list[EnvRequest] = []
    known: dict[str, int] = {}
    choices = []
    for env_id, keywords in wanted:
        _move_options((*POOL_KEYWORDS, "num_workers"), keywords, options)
        found = ids.find_native(env_id)
        assert found is not None
        family, spec = found
        for own in family.keywords_of_each(spec, keywords, num_envs // len(wanted)):
            request = EnvRequest(family.name, spec, own)
            choices.append(known.setdefault(_in_full(request), len(requests)))
            if choices[-1] == len(requests):
                requests.append(dataclasses.replace(request, kwargs=family.pin(spec, own)))
    if "num_workers" in options:  # A native pool's workers are its threads.
        options.setdefault("num_threads", options.pop("num_workers"))
    repeats = num_envs // len(choices)
    # An absurd count has to be refused before anything of that length is built.
    if on_ray:
        check_fits(num_envs, factories.ENV_BYTES)
        members = [requests[choice] for choice in choices] * repeats
        return _python_pool("ray")(members, **options), requests[0].spec
    pool_options = PoolOptions.parse(options, num_envs)
    check_memory([requests[0].config()], num_envs)
    backend = NativeBackend(requests, choices * repeats, pool_options)
    return NativeVectorEnv(backend), requests[0].spec


def _in_full(request: EnvRequest) -> str:
    """A text that tells requests apart. By default, numpy rounds arrays and leaves parts out."""
    with np.printoptions(threshold=sys.maxsize, floatmode="unique", legacy=False):
        return repr(request)
