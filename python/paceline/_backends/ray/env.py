"""`paceline.RayVectorEnv`."""

import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline import _core
from paceline._backends.native.backend import _spec_fields
from paceline._backends.native.build import EnvRequest
from paceline._backends.python import spaces
from paceline._backends.python.options import Factory, as_sequence
from paceline._backends.ray import actors as fleet
from paceline._backends.ray import flags, plans
from paceline._backends.ray.actors import ActorGroup, Request
from paceline._backends.ray.frames import Ids
from paceline._backends.ray.results import Results
from paceline._backends.ray.traffic import Traffic
from paceline._vector import arguments, interface, pickling
from paceline._vector.interface import Step

PICKLE_VERSION = 1


class RayVectorEnv(VectorEnv):
    """Runs shards of envs on the actors of a Ray cluster. Call `ray.init()` first.

    For native envs, use `paceline.make_vec(..., vectorization_mode="ray")`. Returned arrays belong
    to the caller: no later call changes them.

    It takes the keywords of `SyncVectorEnv`, and these.

    Args:
        num_shards: How many actors share the envs. The default fills the cluster's CPUs.
        actor_options: Ray's options for each actor, such as `num_cpus` or `resources`.
        restart_workers: Rebuild the envs of an actor that is lost. They are reported as truncated,
            with `info["restarted"]`.
        start_timeout: Raise `TimeoutError` if an actor takes more seconds than this to start.
        step_timeout: Raise `TimeoutError` if no shard answers for this many seconds.

    Example:
        >>> ray.init()
        >>> envs = paceline.RayVectorEnv([lambda: gymnasium.make("Acrobot-v1")] * 32, num_shards=2)
        >>> obs, info = envs.reset(seed=0)
    """

    def __init__(self, env_fns: Iterable[Factory], **options: Any):
        self._open(as_sequence(env_fns), options)

    def _open(self, members: Sequence[Any], given: dict[str, Any]) -> None:
        self._native = len(members) > 0 and isinstance(members[0], EnvRequest)
        kind = plans.NativePlan if self._native else plans.PythonPlan
        arguments.check_keywords(given, [*kind.defaults, *fleet.DEFAULTS], "RayVectorEnv")
        self._given = {**kind.defaults, **fleet.DEFAULTS, **given}
        self._plan: plans.Plan = kind(members, {name: self._given[name] for name in kind.defaults})
        options = self._plan.options
        self._fleet, self._turn = ActorGroup(self._plan, self._given), _core.CallGuard()
        try:
            shards = self._fleet.ask_all("describe")
            observations, actions = ([s for shard in shards for s in shard[i]] for i in (0, 1))
            agreed = spaces.agree(observations, actions, options)
        except BaseException:
            self.close()
            raise
        self.num_envs, self.batch_size = options.num_envs, options.batch_size
        self.num_shards, self.copy = len(shards), self._given["copy"]
        self.autoreset_mode = options.autoreset_mode
        self.metadata, self.render_mode = shards[0][2:]
        self.single_observation_space = agreed.single_observation
        self.observation_space = agreed.observation
        # Users may replace the public one, and the envs would not know.
        self.single_action_space = self._action_space = agreed.single_action
        self.action_space = agreed.action
        self.record_episode_statistics = options.statistics
        self._signals_life_loss = self._plan.signals_life_loss
        self._all = np.arange(self.num_envs)
        self._lockstep = self.batch_size == self.num_envs
        self._received: Ids | None = None
        self._attributes: dict[str, Sequence[Any]] = {}
        #: `None` until the caller has set or cleared start states.
        self._starts: list[bytes] | None = None
        self._results = Results(agreed.single_observation, self.num_envs, self._plan.dense)
        self._traffic = Traffic(self._fleet, self._results, self.num_envs)

    @property
    def actors(self) -> tuple[Any, ...]:
        """The actor of each shard. Each owns a run of consecutive envs."""
        return tuple(self._fleet.actors)

    @property
    def np_random_seed(self) -> Any:
        """For Python envs, each env's seed."""
        return super().np_random_seed if self._native else self.get_attr("np_random_seed")

    @property  # type: ignore[misc]
    def np_random(self) -> Any:
        """For Python envs, a copy of each env's generator."""
        return super().np_random if self._native else self.get_attr("np_random")

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """As for a local pool. With a smaller `batch_size`, `async_reset` and then `recv`."""
        with self._calling():
            if self._lockstep:
                self._reset(seed, options, stream=False)
                result = self._results.take(self._all, named=False)
            else:
                interface.refuse_partial_reset(options)
                self._reset(seed, options, stream=True)
                result = self.recv()
            return result[0], result[4]

    def step(self, actions: Any, env_ids: Any = None) -> Step:
        """Step every env. With `env_ids` or a smaller `batch_size`, `send` and then `recv`."""
        with self._calling():
            if env_ids is not None or not self._lockstep:
                self.send(actions, env_ids)
                return self.recv()
            self._traffic.run(self._step_requests(actions, self._all), self._all)
            return self._results.take(self._all, named=False)

    def async_reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start resetting in the background. `recv` delivers the first observations."""
        with self._calling():
            self._reset(seed, options, stream=True)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start stepping `env_ids`, by default the envs that `recv` returned last."""
        with self._calling():
            named = interface.send_ids(env_ids, self._received, self.num_envs, self.batch_size)
            ids = np.asarray(named, np.intp)
            self._traffic.launch(self._step_requests(actions, ids), ids)

    def recv(self) -> Step:
        """The first `batch_size` envs to finish. `info["env_id"]` says which they are."""
        with self._calling():
            self._received = self._traffic.deliver(self.batch_size)
            return self._results.take(self._received, named=True)

    def snapshot(self, env_ids: Any = None) -> list[bytes]:
        """The snapshots that a local pool would give. It waits for envs that were sent."""
        with self._calling():
            ids = self._ids(env_ids)
            self._traffic.settle()
            self._traffic.check_started(ids)
            found = self._for_each(ids, lambda own: ("snapshot", own))
            return [
                flags.write(snapshot, flags.UNDELIVERED, True) if waiting else snapshot
                for snapshot, waiting in zip(found, self._traffic.pending[ids], strict=True)
            ]

    def restore(self, snapshots: Any, env_ids: Any = None) -> tuple[Any, dict[str, Any]]:
        """Put a snapshot into each of `env_ids`, or one into all, and return those envs' rows.

        Snapshots of Python envs are unpickled, so they must come from a source that you trust.
        """
        with self._calling():
            ids = self._ids(env_ids)
            given = arguments.snapshots_for(snapshots, len(ids))
            parts = {s: (own, [given[r] for r in rows]) for s, rows, own in self._fleet.divide(ids)}
            self._fleet.recover()
            self._traffic.settle()
            self._fleet.ask({s: ("check_snapshots", *part) for s, part in parts.items()})
            waiting = self._traffic.restore({s: ("restore", *p) for s, p in parts.items()}, ids)
            observations, *_, info = self._results.take(ids, named=True)
            self._traffic.queue(waiting)
            return observations, info

    def set_reset_states(self, snapshots: Any) -> None:
        """Start every later episode from one of `snapshots`, drawn at random. `None` ends that."""
        with self._calling():
            states = interface.start_states(snapshots)
            # In a mixed pool, a state may suit the envs of only some shards.
            verdicts = self._fleet.ask_all("judge_starts", states)
            for index, each in enumerate(zip(*verdicts, strict=True)):
                objections = [objection for shard in each for objection in shard]
                if None not in objections:
                    reason = min(objections, key=lambda text: "but this env is" in text)
                    raise ValueError(f"state {index}: {reason}")
            suited = [
                [s for s, v in zip(states, own, strict=True) if None in v] for own in verdicts
            ]
            self._fleet.ask({shard: ("set_starts", own) for shard, own in enumerate(suited)})
            self._starts = states
            for setup, own in zip(self._fleet.setups, suited, strict=True):
                setup.starts = own

    def render(self) -> tuple[Any, ...]:
        """What each env renders."""
        return self.call("render")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute `name`, or the result of calling it if it is a method."""
        if name in ("reset", "step", "close"):
            raise ValueError(f"call() cannot run `{name}`; use the vector env's own `{name}`")
        with self._calling():
            request = "invoke", "call", (name, *args), kwargs
            return tuple(self._for_each(self._all, lambda _: request))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The same as `call(name)`."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute: one value for all envs, or a list or tuple of one for each."""
        with self._calling():
            each = list(arguments.per_env(values, self.num_envs))
            parts = [each[share] for share in self._fleet.shares]
            self._fleet.ask({s: ("invoke", "set_attr", (name, p), {}) for s, p in enumerate(parts)})
            records = [self._attributes, *(setup.attributes for setup in self._fleet.setups)]
            for record, part in zip(records, [each, *parts], strict=True):
                record.pop(name, None)  # They are set again in the order of their last change.
                record[name] = part

    def close_extras(self, timeout: float | None = None, terminate: bool = False, **_: Any) -> None:
        """Close the envs, and kill the actors after `timeout` seconds, or at once."""
        if hasattr(self, "_turn") and self._turn.is_ours():
            with self._turn:
                self._turn.close()
                self._fleet.close(0 if terminate else timeout)

    def __enter__(self) -> "RayVectorEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        with self._calling():
            self._traffic.settle()
            started = np.flatnonzero(self._traffic.started).tolist()
            given = {**self._given, "autoreset_mode": self.autoreset_mode.value}
            spec = self.spec and _spec_fields(self.spec)
            return {
                "version": PICKLE_VERSION,
                "members": self._plan.stored(),
                "settings": pickling.dumps((given, self._attributes, spec)),
                "starts": self._starts,
                "started": started,
                "snapshots": self.snapshot(started),
                "received": None if self._received is None else self._received.tolist(),
                "action_space": pickling.dumps(self.action_space),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        interface.check_pickle_version(state["version"], PICKLE_VERSION)
        given, attributes, spec = pickle.loads(state["settings"])
        self._open(plans.members_from(state["members"]), given)
        self.spec = spec and EnvSpec(**spec)
        self.action_space = pickle.loads(state["action_space"])
        for name, values in attributes.items():
            self.set_attr(name, values)
        if state["starts"] is not None:
            self.set_reset_states(state["starts"] or None)
        if state["started"]:
            self.restore(state["snapshots"], state["started"])
        self._received = None if state["received"] is None else self._ids(state["received"])

    @property
    def _apply(self) -> Callable[[Callable[[Any], Any], Sequence[int]], list[Any]]:
        """Runs a function on some of the envs. Only pools of Python envs have this method."""
        if self._native:
            raise AttributeError("native envs are not Python objects")

        def apply(function: Callable[[Any], Any], env_ids: Sequence[int]) -> list[Any]:
            with self._calling():
                # Unlike other ids, these may repeat.
                ids = np.array([self._ids([env])[0] for env in env_ids], np.intp)
                return self._for_each(ids, lambda own: ("invoke", "_apply", (function, own), {}))

        return apply

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        with self._turn:
            self._fleet.check()
            yield

    def _ids(self, env_ids: Any) -> Ids:
        return np.array(arguments.env_ids(env_ids, self.num_envs), np.intp)

    def _for_each(self, ids: Ids, request: Callable[[Ids], Request]) -> list[Any]:
        """A value for each of `ids`, from the request that each shard gets for its own."""
        parts = list(self._fleet.divide(ids))
        answers = self._fleet.ask({shard: request(own) for shard, _, own in parts})
        found: dict[int, Any] = {}
        for (_, rows, _), answer in zip(parts, answers, strict=True):
            found.update(zip(rows.tolist(), answer, strict=True))
        return [found[row] for row in range(len(ids))]

    def _step_requests(self, actions: Any, ids: Ids) -> dict[int, Request]:
        self._traffic.check_steppable(ids)
        pick = self._plan.check_actions(self._action_space, actions, ids)
        return {shard: ("step", own, pick(rows)) for shard, rows, own in self._fleet.divide(ids)}

    def _reset(self, seed: Any, options: dict[str, Any] | None, stream: bool) -> None:
        traffic = self._traffic
        seeds, mask, rest = self._plan.check_reset(seed, options, traffic.started | traffic.pending)
        if rest and (self._plan.options.reset_pool if self._starts is None else self._starts):
            raise ValueError(f"start states ignore {list(rest)}; call set_reset_states(None) first")
        ids = self._all if mask is None else np.flatnonzero(mask)
        if mask is None:
            self._fleet.recover()
            traffic.clear()
        else:
            traffic.check_idle(ids if stream else self._all)
        if mask is not None and not stream:
            traffic.check_started(np.flatnonzero(~mask))
        if mask is None or not stream:
            self._received = None
            self._results.forget_infos()
        requests: dict[int, Request] = {}
        for shard, share in enumerate(self._fleet.shares):
            own = None if mask is None else mask[share]
            # Dense infos cover the envs that are left alone too.
            if own is None or own.any() or (self._plan.dense and not stream):
                requests[shard] = "reset", seeds[share], own, rest, stream
        (traffic.launch if stream else traffic.run)(requests, ids)
