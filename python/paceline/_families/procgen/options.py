"""The games and the keywords of the official package."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.family import with_defaults
from paceline._families.procgen import files
from paceline._vector import arguments

GAMES = (
    *("bigfish", "bossfight", "caveflyer", "chaser", "climber", "coinrun", "dodgeball"),
    *("fruitbot", "heist", "jumper", "leaper", "maze", "miner", "ninja", "plunder", "starpilot"),
)

EXPLORATION_LEVELS = {
    "caveflyer": 1259048185,
    "climber": 1561126160,
    "coinrun": 1949448038,
    "heist": 876640971,
    "jumper": 1434825276,
    "leaper": 1318677581,
    "maze": 158988835,
    "ninja": 1123500215,
}

#: The games that have each distribution mode.
MODES = {
    "easy": GAMES,
    "hard": GAMES,
    "extreme": ("chaser", "dodgeball", "leaper", "starpilot"),
    "memory": ("caveflyer", "dodgeball", "heist", "jumper", "maze", "miner"),
    "exploration": tuple(EXPLORATION_LEVELS),
}

#: The official package's numbers. Its engine never sees the last.
MODE_NUMBERS = {"easy": 0, "hard": 1, "extreme": 2, "memory": 10, "exploration": 20}
MODE_NAMES = {number: name for name, number in MODE_NUMBERS.items()}

FLAGS = {
    "center_agent": True,
    "paint_vel_info": False,
    "restrict_themes": False,
    "use_backgrounds": True,
    "use_generated_assets": False,
    "use_monochrome_assets": False,
    "use_sequential_levels": False,
}

TIME_LIMITS = {"bigfish": 6000, "bossfight": 4000, "plunder": 4000, "leaper": 500, "maze": 500}
_INT32_MAX = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Options:
    """One env's keywords, checked. The exploration mode has become a single hard level."""

    game: str
    mode: str
    #: `num_levels`, `start_level` and `debug_mode`.
    numbers: dict[str, int]
    flags: dict[str, bool]
    rand_seed: int | None
    render_mode: str | None
    max_steps: int | None
    #: A seed is that of the env's choice of levels itself, and not a `rand_seed`.
    direct_seeds: bool
    images: files.Images

    @property
    def time_limit(self) -> int:
        if (self.game, self.mode) == ("jumper", "memory"):
            return 2000
        return TIME_LIMITS.get(self.game, 1000)

    @property
    def kind(self) -> str:
        """Snapshots carry this text, because a state belongs to these options."""
        changed = {name: value for name, value in self.numbers.items() if value}
        changed |= {name: value for name, value in self.flags.items() if value != FLAGS[name]}
        return " ".join([self.game, self.mode, *(f"{k}={v}" for k, v in sorted(changed.items()))])


def parse(spec: EnvSpec, kwargs: dict[str, Any]) -> Options:
    absent = ("env_name", "num_levels", "start_level", "rand_seed", "render_mode", "resource_root")
    given = with_defaults(
        spec,
        kwargs,
        **{**dict.fromkeys(absent), **FLAGS},
        distribution_mode="hard",
        debug_mode=0,
        debug=False,
        render=False,
        direct_seeds=False,
    )
    game = arguments.choice("env_name", given["env_name"], GAMES)
    modes = [mode for mode, games in MODES.items() if game in games]
    mode = arguments.choice(f"distribution_mode of {game}", given["distribution_mode"], modes)
    if mode == "exploration":
        mode, given = "hard", given | exploration_levels(game, given)
    if arguments.flag("debug", given["debug"]):
        raise ValueError("debug=True compiles an engine, and paceline's is prebuilt")
    if arguments.flag("render", given["render"]):
        raise ValueError("render=True opens a window; use render_mode='rgb_array' and render()")

    def number(name: str, high: int = _INT32_MAX) -> int:
        return 0 if given[name] is None else arguments.integer(name, given[name], 0, high)

    flags = {name: arguments.flag(name, given[name]) for name in FLAGS}
    direct_seeds = arguments.flag("direct_seeds", given["direct_seeds"])
    if direct_seeds and flags["use_generated_assets"]:
        raise ValueError("direct_seeds=True cannot be combined with use_generated_assets=True")
    start_level = number("start_level")
    return Options(
        game=game,
        mode=mode,
        numbers={
            "num_levels": number("num_levels", _INT32_MAX - start_level),
            "start_level": start_level,
            "debug_mode": number("debug_mode"),
        },
        flags=flags,
        rand_seed=None if given["rand_seed"] is None else number("rand_seed"),
        render_mode=arguments.choice("render_mode", given["render_mode"], [None, "rgb_array"]),
        max_steps=given["max_episode_steps"],
        direct_seeds=direct_seeds,
        images=files.find_images(game, given["resource_root"]),
    )


def exploration_levels(game: str, given: dict[str, Any]) -> dict[str, int]:
    """The exploration mode is the hard mode with these keywords."""
    if given.get("num_levels") is not None or given.get("start_level") is not None:
        raise ValueError("the exploration mode fixes num_levels and start_level; omit them")
    game = arguments.choice("env_name of the exploration mode", game, MODES["exploration"])
    return {"num_levels": 1, "start_level": EXPLORATION_LEVELS[game]}


def official_seeds(rand_seed: int, count: int) -> list[int]:
    """The direct seeds that the official package gives its envs: the first outputs of MT19937."""
    draws = np.random.RandomState(rand_seed % 2**32).randint(2**32, size=count, dtype=np.uint32)
    return [int(seed) for seed in draws]


def spaces() -> tuple[gymnasium.spaces.Box, gymnasium.spaces.Discrete]:
    return gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8), gymnasium.spaces.Discrete(15)
