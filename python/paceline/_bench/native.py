"""A native env beside whichever of its peers are installed."""

import contextlib
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled

from paceline import _core, _ids
from paceline._bench.race import Timing, race, random_play
from paceline._registry import make_vec


def compare(
    env_id: str,
    *,
    num_envs: int = 64,
    num_threads: int | None = None,
    rounds: int = 5,
    seconds: float = 1.0,
    kwargs: dict[str, Any] | None = None,
    peers: bool = True,
) -> dict[str, Any]:
    """Race, and return what `paceline bench --json` prints."""
    family, spec = _ids.require_native(env_id)
    kwargs, threads = kwargs or {}, num_threads or _core.available_cores()
    missing = {}
    with contextlib.ExitStack() as stack:
        ours = make_vec(env_id, num_envs, num_threads=threads, **kwargs)
        stack.callback(ours.close)
        contenders = {"paceline": random_play(ours, ours.single_action_space, num_envs)}
        for peer in family.peers(spec, kwargs) if peers else []:
            try:
                envs = peer.make(num_envs, threads)
            except (ImportError, DependencyNotInstalled) as error:
                missing[peer.name] = str(error)
                continue
            stack.callback(envs.close)
            contenders[peer.name] = random_play(envs, ours.single_action_space, num_envs)
        timings = race(contenders, rounds, seconds, env_id)
    frames = family.recipe(spec, dict(kwargs)).frames_per_step
    fastest = max((t.median for name, t in timings.items() if name != "paceline"), default=None)
    return {
        "id": env_id,
        "kwargs": kwargs,
        "num_envs": num_envs,
        "num_threads": threads,
        "rounds": rounds,
        "results": {name: summary(timing, frames) for name, timing in timings.items()},
        "ratio_to_fastest_peer": fastest and timings["paceline"].median / fastest,
        "missing_peers": missing,
    }


def summary(timing: Timing, frames_per_step: float) -> dict[str, Any]:
    percentiles = np.percentile(timing.latencies, [50, 90, 99]) * 1e3
    return {
        "steps_per_second": timing.median,
        "frames_per_second": timing.median * frames_per_step,
        "slowest_round": min(timing.rates),
        "fastest_round": max(timing.rates),
        "latency_ms": dict(zip(("p50", "p90", "p99"), percentiles.tolist(), strict=True)),
    }
