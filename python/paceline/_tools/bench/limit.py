"""The limit for any vector env: a bare loop on every core, each running without the others."""

import itertools
import multiprocessing
import pickle
import signal
import time
from collections.abc import Callable
from typing import Any

import cloudpickle

from paceline._tools.bench.contenders import Factory
from paceline._tools.bench.race import Stepper

#: The loops meet this seldom, so that they hardly ever wait for each other.
BURST_SECONDS = 0.05


def bare_loop(factory: Factory, count: int) -> Stepper:
    """Steps each of `count` envs in turn, and batches nothing."""
    envs = [factory() for _ in range(count)]
    space = envs[0].action_space
    space.seed(0)
    # The count is a prime, so that no env gets the same few actions again and again.
    actions = itertools.cycle([space.sample() for _ in range(4099)])
    for env in envs:
        env.reset()

    def step() -> int:
        for env, action in zip(envs, actions, strict=False):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return count

    return step


class Loops:
    """A process for each core, which runs `make(its share of the envs)` while `step` lasts."""

    def __init__(self, make: Callable[[int], Stepper], num_envs: int, cores: int):
        self._pipes: list[Any] = []
        self._processes: list[Any] = []
        cores, pickled = min(cores, num_envs), cloudpickle.dumps(make)
        for core in range(cores):
            ours, theirs = multiprocessing.Pipe()
            arguments = (pickled, (num_envs + core) // cores, theirs)
            process = multiprocessing.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def step(self) -> int:
        """The steps that the loops take in one burst, scaled to how long the burst lasted here."""
        start = time.perf_counter()
        for pipe in self._pipes:
            pipe.send(BURST_SECONDS)
        rate = sum(pipe.recv() for pipe in self._pipes)
        return round(rate * (time.perf_counter() - start))

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        for pipe in self._pipes:
            pipe.close()


def _serve(make: bytes, count: int, pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    step = pickle.loads(make)(count)
    parent = multiprocessing.parent_process()
    while parent is not None and parent.is_alive():
        if pipe.poll(1):
            steps, seconds, start = 0, pipe.recv(), time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                steps += step()
            pipe.send(steps / elapsed)
