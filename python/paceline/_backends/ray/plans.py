"""All that differs between native and Python envs: how a shard is built, and what is checked first.

The driver checks a whole call before it sends any part, so that a refused call moves no env.
"""

import abc
import dataclasses
import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from paceline._backends.native import actions as _actions
from paceline._backends.native import build as _native_options
from paceline._backends.native.backend import NativeVectorEnv, _spec_fields
from paceline._backends.native.build import EnvRequest, PoolOptions
from paceline._backends.python import SyncVectorEnv, spaces
from paceline._backends.python.backend import _open_snapshot
from paceline._backends.python.options import Factory, MixedFactories, Options
from paceline._backends.ray.frames import Ids
from paceline._vector import arguments, pickling
from paceline.spaces._tree import map_leaves

Mask = NDArray[np.bool_]
#: Gives the actions of some rows of a batch, as a shard's pool takes them.
Picker = Callable[[Ids], Any]

_SHARED = {
    "autoreset_mode": "NextStep",
    "batch_size": None,
    "copy": True,
    "record_episode_statistics": False,
    "reset_pool": None,
}


class Plan(abc.ABC):
    """The envs of a pool, and its options other than Ray's."""

    defaults: dict[str, Any]
    options: Options
    #: The cores that a shard uses.
    cores = 1
    #: Whether infos are laid out as in `AtariVectorEnv`.
    dense = False
    signals_life_loss = False

    @abc.abstractmethod
    def maker(self, share: slice) -> Callable[[], Any]:
        """A function that builds the pool of a shard, and can be pickled."""

    @abc.abstractmethod
    def stored(self) -> Any:
        """The envs, for the pickle of a vector env."""

    @abc.abstractmethod
    def check_actions(self, space: gymnasium.Space[Any], actions: Any, ids: Ids) -> Picker: ...

    def check_reset(
        self, seed: Any, options: Any, started: Mask
    ) -> tuple[list[int | None], Mask | None, dict[str, Any] | None]:
        """Each env's seed, the mask, and the other options."""
        count = self.options.num_envs
        return arguments.seeds(seed, count), *arguments.split_reset_mask(options, count)


class PythonPlan(Plan):
    defaults = _SHARED | {"observation_mode": "same"}

    def __init__(self, factories: Sequence[Factory], given: dict[str, Any]):
        self.options = Options.parse(factories, given)
        self._factories, self._given = factories, given

    def maker(self, share: slice) -> Callable[[], Any]:
        factories = self._like_ours(list(self._factories)[share])
        given: dict[str, Any] = {**self._given, "batch_size": None}
        if isinstance(mode := given["observation_mode"], tuple):
            batched = gymnasium.vector.utils.batch_space(mode[1], len(factories))
            given["observation_mode"] = batched, mode[1]
        return functools.partial(SyncVectorEnv, factories, **given)

    def stored(self) -> Any:
        return pickling.dumps((list(self._factories), self.options.mixed))

    def check_actions(self, space: gymnasium.Space[Any], actions: Any, ids: Ids) -> Picker:
        shape = spaces.array_shape(space)
        if (
            shape is not None
            and type(actions) is np.ndarray
            and actions.shape == (len(ids), *shape)
        ):
            return actions.__getitem__
        each = spaces.split_actions(space, actions, len(ids))
        return lambda rows: map_leaves(_rebatch, space, *(each[row] for row in rows))

    def _like_ours(self, factories: list[Factory]) -> list[Factory]:
        return MixedFactories(factories) if self.options.mixed else factories


def _rebatch(space: gymnasium.Space[Any], *actions: Any) -> Any:
    """A list keeps the type and dtype of each action."""
    plain = spaces.array_shape(space) is not None
    return list(actions) if plain else spaces._batch(space, list(actions))


