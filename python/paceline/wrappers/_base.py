"""What every wrapper shares: the whole vector interface, and knowing which rows are resets."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from paceline import spaces
from paceline._vector import arguments
from paceline._vector.arrays import converter_like, from_numpy, to_numpy
from paceline._vector.backend import Capabilities, Step
from paceline.wrappers import _stored
from paceline.wrappers._batch import EVERY, Batch, Ids, Index, Mask


def autoreset_mode_of(env: Any) -> AutoresetMode:
    # The attribute comes first because some envs share one `metadata` between instances.
    mode = getattr(env, "autoreset_mode", None) or getattr(env.unwrapped, "autoreset_mode", None)
    return arguments.autoreset_mode(mode or env.metadata.get("autoreset_mode", "NextStep"))


def batch_size_of(env: Any) -> int:
    return getattr(env.unwrapped, "batch_size", None) or env.num_envs


def capabilities_of(env: Any) -> Capabilities:
    """What the innermost env declares, or, if it is not one of ours, what it seems to offer."""
    base = env.unwrapped
    if isinstance(declared := getattr(base, "capabilities", None), Capabilities):
        return declared
    return Capabilities(send_recv=hasattr(base, "async_reset"), snapshots=hasattr(base, "snapshot"))


def check_life_loss(env: Any, owner: str) -> None:
    """For code that takes the end of an episode to mean that a reset is due."""
    same_step = autoreset_mode_of(env) == AutoresetMode.SAME_STEP
    if capabilities_of(env).signals_life_loss and not same_step:
        raise ValueError(
            f"under life_loss_info=True, {owner} cannot tell a lost life from the end of a game. "
            'Pass autoreset_mode="SameStep", or use preprocessing="cleanrl".'
        )


def below_ours(env: Any) -> Any:
    """The first layer of `env` that is not one of these wrappers."""
    while isinstance(env, Wrapper):
        env = env.env
    return env


def is_gymnasium_batch(env: Any) -> bool:
    """Whether `env` is one of gymnasium's own batched envs, which ignore `reset_mask`."""
    return type(env).__module__.startswith("gymnasium.envs.") and isinstance(env, VectorEnv)


def autoreset_flags(env: Any) -> str | None:
    """The attribute in which one of gymnasium's vector envs marks the envs to reset next."""
    if type(env) is gymnasium.vector.SyncVectorEnv:
        return "_autoreset_envs"
    return "prev_done" if is_gymnasium_batch(env) and hasattr(env, "prev_done") else None


def find_method(env: Any, name: str) -> Any:
    """A method of the outermost layer that has it. Gymnasium's wrappers forward none."""
    while not hasattr(env, name) and isinstance(env, VectorWrapper):
        env = env.env
    return getattr(env, name)


