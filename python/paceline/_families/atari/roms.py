"""Finding ROMs. A ROM is known by its checksum, whatever its name and wherever it lies."""

import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from gymnasium.error import DependencyNotInstalled

from paceline._families.atari import games
from paceline._vector import arguments

_MAX_ROM_BYTES = 16_384
#: Collections are often a zip of zips. The limits keep a hostile one from using up the memory.
_MAX_ZIP_DEPTH = 3
_MAX_INNER_ZIP_BYTES = 2**28


class Contents(NamedTuple):
    """What a file holds."""

    #: The supported ROMs, by game.
    roms: dict[str, bytes]
    #: Why parts of it could not be read.
    problems: list[str]


def find_rom(game: str, rom_dir: Any = None) -> bytes:
    """The game's ROM from `rom_dir`, else from `$ALE_ROMS_DIR`, else from ale-py.

    Either may name a folder, which is searched with its sub-folders and zips, or a single file.
    """
    expected = games.cartridge(game)["md5"]
    place = arguments.path("rom_dir", rom_dir or os.environ.get("ALE_ROMS_DIR") or _ale_py_folder())
    if not place.exists():
        raise FileNotFoundError(f"the ROM folder {place} does not exist")
    named = place / f"{game}.bin" if place.is_dir() else place
    problems = []
    for path in _files(named, place):
        contents = read(path)
        if game in contents.roms:
            return contents.roms[game]
        problems += contents.problems
    readable = named.is_file() and not problems
    if readable and named.stat().st_size <= _MAX_ROM_BYTES and not zipfile.is_zipfile(named):
        raise ValueError(
            f"{named} has the MD5 checksum {_md5(named.read_bytes())}, but the ROM of {game} has "
            f"{expected}"
        )
    raise FileNotFoundError(
        f"{place} has no {game}.bin, nor any file with MD5 {expected}. Sub-folders and zips were "
        "searched; unpack other archives first."
        + "".join(f" Could not read {problem}." for problem in problems[:3])
    )


def only_game(path: Path) -> str:
    """The game in a file that holds one supported ROM."""
    if not path.exists():
        raise FileNotFoundError(f"the ROM file {path} does not exist")
    found, problems = read(path) if path.is_file() else ({}, [f"{path}: it is not a file"])
    if len(found) == 1:
        return next(iter(found))
    if problems and not found:
        raise ValueError(f"could not read {problems[0]}")
    what = f"holds {len(found)} games" if found else "is not one of the supported ROMs"
    raise ValueError(f"{path} {what}; `ale_py.roms.get_rom_path(game)` gives a game's ROM")


def game_in_plain_file(path: Path) -> str | None:
    """The game whose ROM this file is. ale-py opens no zips."""
    is_small = path.is_file() and path.stat().st_size <= _MAX_ROM_BYTES
    return _games_by_md5().get(_md5(path.read_bytes())) if is_small else None


def read(path: Path) -> Contents:
    """The supported ROMs in a file, which is a ROM or a zip."""
    try:
        status = path.stat()
        return _read_cached(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        return Contents({}, [f"{path}: {error.strerror}"])


@functools.lru_cache(maxsize=16_384)
def _read_cached(path: Path, size: int, *change_times: int) -> Contents:
    """A pool of many games would otherwise read a whole collection once for each game."""
    contents = Contents({}, [])
    with path.open("rb") as file:
        _scan(file, size, str(path), contents, _MAX_ZIP_DEPTH)
    return contents


def _scan(file: IO[bytes], size: int, label: str, contents: Contents, depth: int) -> None:
    if size <= _MAX_ROM_BYTES and (game := _games_by_md5().get(_md5(rom := file.read()))):
        contents.roms[game] = rom
    elif depth and (label.lower().endswith(".zip") or zipfile.is_zipfile(file)):
        with _noting_failure(label, contents), zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                is_zip = member.filename.lower().endswith(".zip")
                if member.file_size <= (_MAX_INNER_ZIP_BYTES if is_zip else _MAX_ROM_BYTES):
                    inner = f"{label}/{member.filename}"
                    with _noting_failure(inner, contents):
                        data = archive.read(member)
                        _scan(io.BytesIO(data), len(data), inner, contents, depth - 1)


@contextlib.contextmanager
def _noting_failure(label: str, contents: Contents) -> Iterator[None]:
    """A damaged or encrypted zip must not hide the ROMs beside it."""
    try:
        yield
    except Exception as error:  # Each decompressor has exceptions of its own.
        contents.problems.append(f"{label}: {error}")


def _files(likeliest: Path, place: Path) -> Iterator[Path]:
    if likeliest.is_file():
        yield likeliest
    visited = set()
    for folder, subfolders, names in os.walk(place, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:  # Links can form a loop.
            subfolders.clear()
            continue
        visited.add(real)
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path != likeliest and os.path.isfile(path))


@functools.cache
def _games_by_md5() -> dict[str, str]:
    return {cartridge["md5"]: game for game, cartridge in games.cartridges().items()}


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def _ale_py_folder() -> Path:
    package = importlib.util.find_spec("ale_py")
    if package is None or package.origin is None:
        raise DependencyNotInstalled(
            "Atari envs need ROMs. Get them with `pip install ale-py`, or name a folder that holds "
            "them with rom_dir= or the ALE_ROMS_DIR variable."
        )
    return Path(package.origin).parent / "roms"


def is_in(game: str, place: Any) -> bool:
    """Whether a file or a folder, which may be gone, has the game's ROM."""
    try:
        return bool(place and find_rom(game, place))
    except (OSError, ValueError):
        return False
