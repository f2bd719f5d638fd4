"""Finding the engine, and checking its files: it exits if it cannot read an image."""

import dataclasses
import functools
import importlib.util
import os
import struct
import sys
import zlib
from pathlib import Path

from gymnasium.error import DependencyNotInstalled

VERSION = "0.10.7"
FOLDER_VARIABLE = "PACELINE_PROCGEN_DIR"

_LIBRARY = {"darwin": "libenv.dylib", "win32": "env.dll"}.get(sys.platform, "libenv.so")
#: Of the names and contents of the official images, in order.
_IMAGES_CRC = 0x9DA648CB
_ADVICE = "Run `paceline install procgen`."


@dataclasses.dataclass(frozen=True)
class Engine:
    library: Path
    images: Path

    @property
    def resource_root(self) -> str:
        return os.path.join(self.images, "")

    def with_images(self, folder: str | os.PathLike[str] | None) -> "Engine":
        """The same engine with the user's own versions of its images."""
        if folder is None:
            return self
        if not isinstance(folder, (str, os.PathLike)):
            raise TypeError(f"resource_root must be a folder, got {folder!r}")
        root = Path(folder).resolve()
        for name in _image_names(self.images):
            if not _is_whole_png(root / name):
                raise ValueError(f"resource_root needs the PNG image {root / name}")
        return Engine(self.library, root)


def cache_folder() -> Path:
    """Where `paceline install procgen` puts the engine."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "paceline", f"procgen-{VERSION}")


@functools.cache
def find() -> Engine:
    """The engine in the folder that the user names, else in the cache, else in `procgen`."""
    if named := os.environ.get(FOLDER_VARIABLE):
        return inspect(Path(named), f"Correct or unset {FOLDER_VARIABLE}.")
    if cache_folder().exists():
        return inspect(cache_folder())
    package = importlib.util.find_spec("procgen")
    if package is not None and package.origin is not None:
        return inspect(Path(package.origin).parent)
    raise DependencyNotInstalled(f"The Procgen engine is not installed. {_ADVICE}")


def inspect(folder: Path, advice: str = _ADVICE) -> Engine:
    """The engine in an unpacked wheel, in its `procgen` package, or in that package's `data`."""

    def refusal(fault: str) -> DependencyNotInstalled:
        return DependencyNotInstalled(f"{folder} holds no usable Procgen engine: {fault}. {advice}")

    for data in (folder, folder / "data", folder / "procgen" / "data"):
        library, images = data.resolve() / "prebuilt" / _LIBRARY, data.resolve() / "assets"
        if library.is_file():
            break
    else:
        raise refusal(f"prebuilt/{_LIBRARY} is missing")
    if _is_cut_short(library):
        raise refusal(f"{_LIBRARY} is cut short")
    checksum = 0
    for name in _image_names(images):
        checksum = zlib.crc32(name.encode() + (images / name).read_bytes(), checksum)
    if checksum != _IMAGES_CRC:
        raise refusal(f"its images are not those of procgen {VERSION}")
    return Engine(library, images)


def _image_names(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))


def _is_cut_short(library: Path) -> bool:
    """Loading a partial ELF file raises SIGBUS. Its table of sections comes last."""
    with library.open("rb") as file:
        header = file.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
        return len(header) < 64
    start, size, count = struct.unpack_from("<Q10xHH", header, 40)
    return bool(start + size * count > library.stat().st_size)


def _is_whole_png(path: Path) -> bool:
    data = path.read_bytes() if path.is_file() else b""
    at = 8 if data.startswith(b"\x89PNG\r\n\x1a\n") else len(data)
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4], "big")
        if zlib.crc32(data[at + 4 : end]).to_bytes(4, "big") != data[end : end + 4]:
            return False
        if data[at + 4 : at + 8] == b"IEND":
            return True
        at = end + 4
    return False
