"""How each family's keywords, spaces and infos translate between EnvPool and paceline."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium
import numpy as np

from paceline._families.atari import games, pipelines
from paceline._families.procgen import options as procgen_options
from paceline._make.registry import list_envs
from paceline._vector import arguments

Config = Mapping[str, Any]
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
    #: Whether the env itself gives EnvPool's observations, flags and infos, with `elapsed_step`.
    follows_envpool: ClassVar[bool] = False

    def keywords(self, config: Config) -> dict[str, Any]:
        """paceline's keywords for the env."""
        self.refuse_changes(config, "base_path", "version")
        return {"max_episode_steps": config["max_episode_steps"]}

    def render_keywords(self, render: Config) -> dict[str, Any]:
        for name, default in (("render_width", 0), ("render_height", 0), ("render_camera_id", -1)):
            if render[name] != default:
                raise ValueError(f"{name} is offered only for MuJoCo")
        return {"render_mode": render["render_mode"]}

    def seeds(self, config: Config) -> list[int]:
        seeds = config["env_seed"] or range(config["seed"], config["seed"] + config["num_envs"])
        return [seed % 2**32 for seed in seeds]

    def spaces(self, config: Config, observations: Box, actions: Any) -> tuple[Box, Any]:
        return observations, actions

    def observations(self, config: Config, batch: Any) -> Any:
        return batch

    def columns(self, xp: Any, observations: Any, info: dict[str, Any]) -> dict[str, Any]:
        """The pool's infos, with any that EnvPool derives. `xp` is numpy or `jax.numpy`."""
        return info

    def frame(self, frame: Any) -> Any:
        return frame

    def refuse_changes(self, config: Config, *names: str) -> None:
        for name in names:
            default = self.defaults.get(name, "")
            if config.get(name, default) != default:
                raise ValueError(f"{name}={config[name]!r} is not offered for {self.env_id}")


class _Atari(Task):
    follows_envpool = True

    def keywords(self, config: Config) -> dict[str, Any]:
        same = (*pipelines.OWN["envpool"], "full_action_space", "repeat_action_probability")
        return {
            **{name: config[name] for name in (*same, "max_episode_steps")},
            **{name: config[name] for name in ("mode", "difficulty") if config[name] != -1},
            "preprocessing": "envpool",
            "game": config["task"],
            "rom_dir": config["base_path"] or None,
        }

    def frame(self, frame: Any) -> Any:
        return frame[: pipelines.ENVPOOL_ROWS]


def atari() -> dict[str, Task]:
    infos = {
        "lives": Info(np.int32),
        "reward": Info(np.float32),
        "terminated": Info(np.int32),
        "ram": Info(np.uint8, (128,)),
    }

    def task(game: str) -> Task:
        own = list(pipelines.OWN["envpool"].items())
        defaults = {
            "max_episode_steps": pipelines.ENVPOOL_STEP_LIMIT,
            **dict(own[:-2]),
            "task": game,
            "mode": -1,
            "difficulty": -1,
            "full_action_space": False,
            "repeat_action_probability": 0.0,
            **dict(own[-2:]),
        }
        return _Atari(games.env_id(game), defaults, infos)

    return {games.envpool_id(game): task(game) for game in games.cartridges()}


_PROCGEN_MODES = {0: "easy", 1: "hard", 2: "extreme", 10: "memory", 20: "exploration"}


class _Procgen(Task):
    def keywords(self, config: Config) -> dict[str, Any]:
        self.refuse_changes(config, "base_path", "use_easy_jump")
        mode = arguments.choice("distribution_mode", config["distribution_mode"], [*_PROCGEN_MODES])
        # Its `max_episode_steps` ends nothing, and only says which ends count as truncations.
        return {
            **{name: config[name] for name in ("env_name", *procgen_options.FLAGS)},
            **{name: config[name] for name in ("num_levels", "start_level") if config[name] != 0},
            "distribution_mode": _PROCGEN_MODES[mode],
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

    def observations(self, config: Config, batch: Any) -> Any:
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
        for mode, name in _PROCGEN_MODES.items()
        if game in procgen_options.MODES[name]
    }


class _Acrobot(Task):
    def columns(self, xp: Any, observations: Any, info: dict[str, Any]) -> dict[str, Any]:
        # An observation begins with the cosine and the sine of each of the two angles.
        return {**info, "state": xp.arctan2(observations[:, 1:4:2], observations[:, 0:4:2])}


def classic() -> dict[str, Task]:
    def task(env_id: str) -> Task:
        spec = gymnasium.spec(env_id)
        own = (
            {"version": 1}
            if spec.name == "Pendulum"
            else {"reward_threshold": spec.reward_threshold}
        )
        defaults = {"max_episode_steps": spec.max_episode_steps, **own}
        if spec.name == "Acrobot":
            return _Acrobot(env_id, defaults, {"state": Info(np.float32, (2,))})
        return Task(env_id, defaults)

    return {env_id: task(env_id) for env_id in list_envs("classic_control")}
