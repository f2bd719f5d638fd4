"""Procgen's 16 games beside EnvPool and the official package, in hard and in easy mode.

The official package needs Python 3.10 or older, so it runs in the interpreter that the variable
`PROCGEN_PYTHON` names. Without one it is reported missing.
"""

import contextlib
import dataclasses
import functools
import os
import subprocess
from typing import Any

import numpy as np

from benches.part import Part, geometric_mean, markdown, ratio, speed_table
from paceline._families.procgen import options
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.bench.fields import native_field

OFFICIAL = "procgen package"

#: Reads a line that names an env, or a byte for each action, and answers with one byte.
SERVER = """
import sys, numpy, procgen
ask, answer = sys.stdin.buffer, sys.stdout.buffer
while True:
    request = ask.read(1)
    if request == b"s":
        envs.step(numpy.frombuffer(ask.read(int(count)), numpy.uint8))
    elif request == b"m":
        game, mode, count, cores = ask.readline().decode().split()
        envs = procgen.ProcgenEnv(int(count), game, distribution_mode=mode, num_threads=int(cores))
    else:
        break
    answer.write(b".")
    answer.flush()
"""


class OfficialEnvs:
    """`ProcgenEnv` in another process. No frame is sent back, so the pipe costs it little."""

    def __init__(self, server: Any, game: str, mode: str, num_envs: int, cores: int):
        if server is None:
            raise ImportError("set PROCGEN_PYTHON to a Python 3.10 that has procgen")
        self._server = server
        self._ask(f"m{game} {mode} {num_envs} {cores}\n".encode())

    def _ask(self, request: bytes) -> None:
        self._server.stdin.write(request)
        if not self._server.stdout.read(1):
            raise OSError("the official package's process has ended")

    def reset(self, **_: Any) -> None:
        """The package starts its games when they are made."""

    def step(self, actions: Any) -> None:
        self._ask(b"s" + np.asarray(actions, np.uint8).tobytes())

    def close(self) -> None:
        """The next env replaces this one."""


def warmed(make: Any, num_envs: int, cores: int) -> Any:
    """Our envs after enough levels to have decoded the backgrounds, as the peers do when made."""
    envs = make(num_envs, cores)
    for _ in range(8):
        envs.reset()
    return envs


def measure(mode: str, settings: Settings) -> dict[str, Report]:
    reports, server = {}, None
    with contextlib.ExitStack() as stack:
        if python := os.environ.get("PROCGEN_PYTHON"):
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            server = stack.enter_context(subprocess.Popen([python, "-I", "-c", SERVER], **pipes))
        for game in options.GAMES:
            field = native_field(game, {"distribution_mode": mode})
            (ours,) = field.ours
            field.ours = [dataclasses.replace(ours, make=functools.partial(warmed, ours.make))]
            field.peers.append(
                Contender(OFFICIAL, functools.partial(OfficialEnvs, server, game, mode))
            )
            reports[game] = contest.run(field, settings)
    return reports


def table(reports: dict[str, Report]) -> str:
    rows = []
    for other in ("EnvPool", "EnvPool async", OFFICIAL):
        ratios = [ratio(report, "paceline", [other]) for report in reports.values()]
        known = [value for value in ratios if value is not None]
        rows.append([other, geometric_mean(known), min(known, default=None)])
    summary = markdown(["Against", "Geometric mean", "Lowest"], rows)
    return f"{speed_table('Game', reports, mean=True)}\n\n{summary}"


PARTS = {
    "procgen": Part(functools.partial(measure, "hard"), table, seconds=0.1),
    "procgen-easy": Part(functools.partial(measure, "easy"), table, seconds=0.1),
}
