"""What every wrapper shares: the whole vector interface, and knowing which rows are resets."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from gymnasium import Space
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline import _core, spaces
from paceline._stored import versions, wrapper_snapshots
from paceline._vector import arguments, flat_infos, foreign
from paceline._vector.arrays import converter_like, from_numpy, to_numpy
from paceline._vector.backend import Capabilities, Finish, Step
from paceline._versions import AutoresetMode, DictInfoToList, VectorWrapper
from paceline.wrappers._batch import EVERY, Batch, Ids, Index, Mask

Self = TypeVar("Self", bound="Wrapper")


def below_ours(env: Any) -> Any:
    """The first layer of `env` that is not one of these wrappers."""
    while isinstance(env, Wrapper):
        env = env.env
    return env


class Wrapper(VectorWrapper):
    """The base of paceline's vector wrappers. By itself it changes no data.

    It has the methods of `paceline.VectorEnv`, with the same arguments and results, as far as the
    inner env has them. Like a pool, it serves one call at a time.

    Args:
        env: Any gymnasium vector env.
    """

    __module__ = "paceline.wrappers"

    env: Any
    #: Whether the wrapper has state of its own to add to snapshots.
    _stateful = False
    #: Attributes that hold working objects. A pickle has `_describe_helpers()` in their place.
    _helpers: tuple[str, ...] = ()
    _flat_infos = False

    def __init_subclass__(cls, **kwargs: Any):
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("paceline.wrappers._"):
            cls.__module__ = "paceline.wrappers"  # So that pickles have the public name.

    def __init__(self, env: VectorEnv):
        if not isinstance(getattr(env, "unwrapped", env), VectorEnv):
            raise TypeError(f"{type(self).__name__} wraps a gymnasium VectorEnv, got {type(env)}")
        if isinstance(env, DictInfoToList):
            raise TypeError("these wrappers need info as a dict; put DictInfoToList outermost")
        if self._stateful and foreign.autoreset_mode_of(env) == AutoresetMode.NEXT_STEP:
            foreign.check_life_loss(env, type(self).__name__)
        super().__init__(env)
        self.autoreset_mode = foreign.autoreset_mode_of(env)
        self.batch_size, self._flat_infos = foreign.batch_size_of(env), foreign.has_flat_infos(env)
        self._lockstep = self.batch_size == env.num_envs
        self._next_step = self.autoreset_mode == AutoresetMode.NEXT_STEP
        self._same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        #: The envs whose next result comes from a reset.
        self._starting = np.zeros(env.num_envs, bool)
        self._received: Index = EVERY
        self._guard = _core.CallGuard()
        #: What `step_wait` does, after a `step_async`.
        self._finish: Finish[Step] | None = None

    @property
    def backend(self) -> str:
        """Where the envs run, if the innermost env is one of paceline's."""
        return self.env.unwrapped.backend

    @property
    def capabilities(self) -> Capabilities:
        """What the innermost env can do."""
        return foreign.capabilities_of(self.env)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """As `VectorEnv.reset`. The state of envs outside a `reset_mask` is left alone."""
        with self._guard:
            self._check_idle()
            if not self._lockstep and hasattr(below_ours(self.env), "async_reset"):
                arguments.refuse_partial_reset(options)
                self._send_reset(seed, options)
                observations, *_, info = self._recv()
                return observations, info
            mask, options = self._reset_options(options)
            observations, info = self.env.reset(seed=seed, options=options)
            self._starting |= mask
            self._resetting(mask)
            self._received = EVERY if self._lockstep else self._ids_in(info)
            return self._show(observations, info, self._received, mask[self._received])

    def step(self, actions: Any, env_ids: Any = None) -> Step:
        """As `VectorEnv.step`."""
        with self._guard:
            self._check_idle()
            if env_ids is None and self._lockstep:
                return self._step(actions, None)
            self._send(actions, env_ids)
            return self._recv()

    def step_async(self, actions: Any) -> None:
        """As `VectorEnv.step_async`. Around an env that lacks the method, it takes the step."""
        with self._guard:
            self._check_idle()
            if self._lockstep:
                self._finish = self._start_step(actions)
            else:
                self._send(actions, None)
                self._finish = lambda timeout: self._recv()

    def step_wait(self, timeout: float | None = None) -> Step:
        """As `VectorEnv.step_wait`."""
        with self._guard:
            finish, self._finish = self._finish, None
            if finish is None:
                text = "Calling `step_wait` without any prior call to `step_async`."
                raise NoAsyncCallError(text, "step")
            return finish(timeout)

    def async_reset(self, seed: Any = None, options: Any = None) -> None:
        """As `VectorEnv.async_reset`."""
        with self._guard:
            self._check_idle()
            self._send_reset(seed, options)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """As `VectorEnv.send`."""
        with self._guard:
            self._check_idle()
            self._send(actions, env_ids)

    def recv(self) -> Step:
        """As `VectorEnv.recv`."""
        with self._guard:
            self._check_idle()
            return self._recv()

    def snapshot(self, env_ids: Any = None) -> list[bytes]:
        """As `VectorEnv.snapshot`, with this wrapper's state added."""
        with self._guard:
            self._check_idle()
            ids = self._ids(env_ids)
            inner = self._inner("snapshot")(ids)
            return self._state_of(ids).pack(inner) if self._stateful else inner

    def restore(self, snapshots: Any, env_ids: Any = None) -> tuple[Any, dict[str, Any]]:
        """As `VectorEnv.restore`, for snapshots that were taken through the same wrappers."""
        with self._guard:
            self._check_idle()
            restore, ids = self._inner("restore"), self._ids(env_ids)
            if self._stateful:
                state, inner = self._unpack(arguments.snapshots_for(snapshots, len(ids)))
                observations, info = restore(inner, ids)
                self._starting[ids] = state[0]
                self._load(ids, state[1:])
            else:
                observations, info = restore(snapshots, ids)
            return self._show(observations, info, ids, np.zeros(len(ids), bool))

    def set_reset_states(self, snapshots: Any) -> None:
        """As `VectorEnv.set_reset_states`. The wrapper starts afresh, as at any reset."""
        with self._guard:
            if self._stateful and snapshots is not None:
                _, snapshots = self._unpack(arguments.snapshots(snapshots))
            self._inner("set_reset_states")(snapshots)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As `VectorEnv.call`."""
        return foreign.find_method(self.env, "call")(name, *args, **kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """As `VectorEnv.get_attr`."""
        return foreign.find_method(self.env, "get_attr")(name)

    def set_attr(self, name: str, values: Any) -> None:
        """As `VectorEnv.set_attr`."""
        foreign.find_method(self.env, "set_attr")(name, values)

    def apply(self, function: Callable[[Any], Any], env_ids: Any = None) -> list[Any]:
        """As `VectorEnv.apply`."""
        return foreign.find_method(self.env, "apply")(function, env_ids)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Leave the inner env open, which older versions of gymnasium do not."""

    def __getstate__(self) -> dict[str, Any]:
        with self._guard:
            self._check_idle()
            left_out = ("_guard", "_finish", *self._helpers)
            attributes = {name: value for name, value in vars(self).items() if name not in left_out}
            helpers = self._describe_helpers()
            return {
                "version": versions.WRAPPER.version,
                "attributes": attributes,
                "helpers": helpers,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        versions.WRAPPER.check(state["version"])
        vars(self).update(state["attributes"])
        self._guard, self._finish = _core.CallGuard(), None
        if state["version"] > 1:  # Version 1 has the helpers themselves among the attributes.
            self._rebuild_helpers(state["helpers"])

    def _check_idle(self) -> None:
        if self._finish is not None:
            text = "this call comes while waiting for a pending call to `step` to complete."
            raise AlreadyPendingCallError(text, "step")

    def _send_reset(self, seed: Any, options: Any) -> None:
        mask, options = self._reset_options(options)
        self._inner("async_reset")(seed=seed, options=options)
        self._starting |= mask
        self._resetting(mask)
        if mask.all():
            self._received = EVERY

    def _send(self, actions: Any, env_ids: Any) -> None:
        envs = self._received if env_ids is None else self._ids(env_ids)
        self._inner("send")(self._actions(actions), *([] if env_ids is None else [envs]))
        self._sent(actions, envs)

    def _recv(self) -> Step:
        result = self._inner("recv")()
        self._received = self._ids_in(result[4])
        return self._deliver(result, self._received)

    def _start_step(self, actions: Any) -> Finish[Step]:
        if not self._can_overlap():
            result = self._step(actions, None)
            return lambda timeout: result
        self.env.step_async(self._actions(actions))
        self._sent(actions, EVERY)
        return lambda timeout: self._deliver(self.env.step_wait(timeout), EVERY)

    def _can_overlap(self) -> bool:
        """Whether the next lockstep step can be left running in the inner env."""
        return hasattr(self.env, "step_async")

    def _inner(self, name: str) -> Any:
        # Reaching past a wrapper that lacks the method would skip what that wrapper does.
        if not hasattr(self.env, name):
            raise AttributeError(f"{name}() needs an inner env that has it, and {self.env} has not")
        return getattr(self.env, name)

    def _ids(self, env_ids: Any) -> Ids:
        return np.array(arguments.env_ids(to_numpy(env_ids), self.num_envs), np.int64)

    def _ids_in(self, info: dict[str, Any]) -> Ids:
        return np.array(to_numpy(info["env_id"]), np.int64)

    def _reset_options(self, options: Any) -> tuple[Mask, dict[str, Any] | None]:
        """The envs to reset, and a copy of the options, from which gymnasium may pop the mask."""
        if isinstance(options, dict) and "reset_mask" in options:
            options = {**options, "reset_mask": to_numpy(options["reset_mask"])}
        mask, rest = arguments.split_reset_mask(options, self.num_envs, allow_empty=True)
        if mask is None:
            return np.ones(self.num_envs, bool), rest
        if foreign.is_gymnasium_batch(self.unwrapped) and not mask.all():
            raise ValueError(f"{self.unwrapped} ignores reset_mask, and would reset every env")
        return mask.copy(), {**(rest or {}), "reset_mask": mask}

    def _state_of(self, ids: Ids) -> wrapper_snapshots.State:
        arrays = [self._starting[ids], *self._save(ids)]
        labels = self._labels()
        return wrapper_snapshots.State(type(self).__name__, arrays, labels and ["", *labels])

    def _unpack(self, snapshots: list[bytes]) -> tuple[list[NDArray[Any]], list[bytes]]:
        return self._state_of(np.empty(0, np.int64)).unpack(snapshots)

    def _step(self, actions: Any, resetting: Mask | None) -> Step:
        """Step every env, except that those in `resetting` are reset instead.

        Only a `TimeLimit` asks for that, and only if it has found that the env can do it.
        """
        inner = self._actions(actions)
        if resetting is None:
            result = self.env.step(inner)
        else:
            if isinstance(self.env, Wrapper):
                result = self.env._step(inner, resetting)
            else:
                flags = foreign.autoreset_flags(self.env)
                assert flags is not None
                setattr(self.env, flags, getattr(self.env, flags) | resetting)
                result = self.env.step(inner)
            self._starting |= resetting
        self._sent(actions, EVERY)
        return self._deliver(result, EVERY)

    def _deliver(self, result: Step, envs: Index) -> Step:
        observations, rewards, terminated, truncated, info = result
        convert = None
        if type(rewards) is not np.ndarray:
            convert = converter_like(rewards)
            rewards, terminated, truncated = map(np.asarray, to_numpy(result[1:4]))
        started = self._starting[envs].copy()
        batch = Batch(
            observations, rewards, terminated, truncated, dict(info), envs, started, ~started
        )
        self._process_any_layout(batch)
        self._starting[envs] = self._due_for_reset(batch) if self._next_step else False
        result = batch.observations, batch.rewards, batch.terminated, batch.truncated, batch.info
        return result if convert is None else from_numpy(convert, result)

    def _show(
        self, observations: Any, info: dict[str, Any], envs: Index, started: Mask
    ) -> tuple[Any, dict[str, Any]]:
        """Process rows of which none has stepped."""
        none, convert = np.zeros_like(started), converter_like(observations)
        rewards = np.zeros(len(started))
        batch = Batch(observations, rewards, none, none, dict(info), envs, started, none)
        self._process_any_layout(batch)
        self._starting[envs] &= ~started
        result = batch.observations, batch.info
        return result if convert is None else from_numpy(convert, result)

    def _process_any_layout(self, batch: Batch) -> None:
        if not self._flat_infos:
            return self._process(batch)
        flat, nested = batch.info, flat_infos.nest(batch.info)
        batch.info = dict(nested)
        self._process(batch)
        batch.info = flat_infos.unnest(batch.info, nested, flat)

    def _observe_through(self, change: Callable[[Space[Any]], Space[Any]]) -> None:
        """Set the observation spaces. Where the envs' bounds differ, the batch's hold them all."""
        own = self.env.single_observation_space
        self.single_observation_space = change(own)
        widest = change(spaces.unbatch_space(self.env.observation_space, like=own))
        self.observation_space = spaces.batch_space(widest, self.batch_size)

    def _act_in(self, space: Space[Any]) -> None:
        self.single_action_space = space
        self.action_space = spaces.batch_space(space, self.batch_size)

    # The hooks that a wrapper fills in.

    def _due_for_reset(self, batch: Batch) -> Mask:
        """Under next-step autoreset, the rows whose next result comes from a reset."""
        return batch.ended

    def _actions(self, actions: Any) -> Any:
        """The inner env's actions. This changes no state, since they may yet be refused."""
        return actions

    def _resetting(self, mask: Mask) -> None:
        """Note a reset that the caller asked for, before its rows are processed."""

    def _sent(self, actions: Any, envs: Index) -> None:
        """Note the caller's actions, which the inner env has accepted."""

    def _process(self, batch: Batch) -> None:
        """Replace parts of `batch`. The arrays in it must not be written to."""

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        """The state of a stateful wrapper, as arrays with a row for each of `ids`."""
        return []

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        """Take back what `_save` gave."""

    def _labels(self) -> list[str]:
        """Names for the arrays of `_save`, where their order is that of a Dict's keys."""
        return []

    def _describe_helpers(self) -> Any:
        """The attributes in `_helpers`, as values that name no private class."""

    def _rebuild_helpers(self, description: Any) -> None:
        """Make the attributes in `_helpers` again."""


class ObservationWrapper(Wrapper):
    """A wrapper that maps each observation, final ones included, without any memory."""

    def observations(self, observations: Any) -> Any:
        """Transform a batch of any length."""
        raise NotImplementedError

    def _process(self, batch: Batch) -> None:
        if finals := batch.finals(self.env.single_observation_space):
            batch.set_finals(self.single_observation_space, finals[0], self.observations(finals[1]))
        batch.observations = self.observations(to_numpy(batch.observations))
