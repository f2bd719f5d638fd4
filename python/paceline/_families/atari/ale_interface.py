"""ale-py's `ALEInterface` on paceline's emulator."""

import json
import operator
import secrets
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from paceline import _core
from paceline._families.atari import games, pipelines, roms
from paceline._families.atari.ale_settings import Settings
from paceline._families.atari.ale_types import PUBLIC_MODULE, Action, ALEState, state_bytes
from paceline._stored import versions
from paceline._vector import arguments

Bytes = NDArray[np.uint8]

#: ALE's number for the console's RESET switch. `act` plays it as NOOP.
_RESET = 40


class _NotLoaded:
    def __getattr__(self, name: str) -> Any:
        raise RuntimeError("no ROM is loaded; call loadROM first")


class ALEInterface:
    """One Atari game, with the methods and the data of ale-py's `ALEInterface`.

    Settings take effect at the next `loadROM`, and a mode at the next `reset_game`.

    Example:
        >>> from ale_py import roms
        >>> from paceline.compat.ale import ALEInterface
        >>> ale = ALEInterface()
        >>> ale.setInt("random_seed", 0)
        >>> ale.loadROM(roms.get_rom_path("pong"))
        >>> ale.act(ale.getMinimalActionSet()[0]), ale.getScreenGrayscale().shape
        (0, (210, 160))
    """

    __module__ = PUBLIC_MODULE

    _action_members: ClassVar[list[Any]] = list(Action)

    def __init__(self) -> None:
        self._settings = Settings(in_env=False)
        self._game: _core.AleGame = _NotLoaded()  # type: ignore[assignment]
        self._name: str | None = None
        self._in_env = False

    @classmethod
    def _of_slot(cls, slot: _core.NativeSlot, engine_settings: dict[str, Any]) -> "ALEInterface":
        """The interface of the game that a native env plays."""
        ale = cls()
        ale._game, ale._name = _core.AleGame.in_slot(slot), engine_settings["game"]
        ale._settings, ale._in_env = Settings(in_env=True), True
        ale._settings.values.update(
            repeat_action_probability=engine_settings["sticky"],
            max_num_frames_per_episode=engine_settings["max_frames"] or 0,
        )
        return ale

    # Settings

    def setInt(self, key: str, value: int) -> None:
        self._set(key, value, int)

    def setFloat(self, key: str, value: float) -> None:
        self._set(key, value, float)

    def setBool(self, key: str, value: bool) -> None:
        self._set(key, value, bool)

    def setString(self, key: str, value: str) -> None:
        self._set(key, value, str)

    def getInt(self, key: str) -> int:
        return int(self._settings.get_number(key, -1))

    def getFloat(self, key: str) -> float:
        return float(np.float32(self._settings.get_number(key, -1)))

    def getBool(self, key: str) -> bool:
        return self._settings.get_number(key, 0) == 1

    def getString(self, key: str) -> str:
        value = self._settings.get(key, "")
        return f"{value:g}" if isinstance(value, (bool, float)) else str(value)

    @staticmethod
    def setLoggerMode(mode: Any) -> None:
        """Does nothing: the emulator logs nothing."""

    def _set(self, key: str, value: Any, kind: type) -> None:
        self._settings.set(key, value, kind)
        if self._name is not None:
            self._game.configure(self._settings.for_engine())

    # The cartridge

    @staticmethod
    def isSupportedROM(rom: Any) -> str | None:
        """The name of the game in a ROM file, or `None` if it is not a supported one."""
        path = arguments.path("rom", rom)
        if not path.exists():
            raise RuntimeError(f"the ROM file {path} does not exist")
        found = roms.read(path).roms if path.is_file() else {}
        return next(iter(found)) if len(found) == 1 else None

    def loadROM(self, rom: Any) -> None:
        """Load a game, read the settings and reset.

        Args:
            rom: The path of a ROM, or of a zip that holds one supported ROM.
        """
        path = arguments.path("rom", rom)
        name = roms.only_game(path)
        if name != self._name:
            if self._in_env:
                raise ValueError(f"this env plays {self._name}; make another env for {name}")
            self._insert(name, path)
        self._settings.values["rom_file"] = str(path)
        self._reload()

    def _insert(self, name: str, path: Any) -> None:
        keywords = {"preprocessing": "none", "obs_type": "ram", "rom_dir": path}
        config = pipelines.config(games.specs()[games.env_id(name)], keywords)
        if self._name is not None:
            self._game.setup()  # This brings back a game that a native env is playing.
        self._game, self._name = _core.AleGame(json.dumps(config.engine_config)), name

    def _reload(self) -> None:
        seed = self.getInt("random_seed")
        self._game.configure(self._settings.for_engine())
        self._game.load_rom(secrets.randbits(32) if seed == -1 else seed % 2**32)

    @property
    def _cartridge(self) -> dict[str, Any]:
        if self._name is None:
            raise RuntimeError("no ROM is loaded; call loadROM first")
        return games.cartridges()[self._name]

    def getLegalActionSet(self) -> list[Any]:
        return [self._action_members[action] for action in games.legal_actions(self._cartridge)]

    def getMinimalActionSet(self) -> list[Any]:
        return [self._action_members[action] for action in self._cartridge["minimal_actions"]]

    def getAvailableModes(self) -> list[int]:
        return list(self._cartridge["modes"])

    def getAvailableDifficulties(self) -> list[int]:
        return list(self._cartridge["difficulties"])

    def setMode(self, mode: int) -> None:
        self._game.set_variant(self._listed("mode", mode, self.getAvailableModes()), None)

    def setDifficulty(self, difficulty: int) -> None:
        valid = self.getAvailableDifficulties()
        self._game.set_variant(None, self._listed("difficulty", difficulty, valid))

    def _listed(self, what: str, value: int, valid: list[int]) -> int:
        if operator.index(value) not in valid:
            raise RuntimeError(f"{self._name} has no {what} {value}; it has {valid}")
        return value

    # Playing

    def act(self, action: Any, paddle_strength: float = 1.0) -> int:
        """Play one frame, or `frame_skip` frames.

        Args:
            action: One of ALE's 18 actions, as a number or an `Action`.
            paddle_strength: How far a paddle turns, from 0 to 1.

        Returns:
            The reward.
        """
        if not isinstance(action, int):
            action = operator.index(getattr(action, "value", action))
        if not 0 <= action < len(games.ACTION_MEANINGS):
            if action != _RESET:
                raise ValueError(f"action {action} is not one of ALE's 0 to 17")
            action = Action.NOOP
        return self._game.act(action, paddle_strength)

    def reset_game(self) -> None:
        self._game.reset_game()

    def game_over(self, with_truncation: bool = True) -> bool:
        over, truncated = self._game.ending()
        return over or (truncated and bool(with_truncation))

    def game_truncated(self) -> bool:
        return self._game.ending()[1]

    def lives(self) -> int:
        return self._game.lives()

    def getFrameNumber(self) -> int:
        return self._game.frame_numbers()[0]

    def getEpisodeFrameNumber(self) -> int:
        return self._game.frame_numbers()[1]

    # Screens and RAM. Each getter returns a new array, or fills the one that it is given.

    def getScreenDims(self) -> tuple[int, int]:
        """The height and the width."""
        return self._cartridge["height"], games.WIDTH

    def getScreen(self, buffer: Bytes | None = None) -> Any:
        """The screen as the console's pixel values."""
        return self._screen("index", self.getScreenDims(), buffer)

    def getScreenGrayscale(self, buffer: Bytes | None = None) -> Any:
        return self._screen("gray", self.getScreenDims(), buffer)

    def getScreenRGB(self, buffer: Bytes | None = None) -> Any:
        return self._screen("rgb", (*self.getScreenDims(), 3), buffer)

    def _screen(self, kind: str, shape: tuple[int, ...], buffer: Bytes | None) -> Any:
        if buffer is None:
            screen = np.empty(shape, np.uint8)
            self._game.write_screen(kind, screen)
            return screen
        buffer = _checked_buffer(buffer, shape)
        if buffer.flags.c_contiguous:
            self._game.write_screen(kind, buffer)
        else:
            buffer[...] = self._screen(kind, shape, None)
        return None

    def saveScreenPNG(self, path: Any) -> None:
        """Save the screen with each pixel doubled in width, as ALE does. It needs Pillow."""
        image = arguments.require("PIL.Image", "saveScreenPNG", "pillow")
        wide = self.getScreenRGB().repeat(2, axis=1)
        image.fromarray(wide).save(arguments.path("path", path), format="PNG")

    def getRAMSize(self) -> int:
        return 128

    def getRAM(self, buffer: Bytes | None = None) -> Any:
        ram = self._game.ram()
        if buffer is None:
            return ram
        _checked_buffer(buffer, ram.shape)[...] = ram
        return None

    def setRAM(self, index: int, value: int) -> None:
        if operator.index(index) < 0 or not 0 <= operator.index(value) <= 255:
            raise TypeError(f"setRAM takes an index and a byte, got {index} and {value}")
        self._game.set_ram(index, value)

    def getAudio(self, buffer: Bytes | None = None) -> Any:
        raise ValueError("getAudio is not offered: the emulator makes no sound")

    def getAudioSize(self) -> int:
        raise ValueError("getAudioSize is not offered: the emulator makes no sound")

    # States

    def cloneState(self, include_rng: bool = False) -> ALEState:
        """The state of the game. As in ALE, the screen and the sticky action are not part of it.

        Args:
            include_rng: Also save the generator that decides which actions stick.
        """
        return ALEState(self._game.clone_state(bool(include_rng)))

    def restoreState(self, state: Any) -> None:
        """Go back to this game's state, ours or ale-py's. The screen changes at the next `act`."""
        if isinstance(state, ALEState):
            self._game.restore_state(state.serialize())
        elif type(state).__name__ == "ALEState":
            self._game.restore_ale_py_state(state_bytes(state))
        else:
            raise TypeError(f"restoreState takes a state from cloneState, got {state!r}")

    def cloneSystemState(self) -> ALEState:
        return self.cloneState(include_rng=True)

    def restoreSystemState(self, state: ALEState) -> None:
        self.restoreState(state)

    # Unlike ale-py's, this class can be pickled and copied, with all that decides its future.

    def __getstate__(self) -> dict[str, Any]:
        game = self._name and (self._game.setup(), self._game.save())
        return {
            "version": versions.ALE_INTERFACE.version,
            "name": self._name,
            "settings": self._settings.values,
            "game": game,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        versions.ALE_INTERFACE.check(state["version"])
        self.__init__()  # type: ignore[misc]
        self._settings.values.update(state["settings"])
        if name := state["name"]:
            # A ROM is known by its checksum, so one from the default places is the same.
            path = state["settings"]["rom_file"]
            self._insert(name, path if roms.is_in(name, path) else None)
            self._settings.values["rom_file"] = path if roms.is_in(name, path) else ""
            self._game.load(state["game"][1], False)
            self._game.set_up(state["game"][0])

    def _load_from(self, other: "ALEInterface", as_start: bool) -> None:
        """Take another's state. One that starts an episode leaves settings and generator alone."""
        own = self._game.setup()
        self._game.load(other._game.save(), as_start)
        self._game.set_up(own if as_start else other._game.setup())
        if not as_start:
            self._settings.values.update(
                other._settings.values, rom_file=self.getString("rom_file")
            )


def _checked_buffer(buffer: Any, shape: tuple[int, ...]) -> Bytes:
    """An array over the caller's memory, which may be a tensor's. The error types are ALE's."""
    array: Any = np.from_dlpack(buffer) if _is_tensor(buffer) else buffer
    array = np.asarray(array) if isinstance(array, (bytearray, memoryview)) else array
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or not array.flags.writeable:
        found = getattr(buffer, "dtype", type(buffer).__name__)
        raise TypeError(f"the buffer must be a writable uint8 array, got {found}")
    if array.shape != shape:
        raise RuntimeError(f"the buffer has shape {array.shape}, and needs {shape}")
    return array


def _is_tensor(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
