"""Other libraries' vector envs, each set up as its authors advise."""

import functools
import importlib
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium

from paceline._vector import arguments

Factory = Callable[[], gymnasium.Env[Any, Any]]


@dataclass(frozen=True)
class Contender:
    """A vector env that can be raced."""

    name: str
    #: Takes `num_envs` and the cores to use. It raises `ImportError` if it is not installed.
    make: Callable[[int, int], Any]
    #: Whether it is driven by `send` and `recv`, on `half` of its envs at a time.
    overlapped: bool = False
    #: Seconds for which it keeps cores busy after its last call.
    lingers: float = 0.0
    #: How many times the race's number of envs it has.
    envs_factor: int = 1


def half(num_envs: int) -> int:
    return max(1, num_envs // 2)


def envpool_contenders(task: str, **options: Any) -> list[Contender]:
    """EnvPool in lockstep, and in its asynchronous mode."""

    def make(num_envs: int, cores: int, overlapped: bool = False) -> Any:
        return arguments.require("envpool", "this peer", "envpool").make_gymnasium(
            task,
            num_envs=num_envs,
            batch_size=half(num_envs) if overlapped else num_envs,
            num_threads=cores,
            **options,
        )

    overlapping = functools.partial(make, overlapped=True)
    return [Contender("EnvPool", make), Contender("EnvPool async", overlapping, True, 0.05)]


def python_contenders(factory: Factory) -> list[Contender]:
    """The libraries that run any gymnasium env. None is made to copy what it returns."""

    def sync(num_envs: int, cores: int) -> Any:
        return gymnasium.vector.SyncVectorEnv([factory] * num_envs, copy=False)

    def processes(num_envs: int, cores: int) -> Any:
        return gymnasium.vector.AsyncVectorEnv([factory] * num_envs, copy=False)

    def sb3(num_envs: int, cores: int) -> Any:
        module = "stable_baselines3.common.vec_env"
        vec_env = arguments.require(module, "this peer", "stable-baselines3")
        # Its default would import torch anew in every process.
        method = multiprocessing.get_start_method()
        return vec_env.SubprocVecEnv([factory] * num_envs, start_method=method)

    def puffer(name: str, overlapped: bool, spare: int) -> Contender:
        def make(num_envs: int, cores: int) -> Any:
            return _Puffer(factory, overlapped, num_envs, cores - spare)

        return Contender(name, make, overlapped, _Puffer.SPIN)

    return [
        Contender("gymnasium sync", sync),
        Contender("gymnasium async", processes),
        Contender("SB3 SubprocVecEnv", sb3),
        puffer("PufferLib", overlapped=False, spare=0),
        # Its parent waits by spinning, so it can do better with a core of its own.
        puffer("PufferLib, spare core", overlapped=False, spare=1),
        puffer("PufferLib async", overlapped=True, spare=0),
    ]


class _Puffer:
    """PufferLib's process pool, with the calls of the others."""

    #: Its workers spin for half a second after their last step.
    SPIN = 0.55

    def __init__(self, factory: Factory, overlapped: bool, num_envs: int, cores: int):
        vector = arguments.require("pufferlib.vector", "this peer", "--no-deps pufferlib-core")
        batch = half(num_envs) if overlapped else num_envs
        # Its workers have equal shares, and a batch is made of whole workers.
        shares = [n for n in range(1, batch + 1) if num_envs % n == batch % n == 0]
        share = next((n for n in shares if num_envs // n <= cores), shares[-1])
        self._pool = vector.make(
            functools.partial(_emulated, factory),
            backend="Multiprocessing",
            num_envs=num_envs,
            num_workers=num_envs // share,
            batch_size=batch,
            overwork=True,
        )
        self.reset, self.step = self._pool.reset, self._pool.step
        self.async_reset = self._pool.async_reset

    def close(self) -> None:
        # Its own close only sends SIGTERM. Workers that inherited a handler for that, such as
        # pygame's, would live on, and Python would wait for them at exit.
        for process in self._pool.processes:
            process.kill()
            process.join()
        self._pool.close()

    def recv(self) -> tuple[Any, ...]:
        return *self._pool.recv()[:4], {"env_id": None}

    def send(self, actions: Any, env_ids: None) -> None:
        self._pool.send(actions)


def _emulated(factory: Factory, buf: Any = None, seed: int = 0) -> Any:
    return importlib.import_module("pufferlib.emulation").GymnasiumPufferEnv(factory(), buf=buf)
