"""Refusing a pool that cannot fit, before the system kills the process for it."""

import contextlib
import os
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int | None:
    """The bytes that this process could use at most, if the platform says."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits, default=None)


def check_fits(num_envs: int, bytes_per_env: int, name: str = "num_envs") -> None:
    limit = memory_limit()
    if limit is not None and num_envs * bytes_per_env > limit:
        raise ValueError(
            f"{name}={num_envs} needs about {num_envs * bytes_per_env / 2**30:,.1f} GiB of "
            f"memory, and this machine allows {limit / 2**30:,.1f} GiB: at most "
            f"{limit // bytes_per_env:,} such envs"
        )
