"""Refusing a pool that cannot fit, before the system kills the process for it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def memory_limit() -> int | None:
    """The bytes that this process could use at most, if the platform says."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _cgroup_limit_files():
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(path.read_text()))
    with contextlib.suppress(ImportError, OSError):
        limits += _room_under_ulimits()
    return min(limits, default=None)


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
    import resource

    # The first and the sixth number of `statm` are the pages that count against each.
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            pages = int(Path("/proc/self/statm").read_text().split()[field])
            yield max(0, limit - pages * resource.getpagesize())


def check_fits(num_envs: int, bytes_per_env: int, name: str = "num_envs") -> None:
    # Reading the limits costs more than building something this small.
    limit = memory_limit() if num_envs * bytes_per_env > 2**20 else None
    if limit is not None and num_envs * bytes_per_env > limit:
        raise ValueError(
            f"{name}={num_envs} needs about {num_envs * bytes_per_env / 2**30:,.2f} GiB of "
            f"memory, and this machine allows {limit / 2**30:,.2f} GiB: at most "
            f"{limit // bytes_per_env:,} such envs"
        )
