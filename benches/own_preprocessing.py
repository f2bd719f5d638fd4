"""A script with its own frame skip and `cv2.resize`, with and without `paceline run`.

This file is also that script, so as one it imports nothing of paceline.
"""

import itertools
import multiprocessing
import random
import statistics
import subprocess
import sys
import time
from typing import Any

GAMES = ("Breakout", "MsPacman", "Pong", "Seaquest")


def steps_per_cpu_second(game: str, obs_type: str, seconds: float) -> float:
    import ale_py  # noqa: F401
    import cv2
    import gymnasium
    import numpy as np

    cv2.setNumThreads(1)
    env = gymnasium.make(f"ALE/{game}-v5", frameskip=1, obs_type=obs_type)
    env.reset(seed=0)
    actions = random.Random(0)

    def step() -> None:
        action, screens = actions.randrange(env.action_space.n), []
        for _ in range(4):
            screen, _, terminated, truncated, _ = env.step(action)
            screens.append(screen)
        cv2.resize(np.maximum(*screens[2:]), (84, 84), interpolation=cv2.INTER_AREA)
        if terminated or truncated:
            env.reset()

    for _ in range(50):
        step()
    started, steps = time.process_time(), 0
    while (spent := time.process_time() - started) < seconds:
        for _ in range(20):
            step()
        steps += 20
    return steps / spent


def row(game: str, obs_type: str, settings: Any) -> list[Any]:
    def rate(*launcher: str) -> float:
        command = [sys.executable, *launcher, "-m", __name__, game, obs_type, str(settings.seconds)]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))

    pairs = [(rate("-m", "paceline", "run"), rate()) for _ in range(settings.rounds)]
    speeds = map(statistics.median, zip(*pairs, strict=True))
    return [game, obs_type, *speeds, statistics.median(ours / plain for ours, plain in pairs)]


def measure(settings: Any) -> list[list[Any]]:
    return [
        row(game, kind, settings) for kind, game in itertools.product(("grayscale", "rgb"), GAMES)
    ]


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as child:
        print(child.apply(steps_per_cpu_second, (*sys.argv[1:3], float(sys.argv[3]))))
elif __name__ != "__mp_main__":
    from benches.part import Part, markdown

    HEADER = [
        "Steps per CPU second, in a spawned child",
        "Screen",
        "paceline run",
        "python",
        "Ratio",
    ]
    PARTS = {"own-preprocessing": Part(measure, lambda rows: markdown(HEADER, rows), rounds=3)}
