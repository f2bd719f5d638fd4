"""Every format that the Python package stores, with the version that it writes.

A change to a format raises its version here, keeps a reader for the older ones, and adds a sample
to tests/released. The version of native snapshots is in rust/core/src/snapshot.
"""

from typing import NamedTuple


class Format(NamedTuple):
    name: str
    version: int

    def check(self, found: int) -> None:
        if not 1 <= found <= self.version:
            raise ValueError(
                f"the {self.name} has format version {found}, and this paceline reads up to "
                f"{self.version}; it is damaged, or you need to upgrade paceline"
            )


POOL = Format("pickle", 3)
SIMULATOR = Format("pickle", 2)
WRAPPER = Format("pickle", 2)
SINGLE_ENV = Format("pickle", 2)
SB3_VEC_ENV = Format("pickle", 2)
PROCGEN_ENV = Format("pickle", 2)
SINGLE_WRAPPER = Format("pickle", 1)
EXPERIENCE = Format("pickle", 3)
ALE_INTERFACE = Format("pickle of an ALEInterface", 1)
ENV_COPIES = Format("copy of envs", 1)
REBUILT_ENV = Format("copy of an env", 2)
PYTHON_SNAPSHOT = Format("snapshot", 3)
BOX2D_EPISODE = Format("snapshot", 1)
WRAPPER_SNAPSHOT = Format("snapshot", 2)
#: Read only.
LAYERED_SNAPSHOT = Format("snapshot", 1)
STATISTICS_FILE = Format("file of statistics", 2)
