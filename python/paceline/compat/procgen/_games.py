"""The games behind `ProcgenGym3Env`, and what they last reported."""

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from paceline import _core
from paceline._backends.native.vector_env import NativeVectorEnv
from paceline._families.procgen import FAMILY, official, options
from paceline._make.registry import make_vec

_ACTIONS = 15
_INFOS = {"prev_level_seed": np.int32, "prev_level_complete": np.uint8, "level_seed": np.int32}

#: What follows the game's name in an official state: the options, and then the env's number.
_HEADER = struct.Struct("<9i16x2i4x")
_HEADER_OPTIONS = (
    *("paint_vel_info", "use_generated_assets", "use_monochrome_assets", "restrict_themes"),
    *("use_backgrounds", "center_agent", "debug_mode", "distribution_mode"),
    "use_sequential_levels",
)


def _header_offset(state: bytes | bytearray) -> int:
    return 8 + int.from_bytes(state[4:8], "little")


def _number_place(state: bytes | bytearray) -> slice:
    start = _header_offset(state) + _HEADER.size
    return slice(start, start + 4)


def _options_of(state: bytes) -> dict[str, Any]:
    *values, low, high = _HEADER.unpack_from(state, _header_offset(state))
    saved: dict[str, Any] = dict(zip(_HEADER_OPTIONS, values, strict=True))
    saved["distribution_mode"] = options.MODE_NAMES[saved["distribution_mode"]]
    return {**saved, "start_level": low, "num_levels": high - low}


def _checked(actions: NDArray[Any], count: int) -> NDArray[np.int32]:
    if actions.shape != (count,) or actions.dtype.kind not in "biuf":
        raise ValueError(f"expected {count} integer actions, got {actions!r:.200}")
    if not (actions.min() >= -1 and actions.max() < _ACTIONS):
        raise ValueError(f"actions go from -1 to 14, got {actions!r:.200}. No env was stepped.")
    return actions.astype(np.int32)


class Games:
    """Games on a pool of ours. Game `i` is `names[i % len(names)]`."""

    #: `None` once the caller has been given them, and may have changed them.
    _frames: NDArray[np.uint8] | None

    def __init__(
        self, count: int, names: list[str], threads: int, keywords: dict[str, Any], pool: Any = None
    ):
        self._ids = [f"procgen-{names[env % len(names)]}-v0" for env in range(count)]
        self._keywords = {"autoreset_mode": "SameStep", "num_threads": threads, **keywords}
        #: No rule reads a state's env number, so the pool does not keep it.
        self._numbers = [env.to_bytes(4, "little") for env in range(count)]
        self.latest = _core.BaselinesStep()
        self._use(pool or self._make_pool())

    def stored(self) -> dict[str, Any]:
        """The keywords of `resumed`."""
        names, numbers = [own.split("-")[1] for own in self._ids], list(map(bytes, self._numbers))
        return {"names": names, "keywords": self._keywords, "numbers": numbers, "pool": self._pool}

    @classmethod
    def resumed(cls, names: list[str], keywords: Any, numbers: list[bytes], pool: Any) -> "Games":
        self = cls(len(names), names, keywords["num_threads"], keywords, pool)
        self._numbers = numbers
        self._read(None)
        return self

    def _make_pool(self, env_kwargs: Any = None) -> Any:
        return make_vec(self._ids, env_kwargs=env_kwargs, direct_seeds=True, **self._keywords)

    def _use(self, pool: Any) -> None:
        is_plain = isinstance(pool, NativeVectorEnv) and pool._lockstep
        self._pool, self._native = pool, pool._backend.pool if is_plain else None

    def seed(self, seed: int) -> None:
        self._read(self._pool.reset(seed=options.official_seeds(seed, len(self._ids)))[0])

    def act(self, actions: NDArray[Any]) -> None:
        frames = self._native and self.latest.step(self._native, actions)
        if frames is None:
            actions = _checked(actions, len(self._ids))
            if actions.min() < 0:
                self._pool.set_attr("abandon_level", list(actions == -1))
            frames, rewards, terminated, truncated, info = self._pool.step(actions.clip(0))
            infos = {name: info[name] for name in _INFOS}
            self.latest.load(rewards.astype(np.float32), terminated | truncated, infos)
        self._frames = frames

    def start_levels(self, levels: list[int]) -> None:
        self._pool.set_attr("next_level", levels)
        self._read(self._pool.reset(options={"reset_mask": np.array(levels) >= 0})[0])

    def frames(self) -> NDArray[np.uint8]:
        """An array for the caller to keep. The first after a step needs no copying."""
        frames, self._frames = self._frames, None
        return np.array(self._pool.get_attr("observation")) if frames is None else frames

    def pictures(self) -> Sequence[NDArray[np.uint8]]:
        return list(self._pool.render())

    def get_state(self) -> list[bytes]:
        states = [bytearray(state) for state in self._pool.get_attr("state")]
        for state, number in zip(states, self._numbers, strict=True):
            state[_number_place(state)] = number
        return [bytes(state) for state in states]

    def set_state(self, states: list[bytes]) -> None:
        try:
            self._pool.set_attr("state", states)
        except ValueError as refusal:
            # A pool's options are fixed, but the official engine takes on those of a state.
            try:
                pool = self._make_pool([_options_of(state) for state in states])
            except (KeyError, TypeError, ValueError, struct.error):
                raise refusal from None
            pool.reset(seed=0)
            pool.set_attr("state", states)
            self._use(pool)
        self._numbers = [state[_number_place(state)] for state in states]
        self._read(None)

    def _read(self, frames: NDArray[np.uint8] | None) -> None:
        def read(name: str, dtype: Any) -> NDArray[Any]:
            return np.array(self._pool.get_attr(name), dtype)

        self._frames, infos = frames, {name: read(name, t) for name, t in _INFOS.items()}
        self.latest.load(read("last_reward", np.float32), read("first", bool), infos)

    def close(self) -> None:
        self._pool.close()


class GeneratedGames(Games):
    """With generated images only the official engine can give its own seeding, in one handle."""

    def __init__(self, count: int, names: list[str], threads: int, keywords: dict[str, Any]):
        ids = [f"procgen-{name}-v0" for name in names]
        if count % len(ids):
            raise ValueError(f"{count} envs cannot be split evenly among the games {names}")
        # A pool checks that the engine can be loaded, and that there is memory for it.
        make_vec(ids * (count // len(ids)), **keywords).close()
        given = options.parse(FAMILY.specs()[ids[0]], keywords)
        self._options, self._count = dataclasses.replace(given, game=",".join(names)), count
        self.latest = _core.BaselinesStep()

    def seed(self, seed: int) -> None:
        self._game = official.Game(self._options, seed, self._count)
        self._read(None)

    def act(self, actions: NDArray[Any]) -> None:
        self._game.act(_checked(actions, self._count))
        self._read(None)

    def _read(self, frames: NDArray[np.uint8] | None) -> None:
        game = self._game
        self.latest.load(game.rewards, game.firsts.view(bool), {n: game.infos[n] for n in _INFOS})

    def frames(self) -> NDArray[np.uint8]:
        return self._game.frames.copy()

    def pictures(self) -> Sequence[NDArray[np.uint8]]:
        return list(self._game.pictures())

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("with use_generated_assets=True, Procgen has no states or chosen levels")

    get_state = set_state = start_levels = stored = _refuse

    def close(self) -> None:
        """The handle closes when it is dropped."""
