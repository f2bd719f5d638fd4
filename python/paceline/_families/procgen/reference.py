"""The official engine as a gymnasium env: what `paceline verify` compares with."""

import struct
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline._families.procgen.official import Game, limit_offset
from paceline._families.procgen.options import Options, official_seeds, spaces


class ReferenceEnv(gymnasium.Env[NDArray[np.uint8], int]):
    """Game `index` of the official package, for a `SyncVectorEnv` that is given one seed.

    Every end is replayed in a second game without a time limit, to learn its cause.
    """

    def __init__(self, options: Options, index: int):
        self.observation_space, self.action_space = spaces()  # type: ignore[assignment]
        self.metadata = {"render_modes": ["rgb_array"]}
        self.render_mode = options.render_mode
        self._options, self._index = options, index
        self._game: Game
        self._ended = False
        self._clock = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._game = self._seeded_game(seed - self._index)
        elif not self._ended:
            self._game.act(-1)
        self._ended, self._clock = False, 0
        return self._game.frames[0].copy(), self._info()

    def _seeded_game(self, seed: int) -> Game:
        options, index = self._options, self._index
        if index and options.flags["use_generated_assets"]:
            # The engine cannot move such a game out of a handle, so the draw is a `rand_seed`.
            return Game(options, official_seeds(seed, index + 1)[index] >> 1)
        game = Game(options, seed)
        if index:
            game.set_state(Game(options, seed, index + 1).get_state(index))
        return game

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game, blind = self._game, self._options.flags["use_generated_assets"]
        frame, state = game.frames[0].copy(), b"" if blind else game.get_state()
        game.act(action)
        self._ended, truncated = bool(game.firsts[0]), False
        complete = game.infos["prev_level_complete"][0]
        self._clock = 0 if complete else self._clock + 1
        if not self._ended:
            frame = game.frames[0].copy()
        elif blind:
            truncated = self._clock == self._options.time_limit
        else:
            twin, at = Game(self._options, 0), limit_offset(state)
            twin.set_state(state[:at] + struct.pack("<i", 2**31 - 1) + state[at + 4 :])
            twin.act(action)
            truncated = not twin.firsts[0]
            frame = twin.frames[0].copy() if truncated else frame
        return frame, float(game.rewards[0]), self._ended and not truncated, truncated, self._info()

    def render(self) -> Any:
        return self._game.pictures()[0]

    def _info(self) -> dict[str, Any]:
        info = {name: values[0] for name, values in self._game.infos.items()}
        return info | {"level_seed": info["prev_level_seed"]} if self._ended else info
