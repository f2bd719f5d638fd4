"""What a test may assume of the platform that it runs on."""

import multiprocessing
import os
import platform
import signal
import sys

import pytest

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
IS_WINDOWS = sys.platform == "win32"
#: "qemu" or "wine", as the scripts in platforms/ say.
EMULATOR = os.environ.get("EMULATOR")
START_METHODS = sorted(multiprocessing.get_all_start_methods())
#: For `os.kill`, to end a process at once, and how a pool then reports that.
KILL = signal.SIGTERM if IS_WINDOWS else signal.SIGKILL
KILLED = "exited with code 15" if IS_WINDOWS else "was killed by SIGKILL"

needs_fork = pytest.mark.skipif(IS_WINDOWS, reason="Windows cannot fork")
needs_unix_signals = pytest.mark.skipif(IS_WINDOWS, reason="Windows lacks these signals")
needs_x86_opencv = pytest.mark.skipif(IS_ARM, reason="OpenCV's builds for Arm round differently")
