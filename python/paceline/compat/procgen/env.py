"""`ProcgenEnv` and `ProcgenGym3Env`, with the other names of the official `procgen.env`."""

import os
import random
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline._core import available_cores
from paceline._families.procgen import files
from paceline._families.procgen import options as _options
from paceline._stored import procgen_pickles, versions
from paceline._vector import arguments
from paceline._versions import old_gym
from paceline.compat.procgen import _types
from paceline.compat.procgen._games import Games, GeneratedGames

ENV_NAMES = list(_options.GAMES)
EXPLORATION_LEVEL_SEEDS = dict(_options.EXPLORATION_LEVELS)
DISTRIBUTION_MODE_DICT = dict(_options.MODE_NUMBERS)
MAX_STATE_SIZE = 2**20

_ARROWS = [
    (*side, *height) for side in (["LEFT"], [], ["RIGHT"]) for height in (["DOWN"], [], ["UP"])
]
_COMBOS = [*_ARROWS, *((key,) for key in "DAWSQE")]


def create_random_seed() -> int:
    """Returns: A `rand_seed` from the operating system."""
    return random.SystemRandom().randint(0, 2**31 - 1)


class BaseProcgenEnv(_types.Env):
    """The methods of `ProcgenGym3Env`. `options` holds its switches, and the mode's number."""

    def __init__(
        self,
        num: int,
        env_name: str,
        options: dict[str, Any],
        debug: bool = False,
        rand_seed: int | None = None,
        num_levels: int = 0,
        start_level: int = 0,
        use_sequential_levels: bool = False,
        debug_mode: int = 0,
        resource_root: Any = None,
        num_threads: int = 4,
        render_mode: str | None = None,
        **kwargs: Any,
    ):
        self.num = arguments.integer("num", num, 1)
        names = [arguments.choice("env_name", name, ENV_NAMES) for name in str(env_name).split(",")]
        threads = min(max(1, arguments.integer("num_threads", num_threads, 0)), available_cores())
        levels = {
            "num_levels": num_levels,
            "start_level": start_level,
            "use_sequential_levels": bool(use_sequential_levels),
            "debug_mode": debug_mode,
        }
        # The engine's own defaults are not those of `ProcgenGym3Env`.
        keywords = {"center_agent": False, "distribution_mode": 0, **options, **levels, **kwargs}
        mode = keywords["distribution_mode"]
        keywords["distribution_mode"] = _options.MODE_NAMES.get(mode, mode)
        keywords.update(debug=debug, resource_root=resource_root, render_mode=render_mode)
        games = GeneratedGames if options.get("use_generated_assets") else Games
        self._games = games(self.num, names, threads, keywords)
        self.combos, self.closed = self.get_combos(), False
        self.options = {
            **options,
            **levels,
            "env_name": env_name,
            "num_actions": len(self.combos),
            "num_threads": num_threads,
            "render_human": render_mode is not None,
            "resource_root": resource_root or f"{files.find_images(names[0]).folder}{os.sep}",
        }
        pixel = _types.Discrete(n=256, dtype_name="uint8")
        action = _types.Discrete(n=len(_COMBOS), dtype_name="int32")
        self.ob_space = _types.DictType(rgb=_types.TensorType(eltype=pixel, shape=(64, 64, 3)))
        self.ac_space = _types.TensorType(eltype=action, shape=())
        BaseProcgenEnv.seed(self, rand_seed)  # A subclass may have a `seed` of its own.

    def observe(self) -> tuple[NDArray[np.float32], dict[str, Any], NDArray[np.bool_]]:
        """Returns: The latest rewards, `{"rgb": frames}`, and which games begin an episode."""
        rewards, firsts = self._games.latest.outcome()
        return rewards, {"rgb": self._games.frames()}, firsts

    def act(self, ac: Any) -> None:
        """Step every game.

        Args:
            ac: An action from 0 to 14 for each game, or -1, which ends its level.
        """
        self._games.act(np.asarray(ac))

    def get_info(self) -> list[dict[str, Any]]:
        """Returns: For each game `prev_level_seed`, `prev_level_complete` and `level_seed`."""
        infos = self._games.latest.infos()
        if self.options["render_human"]:
            for info, picture in zip(infos, self._games.pictures(), strict=True):
                info["rgb"] = picture
        return infos

    def seed(self, seed: int | None = None) -> list[int]:
        """Start every game again, as if it had been made with this `rand_seed`.

        Args:
            seed: A signed or unsigned 32-bit integer. The default is a random one.

        Returns:
            The seed, once for each game.
        """
        seed = create_random_seed() if seed is None else seed
        seed = arguments.integer("rand_seed", seed, -(2**31), 2**32 - 1)
        self._games.seed(seed)
        self.options["rand_seed"] = seed
        return [seed] * self.num

    def start_levels(self, levels: Sequence[int | None]) -> None:
        """Begin new episodes on chosen levels, at once. `observe` then shows them.

        Args:
            levels: For each game a level's seed, also from outside its range, or `None` to go on.
        """
        if len(levels) != self.num:
            raise ValueError(f"start_levels takes a level or None for each of {self.num} games")
        chosen = [-1 if n is None else arguments.integer("level", n, 0, 2**31 - 1) for n in levels]
        if max(chosen) >= 0:
            self._games.start_levels(chosen)

    def get_state(self) -> list[bytes]:
        """Returns: Each game's state, in the form that the official package reads and writes."""
        return self._games.get_state()

    def set_state(self, states: Sequence[bytes]) -> None:
        """Load states. Each game takes on its state's mode, range of levels and switches.

        Args:
            states: One for each game.
        """
        if len(states) != self.num:
            raise ValueError(f"set_state takes a state for each of the {self.num} games")
        self._games.set_state([memoryview(state).tobytes() for state in states])

    def callmethod(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Call the method of this name, as gym3's wrappers do."""
        return getattr(self, method)(*args, **kwargs)

    def get_combos(self) -> list[tuple[str, ...]]:
        """Returns: The keys that each action presses."""
        return list(_COMBOS)

    def keys_to_act(self, keys_list: Sequence[Sequence[str]]) -> list[NDArray[Any] | None]:
        """Returns: For each set of pressed keys, the action that uses the most of them."""

        def action(keys: Sequence[str]) -> NDArray[Any]:
            pressed = [combo for combo in _COMBOS if set(combo) <= set(keys)]
            return np.array([_COMBOS.index(max(pressed, key=len))])

        return [action(keys) for keys in keys_list]

    def close(self) -> None:
        """End the threads."""
        self.closed = True
        self._games.close()

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name != "_games"}
        games = self._games.stored()
        return {"version": versions.PROCGEN_ENV.version, "attributes": attributes, "games": games}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_games" in state:
            keywords, pool, attributes = procgen_pickles.read_version_1(state)
            ProcgenGym3Env.__init__(self, **keywords)  # type: ignore[arg-type]
            state = {"attributes": attributes, "games": {**self._games.stored(), "pool": pool}}
        else:
            versions.PROCGEN_ENV.check(state["version"])
        self.__dict__.update(state["attributes"], _games=Games.resumed(**state["games"]))


