"""How each family's keywords, spaces and infos translate between EnvPool and paceline."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from paceline._families.atari import games, pipelines
from paceline._families.procgen import options as procgen_options
from paceline._families.procgen.options import MODE_NAMES
from paceline._make.registry import list_envs
from paceline._vector import arguments
from paceline.compat.envpool._release import release, rom_folder

Config = Mapping[str, Any]
Columns = dict[str, Any]
Box = gymnasium.spaces.Box


class Info(NamedTuple):
    """One of EnvPool's infos."""

    dtype: type
    shape: tuple[int, ...] = ()
    #: Other names that the pool may have for it.
    aliases: tuple[str, ...] = ()


@dataclasses.dataclass
class Task:
    """One id of EnvPool."""

    #: paceline's id.
    env_id: str
    #: The id's own keywords, `max_episode_steps` first.
    defaults: dict[str, Any]
    infos: dict[str, Info] = dataclasses.field(default_factory=dict)
    #: Those of its keywords that paceline's env has too, each with its name there.
    offered: dict[str, str] = dataclasses.field(default_factory=dict)
    #: Whether the env itself gives EnvPool's observations, flags and infos, with `elapsed_step`.
    follows_envpool: bool = False

    def difference(self, keywords: Config) -> str | None:
        """How the data differs from EnvPool's, if it does."""
        return f"EnvPool's {self.env_id} has other episodes than gymnasium's, which paceline gives"

    def keywords(self, config: Config) -> dict[str, Any]:
        """paceline's keywords for the env. Only what differs from the defaults is passed on."""
        changed = [name for name, value in self.defaults.items() if config[name] != value]
        free = ["max_episode_steps", "reward_threshold", *self.offered]
        self.refuse_changes(config, *(name for name in changed if name not in free))
        own = {self.offered[name]: config[name] for name in changed if name in self.offered}
        return {**own, "max_episode_steps": config["max_episode_steps"]}

    def reset_options(self) -> dict[str, Any]:
        return {}

    def render_keywords(self, render: Config) -> dict[str, Any]:
        for name, default in (("render_width", 0), ("render_height", 0), ("render_camera_id", -1)):
            if render[name] != default:
                raise ValueError(f"{name} is offered only for MuJoCo")
        return {"render_mode": render["render_mode"]}

    def seeds(self, config: Config) -> list[int]:
        seeds = config["env_seed"] or range(config["seed"], config["seed"] + config["num_envs"])
        return [seed % 2**32 for seed in seeds]

    def spaces(self, config: Config, observations: Any, actions: Any) -> tuple[Box, Any]:
        return observations, actions

    def observations(self, xp: Any, config: Config, batch: Any) -> Any:
        return batch

    def columns(self, xp: Any, config: Config, obs: Any, rewards: Any, info: Columns) -> Columns:
        """The pool's infos, with any that EnvPool derives. `xp` is numpy or `jax.numpy`."""
        return info

    def frame(self, painter: Any, observation: Any) -> Any:
        """The picture of the only env of `painter`."""
        return painter.render()[0]

    def refuse_changes(self, config: Config, *names: str) -> None:
        for name in names:
            if config[name] != self.defaults.get(name, release().assets):
                raise ValueError(f"{name}={config[name]!r} is not offered for {self.env_id}")


class _Atari(Task):
    def difference(self, keywords: Config) -> str | None:
        if keywords.get("frame_skip") == 1 and not release().has("true frames with frame_skip=1"):
            return f"with frame_skip=1, EnvPool {release().version} gives other frames"
        return None

    def keywords(self, config: Config) -> dict[str, Any]:
        base_path = config["base_path"] and str(arguments.path("base_path", config["base_path"]))
        return {
            **{name: config[name] for name in (*pipelines.ENVPOOL_KEYWORDS, "max_episode_steps")},
            **{name: config[name] for name in ("mode", "difficulty") if config[name] != -1},
            "preprocessing": "envpool",
            "game": config["task"],
            "rom_dir": rom_folder(base_path) or base_path or None,
        }

    def reset_options(self) -> dict[str, Any]:
        return {} if release().has("a new game on every reset") else {"keep_game": True}

    def frame(self, painter: Any, observation: Any) -> Any:
        return painter.render()[0][: pipelines.ENVPOOL_ROWS]


def atari() -> dict[str, Task]:
    infos = {
        "lives": Info(np.int32),
        "reward": Info(np.float32),
        "terminated": Info(np.int32),
        **({"ram": Info(np.uint8, (128,))} if release().has("ram") else {}),
    }
    scale = 1 if release().has("a step limit that is a quarter of the frames") else 4
    # The earliest releases count towards a truncation from the last lost life, as `Task` does.
    follows = release().has("truncation across lost lives")

    def task(game: str) -> Task:
        own = list(pipelines.OWN["envpool"].items())
        defaults = {
            "max_episode_steps": scale * pipelines.ENVPOOL_STEP_LIMIT,
            **dict(own[:-2]),
            "task": game,
            "mode": -1,
            "difficulty": -1,
            "full_action_space": False,
            "repeat_action_probability": 0.0,
            **dict(own[-2:]),
        }
        return _Atari(games.env_id(game), defaults, infos, follows_envpool=follows)

    return {games.envpool_id(game): task(game) for game in games.cartridges()}


