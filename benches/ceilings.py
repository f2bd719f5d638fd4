"""How many cores could be kept busy: a step's whole CPU time over that of the calling thread.

Under `send` and `recv` the calling thread steps no env, so all its time is serial.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import paceline
from benches.atari import HEADLINE
from benches.part import Part, markdown
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import overlapped_play


def cpu_times(play: Callable[[], int], settings: Settings) -> list[float]:
    """The median microseconds for each env step, in all and on this thread, and their ratio."""
    rounds = []
    for _ in range(1 + settings.rounds):
        steps, whole, serial = 0, time.process_time(), time.thread_time()
        while time.process_time() - whole < settings.seconds:
            steps += sum(play() for _ in range(10))
        whole, serial = time.process_time() - whole, time.thread_time() - serial
        rounds.append([1e6 * whole / steps, 1e6 * serial / steps, whole / serial])
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def measure(settings: Settings) -> dict[str, Any]:
    size, results = settings.num_envs, {}
    for name in (HEADLINE, "coinrun", "bigfish"):
        options = {"batch_size": size, "num_threads": settings.num_threads}
        with paceline.make_vec(name, 2 * size, **options) as envs:
            play = overlapped_play(envs, envs.single_action_space, size)
            results[f"{name}, send and recv"] = cpu_times(play, settings)
    return results


def table(results: dict[str, Any]) -> str:
    header = ["Interface", "CPU µs a step", "On the calling thread", "Ceiling"]
    return markdown(header, [[name, *row] for name, row in results.items()])


PARTS = {"ceilings": Part(measure, table, num_envs=128)}
