"""Box2D and toy text, beside EnvPool's ports of them and beside gymnasium: speed and memory."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import psutil

from benches.part import Part, markdown, speed_table
from paceline._tools.bench import contest
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.bench.fields import native_field

IDS = {
    "LunarLander": "LunarLander-v3",
    "BipedalWalker": "BipedalWalker-v3",
    "Taxi": "Taxi-v4",
    "FrozenLake": "FrozenLake-v1",
    "Blackjack": "Blackjack-v1",
}
POOLS = ("paceline", "EnvPool")


def measure(settings: Settings) -> dict[str, Report]:
    return {name: contest.run(native_field(env_id, {}), settings) for name, env_id in IDS.items()}


def kilobytes_per_env(env_id: str, pool: str, settings: Settings) -> float:
    """What a second, large pool adds to the process, once a walker's episode is nearly over."""
    field, kept, sizes = native_field(env_id, {}), [], []
    (contender,) = (own for own in (*field.ours, *field.peers) if own.name == pool)
    for count, steps in ((2, 1), (settings.num_envs, 1500)):
        kept.append(contender.make(count, settings.num_threads))
        step = contest.start(contender, kept[-1], field.action_space, count)
        for _ in range(steps):
            step()
        sizes.append(psutil.Process().memory_info().rss)
    return (sizes[1] - sizes[0]) / settings.num_envs / 1000


def measure_memory(settings: Settings) -> dict[str, list[float]]:
    def in_a_process(env_id: str, pool: str) -> float:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(kilobytes_per_env, env_id, pool, settings).result()

    return {name: [in_a_process(env_id, pool) for pool in POOLS] for name, env_id in IDS.items()}


def memory_table(rows: dict[str, list[float]]) -> str:
    return markdown(["KB per env", *POOLS], ([name, *row] for name, row in rows.items()))


PARTS = {
    "ported": Part(measure, functools.partial(speed_table, "Env"), rounds=11, seconds=0.15),
    "ported-memory": Part(measure_memory, memory_table, num_envs=256),
}