class NativePlan(Plan):
    defaults = _SHARED | {"num_threads": None, "thread_affinity_offset": None}

    def __init__(self, orders: Sequence[EnvRequest], given: dict[str, Any]):
        pool = PoolOptions.parse(given, len(orders))
        self.cores = pool.num_threads or 1
        self._orders, self._pool = orders, dataclasses.replace(pool, num_threads=self.cores)
        distinct, self._choices = _distinct(orders)
        self._kinds = [order.config() for order in distinct]
        _native_options.check_mixable(distinct, self._kinds)
        self._spaces = [self._kinds[choice].action_space for choice in self._choices]
        self._counts = np.array([getattr(space, "n", 0) for space in self._spaces])
        self.dense = self._kinds[0].dense_infos
        self.signals_life_loss = any(kind.signals_life_loss for kind in self._kinds)
        self.options = Options(
            num_envs=len(orders),
            observation_mode="same",
            autoreset_mode=pool.autoreset_mode,
            batch_size=pool.batch_size,
            statistics=pool.record_episode_statistics,
            reset_pool=pool.reset_pool,
            mixed=True,
        )

    def maker(self, share: slice) -> Callable[[], Any]:
        orders, choices = _distinct(self._orders[share])
        options = dataclasses.replace(self._pool, batch_size=len(choices))
        return functools.partial(_make_native, orders, choices, options)

    def stored(self) -> Any:
        orders = _distinct(self._orders)[0]
        return [(o.family, _spec_fields(o.spec), o.kwargs) for o in orders], self._choices

    def check_actions(self, space: gymnasium.Space[Any], actions: Any, ids: Ids) -> Picker:
        array = _actions.to_array(actions, self._spaces, ids.tolist())
        if (
            isinstance(space, Discrete)
            and (bad := (array < 0) | (array >= self._counts[ids])).any()
        ):
            env = ids[bad][0]
            raise ValueError(
                f"env {env}: action {array[bad][0]} is outside {self._spaces[env]} for "
                f"{self._orders[env].spec.id}. No env was stepped."
            )
        return array.__getitem__

    def check_reset(
        self, seed: Any, options: Any, started: Mask
    ) -> tuple[list[int | None], Mask | None, dict[str, Any] | None]:
        config, count = self._kinds[0], self.options.num_envs
        mask, rest = arguments.split_reset_mask(options, count, allow_empty=self.dense)
        seeds = config.seeds(seed, count, mask)
        config.reset_options(rest or {})
        for env in np.flatnonzero(~started).tolist():
            first = self._kinds[self._choices[env]].first_seed
            if seeds[env] is None and first is not None:
                seeds[env] = first + env
        return seeds, mask, rest


def _distinct(orders: Sequence[EnvRequest]) -> tuple[list[EnvRequest], list[int]]:
    found = {id(order): order for order in orders}
    places = {key: place for place, key in enumerate(found)}
    return list(found.values()), [places[id(order)] for order in orders]


def _make_native(
    orders: list[EnvRequest], choices: list[int], options: PoolOptions
) -> NativeVectorEnv:
    envs = NativeVectorEnv(orders, choices, options)
    if options.reset_pool:
        envs._fill_reset_pool()
    return envs


def members_from(stored: Any) -> Sequence[EnvRequest] | Sequence[Factory]:
    """The inverse of `Plan.stored`."""
    if isinstance(stored, bytes):
        factories, mixed = pickle.loads(stored)
        return MixedFactories(factories) if mixed else list(factories)
    orders = [EnvRequest(family, EnvSpec(**spec), kwargs) for family, spec, kwargs in stored[0]]
    return [orders[choice] for choice in stored[1]]


class Inspector:
    """Tries snapshots for a shard's pool without touching its envs."""

    def __init__(self, envs: Any):
        self._envs, self._spares = envs, dict[int, Any]()

    def objection(self, snapshot: bytes, env: int, as_start: bool) -> str | None:
        """Why the pool's env `env` cannot take `snapshot`, if it cannot."""
        envs = self._envs
        try:
            if not isinstance(envs, NativeVectorEnv):
                _open_snapshot("env 0", snapshot, [envs._kinds[env]], as_start=as_start)
                return None
            if (kind := envs._choices[env]) not in self._spares:
                options = dataclasses.replace(envs._options, batch_size=1, num_threads=1)
                self._spares[kind] = _native_options.build_pool([envs._kinds[kind]], [0], options)
            if as_start:
                self._spares[kind].set_start_states([snapshot])
            self._spares[kind].restore([snapshot], [0])
        except ValueError as error:
            return str(error).removeprefix("env 0: ").removeprefix("state 0: ")
        return None

    def samples(self) -> list[int]:
        """One env of each kind."""
        envs = self._envs
        kinds = envs._choices if isinstance(envs, NativeVectorEnv) else envs._kinds
        return list({kind: env for env, kind in enumerate(kinds)}.values())
