"""The options of a pool's workers."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from paceline import _core
from paceline._vector import arguments
from paceline._vector.options import MAX_THREADS, PoolOptions

#: Equal to gymnasium's default, but told apart from a `True` that insists on shared memory.
WHERE_POSSIBLE: Any = np.True_

#: The keywords that only `AsyncVectorEnv` has, with their defaults.
WORKER_KEYWORDS = {
    "context": None,
    "daemon": True,
    "max_concurrency": None,
    "num_workers": None,
    "restart_workers": False,
    "shared_memory": WHERE_POSSIBLE,
    "step_timeout": None,
    "threads": False,
    "worker": None,
}


@dataclasses.dataclass(frozen=True)
class WorkerOptions:
    workers: int
    #: How many workers envs get that are free to share them.
    packed: int
    threads: bool
    #: How many envs may run at once, if that is fewer than the workers.
    permits: int | None
    step_timeout: float | None
    restart: bool
    context: str | None
    daemon: bool
    shared_memory: Any

    @classmethod
    def parse(cls, given: dict[str, Any], options: PoolOptions) -> "WorkerOptions":
        given = {**WORKER_KEYWORDS, **given}
        threads = arguments.flag("threads", given["threads"])
        limit = given["max_concurrency"]
        if limit is not None and not isinstance(limit, numbers.Integral):
            raise ValueError(f"`max_concurrency` must be an integer or None, got {type(limit)}.")
        if limit is not None and limit < 1:
            raise ValueError(f"`max_concurrency` must be a positive or None, got {limit}.")
        restart = arguments.flag("restart_workers", given["restart_workers"])
        if threads and restart:
            raise ValueError("restart_workers needs worker processes, so it cannot go with threads")
        asked = given["num_workers"]
        asked = 0 if asked is None else arguments.integer("num_workers", asked, 0, MAX_THREADS)
        cores = int(limit or options.num_threads or _core.available_cores())
        packed = min(asked or cores, options.num_envs)
        workers = packed if asked or threads else options.num_envs
        return cls(
            workers=workers,
            packed=packed,
            threads=threads,
            permits=int(limit) if limit and limit < workers else None,
            step_timeout=arguments.seconds("step_timeout", given["step_timeout"]),
            restart=restart,
            context=given["context"],
            daemon=given["daemon"],
            shared_memory=given["shared_memory"],
        )
