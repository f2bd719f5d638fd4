"""Python envs: paceline beside gymnasium's two backends and bare loops over the same envs.

python benches/python_envs.py [--envs acrobot cheetah images] [--overlap]
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

import paceline
from paceline._bench.race import Stepper, Timing, race, random_play

Factory = Callable[[], gymnasium.Env[Any, Any]]


class Images(gymnasium.Env[Any, Any]):
    """Draws moving squares into a new 84x84x3 picture on each step, and reports numeric infos."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.places, self.steps = self.np_random.integers(76, size=(16, 2)), 0
        return self._view()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.places = (self.places + self.np_random.integers(-1, 2, (16, 2)) + action) % 76
        self.steps += 1
        picture, info = self._view()
        return picture, 1.0, False, self.steps == 500, info

    def _view(self) -> tuple[Any, dict[str, Any]]:
        picture = np.zeros((84, 84, 3), np.uint8)
        for index, (y, x) in enumerate(self.places.tolist()):
            picture[y : y + 8, x : x + 8, index % 3] = 255
        return picture, {"steps": self.steps, "fuel": 1 - self.steps / 500, "at": self.places[0]}


ENVS: dict[str, Factory] = {
    "acrobot": lambda: gymnasium.make("Acrobot-v1"),
    "cheetah": lambda: gymnasium.make("HalfCheetah-v5"),
    "images": Images,
}


def bare_loop(factory: Factory, count: int) -> Stepper:
    """Steps each env in turn, and batches nothing."""
    envs = [factory() for _ in range(count)]
    space = gymnasium.vector.utils.batch_space(envs[0].action_space, count)
    actions = itertools.cycle([list(space.sample()) for _ in range(257)])
    for env in envs:
        env.reset()

    def step() -> int:
        for env, action in zip(envs, next(actions), strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return count

    return step


def _loop_on_demand(factory: Factory, count: int, pipe: Any) -> None:
    step = bare_loop(factory, count)
    while (deadline := pipe.recv()) is not None:
        steps = 0
        while time.monotonic() < deadline:
            steps += step()
        pipe.send(steps)


@contextlib.contextmanager
def bare_loops(factory: Factory, count: int, processes: int, seconds: float) -> Iterator[Stepper]:
    """Bare loops that run at once for `seconds` at a time, and never wait for each other."""
    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe() for _ in range(processes)]
    arguments = [(factory, count // processes, theirs) for _, theirs in pipes]
    loops = [context.Process(target=_loop_on_demand, args=a, daemon=True) for a in arguments]
    for loop in loops:
        loop.start()

    def step() -> int:
        for ours, _ in pipes:
            ours.send(time.monotonic() + seconds)
        return sum(ours.recv() for ours, _ in pipes)

    yield step
    for (ours, _), loop in zip(pipes, loops, strict=True):
        ours.send(None)
        loop.join()


def measure(
    name: str, num_envs: int = 32, workers: int = 2, rounds: int = 31, seconds: float = 0.04
) -> dict[str, Any]:
    """Steps per second of each contender, and paceline's ratios to the others."""
    factory = ENVS[name]
    makers: dict[str, Callable[[], Any]] = {
        "async 10x": lambda: paceline.AsyncVectorEnv(
            [factory] * 10 * num_envs, num_workers=workers
        ),
        "async": lambda: paceline.AsyncVectorEnv([factory] * num_envs, num_workers=workers),
        "gymnasium sync": lambda: gymnasium.vector.SyncVectorEnv([factory] * num_envs),
        "gymnasium async": lambda: gymnasium.vector.AsyncVectorEnv([factory] * num_envs),
        "sync 10x": lambda: paceline.SyncVectorEnv([factory] * 10 * num_envs),
        "sync": lambda: paceline.SyncVectorEnv([factory] * num_envs),
    }
    with contextlib.ExitStack() as stack:
        loops = stack.enter_context(bare_loops(factory, num_envs, workers, seconds))
        contenders = {"bare loops": loops}
        for label, make in makers.items():
            envs = stack.enter_context(contextlib.closing(make()))
            contenders[label] = random_play(envs, envs.single_action_space, envs.num_envs)
        contenders["bare loop"] = bare_loop(factory, num_envs)
        contenders["bare loop 10x"] = bare_loop(factory, 10 * num_envs)
        timings = race(contenders, rounds, seconds, name)
    peer = max(("gymnasium sync", "gymnasium async"), key=lambda label: timings[label].median)
    pairs = [
        ("async", peer),
        ("async", "bare loops"),
        ("bare loops", peer),
        ("sync", "bare loop"),
        *((f"{label} 10x", label) for label in ("async", "sync", "bare loop")),
    ]
    return _summary(timings, pairs)


def _summary(timings: dict[str, Timing], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A ratio is the median over rounds, since a shared machine changes speed between them."""
    return {
        "steps_per_second": {label: round(timing.median) for label, timing in timings.items()},
        "ratios": {
            f"{a} / {b}": round(float(np.median(np.divide(timings[a].rates, timings[b].rates))), 3)
            for a, b in pairs
        },
    }


def measure_overlap(
    name: str, num_envs: int = 64, workers: int = 2, rounds: int = 11, seconds: float = 0.15
) -> dict[str, Any]:
    """`send`/`recv` on half the envs against lockstep, under a policy that sleeps for as long as
    its batch takes to step."""
    factories, half = [ENVS[name]] * num_envs, num_envs // 2
    with (
        paceline.AsyncVectorEnv(factories, num_workers=workers) as whole,
        paceline.AsyncVectorEnv(factories, num_workers=workers, batch_size=half) as halves,
    ):
        step_whole = random_play(whole, whole.single_action_space, num_envs)
        step_half = random_play(halves, halves.single_action_space, half)
        seconds_per_env = 1 / race({"": step_whole}, 3, seconds)[""].median

        def with_policy(step: Stepper) -> int:
            count = step()
            time.sleep(count * seconds_per_env)
            return count

        contenders = {
            "lockstep": lambda: with_policy(step_whole),
            "send/recv": lambda: with_policy(step_half),
        }
        return _summary(race(contenders, rounds, seconds, name), [("send/recv", "lockstep")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=list(ENVS), default=list(ENVS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--overlap", action="store_true", help="measure send/recv instead")
    arguments = parser.parse_args()
    run = measure_overlap if arguments.overlap else measure
    for name in arguments.envs:
        print(json.dumps({name: run(name, workers=arguments.workers)}, indent=2))


if __name__ == "__main__":
    main()
