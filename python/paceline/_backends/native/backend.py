"""The vector env of Rust envs on Rust threads."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline._backends.native import actions as _actions
from paceline._backends.native import build
from paceline._backends.native.build import EnvRequest, PoolOptions
from paceline._vector import arguments, interface
from paceline._vector.interface import Step

PICKLE_VERSION = 1


class NativeVectorEnv(VectorEnv):
    """A `gymnasium.vector.VectorEnv` of native envs. Make one with `paceline.make_vec`.

    Returned arrays belong to the caller: no later call changes them.
    """

    def __init__(self, orders: Sequence[EnvRequest], choices: Sequence[int], options: PoolOptions):
        kinds = [order.config() for order in orders]
        build.check_mixable(orders, kinds)
        build.check_memory(kinds, len(choices))
        self._orders, self._choices, self._options = list(orders), list(choices), options
        self._kinds, self._config = kinds, kinds[0]
        self._configs = [kinds[choice] for choice in choices]
        self._action_spaces = [config.action_space for config in self._configs]
        self._pool = build.build_pool(kinds, choices, options)
        self._lockstep = options.batch_size == len(choices)
        self._direct = self._lockstep and self._config.plain_actions
        self._received: list[int] | None = None
        self._reset_states: list[bytes] = []
        # An env that has not been reset has no snapshot to carry its attributes into a pickle.
        self._assigned: dict[str, list[list[float]]] = {}

        self.num_envs = len(choices)
        self.batch_size = options.batch_size
        self.autoreset_mode = options.autoreset_mode
        self.copy = options.copy
        self.metadata = {**self._config.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = self._config.render_mode
        self.single_observation_space = self._config.observation_space
        self.record_episode_statistics = options.record_episode_statistics
        self._signals_life_loss = any(kind.signals_life_loss for kind in kinds)
        # One policy head has to cover every game of a mixed pool, and a row that can be any env
        # admits only the actions that all have.
        common, self.single_action_space = interface.by_size([k.action_space for k in kinds])
        rows = self._action_spaces if self._lockstep else [common] * self.batch_size
        self.action_space = build.batch_spaces(rows)

    @functools.cached_property
    def observation_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        """Made on first use, because a batch's bounds take four times the memory of the batch."""
        configs = self._configs if self._lockstep else [self._config] * self.batch_size
        return build.batch_spaces([config.observation_space for config in configs])

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Reset every env, or those in `options["reset_mask"]`. Env `i` gets `seed + i`.

        With a `batch_size` below `num_envs`, this is `async_reset` followed by `recv`.
        """
        if not self._lockstep:
            interface.refuse_partial_reset(options)
            self.async_reset(seed=seed, options=options)
            observations, *_, info = self.recv()
            return observations, info
        seeds, mask, encoded = self._reset_arguments(seed, options)
        observations, *_, info = self._pool.reset(build.encode_seeds(seeds), mask, encoded)
        self._config.add_reset_info(info, seeds)
        self._received = None
        return observations, info

    def step(self, actions: Any, env_ids: Any = None) -> Step:
        """Step every env. With `env_ids` or a smaller `batch_size`, `send` and then `recv`."""
        if env_ids is None:
            if self._direct:
                result = self._pool.step(actions)
                if result is not None:
                    return result
            if self._lockstep:
                result = self._pool.step(self._convert(actions, range(self.num_envs)))
                assert result is not None
                return result
        self.send(actions, env_ids)
        return self.recv()

    def async_reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start resetting in the background. `recv` delivers the first observations."""
        seeds, mask, encoded = self._reset_arguments(seed, options)
        self._pool.send_reset(build.encode_seeds(seeds), mask, encoded)
        if mask is None:
            self._received = None

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start stepping `env_ids`, by default the envs that `recv` returned last."""
        if self.closed:
            self._pool.started()  # It raises.
        ids = interface.send_ids(env_ids, self._received, self.num_envs, self.batch_size)
        if not (self._config.plain_actions and self._pool.send(actions, ids)):
            self._pool.send(self._convert(actions, ids), ids)

    def recv(self) -> Step:
        """The first `batch_size` envs to finish. `info["env_id"]` says which they are."""
        result = self._pool.recv()
        self._received = result[4]["env_id"].tolist()
        return result

    def snapshot(self, env_ids: Any = None) -> list[bytes]:
        """Everything that decides the future of each env. It waits for envs that were sent."""
        return self._pool.snapshot(arguments.env_ids(env_ids, self.num_envs))

    def restore(self, snapshots: Any, env_ids: Any = None) -> tuple[NDArray[Any], dict[str, Any]]:
        """Put a snapshot into each of `env_ids`, or one into all, and return those envs' rows."""
        ids = arguments.env_ids(env_ids, self.num_envs)
        observations, *_, info = self._pool.restore(
            arguments.snapshots_for(snapshots, len(ids)), ids
        )
        return observations, info

    def set_reset_states(self, snapshots: Any) -> None:
        """Start every later game from one of `snapshots`, drawn at random. `None` ends that."""
        states = interface.start_states(snapshots)
        build.check_loadable(states, self._kinds, self._options)
        self._start_from(states)

    def render(self) -> tuple[Any, ...]:
        """An RGB picture of each env."""
        if not all(self._pool.started()):
            raise ResetNeeded("render() needs reset() first")
        return tuple(self._config.render(self._pool, self._configs))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute `name`, or the result of calling it if it is a method."""
        if name == "render":
            return self.render(*args, **kwargs)
        attributes = [
            {
                "spec": order.full_spec(),
                "observation_space": kind.observation_space,
                "action_space": kind.action_space,
                "metadata": kind.metadata,
                "render_mode": kind.render_mode,
                **kind.attributes,
            }
            for order, kind in zip(self._orders, self._kinds, strict=True)
        ]
        if name in self._config.named_values:
            return tuple(self._config.named_values[name][int(v)] for v in self._pool.get(name))
        if name not in attributes[0]:
            return tuple(self._pool.get(name))
        values = (attributes[choice][name] for choice in self._choices)
        return tuple(value(*args, **kwargs) if callable(value) else value for value in values)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set a numeric attribute: one value for all envs, or a list or tuple of one for each."""
        each = arguments.per_env(values, self.num_envs)
        if names := self._config.named_values.get(name):
            each = [names.index(arguments.choice(name, value, names)) for value in each]
        try:
            rows = [np.ravel(v).astype(float, casting="same_kind").tolist() for v in each]
        except TypeError:
            raise TypeError(f"a native env's attributes are numbers, got {values!r}") from None
        if len({len(row) for row in rows}) > 1 or not np.isfinite(rows).all():
            raise ValueError(f"{name} must be finite and of one size in all envs, got {values!r}")
        self._pool.set(name, rows)
        self._assigned[name] = rows

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_pool"):
            self._pool.close()

    def __enter__(self) -> "NativeVectorEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        started = [env for env, flag in enumerate(self._pool.started()) if flag]
        options = dataclasses.asdict(self._options)
        return {
            "version": PICKLE_VERSION,
            "orders": [(o.family, _spec_fields(o.spec), o.kwargs) for o in self._orders],
            "choices": self._choices,
            "options": {**options, "autoreset_mode": self.autoreset_mode.value},
            "spec": self.spec and _spec_fields(self.spec),
            "assigned": self._assigned,
            "started": started,
            "snapshots": self._pool.snapshot(started),
            "reset_states": self._reset_states,
            "received": self._received,
            "action_rng": self.action_space.np_random.bit_generator.state,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        interface.check_pickle_version(state["version"], PICKLE_VERSION)
        orders = [EnvRequest(family, EnvSpec(**spec), kw) for family, spec, kw in state["orders"]]
        options = PoolOptions.parse(state["options"], len(state["choices"]))
        NativeVectorEnv.__init__(self, orders, state["choices"], options)
        self.spec = state["spec"] and EnvSpec(**state["spec"])
        self._assigned = dict(state["assigned"])
        for name, rows in self._assigned.items():
            self._pool.set(name, rows)
        self._pool.restore(state["snapshots"], state["started"])
        self.set_reset_states(state["reset_states"] or None)
        self._received = state["received"]
        self.action_space.np_random.bit_generator.state = state["action_rng"]

    def _record_statistics(self) -> None:
        """Go on as if made with `record_episode_statistics=True`."""
        state, old = self.__getstate__(), self._pool
        self.__setstate__(
            {**state, "options": state["options"] | {"record_episode_statistics": True}}
        )
        old.close()

    def _reset_from(self, snapshot: bytes) -> None:
        """Reset as if `snapshot` were the only start state."""
        self._pool.set_start_states([snapshot])
        try:
            self.reset()
        finally:
            self._pool.set_start_states(self._reset_states)

    def _fill_reset_pool(self) -> None:
        starts = [build.fresh_starts(kind, self._options) for kind in self._kinds]
        # Envs that differ only in their time limit have the same starts.
        self._start_from(list(dict.fromkeys(state for states in starts for state in states)))

    def _start_from(self, states: list[bytes]) -> None:
        self._pool.set_start_states(states)
        self._reset_states = states

    def _reset_arguments(
        self, seed: Any, options: dict[str, Any] | None
    ) -> tuple[list[int | None], list[bool] | None, list[float]]:
        config, count = self._config, self.num_envs
        mask, rest = arguments.split_reset_mask(options, count, allow_empty=config.dense_infos)
        seeds, encoded = config.seeds(seed, count, mask), config.reset_options(rest or {})
        if rest and self._reset_states:
            raise ValueError(
                f"the reset options {list(rest)} would have no effect on a start state; "
                "call set_reset_states(None) first"
            )
        if any(kind.first_seed is not None for kind in self._kinds):
            for env, started in enumerate(self._pool.started()):
                first = self._configs[env].first_seed
                if seeds[env] is None and first is not None and not started:
                    seeds[env] = first + env
        if mask is None:
            return seeds, None, encoded
        return [s if m else None for s, m in zip(seeds, mask, strict=True)], mask.tolist(), encoded

    def _convert(self, actions: Any, env_ids: Sequence[int]) -> NDArray[Any]:
        return self._config.encode_actions(_actions.to_array(actions, self._action_spaces, env_ids))


def is_native_atari(envs: Any) -> bool:
    return isinstance(envs, NativeVectorEnv) and envs._orders[0].family == "atari"


def _spec_fields(spec: EnvSpec) -> dict[str, Any]:
    """A spec as plain values, which open under any version of gymnasium."""
    names = [
        "id",
        "entry_point",
        "reward_threshold",
        "max_episode_steps",
        "kwargs",
        "vector_entry_point",
    ]
    return {name: getattr(spec, name) for name in names}
