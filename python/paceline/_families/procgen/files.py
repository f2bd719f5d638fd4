"""Finding Procgen's images and its official library, and checking them."""

import dataclasses
import functools
import importlib.util
import json
import os
import platform
import sys
import zlib
from pathlib import Path
from typing import Any

from gymnasium.error import DependencyNotInstalled

from paceline import _core
from paceline._platform import HAS_REFERENCE_BUILDS
from paceline._vector import arguments

VERSION = "0.10.7"
FOLDER_VARIABLE = "PACELINE_PROCGEN_DIR"
RESOURCE_ROOT_VARIABLE = "PACELINE_PROCGEN_RESOURCE_ROOT"

_LIBRARY = {"darwin": "libenv.dylib", "win32": "env.dll"}.get(sys.platform, "libenv.so")
#: Of the names and contents of all images in the wheel, in order. Our engine needs a quarter.
_WHEEL_IMAGES_CRC = 0x9DA648CB
#: Of the library in the Linux wheel. It ends the process if it is damaged.
_LINUX_LIBRARY_CRC = 0xCECDAE13
_ADVICE = "Run `paceline install procgen`."
_ADVICE_ELSEWHERE = (
    "`paceline install procgen` fetches only the engine for Linux on x86-64, whose data paceline "
    f"gives. To use this platform's, name its unpacked wheel in {FOLDER_VARIABLE}."
)


@dataclasses.dataclass(frozen=True)
class Images:
    """A folder of images that has been checked."""

    folder: Path
    #: Of the images that one game uses. Snapshots carry it.
    checksum: int


@dataclasses.dataclass(frozen=True)
class Library:
    """The official engine and the images for it, as paths that it can take."""

    library: str
    images: str