class ProcgenGym3Env(BaseProcgenEnv):
    """`num` Procgen games behind gym3's interface: `observe`, `act` and `get_info`.

    Args:
        num: The number of games.
        env_name: One of `ENV_NAMES`, or several with commas between them, which take turns.
        rand_seed: Game `i` chooses its levels with the `i`-th draw from this seed. The default is
            a random one.
        num_threads: The threads that step the games, at most one for each core. 0 is the caller's.
        render_mode: With `"rgb_array"`, each info has a 512 x 512 picture under `"rgb"`.
        **kwargs: `num_levels`, `start_level` and the other keywords of `paceline.make_vec` for
            Procgen. They, and the remaining arguments, mean what they do in the official package.

    Example:
        >>> env = ProcgenGym3Env(num=2, env_name="maze", rand_seed=0)
        >>> env.act(np.array([4, 4]))
        >>> reward, observation, first = env.observe()
        >>> observation["rgb"].shape
        (2, 64, 64, 3)
    """

    def __init__(
        self,
        num: int,
        env_name: str,
        center_agent: bool = True,
        use_backgrounds: bool = True,
        use_monochrome_assets: bool = False,
        restrict_themes: bool = False,
        use_generated_assets: bool = False,
        paint_vel_info: bool = False,
        distribution_mode: str = "hard",
        **kwargs: Any,
    ):
        mode = arguments.choice("distribution_mode", distribution_mode, [*DISTRIBUTION_MODE_DICT])
        if mode == "exploration":
            kwargs |= _options.exploration_levels(env_name, kwargs)
        options = {
            "center_agent": bool(center_agent),
            "use_backgrounds": bool(use_backgrounds),
            "use_monochrome_assets": bool(use_monochrome_assets),
            "restrict_themes": bool(restrict_themes),
            "use_generated_assets": bool(use_generated_assets),
            "paint_vel_info": bool(paint_vel_info),
            "distribution_mode": DISTRIBUTION_MODE_DICT["hard" if mode == "exploration" else mode],
        }
        super().__init__(num, env_name, options, **kwargs)


