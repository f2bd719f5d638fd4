"""Refusing a pool that cannot fit, before the system kills the process for it."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """The bytes that this process could use at most."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _cgroup_limit_files():
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(path.read_text()))
    return min([*limits, *_room_under_ulimits()])


def _cgroup_limit_files() -> Iterator[Path]:
    """A limit on any group above the process's holds too. Slurm and systemd set one midway."""
    lines = []
    with contextlib.suppress(OSError):
        lines = os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines()
    for _, controllers, own in (line.split(":", 2) for line in lines):
        for group in (PurePosixPath(own), *PurePosixPath(own).parents):
            if not controllers:
                yield _CGROUP_ROOT / group.relative_to("/") / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / group.relative_to("/") / "memory.limit_in_bytes"


def _room_under_ulimits() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave, beyond what the process has mapped."""
    with contextlib.suppress(ImportError, OSError):
        import resource

        # The first and the sixth number of `statm` are the pages that count against each.
        for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                pages = int(Path("/proc/self/statm").read_text().split()[field])
                yield max(0, limit - pages * resource.getpagesize())


def check_fits(
    num_envs: int, bytes_per_env: int, name: str = "num_envs", reserved: int = 0
) -> None:
    """Each env also maps `reserved` bytes that it leaves untouched, which only `ulimit` counts."""
    # Reading the limits costs more than building something this small.
    if num_envs * (bytes_per_env + reserved) <= 2**20:
        return
    limits = [(room, bytes_per_env + reserved) for room in _room_under_ulimits()]
    limits.append((memory_limit(), bytes_per_env))
    for limit, each in sorted(limits, key=lambda pair: pair[0] / max(pair[1], 1)):
        if num_envs * each > limit:
            raise ValueError(
                f"{name}={num_envs} needs about {num_envs * each / 2**30:,.2f} GiB of memory, and "
                f"this machine allows {limit / 2**30:,.2f} GiB: at most {limit // each:,} such envs"
            )