class _Procgen(Task):
    def difference(self, keywords: Config) -> str | None:
        return "EnvPool's Procgen draws the last frame of an episode, and the official engine not"

    def render_keywords(self, render: Config) -> dict[str, Any]:
        return {**super().render_keywords(render), "render_mode": None}

    def frame(self, painter: Any, observation: Any) -> Any:
        return observation

    def keywords(self, config: Config) -> dict[str, Any]:
        self.refuse_changes(config, "base_path", "use_easy_jump")
        mode = arguments.choice("distribution_mode", config["distribution_mode"], [*MODE_NAMES])
        # Its `max_episode_steps` ends nothing, and only says which ends count as truncations.
        return {
            **{name: config[name] for name in ("env_name", *procgen_options.FLAGS)},
            **{name: config[name] for name in ("num_levels", "start_level") if config[name] != 0},
            "distribution_mode": MODE_NAMES[mode],
            "direct_seeds": not config["use_generated_assets"],
        }

    def seeds(self, config: Config) -> list[int]:
        if config["env_seed"] or config["use_generated_assets"]:
            return super().seeds(config)
        return procgen_options.official_seeds(config["seed"], config["num_envs"])

    def spaces(self, config: Config, observations: Box, actions: Any) -> tuple[Box, Any]:
        if arguments.flag("channel_first", config["channel_first"]):
            height, width, channels = observations.shape
            observations = Box(0, 255, (channels, height, width), np.uint8)
        return observations, actions

    def observations(self, xp: Any, config: Config, batch: Any) -> Any:
        return batch.transpose(0, 3, 1, 2) if config["channel_first"] else batch


def procgen() -> dict[str, Task]:
    infos = dict.fromkeys(["prev_level_seed", "prev_level_complete", "level_seed"], Info(np.int32))

    def task(game: str, mode: int) -> Task:
        defaults = {
            "max_episode_steps": procgen_options.TIME_LIMITS.get(game, 1000),
            "env_name": game,
            "channel_first": True,
            "num_levels": 0,
            "start_level": 0,
            **procgen_options.FLAGS,
            "use_easy_jump": False,
            "distribution_mode": mode,
        }
        return _Procgen(f"procgen-{game}-v0", defaults, infos)

    return {
        f"{game.title()}{name.title()}-v0": task(game, mode)
        for game in procgen_options.GAMES
        for mode, name in MODE_NAMES.items()
        if game in procgen_options.MODES[name]
    }


class _Acrobot(Task):
    def columns(self, xp: Any, config: Config, obs: Any, rewards: Any, info: Columns) -> Columns:
        # An observation begins with the cosine and the sine of each of the two angles.
        return {**info, "state": xp.arctan2(obs[:, 1:4:2], obs[:, 0:4:2])}


class _ToyText(Task):
    """EnvPool's observations are int32, and Blackjack's three numbers are one array."""

    def spaces(self, config: Config, observations: Any, actions: Any) -> tuple[Any, Any]:
        is_tuple = isinstance(observations, gymnasium.spaces.Tuple)
        return Box(0, 31, (3,), np.int32) if is_tuple else observations, actions

    def observations(self, xp: Any, config: Config, batch: Any) -> Any:
        return (xp.stack(batch, axis=1) if isinstance(batch, tuple) else batch).astype(np.int32)


def _limits(steps: int, reward: float) -> dict[str, Any]:
    return {"max_episode_steps": steps, "reward_threshold": reward}


_ENDLESS = {"max_episode_steps": 2**31 - 1}
_PROB, _SLIPPERY = {"prob": Info(np.float32)}, {"is_slippery": "is_slippery"}
_RULES, _HARDCORE = {"natural": "natural", "sab": "sab"}, {"hardcore": "hardcore"}

#: The ids that gymnasium has too, apart from MuJoCo's. Another takes one line.
_GYMNASIUM_ENVS = [
    _Acrobot("Acrobot-v1", _limits(500, -100.0), {"state": Info(np.float32, (2,))}),
    Task("CartPole-v0", _limits(200, 195.0)),
    Task("CartPole-v1", _limits(500, 475.0)),
    Task("MountainCar-v0", _limits(200, -110.0)),
    Task("MountainCarContinuous-v0", _limits(999, 90.0)),
    Task("Pendulum-v1", {"max_episode_steps": 200, "version": 1}),
    *(Task(f"LunarLander-v{n}", _limits(1000, 200.0)) for n in (2, 3)),
    *(Task(f"LunarLanderContinuous-v{n}", _limits(1000, 200.0)) for n in (2, 3)),
    Task("BipedalWalker-v3", {**_limits(1600, 300.0), "hardcore": False}, {}, _HARDCORE),
    Task("BipedalWalkerHardcore-v3", {**_limits(2000, 300.0), "hardcore": True}, {}, _HARDCORE),
    _ToyText("Blackjack-v1", {**_ENDLESS, "natural": False, "sab": True}, {}, _RULES),
    _ToyText("CliffWalking-v0", {**_ENDLESS, "is_slippery": False}, _PROB, _SLIPPERY),
    _ToyText("CliffWalking-v1", {**_ENDLESS, "is_slippery": False}, _PROB, _SLIPPERY),
    _ToyText("CliffWalkingSlippery-v1", {**_ENDLESS, "is_slippery": True}, _PROB, _SLIPPERY),
    _ToyText("FrozenLake-v1", {**_limits(100, 0.7), "size": 4}),
    _ToyText("FrozenLake8x8-v1", {**_limits(200, 0.85), "size": 8}),
    _ToyText("Taxi-v3", _limits(200, 8.0)),
]


def gymnasium_envs() -> dict[str, Task]:
    """Where the installed gymnasium has another version of an id, that one stands in."""
    native = {name: env_id for env_id in list_envs() for name in (env_id, _name(env_id))}
    return {
        task.env_id: dataclasses.replace(task, env_id=found)
        for task in _GYMNASIUM_ENVS
        if (found := native.get(task.env_id) or native.get(_name(task.env_id)))
    }


def _name(env_id: str) -> str:
    return env_id.rpartition("-v")[0]
