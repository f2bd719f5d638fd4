"""Seeding, step counts, truncation and autoreset around the user's simulator and task."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded

from paceline._backends.simulator.arrays import NumpyArrays, TorchArrays
from paceline._backends.simulator.random import EpisodeSeeds, ResetRandom
from paceline._vector import arguments
from paceline._vector.actions import check_shape
from paceline._vector.arrays import to_numpy
from paceline._vector.backend import Capabilities, LockstepBackend, ResetRequest, Step
from paceline._vector.infos import as_objects
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces
from paceline._versions import AutoresetMode
from paceline.spaces._tree import map_leaves, require_arrays


@dataclasses.dataclass(eq=False, repr=False)
class SimulatorBackend(LockstepBackend):
    """A simulator steps all its envs at once and keeps their state: no `send`, no snapshots."""

    name = "simulator"
    capabilities = Capabilities(send_recv=False, snapshots=False)
    spec = None

    simulator: Any
    task: Any
    max_episode_steps: int | None
    autoreset_mode: AutoresetMode | str
    compact_final_obs: bool
    render_mode: str | None
    copy: bool

    def __post_init__(self) -> None:
        simulator, task, limit = self.simulator, self.task, self.max_episode_steps
        _require("simulator", simulator, "num_envs", "action_space", "step", "reset", "close")
        _require("task", task, "observation_space", "observation", "reward", "terminated")
        require_arrays(simulator.action_space, "SimulatorVectorEnv")
        require_arrays(task.observation_space, "SimulatorVectorEnv")
        modes = ["rgb_array"] if hasattr(simulator, "render") else []
        self.render_mode = arguments.choice("render_mode", self.render_mode, [None, *modes])
        self.num_envs = self.batch_size = arguments.integer("num_envs", simulator.num_envs, 1)
        if limit is not None:
            self.max_episode_steps = arguments.integer("max_episode_steps", limit, 1, 2**62)
        options = {"autoreset_mode": self.autoreset_mode, "copy": self.copy}
        self.options = PoolOptions.parse(options, self.num_envs)
        self.autoreset_mode, self.copy = self.options.autoreset_mode, self.options.copy
        self.compact_final_obs = arguments.flag("compact_final_obs", self.compact_final_obs)
        self.metadata = {"render_modes": modes}
        if hasattr(simulator, "render_fps"):
            self.metadata["render_fps"] = simulator.render_fps
        self.observation_space, self.action_space = task.observation_space, simulator.action_space
        self.spaces = PoolSpaces([self.observation_space], [self.action_space], self.options)

        self.device = getattr(simulator, "device", None)
        self._arrays = NumpyArrays() if self.device is None else TorchArrays(self.device)
        self.episode_steps = self._arrays.array(np.zeros(self.num_envs, np.int64))
        self._seeds = EpisodeSeeds(self.num_envs)
        self._every = self._arrays.array(np.ones(self.num_envs, bool))
        #: The envs whose episodes are over, and that have not been reset.
        self._ended = ~self._every
        self._started = False

    def save(self) -> dict[str, Any]:
        """All that `load` needs, besides the settings."""
        seeds = self._seeds
        arrays = {"episode_steps": self.episode_steps, "ended": self._ended}
        return {**arrays, "started": self._started, "seeds": (seeds.roots, seeds.episodes)}

    def load(self, state: dict[str, Any]) -> None:
        self.episode_steps, self._ended = state["episode_steps"], state["ended"]
        self._seeds.roots, self._seeds.episodes = state["seeds"]
        self._started = state["started"]

    def parse_reset(self, seed: Any, options: Any) -> ResetRequest:
        request = super().parse_reset(to_numpy(seed), to_numpy(options))
        arguments.check_keywords(request.options or {}, ["reset_mask"], "reset(options=...)")
        return request

    def reset(self, request: ResetRequest) -> Step:
        seeds, mask, _ = request
        mask = np.ones(self.num_envs, bool) if mask is None else mask
        if not (self._started or mask.all()):
            raise ResetNeeded("a masked reset needs every env to have been reset before")
        self._started = False
        self._seeds.restart(seeds, mask)
        chosen = self._arrays.array(mask)
        self._restart(self._arrays.ids(chosen))
        self._ended = self._ended & ~chosen
        result = self._observe(self.copy), None, None, None, self._info(chosen)
        self._started = True
        return result

    def step(self, actions: Any) -> Step:
        if not self._started:
            raise ResetNeeded("call reset() before step(), and again after a failure")
        if self.autoreset_mode == AutoresetMode.DISABLED and self._ended.any():
            raise AssertionError(
                f"env {int(self._arrays.ids(self._ended)[0])} has finished, and autoreset is "
                "disabled: reset it with options={'reset_mask': ...}. No env was stepped."
            )
        actions = map_leaves(self._action, self.spaces.single_action, actions)
        self._started = False  # It stays so if the user's code raises halfway.
        self.simulator.step(actions)
        self.episode_steps += 1
        rewards = self._column("reward", self.task.reward(self.simulator, actions), np.float64)
        terminated = self._column("terminated", self.task.terminated(self.simulator), np.bool_)
        truncated = self.episode_steps >= (self.max_episode_steps or 2**62)

        info = {}
        mode = self.autoreset_mode
        if mode == AutoresetMode.NEXT_STEP and len(ids := self._arrays.ids(self._ended)):
            # A simulator steps all its envs, so the step of those that had ended is thrown away.
            rewards[ids], terminated[ids], truncated[ids] = 0, False, False
            self._restart(ids)
        self._ended = terminated | truncated
        if mode == AutoresetMode.SAME_STEP and len(ids := self._arrays.ids(self._ended)):
            info = self._finals(ids)
            self._restart(ids)
        observations = self._observe(self.copy)
        info.update(self._info(self._every))
        self._started = True
        return observations, rewards, terminated, truncated, info

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        """An attribute of the task or the simulator, or the result of calling it once, per env."""
        if name == "render":
            draw = self.simulator.render if self.render_mode else lambda env: None
            return [to_numpy(draw(env)) for env in range(self.num_envs)]
        value = getattr(self._owner(name), name)
        return [value(*args, **kwargs) if callable(value) else value] * self.num_envs

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        first, *others = values
        if any(value is not first and not np.array_equal(value, first) for value in others):
            raise ValueError(f"all envs share {name!r}; for a value per env, set it to an array")
        setattr(self._owner(name), name, first)

    def close(self, timeout: float | None, terminate: bool) -> None:
        self.simulator.close()

    def _owner(self, name: str) -> Any:
        for owner in (self.task, self.simulator, self):
            if hasattr(owner, name):
                return owner
        raise AttributeError(f"neither the task nor the simulator has an attribute {name!r}")

    def _restart(self, ids: Any) -> None:
        random = ResetRandom(self._seeds.draw(to_numpy(ids)), self._arrays.array)
        self.episode_steps[ids] = 0
        self.simulator.reset(ids, random)
        if hasattr(self.task, "reset"):
            self.task.reset(self.simulator, ids, random)

    def _action(self, leaf: Space[Any], part: Any) -> Any:
        array = self._arrays.array(part)
        check_shape(tuple(array.shape), (self.num_envs, *(leaf.shape or ())))
        return array

    def _check_shape(self, name: str, array: Any, shape: Any) -> None:
        expected, got = (self.num_envs, *shape), tuple(array.shape)
        if got != expected:
            raise ValueError(f"{name} must have shape {expected}, a row per env, got {got}.")

    def _column(self, method: str, values: Any, dtype: type) -> Any:
        name = f"the result of task.{method}()"
        array = self._arrays.output(name, values)
        if tuple(array.shape[1:]) == (1,):
            array = array[:, 0]
        self._check_shape(name, array, ())
        return self._arrays.array(array, dtype, copy=True)

    def _observe(self, copy: bool) -> Any:
        def convert(leaf: Any, part: Any) -> Any:
            name = "the result of task.observation()"
            array = self._arrays.output(name, part)
            self._check_shape(name, array, leaf.shape)
            out = self._arrays.array(array, leaf.dtype, copy)
            if leaf.dtype.kind != "f" and not self._arrays.has_dtype(array, leaf.dtype):
                changed = self._arrays.ids((out != array).reshape(self.num_envs, -1).any(1))
                if len(changed):
                    raise ValueError(f"env {int(changed[0])}: {leaf} cannot hold its observation")
            return out

        observations = self.task.observation(self.simulator)
        return map_leaves(convert, self.spaces.single_observation, observations)

    def _info(self, mask: Any) -> dict[str, Any]:
        if not hasattr(self.task, "info"):
            return {}
        return self._masked(self.task.info(self.simulator), mask)

    def _masked(self, columns: dict[str, Any], mask: Any) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for key, values in columns.items():
            if isinstance(values, dict):
                info[key] = self._masked(values, mask)
            else:
                name = f"info[{key!r}]"
                info[key] = self._arrays.array(self._arrays.output(name, values), copy=True)
                self._check_shape(name, info[key], info[key].shape[1:])
                if mask is not self._every:
                    info[key][~mask] = 0
            info[f"_{key}"] = self._arrays.array(mask, copy=True)
        return info

    def _finals(self, ids: Any) -> dict[str, Any]:
        space = self.spaces.single_observation
        finals = map_leaves(lambda _, part: part[ids], space, self._observe(copy=False))
        info: dict[str, Any] = {"final_obs": finals, "final_info": self._info(self._ended)}
        if self.compact_final_obs:
            info["final_env_ids"] = self._arrays.array(ids, copy=True)
        else:
            info["final_obs"] = as_objects(space, finals, ids.tolist(), self.num_envs)
        for key in ("_final_obs", "_final_info"):
            info[key] = self._arrays.array(self._ended, copy=True)
        return info


#: The arguments of `SimulatorVectorEnv`.
SETTINGS = [field.name for field in dataclasses.fields(SimulatorBackend)]


def _require(role: str, thing: Any, *names: str) -> None:
    missing = [name for name in names if not hasattr(thing, name)]
    if missing:
        raise TypeError(f"a {role} needs {', '.join(names)}; {thing!r} lacks {', '.join(missing)}")
