"""What `SyncVectorEnv` and `AsyncVectorEnv` share, which is nearly everything."""

import contextlib
import pickle
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gymnasium.vector import VectorEnv

from paceline import _core
from paceline._backends.python import spaces
from paceline._backends.python.executor import POLL, Executor
from paceline._backends.python.options import Env, Factory, MixedFactories
from paceline._core import Goal
from paceline._vector import arguments, interface, pickling
from paceline._vector.interface import Step

Self = TypeVar("Self", bound="PythonVectorEnv")

PICKLE_VERSION = 1


class PythonVectorEnv(VectorEnv):
    """Python envs, run by an executor."""

    def _open(
        self,
        factories: Sequence[Factory],
        keywords: dict[str, Any],
        executor: Executor,
        lend: bool = True,
    ) -> None:
        """Build the envs. `keywords` are the constructor's, for pickles."""
        options = executor.options
        self._executor, self._pool, self._keywords = executor, executor.pool, keywords
        self._guard = _core.CallGuard()
        self._lockstep = options.batch_size == options.num_envs
        self._received: list[int] | None = None
        self._next_watch = 0.0
        self.env_fns = factories
        self.num_envs, self.batch_size = options.num_envs, options.batch_size
        self.copy, self.record_episode_statistics = keywords["copy"], options.statistics
        self.observation_mode = options.observation_mode
        self.autoreset_mode = options.autoreset_mode
        try:
            built = executor.build()
            agreed = spaces.agree(
                [space for part in built for space in part.observation_spaces],
                [space for part in built for space in part.action_spaces],
                options,
            )
            if keywords.get("shared_memory") is True:
                spaces.check_shareable(agreed.single_observation)
            action_shape = spaces.array_shape(agreed.single_action)
            executor.attach(spaces.layout(agreed.single_observation), action_shape, lend)
        except BaseException as error:
            self._guard.close()
            self.closed = True
            with contextlib.suppress(Exception):
                executor.close(terminate=not isinstance(error, Exception))
            raise
        self._kinds = [kind for part in built for kind in part.kinds]
        self.metadata = {**built[0].metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = built[0].render_mode
        self.single_observation_space = agreed.single_observation
        self.observation_space = agreed.observation
        self.single_action_space = agreed.single_action
        self.action_space = agreed.action
        # Users may replace the public one, and the envs would not know.
        self._action_space = agreed.single_action

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[Any, ...]:  # type: ignore[override]
        """Each env's generator."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """Each env's seed."""
        return self.get_attr("np_random_seed")

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset every env, or those in `options["reset_mask"]`. Env `i` gets `seed + i`.

        With a `batch_size` below `num_envs`, this is `async_reset` followed by `recv`.
        """
        with self._guard:
            self._check_free("reset")
            if not self._lockstep:
                interface.refuse_partial_reset(options)
            try:
                self._post_reset(seed, options, stream=not self._lockstep)
                observations, *_, info = self._collect(stream=not self._lockstep)
            except BaseException:
                self._pool.abandon()
                raise
            return observations, info

    def step(self, actions: Any, env_ids: Any = None) -> Step:
        """Step every env. With `env_ids` or a smaller `batch_size`, `send` and then `recv`."""
        with self._guard:
            if env_ids is not None or not self._lockstep:
                self.send(actions, env_ids)
                return self.recv()
            self._check_free("step")
            try:
                self._post_step(actions, None)
                return self._collect(stream=False)
            except BaseException:
                self._pool.abandon()
                raise

    def async_reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start resetting in the background. `recv` delivers the first observations."""
        with self._guard:
            self._check_free("async_reset")
            self._post_reset(seed, options, stream=True)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start stepping `env_ids`, by default the envs that `recv` returned last."""
        with self._guard:
            self._check_free("send")
            ids = interface.send_ids(env_ids, self._received, self.num_envs, self.batch_size)
            self._post_step(actions, ids)

    def recv(self) -> Step:
        """The first `batch_size` envs to finish. `info["env_id"]` says which they are."""
        with self._guard:
            self._check_free("recv")
            return self._collect(stream=True)

    def snapshot(self, env_ids: Any = None) -> list[bytes]:
        """Everything that decides the future of each env. It waits for envs that were sent."""
        with self._guard:
            self._check_free("snapshot")
            ids = arguments.env_ids(env_ids, self.num_envs)
            self._executor.wait(Goal.Landed)
            return self._executor.ask_envs("snapshot", ids, self._pool.undelivered(ids))

    def restore(self, snapshots: Any, env_ids: Any = None) -> tuple[Any, dict[str, Any]]:
        """Put a snapshot into each of `env_ids`, or one into all, and return those envs' rows.

        This unpickles the snapshots, so they must come from a source that you trust.
        """
        with self._guard:
            self._check_free("restore")
            ids = arguments.env_ids(env_ids, self.num_envs)
            pairs = list(zip(ids, arguments.snapshots_for(snapshots, len(ids)), strict=True))
            for env, snapshot in pairs:
                _open_snapshot(f"env {env}", snapshot, [self._kinds[env]], as_start=False)
            self._executor.recover()
            try:
                self._pool.restore(pairs)
                self._executor.run_pending()
                observations, *_, info = self._collect(stream=False)
            except BaseException:
                self._pool.abandon()
                raise
            return observations, info

    def set_reset_states(self, snapshots: Any) -> None:
        """Start every later episode from one of `snapshots`, drawn at random. `None` ends that."""
        with self._guard:
            self._check_free("set_reset_states")
            payloads: dict[str, list[bytes]] = {}
            kinds = list(dict.fromkeys(self._kinds))
            for index, state in enumerate(interface.start_states(snapshots)):
                kind, payload = _open_snapshot(f"state {index}", state, kinds, as_start=True)
                payloads.setdefault(kind, []).append(payload)
            self._executor.set_starts(payloads)

    def render(self) -> tuple[Any, ...]:
        """What each env renders."""
        return self.call("render")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute `name`, or the result of calling it if it is a method."""
        with self._guard:
            self._check_free("call")
            self._post_call(name, args, kwargs)
            return self._collect_call()

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The same as `call(name)`."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute: one value for all envs, or a list or tuple of one for each."""
        with self._guard:
            values = arguments.per_env(values, self.num_envs)
            self._check_free("set_attr")
            self._executor.set_attr(name, values)

    def close_extras(self, timeout: float | None = None, terminate: bool = False, **_: Any) -> None:
        """Close the envs. In a forked child this does nothing.

        Args:
            timeout: Seconds after which workers that have not left are ended by force.
            terminate: End them by force at once.
        """
        if hasattr(self, "_guard") and self._guard.is_ours():
            with self._guard:
                self._guard.close()
                self.closed = True
                self._executor.close(timeout, terminate)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        with self._guard:
            self._check_free("pickle")
            self._executor.wait(Goal.Landed)
            started, settings = self._pool.started(), self._executor.settings
            recipe = (list(self.env_fns), self._keywords, settings.attributes, self.spec)
            return {
                "version": PICKLE_VERSION,
                "recipe": pickling.dumps(recipe),
                "mixed": self._executor.options.mixed,
                "started": started,
                "snapshots": self.snapshot(started),
                "starts": settings.starts,
                "received": self._received,
                "action_space": pickling.dumps(self.action_space),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        interface.check_pickle_version(state["version"], PICKLE_VERSION)
        factories, keywords, attributes, spec = pickle.loads(state["recipe"])
        self._construct(MixedFactories(factories) if state["mixed"] else factories, keywords)
        for name, values in attributes.items():
            self._executor.set_attr(name, values)
        if state["starts"] is not None:
            self._executor.set_starts(state["starts"])
        if state["started"]:
            PythonVectorEnv.restore(self, state["snapshots"], state["started"])
        self.spec, self._received = spec, state["received"]
        self.action_space = pickle.loads(state["action_space"])

    def _apply(self, function: Callable[[Env], Any], env_ids: Sequence[int]) -> list[Any]:
        """The result of `function` on each of `env_ids`, which may repeat. Adapters use this."""
        with self._guard:
            self._check_free("call")
            ids = [arguments.integer("an env id", env, 0, self.num_envs - 1) for env in env_ids]
            return self._executor.ask_envs("apply", ids, [function] * len(ids))

    def _construct(self, factories: Sequence[Factory], keywords: dict[str, Any]) -> None:
        """Check the constructor's arguments, choose a executor, and `_open` it."""
        raise NotImplementedError

    def _check_free(self, method: str) -> None:
        """Raise unless the pool can take a call of `method`."""

    def _post_reset(self, seed: Any, options: dict[str, Any] | None, *, stream: bool) -> None:
        seeds = arguments.seeds(seed, self.num_envs)
        mask, rest = arguments.split_reset_mask(options, self.num_envs)
        if rest and self._executor.has_start_states():
            raise ValueError(
                f"envs begin from start states, so the reset options {list(rest)} would be "
                "ignored; set_reset_states(None) clears the states"
            )
        starts = [(s, rest) if mask is None or mask[e] else None for e, s in enumerate(seeds)]
        if mask is None:
            self._executor.recover()
        self._pool.reset(starts, mask is not None, stream)
        if mask is None or not stream:
            self._received = None
        self._executor.run_pending()

    def _post_step(self, actions: Any, env_ids: list[int] | None) -> None:
        if not self._pool.step(actions, env_ids, False):
            count = self.num_envs if env_ids is None else len(env_ids)
            self._pool.step(spaces.split_actions(self._action_space, actions, count), env_ids, True)
        self._executor.run_pending()

    def _collect(self, *, stream: bool, timeout: float | None = None, name: str = "") -> Step:
        if not stream:
            self._executor.wait(Goal.Batch, timeout, name)
            return self._pool.take_batch()
        # While the other workers fill every batch, no wait lasts long enough to notice a loss.
        if (now := time.monotonic()) > self._next_watch:
            self._next_watch = now + POLL
            self._executor.check()
        self._executor.wait(Goal.Ready, timeout, name)
        result = self._pool.take_ready()
        self._received = result[4]["env_id"].tolist()
        return result

    def _post_call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._executor.post_all("call", name, args, kwargs)

    def _collect_call(self, timeout: float | None = None) -> tuple[Any, ...]:
        return tuple(
            value for part in self._executor.replies(timeout, "call_wait") for value in part
        )


def _open_snapshot(
    label: str, snapshot: bytes, kinds: list[str], *, as_start: bool
) -> tuple[str, bytes]:
    try:
        return _core.open_snapshot(snapshot, kinds, as_start)
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
