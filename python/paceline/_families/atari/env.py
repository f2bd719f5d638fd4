"""One Atari env with the interface of ale-py's `AtariEnv`."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._families.atari import games, pipelines
from paceline._families.atari.ale_interface import ALEInterface
from paceline._families.atari.ale_types import Action, ALEState
from paceline._make.native_env import NativeEnv

#: The keys of `get_keys_to_action`, in the order in which an action's are listed.
_KEYS = {"NOOP": "e", "UP": "w", "DOWN": "s", "LEFT": "a", "RIGHT": "d", "FIRE": " "}


class _Keyword:
    """An attribute of `AtariEnv` that holds one of its keywords, and cannot be changed here."""

    def __init__(self, keyword: str):
        self._keyword = keyword

    def __get__(self, env: "AtariEnv | None", owner: type) -> Any:
        return self if env is None else env._keywords.get(self._keyword)

    def __set__(self, env: "AtariEnv", value: Any) -> None:
        if value != env._keywords.get(self._keyword):
            raise AttributeError(f"it is fixed once the env is made; pass {self._keyword}= to make")


class AtariEnv(NativeEnv):
    """A native Atari env, with the members of ale-py's `AtariEnv` that wrappers use.

    Args:
        id: An Atari id or spec. Without one, the keyword `game` names the game.
        **kwargs: As for `paceline.make`.

    Example:
        >>> env = paceline.make("ALE/Breakout-v5")
        >>> _ = env.reset(seed=0)
        >>> env.unwrapped.ale.lives()
        5
    """

    __module__ = "paceline.envs"

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    _game, _obs_type, _frameskip = _Keyword("game"), _Keyword("obs_type"), _Keyword("frameskip")
    _game_mode, _game_difficulty = _Keyword("mode"), _Keyword("difficulty")
    continuous, sound_obs = _Keyword("continuous"), _Keyword("sound_obs")
    continuous_action_threshold = _Keyword("continuous_action_threshold")

    def __init__(self, id: str | EnvSpec | None = None, **kwargs: Any):
        if id is None:
            games.cartridge(kwargs.get("game"))
            id = dataclasses.replace(games.specs()[games.env_id(kwargs["game"])], kwargs={})
        super().__init__(id, **kwargs)

    def _attach(self, envs: Any, needs_reset: bool) -> None:
        super()._attach(envs, needs_reset)
        request = envs._backend.envs.requests[0]
        self._keywords = given = pipelines.keywords(request.spec, request.kwargs)
        low, high = given.frameskip()
        self._draws_in_steps = high - low > 1 or bool(given.get("action_repeat_probability"))
        self._is_raw = given["preprocessing"] == "none"
        settings = envs._backend.config.engine_config["options"]["settings"]
        self._ale = ALEInterface._of_slot(self._slot, settings)
        self._action_set = [Action[name] for name in self.get_action_meanings()]

    @property
    def ale(self) -> ALEInterface:
        """The `ALEInterface` of this env's own game."""
        if self._needs_reset and not self._pool.started()[0]:
            self._start_pool()
        return self._ale

    def _start_pool(self) -> None:
        super()._start_pool()
        self.load_game()  # ale-py's constructor leaves the game loaded, and not yet reset.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        if "seeds" in info:
            self._ale.setInt("random_seed", int(info["seeds"][1].astype(np.int32)))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._is_raw:
            # As in ale-py, the game says when it has ended: `ale` may have restored or reset it.
            self._pool.reopen(0)
        return super().step(action)

    def seed_game(self, seed: int | None = None) -> tuple[int, int]:
        """Seed `np_random` now, and the game at its next `load_game`. Returns the two seeds."""
        own, game = np.random.SeedSequence(seed).generate_state(2)
        self.np_random = np.random.default_rng(int(own))
        self.ale.setInt("random_seed", int(game.astype(np.int32)))
        return own, game

    def load_game(self) -> None:
        """Load the ROM again, and set the env's mode and difficulty."""
        self.ale._reload()
        self.ale._game.set_variant(self._game_mode, self._game_difficulty)

    def get_action_meanings(self) -> list[str]:
        """The name of each action."""
        return self._envs.call("get_action_meanings")[0]

    def get_keys_to_action(self) -> dict[tuple[str, ...], int]:
        """The keys of each action, for `gymnasium.utils.play`."""
        if self.continuous:
            raise AttributeError("an env with continuous=True has no keys for its actions")
        return {
            tuple(key for part, key in _KEYS.items() if part in name): index
            for index, name in enumerate(self.get_action_meanings())
        }

    def clone_state(self, include_rng: bool = False) -> ALEState:
        """ALE's state of the game. Unlike `snapshot`, it leaves out the screen and the pipeline."""
        return self.ale.cloneState(include_rng)

    def restore_state(self, state: ALEState) -> None:
        """Go back to a state from `clone_state`."""
        self.ale.restoreState(state)

    def _get_obs(self) -> Any:
        ale = self.ale
        getters = {"ram": ale.getRAM, "grayscale": ale.getScreenGrayscale}
        return getters.get(self._obs_type, ale.getScreenRGB)()

    def _get_info(self) -> dict[str, int]:
        ale = self.ale
        return {
            "lives": ale.lives(),
            "episode_frame_number": ale.getEpisodeFrameNumber(),
            "frame_number": ale.getFrameNumber(),
        }

    def __getstate__(self) -> dict[str, Any]:
        # A snapshot leaves out what was set through `ale`.
        ale = {"settings": self._ale._settings.values, "setup": self._ale._game.setup()}
        return {**super().__getstate__(), "ale": ale}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "ale" in state:
            self._ale._settings.values.update(state["ale"]["settings"])
            self._ale._game.set_up(state["ale"]["setup"])
