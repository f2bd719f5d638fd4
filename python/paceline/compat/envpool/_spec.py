"""`EnvSpec`: an id with its keywords, checked, and its spaces."""

import collections
import dataclasses
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from paceline import _core
from paceline._backends.native.envs import EnvRequest, check_memory
from paceline._backends.native.family import families
from paceline._vector import arguments
from paceline._vector.options import PoolOptions
from paceline._versions import old_gym
from paceline.compat.envpool._release import release
from paceline.compat.envpool._tasks import Task

_INT32 = -(2**31), 2**31 - 1

_COMMON: dict[str, Any] = {
    "num_envs": 1,
    "batch_size": 0,
    "num_threads": 0,
    "max_num_players": 1,
    "thread_affinity_offset": -1,
    "base_path": "",
    "seed": 42,
    "env_seed": [],
    "gym_reset_return_info": True,
}
#: These are not part of `config`.
_RENDER: dict[str, Any] = {
    "render_mode": None,
    "render_env_id": 0,
    "render_width": 0,
    "render_height": 0,
    "render_camera_id": -1,
    "from_pixels": False,
}
_FIXED = ("max_num_players", "from_pixels")


@dataclasses.dataclass
class ArraySpec:
    """One env's part of an array. A shape that begins with -1 has a row for each player."""

    dtype: np.dtype[Any]
    shape: list[int]
    minimum: Any
    maximum: Any
    is_discrete: bool = False


def _array(dtype: Any, shape: Any, low: Any = None, high: Any = None) -> ArraySpec:
    dtype = np.dtype(dtype)
    if low is None:
        low, high = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
    elif np.ndim(low) and np.unique(low).size == np.unique(high).size == 1:
        low, high = low.flat[0].item(), high.flat[0].item()
    return ArraySpec(dtype, list(shape), low, high)


def _of_space(space: Any, players: list[int]) -> ArraySpec:
    if isinstance(space, Discrete):
        return _array(np.int32, [-1], 0, int(space.n) - 1)
    return _array(space.dtype, [*players, *space.shape], space.low, space.high)


class EnvSpec:
    """What `make_spec` returns, and what a pool holds as `spec`.

    Attributes:
        config: Every keyword with its value, as a named tuple.
        observation_space: The space of one env's observation.
        action_space: The space of one env's action.
        reward_threshold: The return at which the task counts as solved, or `None`.
    """

    __module__ = "paceline.compat.envpool"

    def __init__(self, task_id: str, task: Task, keywords: dict[str, Any], env_type: str):
        known = release()
        follows_gym = not known.has("gymnasium in place of gym")
        follows_gym |= env_type == "gym" and not known.installed
        #: Whether `observation_space` and `action_space` are gym's.
        self._for_gym = follows_gym and old_gym.installed() is not None
        four_values = self._for_gym and old_gym.has_four_value_step()
        common = {**_COMMON, "base_path": known.assets, "gym_reset_return_info": not four_values}
        defaults = {**common, **task.defaults, **_RENDER}
        arguments.check_keywords(keywords, defaults, task_id)
        given = {**defaults, **keywords}
        for name in _FIXED if four_values else (*_FIXED, "gym_reset_return_info"):
            if given[name] != defaults[name]:
                raise ValueError(f"{name}={given[name]!r} is not offered")
        arguments.choice("render_mode", given["render_mode"], [None, "rgb_array"])
        arguments.integer("max_episode_steps", given["max_episode_steps"], 1, _INT32[1])
        count = arguments.integer("num_envs", given["num_envs"], 1)
        pool = {
            name: given[name] for name in ("batch_size", "num_threads", "thread_affinity_offset")
        }
        options = PoolOptions.parse({**pool, "autoreset_mode": "NextStep"}, count)
        threads = options.num_threads or min(options.batch_size, _core.available_cores())
        given.update(_seeds(given, count), batch_size=options.batch_size)

        self._task, self._config, self._env_type = task, given, env_type
        self._options = dataclasses.replace(options, num_threads=threads, episode_steps=True)
        # What a program has registered in gymnasium under the same id does not count.
        family = next(each for each in families().values() if task.env_id in each.specs())
        own = {**task.keywords(given), **task.render_keywords(given)}
        self._request = EnvRequest(family.name, family.specs()[task.env_id], own)
        native = self._request.config()
        check_memory([native], count)
        spaces = task.spaces(given, native.observation_space, native.action_space)

        self.id = task_id
        names = [n for n in given if n not in _RENDER and (known.has(n) or n in keywords)]
        self.gen_config: Any = collections.namedtuple(  # type: ignore[misc]
            "Config", names, defaults=[defaults[name] for name in names]
        )
        self.config: Any = self.gen_config(*(given[name] for name in names))
        self.gymnasium_observation_space, self.gymnasium_action_space = spaces
        own_spaces = [old_gym.space(space) if self._for_gym else space for space in spaces]
        self.observation_space, self.action_space = own_spaces
        self.reward_threshold: float | None = given.get("reward_threshold")

    def _of_one_env(self, **changes: Any) -> "EnvSpec":
        keywords = {**self._config, "num_envs": 1, "batch_size": 1, "env_seed": [], **changes}
        return EnvSpec(self.id, self._task, keywords, self._env_type)

    @property
    def state_array_spec(self) -> dict[str, ArraySpec]:
        """The arrays of a result, under EnvPool's internal names."""
        space = self.gymnasium_observation_space
        infos = {
            f"info:{name}": _array(
                info.dtype, info.shape or [-1], *((0, 1) * (name == "terminated"))
            )
            for name, info in self._task.infos.items()
        }
        return {
            "info:env_id": _array(np.int32, []),
            "info:players.env_id": _array(np.int32, [-1]),
            "elapsed_step": _array(np.int32, []),
            "done": _array(bool, [], False, True),
            "reward": _array(np.float32, [-1]),
            "discount": _array(np.float32, [-1], 0.0, 1.0),
            "step_type": _array(np.int32, []),
            "trunc": _array(bool, [], False, True),
            "obs": _of_space(space, []),
            **infos,
        }

    @property
    def action_array_spec(self) -> dict[str, ArraySpec]:
        """The arrays that `send` takes."""
        ids = {"env_id": _array(np.int32, []), "players.env_id": _array(np.int32, [-1])}
        return {**ids, "action": _of_space(self.gymnasium_action_space, [-1])}

    def observation_spec(self) -> Any:
        """dm_env's spec of one env's observation: a named tuple, with the infos in it."""
        return self._dm().observation_spec(self)

    def action_spec(self) -> Any:
        """dm_env's spec of one env's action."""
        return self._dm().array_spec("action", self.action_array_spec["action"])

    def _dm(self) -> Any:
        arguments.require("dm_env", "A dm_env spec", "dm-env")
        from paceline.compat.envpool import _dm_specs

        return _dm_specs

    def __repr__(self) -> str:
        return f"EnvSpec{repr(self.config).removeprefix('Config')}"


def _seeds(given: dict[str, Any], count: int) -> dict[str, Any]:
    """`seed` and `env_seed` as `config` has them: a sequence of seeds goes under the second."""
    seed, each = given["seed"], given["env_seed"]
    if np.ndim(seed):
        if np.size(each):
            raise ValueError("pass a sequence as seed or as env_seed, but not both")
        seed, each = 0, seed
    if np.ndim(each) != 1 or len(each) not in (0, count):
        raise ValueError(f"a sequence of seeds needs one for each of {count} envs, got {each!r}")
    each = [arguments.integer("a seed", value, *_INT32) for value in each]
    return {"seed": arguments.integer("seed", seed, *_INT32), "env_seed": each}
