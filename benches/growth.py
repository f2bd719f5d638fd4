"""Each public call's CPU time and memory, at the usual size and at ten times that.

A call that grows in proportion has ratios of about 10, or less where a fixed cost dominates.
CPU time is that of the calling process and its threads. A call's memory is its peak in Python
objects and numpy arrays; that of making a pool is the growth of the process.
"""

import contextlib
import functools
import multiprocessing
import pickle
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium
import numpy as np
import psutil

import paceline
from benches.part import Part, markdown
from paceline import wrappers
from paceline._tools.bench.contest import Settings

#: The `batch_size` of a round of `send` and `recv`. It stays the same while the pool grows.
BATCH = 8


def own_keywords(mode: str, count: int, **options: Any) -> Any:
    keywords = [{"g": 1 + env / count} for env in range(count)]
    return paceline.make_vec("Pendulum-v1", count, mode, options, env_kwargs=keywords)


def wrapped(count: int, **options: Any) -> Any:
    envs = wrappers.RecordEpisodeStatistics(paceline.make_vec("Pendulum-v1", count, **options))
    return wrappers.FrameStackObservation(wrappers.NormalizeObservation(envs), 4)


def vectorized(count: int, **options: Any) -> Any:
    return paceline.vectorize([lambda: gymnasium.make("Pendulum-v1")] * count, **options)


#: How to make each pool, its usual size in units of `num_envs`, and an attribute of its envs.
POOLS: dict[str, tuple[Callable[..., Any], float, str]] = {
    "native": (functools.partial(paceline.make_vec, "Pendulum-v1"), 16, "g"),
    "native, own keywords": (functools.partial(own_keywords, "native"), 1, "g"),
    "Atari": (functools.partial(paceline.make_vec, "ALE/Pong-v5"), 0.25, "ram"),
    "sync, own keywords": (functools.partial(own_keywords, "sync"), 0.5, "g"),
    "async, own keywords": (functools.partial(own_keywords, "async"), 0.5, "g"),
    "vectorize": (vectorized, 0.5, "g"),
    "wrappers": (wrapped, 1, "g"),
}


def calls(envs: Any, batched: Any, attribute: str) -> dict[str, Callable[[], Any]]:
    """`batched` is the same pool with a small `batch_size`."""
    envs.reset(seed=0)
    batched.async_reset(seed=0)
    actions, mask = envs.action_space.sample(), np.arange(envs.num_envs) % 2 == 0
    snapshots, waiting, values = envs.snapshot(), batched.snapshot(), envs.get_attr(attribute)
    pickled = pickle.dumps(envs)

    def send_and_recv() -> None:
        for _ in range(envs.num_envs // BATCH):
            batched.send(actions[:BATCH], batched.recv()[4]["env_id"])

    def reset_from_states() -> None:
        envs.set_reset_states(snapshots)
        envs.reset()
        envs.set_reset_states(None)

    return {
        "reset": lambda: envs.reset(seed=0),
        "masked reset": lambda: envs.reset(options={"reset_mask": mask}),
        "step": lambda: envs.step(actions),
        "step_async, step_wait": lambda: (envs.step_async(actions), envs.step_wait()),
        "a round of send, recv": send_and_recv,
        "snapshot": envs.snapshot,
        "restore": lambda: envs.restore(snapshots),
        "restore, results waiting": lambda: batched.restore(waiting),
        "set_reset_states, reset": reset_from_states,
        "get_attr": lambda: envs.get_attr(attribute),
        "set_attr": lambda: envs.set_attr(attribute, values),
        "pickle": lambda: pickle.dumps(envs),
        "unpickle, close": lambda: pickle.loads(pickled).close(),
    }


def cost(call: Callable[[], Any], seconds: float) -> dict[str, float]:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    repeats, start, deadline = 0, time.process_time(), time.perf_counter() + seconds
    while not repeats or time.perf_counter() < deadline:
        call()
        repeats += 1
    return {"seconds": (time.process_time() - start) / repeats, "bytes": peak}


def measure_pool(name: str, count: int, seconds: float) -> dict[str, dict[str, float]]:
    make, _, attribute = POOLS[name]
    make(2).close()  # Imports and caches are not the pool's cost.
    resident, start = psutil.Process().memory_info().rss, time.process_time()
    with contextlib.closing(make(count)) as envs:
        envs.reset(seed=0)
        grown = psutil.Process().memory_info().rss - resident
        rows = {"make, reset": {"seconds": time.process_time() - start, "bytes": grown}}
        with contextlib.closing(make(count, batch_size=BATCH)) as batched:
            each = calls(envs, batched, attribute)
            return rows | {call: cost(function, seconds) for call, function in each.items()}


def measure(settings: Settings) -> dict[str, dict[str, Any]]:
    results: dict[str, dict[str, Any]] = {}
    for name, (_, share, _) in POOLS.items():
        usual = max(2 * BATCH, int(share * settings.num_envs))
        for count in (usual, 10 * usual):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                rows = process.submit(measure_pool, name, count, settings.seconds).result()
            results.setdefault(name, {})[str(count)] = rows
    return results


def table(results: dict[str, dict[str, Any]]) -> str:
    def ratios(label: str, quantity: str) -> str:
        header = [label, *(f"{name} ({' to '.join(sizes)})" for name, sizes in results.items())]
        pairs = [list(sizes.values()) for sizes in results.values()]
        rows = [
            [
                call,
                *(
                    large[call][quantity] / (small[call][quantity] or np.nan)
                    for small, large in pairs
                ),
            ]
            for call in pairs[0][0]
        ]
        return markdown(header, rows)

    return f"{ratios('Growth of CPU time', 'seconds')}\n\n{ratios('Growth of memory', 'bytes')}"


PARTS = {"growth": Part(measure, table, seconds=0.05)}
