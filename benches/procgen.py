"""Procgen beside EnvPool, and beside the most that the engine gives: a bare loop a thread."""

import argparse
import contextlib
import itertools
import json
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import paceline
from paceline._bench.race import Stepper, race, random_play
from paceline._families.procgen import FAMILY, options, reference

#: The bare loops meet this seldom, so that they hardly ever wait for each other.
BURST_SECONDS = 0.05


def bare_loops(
    given: options.Options, num_envs: int, num_threads: int, threads: ThreadPoolExecutor
) -> Stepper:
    """Each thread steps its share of the games in one call of the engine, and reads nothing."""
    share = num_envs // num_threads
    games = [reference.Game(given, seed, share) for seed in range(num_threads)]
    actions = itertools.cycle(np.random.default_rng(0).integers(15, size=(257, share)))

    def loop(game: reference.Game) -> int:
        steps, end = 0, time.perf_counter() + BURST_SECONDS
        while time.perf_counter() < end:
            game.act(next(actions))
            steps += share
        return steps

    return lambda: sum(threads.map(loop, games))


def measure_game(
    game: str, mode: str, num_envs: int, num_threads: int, rounds: int, seconds: float
) -> dict[str, float]:
    spec, kwargs = FAMILY.specs()[f"procgen-{game}-v0"], {"distribution_mode": mode}
    with contextlib.ExitStack() as stack:
        ours = paceline.make_vec(game, num_envs, num_threads=num_threads, **kwargs)
        theirs = FAMILY.peers(spec, kwargs)[0].make(num_envs, num_threads)
        stack.callback(ours.close)
        stack.callback(theirs.close)
        threads = stack.enter_context(ThreadPoolExecutor(num_threads))
        contenders = {
            "paceline": random_play(ours, ours.single_action_space, num_envs),
            "envpool": random_play(theirs, ours.single_action_space, num_envs),
            "bare": bare_loops(options.parse(spec, kwargs), num_envs, num_threads, threads),
        }
        return {name: t.median for name, t in race(contenders, rounds, seconds, game).items()}


def measure(
    games: Sequence[str] = options.GAMES,
    mode: str = "hard",
    num_envs: int = 64,
    num_threads: int = 2,
    rounds: int = 3,
    seconds: float = 0.3,
) -> dict[str, Any]:
    """Steps per second in each game, and the geometric means of paceline's ratios."""
    rates = {g: measure_game(g, mode, num_envs, num_threads, rounds, seconds) for g in games}
    ratios = {
        f"ratio_to_{peer}": statistics.geometric_mean(
            row["paceline"] / row[peer] for row in rates.values()
        )
        for peer in ("envpool", "bare")
    }
    setting = {"mode": mode, "num_envs": num_envs, "num_threads": num_threads}
    return {**setting, "steps_per_second": rates, **ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--games", nargs="+", choices=options.GAMES)
    parser.add_argument("--mode", choices=["easy", "hard"])
    for name in ("--num-envs", "--num-threads", "--rounds"):
        parser.add_argument(name, type=int)
    parser.add_argument("--seconds", type=float)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
