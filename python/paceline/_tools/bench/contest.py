"""Building contenders, racing them, and reporting the outcome."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from paceline._tools.bench.contenders import Contender, half
from paceline._tools.bench.limit import Loops
from paceline._tools.bench.race import Stepper, Timing, overlapped_play, race, random_play

Report = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Settings:
    num_envs: int
    #: The cores that each contender may use.
    num_threads: int
    rounds: int = 5
    seconds: float = 1.0


@dataclasses.dataclass
class Field:
    """Everything that runs in one race."""

    label: str
    action_space: gymnasium.Space[Any]
    #: The ratios are those of the first.
    ours: list[Contender]
    peers: list[Contender]
    #: Bare loops, as functions of how many envs each has. Shares are of the first.
    limits: dict[str, Callable[[int], Stepper]] = dataclasses.field(default_factory=dict)
    frames_per_step: float = 1


def start(contender: Contender, envs: Any, space: gymnasium.Space[Any], num_envs: int) -> Stepper:
    if contender.overlapped:
        return overlapped_play(envs, space, half(num_envs))
    return random_play(envs, space, num_envs)


def run(field: Field, settings: Settings) -> Report:
    """What `paceline bench --json` prints."""
    count, cores = settings.num_envs, settings.num_threads
    steppers, startup, missing = {}, {}, {}
    everyone = [*field.ours, *field.peers]
    with contextlib.ExitStack() as stack:
        for contender in everyone:
            began, own = time.perf_counter(), count * contender.envs_factor
            try:
                envs = contender.make(own, cores)
                stack.callback(envs.close)
                steppers[contender.name] = start(contender, envs, field.action_space, own)
                steppers[contender.name]()
            except Exception as error:
                # A peer may be absent, or unable to run this env's spaces.
                if contender in field.ours:
                    raise
                steppers.pop(contender.name, None)
                absent = isinstance(error, (ImportError, gymnasium.error.DependencyNotInstalled))
                missing[contender.name] = str(error) if absent else f"it raised {error!r}"
            startup[contender.name] = time.perf_counter() - began
        for name, make in field.limits.items():
            steppers[name] = stack.enter_context(contextlib.closing(Loops(make, count, cores))).step
        lingering = {contender.name: contender.lingers for contender in everyone}
        timings = race(steppers, settings.rounds, settings.seconds, field.label, lingering)
    return {
        "id": field.label,
        **dataclasses.asdict(settings),
        **_outcome(field, timings, startup),
        "missing_peers": missing,
    }


def _outcome(field: Field, timings: Mapping[str, Timing], startup: Mapping[str, float]) -> Report:
    limit = next((timings[name] for name in field.limits), None)
    peers = [timings[peer.name] for peer in field.peers if peer.name in timings]
    fastest = max(peers, key=lambda timing: timing.median, default=None)
    results = {
        name: {
            **_speeds(timing, field.frames_per_step),
            "latency_ms": _percentiles(timing.latencies),
            "startup_seconds": startup[name],
            "share_of_limit": limit and timing.over(limit),
            "ratio_to_fastest_peer": fastest and timing.over(fastest),
        }
        for name, timing in timings.items()
        if name not in field.limits
    }
    return {
        "results": results,
        "limits": {name: _speeds(timings[name], field.frames_per_step) for name in field.limits},
        "ratio_to_fastest_peer": results[field.ours[0].name]["ratio_to_fastest_peer"],
    }


def _speeds(timing: Timing, frames_per_step: float) -> dict[str, Any]:
    return {
        "steps_per_second": timing.median,
        "frames_per_second": timing.median * frames_per_step,
        "slowest_round": min(timing.rates),
        "fastest_round": max(timing.rates),
        "rounds": timing.rates,
    }


def _percentiles(seconds: Sequence[float]) -> dict[str, float]:
    return {f"p{level}": 1e3 * float(np.percentile(seconds, level)) for level in (50, 90, 99)}
