"""Whether we can stand in for the `procgen` package that is installed."""

import functools
import inspect
import os
import zlib
from typing import Any

from gymnasium.error import DependencyNotInstalled

from paceline._families.procgen import FAMILY, files, options
from paceline._vector import arguments
from paceline.compat.procgen.env import ProcgenGym3Env

#: Of env.py in the official wheel.
_SOURCE_CRC = 0x4E4902AF


def why_left_alone(*args: Any, **kwargs: Any) -> str | None:
    """Why `ProcgenGym3Env(*args, **kwargs)` has to stay the installed package's, if it has to."""
    if fault := _package_fault():
        return f"it is not the official procgen {files.VERSION} for Linux: {fault}"
    if os.environ.get(files.RESOURCE_ROOT_VARIABLE):
        return f"{files.RESOURCE_ROOT_VARIABLE} names images that the package would not use"
    try:
        given = dict(inspect.signature(ProcgenGym3Env).bind(*args, **kwargs).arguments)
        given |= given.pop("kwargs", {})
        if given.get("use_generated_assets"):
            return "only the official engine has use_generated_assets=True"
        if given.get("resource_root") is not None:
            return "the package's resource_root depends on the envs that were made before"
        games = str(given.pop("env_name")).split(",")
        for name in ("num", "num_threads", "rand_seed"):
            given.pop(name, None)
        for game in games:
            arguments.choice("env_name", game, options.GAMES)
            options.parse(FAMILY.specs()[f"procgen-{game}-v0"], given)
    except (DependencyNotInstalled, TypeError, ValueError) as error:
        return str(error)
    return None


@functools.cache
def _package_fault() -> str | None:
    if (folder := files.package_folder()) is None:
        return None
    source = folder / "env.py"
    if not source.is_file() or zlib.crc32(source.read_bytes()) != _SOURCE_CRC:
        return f"{source} differs"
    return files.wheel_fault(folder / "data" / "assets", "libenv.so")
