"""`paceline.RayVectorEnv`, and how native and Python envs are divided into its shards."""

import functools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest, NativeEnvs
from paceline._backends.python import apart, factories, stored_envs
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.factories import Factory, MixedFactories
from paceline._backends.ray.actors import RAY_KEYWORDS
from paceline._backends.ray.backend import RayBackend
from paceline._backends.ray.sharding import Picker, Sharding
from paceline._vector import arguments
from paceline._vector.actions import split_actions
from paceline._vector.backend import Backend, ResetRequest
from paceline._vector.env import VectorEnv
from paceline._vector.errors import action_outside
from paceline._vector.infos import Ids
from paceline._vector.options import POOL_KEYWORDS, PoolOptions
from paceline._vector.spaces import Space, array_shape, batch_values
from paceline.spaces._tree import map_leaves


# skrl recognises a gymnasium env by its direct bases, so every pool names gymnasium's class again.
class RayVectorEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """Runs shards of envs on the actors of a Ray cluster. Call `ray.init()` first.

    For native envs, use `paceline.make_vec(..., vectorization_mode="ray")`. It takes the arguments
    of `SyncVectorEnv`, and these.

    Args:
        num_shards: Pack the envs into this many actors. By default there are as many as the free
            CPUs hold, and each Python env that is not known code has a process of its own there.
        actor_options: Ray's options for each actor, such as `num_cpus` or `resources`.
        restart_workers: Rebuild the envs of an actor that is lost. They are reported as truncated,
            with `info["restarted"]`.
        start_timeout: Raise `TimeoutError` if an actor takes more seconds than this to start.
        step_timeout: Raise `TimeoutError` if no shard answers for this many seconds.
        num_threads: The threads of each shard of native envs. The default is one.
    """

    __module__ = "paceline"

    _backend: RayBackend

    def __init__(
        self,
        env_fns: Iterable[Factory],
        *,
        num_shards: int | None = None,
        actor_options: dict[str, Any] | None = None,
        restart_workers: bool = False,
        start_timeout: float | None = 300.0,
        step_timeout: float | None = None,
        **options: Any,
    ):
        given = locals().copy()
        arguments.check_keywords(options, (*POOL_KEYWORDS, *RAY_KEYWORDS), "RayVectorEnv")
        members = factories.as_sequence(env_fns)
        own = {name: given[name] for name in RAY_KEYWORDS}
        self._open(members, PoolOptions.parse(options, len(members)), own)

    @property
    def actors(self) -> tuple[Any, ...]:
        """The actor of each shard. Each owns a run of consecutive envs."""
        return tuple(self._backend.group.actors)

    def _open(self, members: Sequence[Any], options: PoolOptions, given: dict[str, Any]) -> None:
        kind = _NativeSharding if isinstance(members[0], EnvRequest) else _PythonSharding
        VectorEnv.__init__(self, RayBackend(kind(members, options, given), options, given))
        self.num_shards = len(self.actors)

    def _describe_envs(self) -> Any:
        backend = self._backend
        native = isinstance(backend.sharding, _NativeSharding)
        return native, backend.sharding.stored(backend), backend.given

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        native, stored, given = envs
        if native:
            requests = [EnvRequest.from_stored(request) for request in stored[0]]
            self._open([requests[choice] for choice in stored[1]], options, given)
        else:
            self._open(stored_envs.factories_of(stored), options, given)


class _PythonSharding(Sharding):
    def __init__(self, env_fns: Sequence[Factory], options: PoolOptions, given: dict[str, Any]):
        factories.check_factories(env_fns, options)
        restart = {"restart_workers": given["restart_workers"]}
        self._workers = None if given["num_shards"] else restart
        self._factories, self.num_envs = env_fns, len(env_fns)
        self.mixed = isinstance(env_fns, MixedFactories)

    def builder(self, share: slice) -> Callable[[PoolOptions], Backend]:
        envs = range(share.start, share.stop)
        own = factories.like(self._factories, (self._factories[env] for env in envs))
        return functools.partial(_python_shard, own, self._workers if len(own) > 1 else None)

    def stored(self, backend: Any) -> Any:
        entries = [entry for part in backend.group.ask_all("env_entries") for entry in part]
        return stored_envs.with_factories(entries, self._factories)

    def check_actions(self, space: Space, actions: Any, ids: Ids) -> Picker:
        shape = array_shape(space)
        expected = None if shape is None else (len(ids), *shape)
        if type(actions) is np.ndarray and actions.shape == expected:
            return actions.__getitem__
        each = split_actions(space, actions, len(ids))
        return lambda rows: map_leaves(_rebatch, space, *(each[row] for row in rows))


def _python_shard(env_fns: list[Factory], workers: Any, options: PoolOptions) -> Backend:
    """With `workers`, the envs share the actor's process only if nothing can tell."""
    if workers is not None and not all(map(apart.makes_known_env, env_fns)):
        found = apart.probe(env_fns, options, workers, apart.is_library_env)
        if isinstance(found, PythonBackend):
            return found
        env_fns = found
    return PythonBackend(env_fns, options)


def _rebatch(space: Space, *actions: Any) -> Any:
    """A list keeps the type and dtype of each action."""
    return list(actions) if array_shape(space) is not None else batch_values(space, list(actions))


class _NativeSharding(Sharding):
    mixed = True

    def __init__(self, requests: Sequence[EnvRequest], options: PoolOptions, given: Any):
        self._requests, self.num_envs = requests, len(requests)
        self.cores = options.num_threads or 1
        self._envs = NativeEnvs(*_distinct(requests))
        self._counts = np.array([getattr(space, "n", 0) for space in self._envs.action_spaces])

    def builder(self, share: slice) -> Callable[[PoolOptions], Backend]:
        return functools.partial(NativeBackend, *_distinct(self._requests[share]))

    def stored(self, backend: Any) -> Any:
        return [request.stored() for request in self._envs.requests], self._envs.choices

    def parse_reset(self, seed: Any, options: Any, started: Container[int]) -> ResetRequest:
        return self._envs.parse_reset(seed, options, started)

    def check_actions(self, space: Space, actions: Any, ids: Ids) -> Picker:
        array = self._envs.action_array(actions, ids.tolist())
        is_discrete = isinstance(space, Discrete)
        if is_discrete and (bad := (array < 0) | (array >= self._counts[ids])).any():
            env = ids[bad][0]
            limits = f"{self._envs.action_spaces[env]} for {self._requests[env].spec.id}"
            raise action_outside(env, array[bad][0], limits)
        return array.__getitem__


def _distinct(requests: Sequence[EnvRequest]) -> tuple[list[EnvRequest], list[int]]:
    found = {id(request): request for request in requests}
    places = {key: place for place, key in enumerate(found)}
    return list(found.values()), [places[id(request)] for request in requests]