class ToBaselinesVecEnv(_types.ToBaselinesVecEnv):
    """A `ProcgenGym3Env`, or a gym3 wrapper of one, as a vector env of OpenAI's baselines.

    The spaces are one game's. They are gym's if it is installed, and otherwise gymnasium's.
    """

    metadata = {"render.modes": ["human", "rgb_array"], "video.frames_per_second": 15}  # noqa: RUF012

    observation_space: Any
    action_space: Any

    def __init__(self, env: Any):
        has_gym = old_gym.installed() is not None
        if has_gym and _types.Env is not object:
            super().__init__(env)
            return
        frame, actions = _options.spaces()
        spaces = gymnasium.spaces.Dict({"rgb": frame}), actions
        self.observation_space, self.action_space = (
            map(old_gym.space, spaces) if has_gym else spaces
        )
        self.env = env

    @property
    def num_envs(self) -> int:
        """The number of games."""
        return int(self.env.num)

    def seed(self, seed: int | None = None, index: int | None = None) -> list[int | None]:
        """Start every game again from a `rand_seed`, or one game on a chosen level.

        Args:
            seed: The `rand_seed`, or with `index` the level's seed.
            index: The game that is to begin that level now, as in prioritised level replay.

        Returns:
            The seed that each game was given, if any.
        """
        if index is None:
            return list(self.env.callmethod("seed", seed))
        levels: list[int | None] = [None] * self.num_envs
        level = arguments.integer("level", seed, 0)
        levels[arguments.integer("index", index, 0, self.num_envs - 1)] = level
        self.env.callmethod("start_levels", levels)
        return levels

    def observe(self) -> dict[str, Any]:
        """Returns: The present `{"rgb": frames}`."""
        return self.env.observe()[1]

    def reset(self) -> dict[str, Any]:
        """Returns: `{"rgb": frames}`. As in the official package, no game starts again."""
        _, observation, first = self.env.observe()
        if not first.all():
            print("Warning: manual reset ignored")
        return observation

    def step_async(self, ac: Any) -> None:
        """Step every game; `step_wait` gives the results."""
        self.env.act(ac)

    def step_wait(self) -> tuple[dict[str, Any], NDArray[Any], NDArray[Any], list[dict[str, Any]]]:
        """Returns: The observation, float32 rewards, dones, and an info for each game."""
        rewards, observation, firsts = self.env.observe()
        return observation, rewards, firsts, self.env.get_info()

    def step(self, ac: Any) -> tuple[dict[str, Any], NDArray[Any], NDArray[Any], list[Any]]:
        """`step_async`, then `step_wait`."""
        self.step_async(ac)
        return self.step_wait()

    def render(self, mode: str = "human") -> NDArray[np.uint8] | None:
        """Returns: With `"rgb_array"`, the first game's large picture, or else its frame."""
        if mode != "rgb_array":
            return None
        picture: NDArray[np.uint8] = self.env.observe()[1]["rgb"][0]
        return self.env.get_info()[0].get("rgb", picture)

    def close(self) -> None:
        """As in the official package, the games live until the env is dropped."""


def ProcgenEnv(num_envs: int, env_name: str, **kwargs: Any) -> ToBaselinesVecEnv:
    """Procgen games as a vector env of OpenAI's baselines.

    Args:
        num_envs: The number of games.
        env_name: One of `ENV_NAMES`.
        **kwargs: The keywords of `ProcgenGym3Env`.

    Returns:
        An env whose `step` gives `{"rgb": frames}`, float32 rewards, dones and a list of infos.

    Example:
        >>> envs = ProcgenEnv(num_envs=4, env_name="starpilot", distribution_mode="easy")
        >>> envs.reset()["rgb"].shape
        (4, 64, 64, 3)
    """
    return ToBaselinesVecEnv(ProcgenGym3Env(num=num_envs, env_name=env_name, **kwargs))
