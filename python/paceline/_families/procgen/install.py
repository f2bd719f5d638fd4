"""`paceline install procgen`: the images, and the official library, out of the official wheel.

Every platform takes the Linux wheel, whose checksum is known. The images are the same in all.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from gymnasium.error import DependencyNotInstalled
from tqdm import tqdm

from paceline._families.procgen import files
from paceline._vector import arguments

WHEEL = f"procgen-{files.VERSION}-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"
SHA256 = "4b594d14e42f0f2166e59a9e294477b906eb99c90c3343b570b7124cbc865f53"


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("install", help="fetch the files that a family needs")
    parser.add_argument("family", choices=["procgen"])
    parser.add_argument(
        "--from", dest="wheel", metavar="FILE", help="unpack this wheel; fetch nothing"
    )
    parser.set_defaults(run=lambda given: print(f"Procgen is installed in {install(given.wheel)}"))


def install(wheel: str | os.PathLike[str] | None = None) -> Path:
    """Install the files unless they are there and whole, and return their folder.

    The folder appears complete or not at all. Processes that install at once take turns.
    """
    from filelock import FileLock  # Only this command needs it, and its import is slow.

    target = files.cache_folder()
    given = None if wheel is None else _checked(arguments.path("--from", wheel))
    partial = target.with_name(".partial-install")
    if _is_installed(target) and not any(target.parent.glob(".partial-*")):
        return target  # Nothing is written, so the cache may be read-only.
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(".install.lock")):
        for left_by_a_killed_install in target.parent.glob(".partial-*"):
            shutil.rmtree(left_by_a_killed_install)
        if not _is_installed(target):
            try:
                _unpack(given or _download(partial), partial / "new")
                if target.exists():
                    target.rename(partial / "damaged")
                (partial / "new").rename(target)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return target


def _is_installed(folder: Path) -> bool:
    try:
        return files.wheel_fault(files.check_images(folder), "libenv.so") is None
    except (DependencyNotInstalled, FileNotFoundError):
        return False


def _download(folder: Path) -> Path:
    """pip knows the user's mirrors and certificates. uv cannot fetch a wheel as a file."""
    command = [sys.executable, "-m", "pip", "download", f"procgen=={files.VERSION}", "--no-deps"]
    command += ["--only-binary=:all:", "--python-version=3.10", "--platform=manylinux2014_x86_64"]
    command += ["--disable-pip-version-check", f"--dest={folder}"]
    variables = dict(os.environ)
    if index := variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL"):
        variables["PIP_INDEX_URL"] = re.sub(r"^[\w.-]+=", "", index)  # uv allows NAME=URL.
    if subprocess.run(command, env=variables, check=False).returncode:
        raise OSError(
            f"pip could not fetch procgen {files.VERSION}. Fetch {WHEEL} elsewhere, and pass it "
            "with --from."
        )
    return _checked(folder)


def _checked(place: Path) -> Path:
    """The official wheel: this file, or the one of its name in this folder."""
    wheel = place / WHEEL if place.is_dir() else place
    if not wheel.is_file():
        raise FileNotFoundError(f"the wheel {wheel} does not exist. Nothing was installed.")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    if digest != SHA256:
        raise ValueError(
            f"{wheel} has SHA-256 {digest}, and the official {WHEEL} has {SHA256}. "
            "Nothing was installed."
        )
    return wheel


def _unpack(wheel: Path, folder: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = [n for n in archive.namelist() if "/data/" in n or n.endswith("/LICENSE")]
        for name in tqdm(names, desc="Unpacking", unit="file", leave=False, disable=None):
            archive.extract(name, folder)
