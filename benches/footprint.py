"""Start-up time and memory of Atari pools, each in a process of its own."""

import contextlib
import importlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import psutil

from benches.atari import whole_field
from benches.part import Part, markdown
from paceline._tools.bench.contenders import Contender
from paceline._tools.bench.contest import Settings, start

#: The libraries with their own Atari pools. The others get a quarter of the envs.
POOLS = ("paceline", "ALE vector env", "EnvPool")
IMPORTED_FIRST = ("ale_py", "cv2", "envpool", "pufferlib", "stable_baselines3")


def contenders() -> dict[str, Contender]:
    field = whole_field()
    return {each.name: each for each in [*field.ours, *field.peers] if not each.overlapped}


def memory() -> int:
    """Of the parent and all its descendants, so that each page that they share counts once."""
    parent = psutil.Process().parent()
    family = [parent, *parent.children(recursive=True)]
    usages = [process.memory_full_info() for process in family]
    return sum(getattr(usage, "pss", usage.uss) for usage in usages)


def measure_one(name: str, count: int, cores: int) -> dict[str, Any]:
    contender, space = contenders()[name], whole_field().action_space
    before, began = memory(), time.perf_counter()
    try:
        envs = contender.make(count, cores)
    except Exception as error:
        return {"missing_peers": {name: str(error)}}
    with contextlib.closing(envs):
        step = start(contender, envs, space, count)
        seconds = time.perf_counter() - began
        for _ in range(20):
            step()
        kilobytes = (memory() - before) / count / 1000
    return {"num_envs": count, "seconds": seconds, "kilobytes_per_env": kilobytes}


def measure(settings: Settings) -> dict[str, dict[str, Any]]:
    for module in IMPORTED_FIRST:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    rows = {}
    for name in contenders():
        count = settings.num_envs // (1 if name in POOLS else 4)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            rows[name] = process.submit(measure_one, name, count, settings.num_threads).result()
    return rows


def table(rows: dict[str, dict[str, Any]]) -> str:
    found = ([name, *row.values()] for name, row in rows.items() if "seconds" in row)
    return markdown(["", "Envs", "Seconds to make and reset", "KB per env"], found)


PARTS = {"footprint": Part(measure, table, num_envs=256)}
