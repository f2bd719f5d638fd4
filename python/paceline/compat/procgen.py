"""`ProcgenEnv` and `ProcgenGym3Env` as the official `procgen` package has them, without `gym`."""

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline._core import available_cores
from paceline._families.procgen import FAMILY, official, options
from paceline._make.registry import make_vec
from paceline._vector import arguments

__all__ = ["ENV_NAMES", "ProcgenEnv", "ProcgenGym3Env", "ToBaselinesVecEnv"]

ENV_NAMES = list(options.GAMES)

_ARROWS = [
    (*side, *height) for side in (["LEFT"], [], ["RIGHT"]) for height in (["DOWN"], [], ["UP"])
]
_COMBOS = [*_ARROWS, *((key,) for key in "DAWSQE")]
_INFOS = ("prev_level_seed", "prev_level_complete", "level_seed")


@dataclasses.dataclass(frozen=True)
class _Discrete:
    """gym3's type of an integer from 0 to `n - 1`."""

    n: int
    dtype_name: str


@dataclasses.dataclass(frozen=True)
class _TensorType:
    """gym3's type of an array."""

    eltype: _Discrete
    shape: tuple[int, ...]


class _Outputs(NamedTuple):
    rewards: NDArray[np.float32]
    frames: NDArray[np.uint8]
    firsts: NDArray[np.bool_]
    infos: dict[str, Any]


class _OwnGames:
    """The games on a pool of ours."""

    def __init__(self, count: int, game: str, seed: int, threads: int, keywords: dict[str, Any]):
        self._pool: Any = make_vec(
            f"procgen-{game}-v0",
            count,
            autoreset_mode="SameStep",
            num_threads=threads,
            direct_seeds=True,
            **keywords,
        )
        frames, infos = self._pool.reset(seed=options.official_seeds(seed, count))
        self.outputs = _Outputs(np.zeros(count, np.float32), frames, np.ones(count, bool), infos)

    def act(self, actions: NDArray[np.int32]) -> None:
        if actions.min() < 0:
            self._pool.set_attr("abandon_level", list(actions == -1))
            actions = actions.clip(0)
        frames, rewards, terminated, truncated, infos = self._pool.step(actions)
        self.outputs = _Outputs(rewards.astype(np.float32), frames, terminated | truncated, infos)

    def pictures(self) -> Sequence[NDArray[np.uint8]]:
        return list(self._pool.render())

    def get_state(self) -> list[bytes]:
        return [state.tobytes() for state in self._pool.get_attr("state")]

    def set_state(self, states: Sequence[bytes]) -> None:
        self._pool.set_attr("state", [np.frombuffer(state, np.uint8) for state in states])

        def read(name: str, dtype: Any) -> NDArray[Any]:
            return np.array(self._pool.get_attr(name), dtype)

        infos = {name: read(name, self.outputs.infos[name].dtype) for name in _INFOS}
        frames = read("observation", np.uint8)
        self.outputs = _Outputs(read("last_reward", np.float32), frames, read("first", bool), infos)

    def close(self) -> None:
        self._pool.close()


class _GeneratedGames:
    """With generated images only the official engine can give its own seeding, in one handle."""

    def __init__(self, count: int, game: str, seed: int, threads: int, keywords: dict[str, Any]):
        # A pool checks that the engine can be loaded, and that there is memory for it.
        make_vec(f"procgen-{game}-v0", count, **keywords).close()
        given = options.parse(FAMILY.specs()[f"procgen-{game}-v0"], keywords)
        self._game = official.Game(given, seed, count)
        self._read()

    def _read(self) -> None:
        game = self._game
        infos = {name: values.copy() for name, values in game.infos.items()}
        self.outputs = _Outputs(game.rewards.copy(), game.frames.copy(), game.firsts != 0, infos)

    def act(self, actions: NDArray[np.int32]) -> None:
        self._game.act(actions)
        self._read()

    def pictures(self) -> Sequence[NDArray[np.uint8]]:
        return list(self._game.pictures())

    def get_state(self) -> list[bytes]:
        raise ValueError("Procgen cannot save or load a game with use_generated_assets=True")

    def set_state(self, states: Sequence[bytes]) -> None:
        self.get_state()

    def close(self) -> None:
        """The handle closes when it is dropped."""


