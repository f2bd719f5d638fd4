"""Stable-Baselines3's `VecEnv`."""

import functools
import inspect
import pkgutil
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from paceline import spaces, wrappers
from paceline._stored import pickling
from paceline._vector import arguments
from paceline._vector.arrays import to_numpy
from paceline._vector.foreign import capabilities_of, find_method, layers
from paceline.adapters import _per_env
from paceline.adapters._info_rows import info_rows
from paceline.adapters._stepper import Stepper, record_true_scores, records_statistics

#: Where the adapter's own recorder reports, so that an env's key "episode" is not in its way.
_OWN_STATISTICS = "paceline_episode"


class SB3Adapter(VecEnv):
    """It behaves as a `DummyVecEnv` of envs that are each in a `Monitor`."""

    #: The key under which the vector env reports episodes, unless its envs do that themselves.
    _statistics: Any = "episode"
    _seeds: list[Any]
    _options: list[dict[str, Any]]

    def __init__(self, envs: VectorEnv):
        Stepper(envs, "to_sb3")  # It refuses envs that will not do.
        self.vector_env, self.num_envs = envs, envs.num_envs
        inside = _per_env.wrapped_in(Monitor, gymnasium.wrappers.RecordEpisodeStatistics)
        if self._has_python_envs() and any(self._apply(inside, None)):
            self._statistics = "episode" if records_statistics(envs) else None
        else:
            record_true_scores(envs, required=True)
            if not records_statistics(envs):
                self._statistics = _OWN_STATISTICS
                envs = wrappers.RecordEpisodeStatistics(envs, stats_key=_OWN_STATISTICS)
        self._stepper = Stepper(envs, "to_sb3")
        super().__init__(self.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = dict(envs.metadata)

    def reset(self) -> Any:
        self._warn_of_second_stack()
        seeds: Any = self._seeds
        if all(seed is None for seed in seeds):
            seeds = None
        elif None not in seeds and list(seeds) == list(range(seeds[0], seeds[0] + len(seeds))):
            seeds = int(seeds[0])
        each = getattr(self, "_options", [{}] * self.num_envs)  # SB3 has them since 2.2.
        observations, info = self._stepper.reset(seeds, dict(each[0]) or None)
        self.reset_infos = self._rows(info)
        # A vector env takes one set of options, so each env with others is reset again.
        for env, options in enumerate(each):
            if options is not each[0] and pickling.dumps(options) != pickling.dumps(each[0]):
                mask = np.arange(self.num_envs) == env
                own = None if self._seeds[env] is None else list(self._seeds)
                observations, info = self._stepper.reset(own, {**options, "reset_mask": mask})
                self.reset_infos[env] = self._rows(info, [env])[0]
        self._seeds, self._options = [None] * self.num_envs, [{} for _ in each]
        return to_numpy(observations)

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, NDArray[np.float32], NDArray[np.bool_], list[dict[str, Any]]]:
        outcome = self._stepper.step(self._actions)
        infos, key = self._rows(outcome.info), self._statistics
        if ended := outcome.ended.tolist():
            for env, final, info, reset_info in zip(
                ended,
                spaces.unbatch(self.observation_space, outcome.finals),
                self._rows(outcome.final_info, ended),
                self._rows(outcome.reset_info, ended),
                strict=True,
            ):
                if key in infos[env]:
                    info.pop(key, None)
                    info["episode"] = infos[env][key]
                    if outcome.reset_info is outcome.info:
                        del reset_info[key]
                infos[env], self.reset_infos[env] = info, reset_info
                info["terminal_observation"] = final
        timed_out = outcome.truncated & ~outcome.terminated
        for info, flag in zip(infos, timed_out.tolist(), strict=True):
            info["TimeLimit.truncated"] = flag
        dones = outcome.terminated | outcome.truncated
        return to_numpy(outcome.observations), outcome.rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[Any]:
        return list(self.vector_env.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name == "render_mode":
            # The emulator draws in any render mode, and SB3's recorder asks for this one.
            default = "rgb_array" if self._is_native("atari") else None
            return [self.vector_env.render_mode or default for _ in self._ids(indices)]
        if self._has_python_envs():
            return self._apply(functools.partial(_per_env.get, attr_name), indices)
        if capabilities_of(self.vector_env).family is None:
            values = find_method(self.vector_env, "get_attr")(attr_name)
        else:  # Unlike `get_attr`, this leaves a method uncalled.
            values = find_method(self.vector_env, "call")("get_wrapper_attr", attr_name)
        return [values[env] for env in self._ids(indices)]

    def has_attr(self, attr_name: str) -> bool:
        # Fetching a method from a worker would pickle its env.
        if self._has_python_envs():
            return all(self._apply(functools.partial(_per_env.has, attr_name), None))
        return super().has_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        ids = sorted(set(self._ids(indices)))
        if len(ids) < self.num_envs and self._has_python_envs():
            self._apply(functools.partial(_per_env.put, attr_name, value), ids)
            return
        old = self.get_attr(attr_name) if len(ids) < self.num_envs else [None] * self.num_envs
        values = list(old)
        for env in ids:
            values[env] = value
        find_method(self.vector_env, "set_attr")(attr_name, values)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if self._has_python_envs():
            return self._apply(functools.partial(_per_env.call, method_name, args, kwargs), indices)
        ids = self._ids(indices)
        if len(set(ids)) < self.num_envs and hasattr(self.vector_env.unwrapped, "env_fns"):
            raise ValueError(f"{self.vector_env.unwrapped} can only call a method on all its envs")
        results = find_method(self.vector_env, "call")(method_name, *args, **kwargs)
        return [results[env] for env in ids]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        # SB3 asks for `Monitor` to learn whether `info["episode"]` is there, as it always is.
        outer = any(isinstance(layer, wrapper_class) for layer in layers(self.vector_env))
        if wrapper_class is Monitor or outer or not self._has_python_envs():
            return [wrapper_class is Monitor or outer for _ in self._ids(indices)]
        return self._apply(_per_env.wrapped_in(wrapper_class), indices)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "_stepper"}
        return pkgutil.resolve_name("paceline.adapters:to_sb3"), (self._stepper.envs,), state

    def _rows(self, info: dict[str, Any], envs: list[int] | None = None) -> list[dict[str, Any]]:
        """The envs' infos, without what the vector env adds and SB3 has other places for."""
        own = ["final_obs", "final_info", "final_env_ids"] if self._stepper._same_step else []
        own += ["env_id"] if capabilities_of(self.vector_env).dense_infos else []
        return info_rows(info, self.num_envs, envs, skip=own)

    def _ids(self, indices: Any) -> list[int]:
        every = np.arange(self.num_envs)
        ids = every if indices is None else every[np.array(list(np.ravel(indices)), int)]
        return arguments.env_ids(ids, self.num_envs, distinct=False)

    def _is_native(self, family: str) -> bool:
        return capabilities_of(self.vector_env).family == family

    def _warn_of_second_stack(self) -> None:
        shape: tuple[int, ...] = self.observation_space.shape or ()
        stacked = self._is_native("atari") and len(shape) > 2 and 1 < shape[0] < shape[1]
        stacked |= any(
            isinstance(w, wrappers.FrameStackObservation) for w in layers(self.vector_env)
        )
        # A `VecEnvWrapper` does not announce itself to what it wraps, but it does call `reset`.
        callers = (
            frame.f_locals.get("self")
            for frame, _ in traceback.walk_stack(inspect.currentframe())
            if frame.f_code.co_name == "reset"
        )
        if stacked and any(isinstance(caller, VecFrameStack) for caller in callers):
            warnings.warn(
                f"VecFrameStack is stacking observations of shape {shape}, which are stacks "
                "already. Leave it out, or make the envs with a stack of one frame.",
                stacklevel=3,
            )

    def _has_python_envs(self) -> bool:
        base = self.vector_env.unwrapped
        return capabilities_of(base).python_envs or hasattr(base, "envs")

    def _apply(self, function: Callable[[Any], Any], indices: Any) -> list[Any]:
        base: Any = self.vector_env.unwrapped
        if capabilities_of(base).python_envs:
            return list(base.apply(function, self._ids(indices)))
        return [function(base.envs[env]) for env in self._ids(indices)]
