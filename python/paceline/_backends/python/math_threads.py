"""Keeps each worker's math libraries from starting a thread for every core."""

import os
import sys

import threadpoolctl

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def allowance(cores_per_worker: int) -> int:
    """One thread, unless `OMP_NUM_THREADS` asks for more and the worker has the cores.

    OpenMP hangs in a forked child that uses more than one, if the parent has used it.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), cores_per_worker)) if asked.isdecimal() else 1


def variables(threads: int) -> dict[str, str]:
    """The environment variables that limit a library when it is loaded."""
    return dict.fromkeys(_VARIABLES, str(threads))


def limit(threads: int) -> None:
    """Limit the libraries that this process has loaded, and those that it loads later."""
    os.environ.update(variables(threads))
    threadpoolctl.threadpool_limits(threads)
    # These two have thread pools of their own.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    if "cv2" in sys.modules:
        # Given 1, OpenCV waits for its pool's threads, which a forked child does not have.
        sys.modules["cv2"].setNumThreads(0)