class ProcgenGym3Env:
    """`num` Procgen games behind gym3's interface: `observe`, `act` and `get_info`.

    Args:
        num: The number of games.
        env_name: One of `ENV_NAMES`.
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
        *,
        rand_seed: int | None = None,
        num_threads: int = 4,
        render_mode: str | None = None,
        **kwargs: Any,
    ):
        self.num = arguments.integer("num", num, 1)
        game = arguments.choice("env_name", env_name, ENV_NAMES)
        seed = secrets.randbits(31) if rand_seed is None else rand_seed
        seed = arguments.integer("rand_seed", seed, -(2**31), 2**31 - 1)
        threads = min(max(1, arguments.integer("num_threads", num_threads, 0)), available_cores())
        self.options = {
            "center_agent": center_agent,
            "use_backgrounds": use_backgrounds,
            "use_monochrome_assets": use_monochrome_assets,
            "restrict_themes": restrict_themes,
            "use_generated_assets": use_generated_assets,
            "paint_vel_info": paint_vel_info,
            "distribution_mode": distribution_mode,
            "render_mode": render_mode,
            **kwargs,
        }
        games = _GeneratedGames if use_generated_assets else _OwnGames
        self._games: _OwnGames | _GeneratedGames = games(num, game, seed, threads, self.options)
        self.combos = self.get_combos()
        self.ob_space = {"rgb": _TensorType(_Discrete(256, "uint8"), (64, 64, 3))}
        self.ac_space = _TensorType(_Discrete(len(_COMBOS), "int32"), ())

    def observe(self) -> tuple[NDArray[np.float32], dict[str, Any], NDArray[np.bool_]]:
        """Returns: The latest rewards, `{"rgb": frames}`, and which games begin an episode."""
        rewards, frames, firsts, _ = self._games.outputs
        return rewards, {"rgb": frames}, firsts

    def act(self, ac: Any) -> None:
        """Step every game.

        Args:
            ac: An action from 0 to 14 for each game, or -1, which ends its level.
        """
        given = np.asarray(ac)
        if given.shape != (self.num,) or given.dtype.kind not in "iuf":
            raise ValueError(f"expected {self.num} integer actions, got {given!r:.200}")
        if not (given.min() >= -1 and given.max() < len(_COMBOS)):
            raise ValueError(f"actions go from -1 to 14, got {given!r:.200}. No env was stepped.")
        self._games.act(given.astype(np.int32))

    def get_info(self) -> list[dict[str, Any]]:
        """Returns: For each game `prev_level_seed`, `prev_level_complete` and `level_seed`."""
        columns = [self._games.outputs.infos[name] for name in _INFOS]
        infos = [
            {"prev_level_seed": previous, "prev_level_complete": complete, "level_seed": level}
            for previous, complete, level in zip(*columns, strict=True)
        ]
        if self.options["render_mode"]:
            for info, picture in zip(infos, self._games.pictures(), strict=True):
                info["rgb"] = picture
        return infos

    def get_state(self) -> list[bytes]:
        """Returns: Each game's state, in the form that the official package reads and writes."""
        return self._games.get_state()

    def set_state(self, states: Sequence[bytes]) -> None:
        """Load states.

        Args:
            states: One for each game, from an env with the same game, mode, levels and switches.
        """
        if len(states) != self.num or not all(states):
            raise ValueError(f"set_state takes a state for each of the {self.num} games")
        self._games.set_state(states)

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
        self._games.close()


class ToBaselinesVecEnv:
    """A `ProcgenGym3Env` as a vector env of OpenAI's baselines. The spaces are one game's."""

    def __init__(self, env: ProcgenGym3Env):
        self.env = env
        self.num_envs = env.num
        self.metadata = {"render.modes": ["human", "rgb_array"], "video.frames_per_second": 15}
        frame, self.action_space = options.spaces()
        self.observation_space = gymnasium.spaces.Dict({"rgb": frame})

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
        """End the threads."""
        self.env.close()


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
