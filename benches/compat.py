"""The stand-ins for EnvPool and `ALEInterface`, beside the libraries that they replace."""

import contextlib
import itertools
from typing import Any

import numpy as np

import paceline
from benches.part import Part, geometric_mean, markdown
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import Stepper, race, random_play
from paceline._vector import arguments
from paceline.compat import envpool
from paceline.compat.ale import ALEInterface

GAMES = {"Breakout": "breakout", "MsPacman": "ms_pacman", "Pong": "pong", "Seaquest": "seaquest"}


def envpool_row(title: str, num_envs: int, settings: Settings) -> list[Any]:
    real = arguments.require("envpool", "this part", "envpool")
    size: dict[str, Any] = {"num_envs": num_envs, "num_threads": settings.num_threads}
    pools = {
        "layer": envpool.make_gymnasium(f"{title}-v5", **size),
        "make_vec": paceline.make_vec(f"ALE/{title}-v5", preprocessing="envpool", **size),
        "EnvPool": real.make_gymnasium(f"{title}-v5", **size),
    }
    with contextlib.ExitStack() as stack:
        steppers = {}
        for name, pool in pools.items():
            stack.callback(pool.close)
            steppers[name] = random_play(pool, pool.single_action_space, num_envs)
        layer, *others = race(steppers, settings.rounds, settings.seconds, title).values()
    speeds = [timing.median for timing in (layer, *others)]
    return [title, num_envs, *speeds, *(layer.over(other) for other in others)]


def act_and_look(ale: Any, rom: Any) -> Stepper:
    """The inner loop of programs that drive `ALEInterface`."""
    ale.setInt("random_seed", 0)
    ale.loadROM(rom)
    choices = ale.getMinimalActionSet()
    draws = np.random.default_rng(0).integers(len(choices), size=257).repeat(4)
    actions = itertools.cycle([choices[index] for index in draws])

    def step() -> int:
        ale.act(next(actions))
        ale.getScreenGrayscale()
        if ale.game_over():
            ale.reset_game()
        return 1

    return step


def ale_row(title: str, settings: Settings) -> list[Any]:
    ale_py = arguments.require("ale_py", "this part", "ale-py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    rom = ale_py.roms.get_rom_path(GAMES[title])
    loops = {
        "ours": act_and_look(ALEInterface(), rom),
        "ale-py": act_and_look(ale_py.ALEInterface(), rom),
    }
    ours, theirs = race(loops, settings.rounds, settings.seconds, title).values()
    return [title, ours.median, theirs.median, ours.over(theirs)]


def measure(settings: Settings) -> dict[str, list[list[Any]]]:
    sizes = sorted({min(8, settings.num_envs), settings.num_envs})
    return {
        "envpool": [envpool_row(title, size, settings) for size in sizes for title in GAMES],
        "ale": [ale_row(title, settings) for title in GAMES],
    }


def table(results: dict[str, list[list[Any]]]) -> str:
    pools = [
        "Steps/s",
        "Envs",
        "compat.envpool",
        "make_vec",
        "EnvPool",
        "Over make_vec",
        "Over EnvPool",
    ]
    loops = ["Frames/s of act and getScreenGrayscale", "compat.ale", "ale-py", "Ratio"]
    mean = ["geometric mean", None, None, geometric_mean(row[3] for row in results["ale"])]
    return f"{markdown(pools, results['envpool'])}\n\n{markdown(loops, [*results['ale'], mean])}"


PARTS = {"compat": Part(measure, table, rounds=7, seconds=0.15)}
