"""Interleaved timing: every contender runs in every round, so that noise falls on all alike."""

import itertools
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from tqdm import tqdm

#: Does one unit of work, and returns how many env steps that was.
Stepper = Callable[[], int]


@dataclass
class Timing:
    """One contender's steps per second in each round, and the seconds of each call."""

    rates: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.rates)


def random_play(envs: Any, single_action_space: gymnasium.Space[Any], num_envs: int) -> Stepper:
    """Reset `envs`, and step them with random actions that are drawn beforehand."""
    space = gymnasium.vector.utils.batch_space(single_action_space, num_envs)
    space.seed(0)
    actions = itertools.cycle([space.sample() for _ in range(257)])
    envs.reset()

    def step() -> int:
        envs.step(next(actions))
        return num_envs

    return step


def race(
    contenders: Mapping[str, Stepper], rounds: int, seconds: float, label: str = ""
) -> dict[str, Timing]:
    """Run each contender for `seconds` in each of `rounds`, after one round to warm up."""
    timings = {name: Timing() for name in contenders}
    names = list(contenders)
    total = (rounds + 1) * len(names)
    with tqdm(total=total, desc=label, unit="run", leave=False, disable=None) as progress:
        for number in range(rounds + 1):
            for name in names[number % len(names) :] + names[: number % len(names)]:
                progress.set_postfix_str(name)
                _run(contenders[name], seconds, timings[name] if number else Timing())
                progress.update()
    return timings


def _run(step: Stepper, seconds: float, timing: Timing) -> None:
    clock, record = time.perf_counter, timing.latencies.append
    steps = 0
    start = before = clock()
    while before - start < seconds:
        steps += step()
        after = clock()
        record(after - before)
        before = after
    timing.rates.append(steps / (before - start))
