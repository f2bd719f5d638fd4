"""`paceline install procgen`: the engine and its images, out of the official wheel."""

import argparse
import contextlib
import hashlib
import importlib.util
import platform
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from gymnasium.error import DependencyNotInstalled
from tqdm import tqdm

from paceline._backends.native.families.procgen import engine

WHEEL = f"procgen-{engine.VERSION}-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"
SHA256 = "4b594d14e42f0f2166e59a9e294477b906eb99c90c3343b570b7124cbc865f53"
_OFFLINE = f"Fetch {WHEEL} elsewhere, and pass it with --from."


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("install", help="fetch the engine that a family needs")
    parser.add_argument("family", choices=["procgen"])
    parser.add_argument(
        "--from", dest="wheel", type=Path, metavar="FILE", help="unpack this wheel; fetch nothing"
    )
    parser.set_defaults(run=lambda given: print(f"Procgen is installed in {install(given.wheel)}"))


def install(wheel: Path | None = None) -> Path:
    """Install the engine unless it is there and whole, and return its folder.

    The folder appears complete or not at all, even when many processes install at once.
    """
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise OSError(
            "the engine is fetched for Linux on x86-64 only. Elsewhere, unpack or build procgen "
            f"{engine.VERSION} and name its folder in {engine.FOLDER_VARIABLE}."
        )
    target = engine.cache_folder()
    if wheel is not None:
        _check(wheel)
    if _is_installed(target):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as name:
        scratch = Path(name)
        _unpack(wheel or _download(scratch), scratch / "new")
        if target.exists() and not _is_installed(target):
            with contextlib.suppress(FileNotFoundError):
                target.rename(scratch / "damaged")
        try:
            (scratch / "new").rename(target)
        except OSError:
            if not _is_installed(target):  # Otherwise another process was quicker.
                raise
    return target


def _is_installed(folder: Path) -> bool:
    try:
        engine.inspect(folder)
    except (DependencyNotInstalled, FileNotFoundError):
        return False
    return True


def _download(folder: Path) -> Path:
    if importlib.util.find_spec("pip") is None:
        raise OSError(
            f"this Python has no pip, which fetches the wheel; install it. Or: {_OFFLINE}"
        )
    command = [sys.executable, "-m", "pip", "download", f"procgen=={engine.VERSION}", "--no-deps"]
    command += ["--only-binary=:all:", "--python-version=3.10", "--platform=manylinux2014_x86_64"]
    command += ["--disable-pip-version-check", f"--dest={folder}"]
    if subprocess.run(command, check=False).returncode:
        raise OSError(f"pip could not fetch procgen {engine.VERSION}. {_OFFLINE}")
    _check(folder / WHEEL)
    return folder / WHEEL


def _check(wheel: Path) -> None:
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    if digest != SHA256:
        raise ValueError(
            f"{wheel} has SHA-256 {digest}, and the official {WHEEL} has {SHA256}. "
            "Nothing was installed."
        )


def _unpack(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = [n for n in archive.namelist() if "/data/" in n or n.endswith("/LICENSE")]
        for name in tqdm(names, desc="Unpacking", unit="file", leave=False, disable=None):
            archive.extract(name, folder)
