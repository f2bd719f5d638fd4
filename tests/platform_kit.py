"""What a test may assume of the platform that it runs on."""

import multiprocessing
import os
import platform
import signal
import sys

import pytest

from paceline._platform import HAS_REFERENCE_BUILDS

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
IS_WINDOWS = sys.platform == "win32"
UNDER_QEMU = bool(os.environ.get("UNDER_QEMU"))
UNDER_WINE = bool(os.environ.get("UNDER_WINE"))
START_METHODS = [
    m for m in multiprocessing.get_all_start_methods() if m != "fork" or not UNDER_QEMU
]
#: For `os.kill`, to end a process at once, and how a pool then reports that.
KILL = signal.SIGTERM if IS_WINDOWS else signal.SIGKILL
KILLED = "exited with code 15" if IS_WINDOWS else "was killed by SIGKILL"

needs_fork = pytest.mark.skipif(
    "fork" not in START_METHODS,
    reason="Windows cannot fork, and qemu aborts a child that starts a thread",
)
needs_unix_signals = pytest.mark.skipif(IS_WINDOWS, reason="Windows lacks these signals")
needs_x86_opencv = pytest.mark.skipif(IS_ARM, reason="OpenCV's builds for Arm round differently")
needs_official_procgen = pytest.mark.skipif(
    not HAS_REFERENCE_BUILDS, reason="only the official engine for Linux on x86-64 is fetched"
)
