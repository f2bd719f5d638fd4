"""What the Ray backend needs to know of its envs, which another backend runs in each shard.

The driver checks a whole call before it sends any part, so that a refusal moves no env.
"""

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest, NativeEnvs
from paceline._backends.python import apart, factories, stored_envs
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.factories import Factory, MixedFactories
from paceline._vector.actions import split_actions
from paceline._vector.backend import Backend, ResetRequest, parse_reset
from paceline._vector.errors import action_outside
from paceline._vector.infos import Ids
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import Space, array_shape, batch_values
from paceline.spaces._tree import map_leaves

#: Builds the backend of a shard, and can be pickled.
Builder = Callable[[PoolOptions], Backend]
#: Gives the actions of some rows of a batch, as a shard's backend takes them.
Picker = Callable[[Ids], Any]


class PythonSharding:
    #: The cores that a shard uses.
    cores = 1

    def __init__(self, env_fns: Sequence[Factory], options: PoolOptions, given: dict[str, Any]):
        factories.check_factories(env_fns, options)
        restart = {"restart_workers": given["restart_workers"]}
        self._workers = None if given["num_shards"] else restart
        self._factories = env_fns
        #: Whether the envs' spaces may differ.
        self.mixed = isinstance(env_fns, MixedFactories)

    def builder(self, share: slice) -> Builder:
        envs = range(share.start, share.stop)
        own = factories.like(self._factories, (self._factories[env] for env in envs))
        return functools.partial(_python_shard, own, self._workers if len(own) > 1 else None)

    def stored(self, backend: Any) -> Any:
        """The envs, for the pickle of the pool whose `RayBackend` this is."""
        entries = [entry for part in backend.group.ask_all("env_entries") for entry in part]
        return stored_envs.with_factories(entries, self._factories)

    def parse_reset(self, seed: Any, options: Any, started: Container[int]) -> ResetRequest:
        return parse_reset(seed, options, len(self._factories))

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


class NativeSharding:
    mixed = True

    def __init__(self, requests: Sequence[EnvRequest], options: PoolOptions, given: Any):
        self._requests = requests
        self.cores = options.num_threads or 1
        self._envs = NativeEnvs(*_distinct(requests))
        self._counts = np.array([getattr(space, "n", 0) for space in self._envs.action_spaces])

    def builder(self, share: slice) -> Builder:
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


Sharding = PythonSharding | NativeSharding
