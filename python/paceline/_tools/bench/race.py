"""Interleaved timing: every contender runs in every round, so that noise falls on all alike."""

import array
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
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
    latencies: "array.array[float]" = field(default_factory=lambda: array.array("d"))

    @property
    def median(self) -> float:
        return statistics.median(self.rates)

    def over(self, other: "Timing") -> float:
        """The median of each round's ratio, since a shared machine changes speed between rounds."""
        return statistics.median(a / b for a, b in zip(self.rates, other.rates, strict=True))


def random_actions(single_action_space: gymnasium.Space[Any], count: int) -> Iterator[Any]:
    """Batches of actions without end. They are drawn beforehand, so that drawing is not timed."""
    space = gymnasium.vector.utils.batch_space(single_action_space, count)
    space.seed(0)
    return itertools.cycle([space.sample() for _ in range(257)])


def random_play(envs: Any, single_action_space: gymnasium.Space[Any], num_envs: int) -> Stepper:
    """Reset `envs`, and step them with random actions."""
    actions = random_actions(single_action_space, num_envs)
    envs.reset()

    def step() -> int:
        envs.step(next(actions))
        return num_envs

    return step


def overlapped_play(
    envs: Any,
    single_action_space: gymnasium.Space[Any],
    batch_size: int,
    think: Callable[[], None] | None = None,
) -> Stepper:
    """Reset `envs`. Then receive a batch, `think` about it, and send it random actions."""
    actions = random_actions(single_action_space, batch_size)
    envs.async_reset()

    def step() -> int:
        env_ids = envs.recv()[4]["env_id"]
        if think:
            think()
        envs.send(next(actions), env_ids)
        return batch_size

    return step


def race(
    contenders: Mapping[str, Stepper],
    rounds: int,
    seconds: float,
    label: str = "",
    lingering: Mapping[str, float] | None = None,
) -> dict[str, Timing]:
    """Run each contender for `seconds` in each of `rounds`, after one round to warm up.

    `lingering` gives the seconds for which a contender keeps cores busy after its last call. One
    whose calls are slow gets longer, since it may have two batches under way.
    """
    timings = {name: Timing() for name in contenders}
    names = list(contenders)
    total = (rounds + 1) * len(names)
    with tqdm(total=total, desc=label, unit="run", leave=False, disable=None) as progress:
        for number in range(rounds + 1):
            for name in names[number % len(names) :] + names[: number % len(names)]:
                progress.set_postfix_str(name)
                call = _run(contenders[name], seconds, timings[name] if number else Timing())
                if pause := (lingering or {}).get(name):
                    time.sleep(max(pause, 4 * call))
                progress.update()
    return timings


def _run(step: Stepper, seconds: float, timing: Timing) -> float:
    """Add a round to `timing`, and return the mean seconds of its calls."""
    # These wake sleeping workers, and use up results that were made while others were timed.
    step()
    step()
    clock, record = time.perf_counter, timing.latencies.append
    steps, earlier = 0, len(timing.latencies)
    start = before = clock()
    while before - start < seconds:
        steps += step()
        after = clock()
        record(after - before)
        before = after
    timing.rates.append(steps / (before - start))
    return (before - start) / (len(timing.latencies) - earlier)
