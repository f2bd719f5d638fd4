"""The release of EnvPool to stand in for: the installed one, or else the newest known."""

import dataclasses
import functools
import importlib.metadata
import os
import re

NEWEST = "1.2.5"
#: The releases whose Atari envs have been compared with ours.
VERIFIED = ("0.6.6", "0.8.4", "0.9.0", "1.0.0", "1.0.1", "1.1.1", "1.2.0", NEWEST)

#: When a keyword, an info or a behaviour came, for those that 0.6.6 lacks.
_SINCE = {
    "full_action_space": (0, 7),
    "use_fire_reset": (0, 7),
    "gymnasium": (0, 7),
    "named tuples from make_dm": (0, 7),
    "a step limit that is a quarter of the frames": (0, 7),
    "truncation across lost lives": (0, 7),
    "env_seed": (1, 0),
    "ram": (1, 0),
    "a new game on every reset": (1, 0),
    "mode": (1, 1),
    "difficulty": (1, 1),
    "true frames with frame_skip=1": (1, 1),
    "gymnasium in place of gym": (1, 1),
    "VectorEnv": (1, 2, 2),
    "render_mode": (1, 2, 5),
}


@dataclasses.dataclass(frozen=True)
class Release:
    version: str = NEWEST
    installed: bool = False
    #: The default of `base_path`: the folder with the installed package's ROMs.
    assets: str = ""

    def has(self, name: str) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.version))) >= _SINCE.get(name, ())


@functools.cache
def release() -> Release:
    """This does not import EnvPool, which is slow and may be what the stand-in replaces."""
    try:
        package = importlib.metadata.distribution("envpool")
    except importlib.metadata.PackageNotFoundError:
        return Release()
    folders = (str(package.locate_file(name)) for name in ("envpool", "envpool_assets"))
    assets = next((folder for folder in folders if rom_folder(folder)), "")
    return Release(package.version, True, os.environ.get("ENVPOOL_ASSETS_PATH") or assets)


def rom_folder(base_path: str) -> str | None:
    folder = os.path.join(base_path, "atari", "roms")
    return folder if base_path and os.path.isdir(folder) else None
