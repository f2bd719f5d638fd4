"""How each kind of pool scales from one thread to all the cores, on a machine of any size."""

import contextlib
from typing import Any

import gymnasium

import paceline
from benches.part import Part, markdown
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import race, random_play

#: Each env's id, its `vectorization_mode`, and how many envs a thread gets in units of `num_envs`.
ENVS = {
    "Atari": ("ALE/Breakout-v5", "native", 1),
    "Procgen": ("starpilot", "native", 1),
    "MuJoCo": ("HalfCheetah-v5", "native", 1),
    "CartPole": ("CartPole-v1", "native", 256),
    "Python envs": ("Acrobot-v1", "async", 1),
}


def thread_counts(cores: int) -> list[int]:
    return sorted({*(2**power for power in range(cores.bit_length())), cores})


def measure_env(name: str, settings: Settings) -> dict[str, dict[str, float]]:
    """The pool grows with the threads, so that each has the same work."""
    env_id, mode, share = ENVS[name]
    steppers = {}
    with contextlib.ExitStack() as stack:
        for threads in thread_counts(settings.num_threads):
            count = threads * share * settings.num_envs
            options = {"num_workers" if mode == "async" else "num_threads": threads}
            envs = stack.enter_context(paceline.make_vec(env_id, count, mode, options))
            steppers[str(threads)] = random_play(envs, envs.single_action_space, count)
        lingering = dict.fromkeys(steppers, 0.005)
        timings = race(steppers, settings.rounds, settings.seconds, name, lingering)
    return {
        threads: {"steps_per_second": timing.median, "speed_up": timing.over(timings["1"])}
        for threads, timing in timings.items()
    }


def measure(settings: Settings) -> dict[str, Any]:
    envs, missing = {}, {}
    for name in ENVS:
        try:
            envs[name] = measure_env(name, settings)
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            missing[name] = str(error)
    return {"envs": envs, "envs_per_thread": settings.num_envs, "missing_peers": missing}


def table(results: dict[str, Any]) -> str:
    envs = results["envs"]
    rows = [
        [threads, *(each[threads]["speed_up"] for each in envs.values())]
        for threads in next(iter(envs.values()))
    ]
    return markdown(["Speed-up by threads", *envs], rows)


PARTS = {"threads": Part(measure, table, num_envs=32, rounds=61, seconds=0.05)}
