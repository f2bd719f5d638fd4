"""Stable-Baselines3's `VecEnv`."""

import functools
import inspect
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from paceline import spaces, wrappers
from paceline._make.vectorize import VectorizedEnv
from paceline._vector import arguments
from paceline._vector.arrays import to_numpy
from paceline._vector.foreign import capabilities_of, find_method, layers
from paceline.adapters import _per_env
from paceline.adapters._stepper import Stepper, record_true_scores, records_statistics

#: Keys of the vector env's own, which SB3 has other places for.
_VECTOR_KEYS = ("final_obs", "final_info", "final_env_ids", "env_id")


class SB3Adapter(VecEnv):
    """It behaves as a `DummyVecEnv` of envs that are each in a `Monitor`."""

    def __init__(self, envs: VectorEnv):
        Stepper(envs, "to_sb3")  # It refuses envs that will not do.
        self.vector_env = envs
        self.num_envs = envs.num_envs
        inside = _per_env.wrapped_in(Monitor, gymnasium.wrappers.RecordEpisodeStatistics)
        if not (self._has_python_envs() and any(self._apply(inside, None))):
            record_true_scores(envs)
            envs = envs if records_statistics(envs) else wrappers.RecordEpisodeStatistics(envs)
        self._connect(self.vector_env, envs)

    def _connect(self, given: VectorEnv, stepped: VectorEnv) -> None:
        """`stepped` is `given`, perhaps under a wrapper of ours."""
        self.vector_env, self.num_envs = given, given.num_envs
        self._stepper = Stepper(stepped, "to_sb3")
        VecEnv.__init__(
            self, self.num_envs, given.single_observation_space, given.single_action_space
        )
        self.metadata = dict(given.metadata)

    def reset(self) -> Any:
        self._warn_of_second_stack()
        seeds = self._seeds
        if all(seed is None for seed in seeds):
            seeds = None
        elif None not in seeds and list(seeds) == list(range(seeds[0], seeds[0] + len(seeds))):
            seeds = int(seeds[0])
        first = self._options[0]
        observations, info = self._stepper.reset(seeds, dict(first) or None)
        self.reset_infos = info_rows(info, self.num_envs)
        # A vector env takes one set of options, so each env with others is reset again.
        for env, options in enumerate(self._options):
            if not data_equivalence(options, first, exact=True):
                mask = np.arange(self.num_envs) == env
                own = None if self._seeds[env] is None else list(self._seeds)
                observations, info = self._stepper.reset(own, {**options, "reset_mask": mask})
                self.reset_infos[env] = info_rows(info, self.num_envs, [env])[0]
        self._reset_seeds()
        self._reset_options()
        return to_numpy(observations)

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, NDArray[np.float32], NDArray[np.bool_], list[dict[str, Any]]]:
        outcome, count = self._stepper.step(self._actions), self.num_envs
        infos = info_rows(outcome.info, count)
        if ended := outcome.ended.tolist():
            for env, final, info, reset_info in zip(
                ended,
                spaces.unbatch(self.observation_space, outcome.finals),
                info_rows(outcome.final_info, count, ended),
                info_rows(outcome.reset_info, count, ended),
                strict=True,
            ):
                if "episode" in infos[env]:
                    info["episode"] = infos[env]["episode"]
                    reset_info.pop("episode", None)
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
        """Whether there are objects for `_apply`. `vectorize` has stand-ins for native envs."""
        base = self.vector_env.unwrapped
        return _can_apply(base) or hasattr(base, "envs")

    def _apply(self, function: Callable[[Any], Any], indices: Any) -> list[Any]:
        base: Any = self.vector_env.unwrapped
        if _can_apply(base):
            return list(base.apply(function, self._ids(indices)))
        return [function(base.envs[env]) for env in self._ids(indices)]


def _can_apply(envs: Any) -> bool:
    return capabilities_of(envs).python_envs or isinstance(envs, VectorizedEnv)


def info_rows(
    info: dict[str, Any], count: int, envs: list[int] | None = None
) -> list[dict[str, Any]]:
    """A masked info as a dict for each of `envs`."""
    chosen = np.arange(count) if envs is None else np.array(envs)
    rows: list[dict[str, Any]] = [{} for _ in range(len(chosen))]
    for key, column in info.items():
        if key in _VECTOR_KEYS or (key.startswith("_") and key[1:] in info):
            continue
        mask = info.get(f"_{key}")
        present = np.arange(len(rows)) if mask is None else np.flatnonzero(to_numpy(mask)[chosen])
        if isinstance(column, dict):
            values = info_rows(column, count, chosen[present].tolist()) if len(present) else []
        else:
            array = np.asarray(to_numpy(column))[chosen[present]]
            values = array.tolist() if array.ndim == 1 else list(array)
        for row, value in zip(present.tolist(), values, strict=True):
            rows[row][key] = value
    return rows
