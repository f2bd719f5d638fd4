"""The games, their ids and their ROMs."""

import functools
import hashlib
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.error import DependencyNotInstalled

from paceline import _core
from paceline._vector import arguments

_DIRECTIONS = ["UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT"]
ACTION_MEANINGS = ["NOOP", "FIRE", *_DIRECTIONS, *(f"{name}FIRE" for name in _DIRECTIONS)]

ATARI_57 = """
    alien amidar assault asterix asteroids atlantis bank_heist battle_zone beam_rider berzerk
    bowling boxing breakout centipede chopper_command crazy_climber defender demon_attack
    double_dunk enduro fishing_derby freeway frostbite gopher gravitar hero ice_hockey jamesbond
    kangaroo krull kung_fu_master montezuma_revenge ms_pacman name_this_game phoenix pitfall pong
    private_eye qbert riverraid road_runner robotank seaquest skiing solaris space_invaders
    star_gunner surround tennis time_pilot tutankham up_n_down venture video_pinball wizard_of_wor
    yars_revenge zaxxon
""".split()  # noqa: SIM905

#: The games that also have v0 and v4 ids.
_LEGACY = {*ATARI_57} - {"surround"} | {
    "adventure",
    "air_raid",
    "carnival",
    "elevator_action",
    "journey_escape",
    "pooyan",
}


@functools.cache
def cartridges() -> dict[str, dict[str, Any]]:
    """The emulator's table of games, by ale-py's ROM id."""
    return json.loads(_core.ATARI_CARTRIDGES)


def cartridge(game: Any) -> dict[str, Any]:
    if not isinstance(game, str) or game not in cartridges():
        raise ValueError(f"unknown game {game!r}. {arguments.suggestion(str(game), cartridges())}")
    return cartridges()[game]


def title(game: str) -> str:
    return game.title().replace("_", "")


@functools.cache
def specs() -> dict[str, EnvSpec]:
    """Every id that ale-py registers, the v5 ones first."""

    def spec(env_id: str, game: str, sticky: float, frameskip: Any) -> EnvSpec:
        kwargs = {
            "game": game,
            "repeat_action_probability": sticky,
            "full_action_space": False,
            "frameskip": frameskip,
            "max_num_frames_per_episode": 108_000,
        }
        vector = "ale_py.vector_env:AtariVectorEnv" if env_id.endswith("v5") else None
        return EnvSpec(env_id, "ale_py.env:AtariEnv", kwargs=kwargs, vector_entry_point=vector)

    current = [spec(f"ALE/{title(game)}-v5", game, 0.25, 4) for game in cartridges()]
    legacy = [
        spec(f"{title(game)}{suffix}-{version}", game, sticky, frameskip)
        for game in sorted(_LEGACY)
        for suffix, frameskip in (("", (2, 5)), ("NoFrameskip", 1))
        for version, sticky in (("v0", 0.25), ("v4", 0.0))
    ]
    return {entry.id: entry for entry in current + legacy}


def find_rom(game: str, folder: str | os.PathLike[str] | None) -> Path:
    """The game's ROM, with its checksum verified: in `folder`, `$ALE_ROMS_DIR` or ale-py."""
    folder = folder or os.environ.get("ALE_ROMS_DIR") or _ale_py_folder()
    folder, expected = Path(folder).expanduser(), cartridge(game)["md5"]
    if not folder.is_dir():
        raise FileNotFoundError(f"the ROM folder {folder} does not exist")
    named = folder / f"{game}.bin"
    if named.is_file():
        if _md5(named) != expected:
            raise ValueError(
                f"{named} has the MD5 checksum {_md5(named)}, but the ROM of {game} has {expected}"
            )
        return named
    # ROM collections name their files in many ways.
    for path in sorted(folder.iterdir()):
        if path.is_file() and path.stat().st_size <= 16384 and _md5(path) == expected:
            return path
    raise FileNotFoundError(f"{folder} has no {game}.bin, nor any file with MD5 {expected}")


def _md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()


def _ale_py_folder() -> Path:
    package = importlib.util.find_spec("ale_py")
    if package is None or package.origin is None:
        raise DependencyNotInstalled(
            "Atari envs need ROMs. Get them with `pip install ale-py`, or name a folder that holds "
            "them with rom_dir= or the ALE_ROMS_DIR variable."
        )
    return Path(package.origin).parent / "roms"
