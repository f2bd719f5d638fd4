"""How much sooner a whole small training ends: its seconds, and the env's share, before and after.

The networks learn on the CPU. Making the envs is not timed, since it would weigh far more here than
in a real training.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import paceline
from benches.atari import HEADLINE
from benches.part import Part, markdown
from benches.programs import GAME
from paceline._tools.bench.contest import Settings

#: The steps of all envs between two updates of either trainer.
ROLLOUT = 1024


class Stopwatch:
    """Adds up the time of some calls."""

    seconds = 0.0

    def timed(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **keywords: Any) -> Any:
            began = time.perf_counter()
            result = call(*arguments, **keywords)
            self.seconds += time.perf_counter() - began
            return result

        return run


#: Takes whether to use paceline and the envs' stopwatch. Gives the envs, and what trains on them.
Setup = Callable[[bool, Stopwatch], tuple[Any, Callable[[int], Any]]]


def example_ppo(after: bool, env_time: Stopwatch) -> tuple[Any, Callable[[int], Any]]:
    """Before, it has ALE's own vector env."""
    from examples import ppo

    backend = "paceline" if after else "gymnasium"
    args = ppo.parse_args([HEADLINE, "--backend", backend, "--width", "16", "--device", "cpu"])
    envs = ppo.make_envs(args)
    trainer = ppo.Trainer(envs, args)
    envs.step = env_time.timed(envs.step)
    return envs, trainer.train


def sb3_ppo(after: bool, env_time: Stopwatch) -> tuple[Any, Callable[[int], Any]]:
    """With the usual Atari settings. Before, it has `DummyVecEnv` and SB3's own frame stack."""
    from stable_baselines3 import PPO
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.env_util import make_atari_env

    kind = paceline.adapters.SB3VecEnv if after else vec_env.DummyVecEnv
    stack = paceline.adapters.VecFrameStack if after else vec_env.VecFrameStack
    envs = stack(make_atari_env(f"ale_py:{GAME}", 8, vec_env_cls=kind), 4)
    envs.reset, envs.step_wait = env_time.timed(envs.reset), env_time.timed(envs.step_wait)
    options = {"n_steps": ROLLOUT // 8, "batch_size": 256, "n_epochs": 4, "clip_range": 0.1}
    return envs, PPO("CnnPolicy", envs, seed=0, device="cpu", **options).learn


#: Each trainer, and how many updates it makes.
TRAINERS: dict[str, tuple[Setup, int]] = {
    "examples/ppo.py": (example_ppo, 5),
    "SB3's PPO": (sb3_ppo, 2),
}


def seconds_of(setup: Setup, after: bool, steps: int) -> tuple[float, float]:
    """Of the whole training, and of its calls to the envs."""
    whole, env_time = Stopwatch(), Stopwatch()
    envs, train = setup(after, env_time)
    with contextlib.closing(envs):
        whole.timed(train)(steps)
    return whole.seconds, env_time.seconds


def measure(settings: Settings) -> dict[str, Any]:
    """`settings.seconds` scales the length of the trainings."""
    import torch

    torch.set_num_threads(settings.num_threads)
    results = {}
    for name, (setup, updates) in TRAINERS.items():
        steps = ROLLOUT * max(1, round(updates * settings.seconds))
        runs: dict[str, list[tuple[float, float]]] = {"before": [], "after": []}
        for number in range(settings.rounds):
            for side in sorted(runs, reverse=number % 2 == 1):
                runs[side].append(seconds_of(setup, side == "after", steps))
        means = {side: np.mean(own, axis=0).tolist() for side, own in runs.items()}
        results[name] = {"steps": steps, **means}
    return results


def table(results: dict[str, Any]) -> str:
    rows = []
    for name, result in results.items():
        pairs = result["before"], result["after"]
        shares = [f"{in_env / whole:.0%}" for whole, in_env in pairs]
        wholes = [whole for whole, _ in pairs]
        rows.append([name, f"{result['steps']:,}", *shares, *wholes, wholes[0] / wholes[1]])
    header = ["Env's share before", "After", "Seconds before", "After", "Ratio"]
    return markdown(["Trainer", "Steps", *header], rows)


PARTS = {"training": Part(measure, table, rounds=2, seconds=1.0)}
