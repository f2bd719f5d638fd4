"""How many cores could be kept busy: a step's whole time over the part that only the caller does.

Under `send` and `recv` the calling thread steps no env, so all its CPU time is serial. A lockstep
interface runs on one thread here, and the pool tells how much of that time threads could share.
"""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium

import paceline
from benches.atari import HEADLINE
from benches.part import Part, geometric_mean, markdown
from benches.programs import FACTORIES, GAME
from paceline import _core
from paceline._families.procgen.options import GAMES
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import Stepper, overlapped_play, random_play

#: Reads the seconds so far, in all and of the serial part.
Clocks = Callable[[], tuple[float, float]]
#: Steps before the timing, so that episodes end at their usual rate and images have been decoded.
WARM_UP = 200


def cpu_clocks() -> tuple[float, float]:
    return time.process_time(), time.thread_time()


def lockstep_clocks() -> tuple[float, float]:
    now = time.perf_counter()
    return now, now - _core.parallel_seconds()


def split_time(play: Stepper, clocks: Clocks, settings: Settings) -> list[float]:
    """The median microseconds for each env step, in all and serial, and their ratio."""
    for _ in range(WARM_UP):
        play()
    rounds = []
    for _ in range(settings.rounds):
        steps, start = 0, clocks()
        while clocks()[0] - start[0] < settings.seconds:
            steps += sum(play() for _ in range(10))
        whole, serial = (now - then for now, then in zip(clocks(), start, strict=True))
        rounds.append([1e6 * whole / steps, 1e6 * serial / steps, whole / serial])
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def lockstep_interfaces(size: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    from stable_baselines3.common.env_util import make_atari_env

    from paceline.compat.procgen import ProcgenEnv

    vectorize = functools.partial(paceline.vectorize, num_threads=1)
    for name, factory in {
        "HalfCheetah": lambda: gymnasium.make("HalfCheetah-v5"),
        "CleanRL's HalfCheetah": FACTORIES["CleanRL HalfCheetah"],
    }.items():
        yield f"{name}, vectorize", functools.partial(vectorize, [factory] * size)
    for game in GAMES:
        yield f"{game}, ProcgenEnv", functools.partial(ProcgenEnv, size, game, num_threads=1)
    drop_in = {"vec_env_cls": paceline.adapters.SB3VecEnv, "vec_env_kwargs": {"num_threads": 1}}
    yield "Breakout, SB3VecEnv", lambda: make_atari_env(f"ale_py:{GAME}", size, **drop_in)


def one_action_space(envs: Any) -> gymnasium.Space[Any]:
    """Interfaces other than gymnasium's give one env's, which here is discrete and may be gym's."""
    own = getattr(envs, "single_action_space", None)
    return gymnasium.spaces.Discrete(envs.action_space.n) if own is None else own


def measure(settings: Settings) -> dict[str, Any]:
    size, results = settings.num_envs, {}
    for name in (HEADLINE, *GAMES):
        options = {"batch_size": size, "num_threads": settings.num_threads}
        with paceline.make_vec(name, 2 * size, **options) as envs:
            play = overlapped_play(envs, envs.single_action_space, size)
            results[f"{name}, send and recv"] = split_time(play, cpu_clocks, settings)
    for name, make in lockstep_interfaces(size):
        with contextlib.closing(make()) as envs:
            play = random_play(envs, one_action_space(envs), size)
            results[name] = split_time(play, lockstep_clocks, settings)
    for interface in ("send and recv", "ProcgenEnv"):
        columns = zip(*(results[f"{game}, {interface}"] for game in GAMES), strict=True)
        results[f"Procgen's geometric mean, {interface}"] = list(map(geometric_mean, columns))
    return results


def table(results: dict[str, Any]) -> str:
    header = ["Interface", "µs a step", "Serial µs", "Ceiling"]
    return markdown(header, [[name, *row] for name, row in results.items()])


PARTS = {"ceilings": Part(measure, table, num_envs=128)}
