"""`paceline.VectorEnv`: every public method of a pool, and its rules, over any backend."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, TypeVar, cast

import gymnasium
import numpy as np
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.utils import seeding
from gymnasium.vector.async_vector_env import AsyncState

from paceline import _core
from paceline._stored import pickling
from paceline._stored.pools import StoredPool
from paceline._vector import arguments, arrays, flat_infos
from paceline._vector.backend import Backend, Finish, LockstepBackend, ResetRequest, Step
from paceline._vector.options import PoolOptions
from paceline._vector.seeds import drawn_seeds
from paceline._versions import VectorEnvBase

Self = TypeVar("Self", bound="VectorEnv")


class Absent:
    """An attribute that a class does not have, and the reason to give whoever asks for it."""

    def __init__(self, reason: str):
        self._reason = reason

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        raise AttributeError(self._reason)


class VectorEnv(VectorEnvBase):
    """The base of every paceline pool. Make one with `make_vec` or `vectorize`.

    Returned arrays belong to the caller: no later call changes them. A pool serves one call at a
    time, in the process that made it. It can be pickled, and used in a `with` block.

    Attributes:
        backend: Where the envs run: "native", "sync", "async", "mixed", "ray" or "simulator".
        capabilities: What the pool can do, for wrappers and adapters.
        autoreset_mode: When an env whose episode has ended is reset.
        batch_size: How many envs `recv` returns.

    Every pool takes these keywords.

    Args:
        autoreset_mode: "NextStep", "SameStep" or "Disabled".
        batch_size: How many envs `recv` returns. The default is all.
        record_episode_statistics: Report each finished game in `info["episode"]`.
        reset_pool: Make this many fresh starts once, and begin every game from a copy of one.
        num_threads: How many cores to use. The default is all that the process may.
        thread_affinity_offset: Pin worker `i` to the usable core `offset + i`.
        observation_mode: As in gymnasium.
        copy: Either way, returned arrays are the caller's.

    Example:
        >>> with paceline.make_vec("CartPole-v1", 4) as envs:
        ...     obs, info = envs.reset(seed=0)
        ...     obs, reward, terminated, truncated, info = envs.step([0, 1, 0, 1])
        >>> envs.backend, reward
        ('native', array([1., 1., 1., 1.]))
    """

    __module__ = "paceline"

    envs: Any = Absent(
        "the envs of this pool are not Python objects of this process. Use call(), get_attr() "
        'and set_attr(), or make the pool with vectorization_mode="sync".'
    )

    #: Whether one integer seeds the envs as Procgen's package does, and not as gymnasium does.
    _draws_seeds = False
    #: The backend's shortcut for a step, whenever nothing has to be checked first.
    _direct_step: Callable[[Any], Step | None] | None

    def __init__(self, backend: LockstepBackend):
        options = backend.options
        # A class whose backend is only lockstep hides the methods that need more.
        self._backend, self._guard = cast(Backend, backend), _core.CallGuard()
        self._lockstep, self._flat_infos = options.lockstep, options.flat_infos
        self._set_waiting(AsyncState.DEFAULT, None)
        #: The envs that `recv` returned last.
        self._received: list[int] | None = None
        #: What `set_attr` has set, in the order of the last changes.
        self._assigned: dict[str, list[Any]] = {}
        #: `None` until the caller has set or cleared start states.
        self._start_states: list[bytes] | None = None

        self.backend, self.capabilities = backend.name, backend.capabilities
        self.num_envs, self.batch_size = options.num_envs, options.batch_size
        self.autoreset_mode, self.copy = options.autoreset_mode, options.copy
        self.observation_mode = options.observation_mode
        self.record_episode_statistics = options.record_episode_statistics
        self.metadata = {**backend.metadata, "autoreset_mode": options.autoreset_mode}
        self.render_mode = backend.render_mode
        self.single_observation_space = backend.spaces.single_observation
        self.single_action_space = backend.spaces.single_action
        self.action_space = backend.spaces.action

    @functools.cached_property
    def observation_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        """The space of a batch of observations."""
        return self._backend.spaces.observation

    @property
    def np_random(self) -> Any:
        """The pool's generator, which `reset` seeds. For Python envs, each env's own."""
        return self.get_attr("np_random") if self.capabilities.python_envs else super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        if self.capabilities.python_envs:
            raise AttributeError('each env has its own generator; use set_attr("np_random", ...)')
        self._np_random, self._np_random_seed = generator, -1

    @property
    def np_random_seed(self) -> Any:
        """The seed of `np_random`."""
        python = self.capabilities.python_envs
        return self.get_attr("np_random_seed") if python else super().np_random_seed

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. With a small `batch_size`, this is `async_reset` and then `recv`.

        Args:
            seed: An integer, from which env `i` gets `seed + i`, or a list with one for each env.
            options: The envs' reset options. A boolean array under "reset_mask" picks the envs.

        Returns:
            The observations and the info.
        """
        with self._guard:
            self._check_idle("reset_async")
            if self._lockstep:
                result = self._begin_reset(self._backend.reset, seed, options)
            else:
                result = self._start_reset(seed, options)(None)
        return self._laid_out(result)[::4]

    def step(self, actions: Any, env_ids: Any = None) -> Step:
        """Step every env. With `env_ids` or a small `batch_size`, this is `send` and then `recv`.

        Args:
            actions: One for each env. If any is refused, no env moves.
            env_ids: The envs that the actions are for.

        Returns:
            The observations, rewards, terminations, truncations and info.
        """
        if env_ids is None and self._direct_step is not None:
            result = self._direct_step(actions)
            if result is not None:
                return flat_infos.flatten_step(result) if self._flat_infos else result
        with self._guard:
            self._check_idle("step_async")
            if env_ids is None and self._lockstep:
                result = self._backend.step(actions)
                self._direct_step = self._backend.direct_step
                return self._laid_out(result)
            self._send(actions, env_ids)
            return self._recv(None)

    def async_reset(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start resetting in the background. `recv` delivers the first observations.

        Args:
            seed: As for `reset`.
            options: As for `reset`.
        """
        with self._guard:
            self._check_idle("async_reset")
            self._begin_reset(self._backend.send_reset, seed, options, sends=True)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start stepping some envs in the background.

        Args:
            actions: One for each of `env_ids`.
            env_ids: By default the envs that `recv` returned last.

        Example:
            >>> envs = paceline.make_vec("CartPole-v1", 8, batch_size=4)
            >>> envs.async_reset(seed=0)
            >>> obs, reward, terminated, truncated, info = envs.recv()
            >>> envs.send([0, 1, 0, 1], info["env_id"])
        """
        with self._guard:
            self._check_idle("send")
            self._send(actions, env_ids)

    def recv(self) -> Step:
        """Wait for the first `batch_size` envs to finish.

        Returns:
            What `step` returns. `info["env_id"]` names the env of each row.
        """
        mark, received = None, self._received
        try:
            with self._guard:
                self._check_idle("recv")
                mark = self._backend.deliveries()
                return self._recv(None)
        except BaseException:
            # A signal handler may raise after the batch has been taken, and must not lose it.
            if mark is not None and not self.closed:
                self._backend.redeliver(mark)
                self._received = received
            raise

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start the reset that `reset_wait` finishes.

        Args:
            seed: As for `reset`.
            options: As for `reset`.
        """
        with self._guard:
            self._check_idle("reset_async")
            self._set_waiting(AsyncState.WAITING_RESET, self._start_reset(seed, options))

    def reset_wait(
        self, timeout: float | None = None, seed: Any = None, options: Any = None
    ) -> tuple[Any, dict[str, Any]]:
        """Finish `reset_async`.

        Args:
            timeout: Seconds to wait for Python envs in workers. After that, reset them again.
            seed: Ignored. The wrappers of gymnasium 0.29 repeat it from `reset_async`.
            options: Likewise.

        Returns:
            What `reset` returns.
        """
        observations, *_, info = self._laid_out(self._wait(AsyncState.WAITING_RESET, timeout))
        return observations, info

    def step_async(self, actions: Any) -> None:
        """Start the step that `step_wait` finishes.

        Args:
            actions: As for `step`.
        """
        with self._guard:
            self._check_idle("step_async")
            if self._lockstep:
                self._set_waiting(AsyncState.WAITING_STEP, self._backend.start_step(actions))
            else:
                self._send(actions, None)
                self._set_waiting(AsyncState.WAITING_STEP, self._recv)

    def step_wait(self, timeout: float | None = None) -> Step:
        """Finish `step_async`.

        Args:
            timeout: Seconds to wait for threads or workers. After that, reset the envs.

        Returns:
            What `step` returns.
        """
        return self._laid_out(self._wait(AsyncState.WAITING_STEP, timeout))

    def snapshot(self, env_ids: Any = None) -> list[bytes]:
        """Save everything that decides the envs' future. It waits for envs that were sent.

        Args:
            env_ids: The envs to save. The default is all.

        Returns:
            A snapshot of each.

        Example:
            >>> envs = paceline.make_vec("CartPole-v1", 3)
            >>> _ = envs.reset(seed=0)
            >>> obs, info = envs.restore(envs.snapshot([0]))
            >>> bool((obs == obs[0]).all())
            True
        """
        with self._guard:
            self._check_idle("snapshot")
            return self._backend.snapshot(arguments.env_ids(env_ids, self.num_envs))

    def restore(self, snapshots: Any, env_ids: Any = None) -> tuple[Any, dict[str, Any]]:
        """Put envs into saved states. A Python env's is unpickled, so you must trust its source.

        Args:
            snapshots: One for each of `env_ids`, or one for them all.
            env_ids: The envs to restore. The default is all.

        Returns:
            The observations and the info of those envs.
        """
        with self._guard:
            self._check_idle("restore")
            ids = arguments.env_ids(env_ids, self.num_envs)
            given = self._readable(arguments.snapshots_for(snapshots, len(ids)), ids)
            result = self._backend.restore(given, ids)
        return self._laid_out(result)[::4]

    def set_reset_states(self, snapshots: Any) -> None:
        """Start every later game from a saved state.

        Args:
            snapshots: The states, of which each reset draws one at random. `None` ends that.
        """
        with self._guard:
            self._check_idle("set_reset_states")
            states = [] if snapshots is None else arguments.snapshots(snapshots)
            if snapshots is not None and not states:
                raise ValueError(
                    "set_reset_states needs at least one snapshot, or None to clear them"
                )
            states = self._readable(states, None)
            self._backend.set_start_states(states)
            self._start_states = states

    def render(self) -> tuple[Any, ...]:
        """Draw the envs.

        Returns:
            What each env renders. Native envs' frames are padded with black to one size.
        """
        frames = self.call("render")
        native = self.capabilities.family is not None and not self.capabilities.python_envs
        return arrays.pad_to_one_size(frames) if native else frames

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each env, or read an attribute.

        Args:
            name: The method or attribute.
            *args: The method's arguments.
            **kwargs: The method's keywords.

        Returns:
            Each env's result.
        """
        with self._guard:
            self._check_call(name)
            return tuple(self._backend.call(name, args, kwargs))

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Start the call that `call_wait` finishes.

        Args:
            name: As for `call`.
            *args: As for `call`.
            **kwargs: As for `call`.
        """
        with self._guard:
            self._check_call(name)
            self._set_waiting(AsyncState.WAITING_CALL, self._backend.start_call(name, args, kwargs))

    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        """Finish `call_async`.

        Args:
            timeout: Seconds to wait for Python envs in workers.

        Returns:
            What `call` returns.
        """
        return tuple(self._wait(AsyncState.WAITING_CALL, timeout))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each env. As in gymnasium, a method is called.

        Args:
            name: The attribute.

        Returns:
            Each env's value.

        Example:
            >>> envs = paceline.make_vec("Pendulum-v1", 2)
            >>> envs.set_attr("g", [1.62, 3.71])
            >>> envs.get_attr("g")
            (1.62, 3.71)
        """
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each env.

        Args:
            name: The attribute.
            values: A list or tuple with one for each env, or one value for all.
        """
        with self._guard:
            each = arguments.per_env(values, self.num_envs)
            self._check_idle("set_attr")
            self._backend.set_attr(name, each)
            self._assigned.pop(name, None)
            self._assigned[name] = list(each)
            self._direct_step = None  # As after a `call`.

    def apply(self, function: Callable[[Any], Any], env_ids: Any = None) -> list[Any]:
        """Call a function on Python envs, wherever they run. See `capabilities.python_envs`.

        Args:
            function: It takes one env.
            env_ids: The envs, which may repeat. The default is all.

        Returns:
            The result for each of `env_ids`.
        """
        with self._guard:
            self._check_idle("apply")
            ids = arguments.env_ids(env_ids, self.num_envs, distinct=False)
            return self._backend.apply(function, ids)

    def close_extras(self, timeout: float | None = None, terminate: bool = False, **_: Any) -> None:
        """The work of `close`, which passes its keywords on. In a forked child it does nothing.

        Args:
            timeout: Seconds after which workers that have not left are ended by force.
            terminate: End them by force at once.
        """
        if "_guard" not in vars(self):  # The constructor failed.
            return
        if self.backend == "native" or self._backend.direct_step is not None:
            # Only the backend knows whether a native call is under way, and then it refuses.
            self._backend.close(timeout, terminate)
        if self._guard.close():
            self.closed = True
            self._backend.close(timeout, terminate)
            if self._state is not AsyncState.DEFAULT:
                gymnasium.logger.warn(self._while_waiting("close"))

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        parts = [self.spec.id] if self.spec else []
        parts.append(f"num_envs={self.num_envs}")
        if "_backend" in vars(self):
            details = {"backend": self.backend, **self._backend.details}
            parts += [f"{name}={value!r}" for name, value in details.items()]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        with self._guard:
            self._check_idle("pickle")
            started = self._backend.started()
            kept = ["single_action_space", "action_space", "_np_random", "_np_random_seed"]
            kept += ["_draws_seeds"] * self._draws_seeds
            return StoredPool(
                num_envs=self.num_envs,
                envs=self._describe_envs(),
                options=self._backend.options.keywords(),
                spec=self.spec and pickling.spec_fields(self.spec),
                # Python envs are stored with their attributes.
                assigned={} if self.capabilities.python_envs else self._assigned,
                own={name: getattr(self, name) for name in kept},
                start_states=self._start_states,
                started=started,
                snapshots=self._backend.snapshot(started),
                received=self._received,
            ).dump()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._resume(StoredPool.load(state))

    def _describe_envs(self) -> Any:
        """The `envs` of a `StoredPool`."""
        raise NotImplementedError

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        """Make the backend from what `_describe_envs` gave, and initialise this object with it."""
        raise NotImplementedError

    def _resume(self, stored: StoredPool) -> None:
        self._rebuild(stored.envs, PoolOptions.parse(stored.options, stored.num_envs))
        self.spec = stored.spec and pickling.spec_from(stored.spec)
        vars(self).update(stored.own)
        # A subclass may have overridden these methods with ones that need its own attributes.
        for name, values in stored.assigned.items():
            VectorEnv.set_attr(self, name, values)
        if stored.start_states is not None:
            VectorEnv.set_reset_states(self, stored.start_states or None)
        if stored.started:
            VectorEnv.restore(self, stored.snapshots, stored.started)
        self._received = stored.received

    def _readable(self, snapshots: list[bytes], env_ids: list[int] | None) -> list[bytes]:
        """Snapshots for those envs, or start states, in a form that the backend takes."""
        return snapshots

    def _begin_reset(
        self, reset: Callable[[ResetRequest], Any], seed: Any, options: Any, sends: bool = False
    ) -> Any:
        """Check the arguments, and hand them to one of the backend's ways to reset."""
        backend, states = self._backend, self._start_states
        seed = drawn_seeds(seed, self.num_envs) if self._draws_seeds else seed
        request = backend.parse_reset(seed, options)
        if request.options and (backend.has_own_start_states() if states is None else states):
            raise ValueError(
                f"envs begin from start states, so the reset options {list(request.options)} "
                "would have no effect; call set_reset_states(None) first"
            )
        result = reset(request)
        # Envs that a masked `async_reset` leaves alone may still be waiting for their `send`.
        if request.mask is None or not sends:
            self._received = None
        first = next((seed for seed in request.seeds if seed is not None), None)
        if first is not None:
            self._np_random, self._np_random_seed = seeding.np_random(first)
        return result

    def _start_reset(self, seed: Any, options: Any) -> Finish[Step]:
        if self._lockstep:
            return self._begin_reset(self._backend.start_reset, seed, options)
        arguments.refuse_partial_reset(options)
        self._begin_reset(self._backend.send_reset, seed, options, sends=True)
        return self._recv

    def _send(self, actions: Any, env_ids: Any) -> None:
        ids = self._received
        # The ids that `recv` has just handed out need no check.
        is_array = type(env_ids) is np.ndarray and env_ids.dtype.kind == "i"
        is_echo = is_array and env_ids.tolist() == ids
        if not is_echo and (env_ids is not None or (ids is None and self._lockstep)):
            ids = arguments.env_ids(env_ids, self.num_envs)
        if ids is None:
            raise NoAsyncCallError(
                "send() without env_ids steps the envs last received, and none have been. "
                "Pass env_ids, or call async_reset() and recv() first.",
                "recv",
            )
        self._backend.send(actions, ids)

    def _recv(self, timeout: float | None) -> Step:
        result = self._backend.recv(timeout)
        self._received = result[4]["env_id"].tolist()
        return self._laid_out(result)

    def _laid_out(self, result: Step) -> Step:
        return flat_infos.flatten_step(result) if self._flat_infos else result

    def _set_waiting(self, state: AsyncState, finish: Finish[Any] | None) -> None:
        """Note which `_async` call awaits its `_wait`. The next step takes the checked path."""
        self._state, self._finish, self._direct_step = state, finish, None

    def _wait(self, state: AsyncState, timeout: float | None) -> Any:
        with self._guard:
            finish, name = self._finish, state.value
            if finish is None or self._state is not state:
                text = f"Calling `{name}_wait` without any prior call to `{name}_async`."
                raise NoAsyncCallError(text, name)
            if not (timeout is None or isinstance(timeout, numbers.Real)):
                raise TypeError(f"timeout must be a number of seconds or None, got {timeout!r}")
            self._set_waiting(AsyncState.DEFAULT, None)
            return finish(timeout)

    def _check_idle(self, method: str) -> None:
        if self._finish is not None:
            raise AlreadyPendingCallError(self._while_waiting(method), self._state.value)

    def _check_call(self, name: str) -> None:
        self._check_idle("call_async")
        self._direct_step = None  # The program may write into what it gets, which `step` must see.
        if name in ("reset", "step", "close") and not self._has_own_envs():
            raise ValueError(f"call() cannot run `{name}`; use the vector env's own `{name}`")

    def _has_own_envs(self) -> bool:
        """Whether the program may step the envs itself, as under gymnasium's `SyncVectorEnv`."""
        return self.backend in ("sync", "simulator")

    def _while_waiting(self, method: str) -> str:
        pending = self._state.value
        return f"Calling `{method}` while waiting for a pending call to `{pending}` to complete."