def cache_folder() -> Path:
    """Where `paceline install procgen` unpacks the wheel."""
    cache = arguments.path("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return cache / "paceline" / f"procgen-{VERSION}"


def find_images(game: str, resource_root: Any = None) -> Images:
    """The user's own images if a folder of them is named, and else the official ones."""
    if resource_root is None and not os.environ.get(RESOURCE_ROOT_VARIABLE):
        return _official_images(installed(), game)
    named = os.environ[RESOURCE_ROOT_VARIABLE] if resource_root is None else resource_root
    root = arguments.path("resource_root", named).resolve()
    if root.is_file():
        raise ValueError(f"resource_root must be a folder of PNG images, and {root} is a file")
    folder = root if (root / "misc_assets").is_dir() else _image_folder(root) or root
    return _checked_images(folder, game)


def _checked_images(folder: Path, game: str) -> Images:
    checksum = 0
    for name in _images_of(game):
        if (crc := _png_crc(folder / name)) is None:
            fault = "damaged" if (folder / name).exists() else "missing"
            raise ValueError(f"resource_root needs the PNG image {folder / name}, which is {fault}")
        checksum = zlib.crc32(crc.to_bytes(4, "little"), checksum)
    return Images(folder, checksum)


#: The user's own images may change while the process runs, so only these are remembered.
_official_images = functools.cache(_checked_images)


@functools.cache
def installed() -> Path:
    """The official images: in the folder that the user names, the cache, or `procgen`."""
    if named := os.environ.get(FOLDER_VARIABLE):
        folder = arguments.path(FOLDER_VARIABLE, named)
        return check_images(folder, f"Correct or unset {FOLDER_VARIABLE}.")
    if cache_folder().exists():
        return check_images(cache_folder())
    if (package := package_folder()) is not None:
        return check_images(package)
    raise DependencyNotInstalled(f"Procgen's images are not installed. {_ADVICE}")


def package_folder() -> Path | None:
    """The folder of an installed `procgen` package, which is not imported."""
    package = importlib.util.find_spec("procgen")
    # Under `paceline run` the name may stand for our own module.
    if package is None or package.origin is None or package.name != "procgen":
        return None
    return Path(package.origin).parent


def check_images(place: Path, advice: str = _ADVICE) -> Path:
    """The folder of official images in an unpacked wheel, or in any folder on the way to it."""

    def refusal(fault: str) -> DependencyNotInstalled:
        return DependencyNotInstalled(f"{place} holds no usable Procgen images: {fault}. {advice}")

    if place.is_file():
        raise refusal("it is a file; `paceline install procgen --from FILE` unpacks a wheel")
    if (folder := _image_folder(place)) is None:
        raise refusal("it has no folder procgen/data/assets" if place.exists() else "it is missing")
    for name, expected in _catalogue()["file_crc32"].items():
        try:
            if zlib.crc32((folder / name).read_bytes()) != expected:
                raise refusal(f"{folder / name} is damaged, or is not that of procgen {VERSION}")
        except OSError as error:
            raise refusal(f"{folder / name} cannot be read ({error.strerror})") from None
    return folder


def locate_library(images: Path) -> Library:
    """The official engine, set up to draw these images. Only `check_library` says if it can."""
    return Library(_ascii_path(installed().parent / "prebuilt") + _LIBRARY, _ascii_path(images))


def check_library(images: Path) -> None:
    """Refuse an official engine that would end the process if it were loaded now.

    It does that if it cannot read an image, even one that the game does not use.
    """
    if (machine := platform.machine()).lower() not in ("x86_64", "amd64"):
        raise DependencyNotInstalled(
            f"The official Procgen engine exists only for x86-64, and this machine is {machine}."
        )
    if fault := wheel_fault(official := installed()):
        advice = _ADVICE if HAS_REFERENCE_BUILDS else _ADVICE_ELSEWHERE
        raise DependencyNotInstalled(f"The official Procgen engine is unusable: {fault}. {advice}")
    for name in _all_images(official) if images != official else ():
        if _png_crc(images / name) is None:
            raise DependencyNotInstalled(
                f"The official Procgen engine needs the PNG image {images / name}."
            )


def wheel_fault(images: Path, library_name: str = _LIBRARY) -> str | None:
    """How a folder of images, or the library beside it, differs from the official wheel's."""
    library = images.parent / "prebuilt" / library_name
    if not library.is_file():
        return f"{library} is missing"
    if library.suffix == ".so" and zlib.crc32(library.read_bytes()) != _LINUX_LIBRARY_CRC:
        return f"{library} is damaged, or is not that of procgen {VERSION}"
    if _folder_crc(images) != _WHEEL_IMAGES_CRC:
        return f"the images in {images} are not all those of procgen {VERSION}"
    return None


@functools.cache
def _catalogue() -> dict[str, Any]:
    return dict(json.loads(_core.PROCGEN_IMAGES))


def _images_of(game: str) -> list[str]:
    catalogue = _catalogue()
    themes = [*catalogue["sprites"][game].values(), *catalogue["shared_sprites"].values()]
    backgrounds = catalogue["background_sets"][catalogue["background_set_of_game"][game]]
    return [name for names in (*themes, backgrounds) for name in names]


def _image_folder(place: Path) -> Path | None:
    folders = (place / inner for inner in ("procgen/data/assets", "data/assets", "assets", ""))
    return next((folder.resolve() for folder in folders if (folder / "misc_assets").is_dir()), None)


def _all_images(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))


def _folder_crc(folder: Path) -> int:
    checksum = 0
    for name in _all_images(folder):
        checksum = zlib.crc32(name.encode() + (folder / name).read_bytes(), checksum)
    return checksum


@functools.cache
def _ascii_path(folder: Path) -> str:
    """A folder's path with a separator at its end. The engine mistakes any that is not ASCII."""
    if str(folder).isascii():
        return os.path.join(folder, "")
    if not (os.path.isdir("/proc/self/fd") and folder.is_dir()):
        raise DependencyNotInstalled(f"The official Procgen engine needs an ASCII path: {folder}")
    return f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/"  # It stays open for good.


def _png_crc(path: Path) -> int | None:
    """A checksum of a PNG file, if it is there and whole."""
    try:
        status = path.stat()
        return _read_png_crc(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@functools.lru_cache(maxsize=4096)
def _read_png_crc(path: Path, *version: int) -> int | None:
    data, chunk_crcs = path.read_bytes(), b""
    at = 8 if data.startswith(b"\x89PNG\r\n\x1a\n") else len(data)
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4], "big")
        if zlib.crc32(data[at + 4 : end]).to_bytes(4, "big") != data[end : end + 4]:
            break
        chunk_crcs += data[end : end + 4]
        if data[at + 4 : at + 8] == b"IEND":
            return zlib.crc32(chunk_crcs)
        at = end + 4
    return None
