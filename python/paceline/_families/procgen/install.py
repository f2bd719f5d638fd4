"""`paceline install procgen`: the images, and the official library, out of the official wheel.

Every platform takes the Linux wheel, whose checksum is known. The images are the same in all.
"""

import argparse
import base64
import contextlib
import hashlib
import html
import http.client
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path
from typing import Any

from gymnasium.error import DependencyNotInstalled
from tqdm import tqdm

from paceline._families.procgen import files
from paceline._vector import arguments

WHEEL = f"procgen-{files.VERSION}-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"
SHA256 = "4b594d14e42f0f2166e59a9e294477b906eb99c90c3343b570b7124cbc865f53"
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
_OFFLINE = f"Fetch {WHEEL} elsewhere, and pass it with --from."


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("install", help="fetch the files that a family needs")
    parser.add_argument("family", choices=["procgen"])
    parser.add_argument(
        "--from", dest="wheel", metavar="FILE", help="unpack this wheel; fetch nothing"
    )
    parser.set_defaults(run=lambda given: print(f"Procgen is installed in {install(given.wheel)}"))


def install(wheel: str | os.PathLike[str] | None = None) -> Path:
    """Install the files unless they are there and whole, and return their folder.

    The folder appears complete or not at all, even when many processes install at once.
    """
    target = files.cache_folder()
    given = None if wheel is None else _checked(arguments.path("--from", wheel))
    if _is_installed(target):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as name:
        scratch = Path(name)
        _unpack(given or _download(scratch), scratch / "new")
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
        files.check_library(files.check_images(folder), "libenv.so")
    except (DependencyNotInstalled, FileNotFoundError):
        return False
    return True


def _download(folder: Path) -> Path:
    """pip knows the user's mirrors and certificates, but uv's environments have none."""
    if importlib.util.find_spec("pip") is None:
        try:
            _download_from_index(folder / WHEEL)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise OSError(f"could not fetch procgen {files.VERSION}: {error}. {_OFFLINE}") from None
        return _checked(folder)
    command = [sys.executable, "-m", "pip", "download", f"procgen=={files.VERSION}", "--no-deps"]
    command += ["--only-binary=:all:", "--python-version=3.10", "--platform=manylinux2014_x86_64"]
    command += ["--disable-pip-version-check", f"--dest={folder}"]
    if subprocess.run(command, check=False).returncode:
        raise OSError(f"pip could not fetch procgen {files.VERSION}. {_OFFLINE}")
    return _checked(folder)


def _download_from_index(target: Path) -> None:
    named = filter(None, map(os.environ.get, _INDEX_VARIABLES))
    index = urllib.parse.urlsplit(next(named, "https://pypi.org/simple"))
    login, _, host = index.netloc.rpartition("@")

    def fetch(url: str) -> Any:
        request = urllib.request.Request(url)
        if login and urllib.parse.urlsplit(url).netloc == host:
            token = base64.b64encode(urllib.parse.unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return urllib.request.urlopen(request, timeout=60)

    with fetch(f"{index._replace(netloc=host).geturl().rstrip('/')}/procgen/") as page:
        link = re.search(rf"""href=["']([^"']*{re.escape(WHEEL)}[^"']*)""", page.read().decode())
    if link is None:
        raise OSError(f"{page.url} does not list the wheel")
    url = urllib.parse.urljoin(page.url, html.unescape(link[1]))
    with fetch(url) as source, target.open("wb") as file:
        size = int(source.headers.get("Content-Length", 0)) or None
        with tqdm.wrapattr(
            file, "write", size, desc="Fetching", leave=False, disable=None
        ) as shown:
            shutil.copyfileobj(source, shown)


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
