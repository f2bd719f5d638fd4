"""Keeping each worker's math libraries from starting a thread for every core."""

import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_LIBRARY = re.compile(r"/.*/lib[^/]*(?:openblas|mkl_rt|blis|omp)[^/]*$", re.MULTILINE)
_SETTERS = (
    *(f"{p}openblas_set_num_threads{s}" for p in ("", "scipy_") for s in ("", "64_", "_64")),
    "MKL_Set_Num_Threads",
    "omp_set_num_threads",
)


def allowance(cores_per_worker: int) -> int:
    """One thread, unless `OMP_NUM_THREADS` asks for more and the worker has the cores.

    OpenMP hangs in a forked child that uses more than one, if the parent has used it.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), cores_per_worker)) if asked.isdecimal() else 1


@contextlib.contextmanager
def for_new_processes(threads: int) -> Iterator[None]:
    before = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_VARIABLES, str(threads)))
    try:
        yield
    finally:
        for name in _VARIABLES:
            del os.environ[name]
        os.environ.update(before)


def limit(threads: int) -> None:
    """Limit the libraries that this process has loaded, and those that it loads later."""
    os.environ.update(dict.fromkeys(_VARIABLES, str(threads)))
    for library in _loaded_libraries():
        for name in _SETTERS:
            if hasattr(library, name):
                getattr(library, name)(threads)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    if "cv2" in sys.modules:
        # Given 1, OpenCV waits for its pool's threads, which a forked child does not have.
        sys.modules["cv2"].setNumThreads(0)


def _loaded_libraries() -> Iterator[ctypes.CDLL]:
    """Only Linux lists them. Elsewhere workers are spawned, and the variables suffice."""
    with contextlib.suppress(OSError):
        for path in set(_LIBRARY.findall(Path("/proc/self/maps").read_text(errors="replace"))):
            with contextlib.suppress(OSError):
                yield ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