class Wrapper(VectorWrapper):
    """The base of the vector wrappers. A subclass fills in the hooks at the end."""

    env: Any
    #: Whether the wrapper has state of its own to add to snapshots.
    _stateful = False

    def __init__(self, env: VectorEnv):
        if not isinstance(env, VectorEnv):
            raise TypeError(f"{type(self).__name__} wraps a gymnasium VectorEnv, got {type(env)}")
        if isinstance(env, gymnasium.wrappers.vector.DictInfoToList):
            raise TypeError("these wrappers need info as a dict; put DictInfoToList outermost")
        if self._stateful and autoreset_mode_of(env) == AutoresetMode.NEXT_STEP:
            check_life_loss(env, type(self).__name__)
        super().__init__(env)
        self.autoreset_mode = autoreset_mode_of(env)
        self.batch_size = batch_size_of(env)
        self._lockstep = self.batch_size == env.num_envs
        self._next_step = self.autoreset_mode == AutoresetMode.NEXT_STEP
        self._same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        #: The envs whose next result comes from a reset.
        self._starting = np.zeros(env.num_envs, bool)
        self._received: Index = EVERY

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Reset every env, or those in `options["reset_mask"]`."""
        if not self._lockstep and hasattr(below_ours(self.env), "async_reset"):
            arguments.refuse_partial_reset(options)
            self.async_reset(seed=seed, options=options)
            observations, *_, info = self.recv()
            return observations, info
        mask, options = self._reset_options(options)
        observations, info = self.env.reset(seed=seed, options=options)
        self._starting |= mask
        self._resetting(mask)
        self._received = EVERY if self._lockstep else self._ids_in(info)
        return self._show(observations, info, self._received, mask[self._received])

    def step(self, actions: Any, env_ids: Any = None) -> Step:
        """Step every env. With `env_ids` or a smaller `batch_size`, `send` and then `recv`."""
        if env_ids is None and self._lockstep:
            return self._step(actions, None)
        self.send(actions, env_ids)
        return self.recv()

    def async_reset(self, seed: Any = None, options: Any = None) -> None:
        """Start resetting in the background. `recv` delivers the first observations."""
        mask, options = self._reset_options(options)
        self._inner("async_reset")(seed=seed, options=options)
        self._starting |= mask
        self._resetting(mask)
        if mask.all():
            self._received = EVERY

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start stepping `env_ids`, by default the envs that `recv` returned last."""
        envs = self._received if env_ids is None else self._ids(env_ids)
        self._inner("send")(self._actions(actions), *([] if env_ids is None else [envs]))
        self._sent(actions, envs)

    def recv(self) -> Step:
        """The first `batch_size` envs to finish. `info["env_id"]` says which they are."""
        result = self._inner("recv")()
        self._received = self._ids_in(result[4])
        return self._deliver(result, self._received)

    def snapshot(self, env_ids: Any = None) -> list[bytes]:
        """The inner env's snapshots, with this wrapper's state added."""
        ids = self._ids(env_ids)
        inner = self._inner("snapshot")(ids)
        if not self._stateful:
            return inner
        return _stored.pack(type(self).__name__, [self._starting[ids], *self._save(ids)], inner)

    def restore(self, snapshots: Any, env_ids: Any = None) -> tuple[Any, dict[str, Any]]:
        """Put a snapshot into each of `env_ids`, or one into all, and return those envs' rows."""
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
        """Start later episodes from these snapshots. The wrapper starts afresh, as at any reset."""
        if self._stateful and snapshots is not None:
            _, snapshots = self._unpack(arguments.snapshots(snapshots))
        self._inner("set_reset_states")(snapshots)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return find_method(self.env, "call")(name, *args, **kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return find_method(self.env, "get_attr")(name)

    def set_attr(self, name: str, values: Any) -> None:
        find_method(self.env, "set_attr")(name, values)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Leave the inner env open, which older versions of gymnasium do not."""

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _stored.VERSION, "attributes": vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _stored.check_version("pickle", state["version"])
        vars(self).update(state["attributes"])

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
        if is_gymnasium_batch(self.unwrapped) and not mask.all():
            raise ValueError(f"{self.unwrapped} ignores reset_mask, and would reset every env")
        return mask.copy(), {**(rest or {}), "reset_mask": mask}

    def _unpack(self, snapshots: list[bytes]) -> tuple[list[NDArray[Any]], list[bytes]]:
        like = [self._starting, *self._save(np.empty(0, np.int64))]
        return _stored.unpack(type(self).__name__, like, snapshots)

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
                flags = autoreset_flags(self.env)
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
        self._process(batch)
        self._starting[envs] = batch.ended if self._next_step else False
        result = batch.observations, batch.rewards, batch.terminated, batch.truncated, batch.info
        return result if convert is None else from_numpy(convert, result)

    def _show(
        self, observations: Any, info: dict[str, Any], envs: Index, started: Mask
    ) -> tuple[Any, dict[str, Any]]:
        """Process rows of which none has stepped."""
        none, convert = np.zeros_like(started), converter_like(observations)
        rewards = np.zeros(len(started))
        batch = Batch(observations, rewards, none, none, dict(info), envs, started, none)
        self._process(batch)
        self._starting[envs] &= ~started
        result = batch.observations, batch.info
        return result if convert is None else from_numpy(convert, result)

    def _observe_through(self, change: Callable[[Space[Any]], Space[Any]]) -> None:
        """Set the observation spaces. Where the envs' bounds differ, the batch's hold them all."""
        own = self.env.single_observation_space
        self.single_observation_space = change(own)
        widest = change(spaces.unbatch_space(self.env.observation_space, like=own))
        self.observation_space = spaces.batch_space(widest, self.batch_size)

    def _act_in(self, space: Space[Any]) -> None:
        self.single_action_space = space
        self.action_space = spaces.batch_space(space, self.batch_size)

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


class ObservationWrapper(Wrapper):
    """A wrapper that maps each observation, final ones included, without any memory."""

    def observations(self, observations: Any) -> Any:
        """Transform a batch of any length."""
        raise NotImplementedError

    def _process(self, batch: Batch) -> None:
        if finals := batch.finals(self.env.single_observation_space):
            batch.set_finals(self.single_observation_space, finals[0], self.observations(finals[1]))
        batch.observations = self.observations(to_numpy(batch.observations))
