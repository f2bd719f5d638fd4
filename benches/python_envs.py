"""Python envs: paceline's two backends beside the peers, and beside bare loops."""

import dataclasses
import functools
import types
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

import paceline
from benches.part import Part, markdown, rates, ratio, speed_table
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender, Factory, python_contenders
from paceline._tools.bench.contest import Field, Report, Settings
from paceline._tools.bench.limit import bare_loop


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


def wrapped_cheetah() -> gymnasium.Env[Any, Any]:
    """HalfCheetah under the wrappers of CleanRL's continuous PPO."""
    env = wrappers.FlattenObservation(gymnasium.make("HalfCheetah-v5"))
    env = wrappers.NormalizeObservation(wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env)))
    env = wrappers.TransformObservation(env, lambda o: np.clip(o, -10, 10), env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda r: np.clip(r, -10, 10))


ENVS: dict[str, Factory] = {
    "Acrobot": lambda: gymnasium.make("Acrobot-v1"),
    "HalfCheetah": lambda: gymnasium.make("HalfCheetah-v5"),
    "Images": Images,
}


def contenders(factory: Factory, times: int) -> list[Contender]:
    """Both backends and one bare loop, on `times` as many envs as the race has."""

    def workers(count: int, cores: int) -> Any:
        return paceline.AsyncVectorEnv([factory] * count, num_workers=cores)

    def loop(count: int, cores: int) -> Any:
        step, nothing = bare_loop(factory, count), lambda: None
        return types.SimpleNamespace(step=lambda actions: step(), reset=nothing, close=nothing)

    makers = {
        "paceline async": workers,
        "paceline sync": lambda count, cores: paceline.SyncVectorEnv([factory] * count),
        "one bare loop": loop,
    }
    suffix = f", {times}x envs" if times > 1 else ""
    return [Contender(name + suffix, make, envs_factor=times) for name, make in makers.items()]


def measure_env(name: str, settings: Settings) -> Report:
    factory = ENVS[name]
    ours = contenders(factory, 1)
    halves = dataclasses.replace(
        ours[0],
        name="paceline send/recv",
        make=lambda n, cores: paceline.AsyncVectorEnv(
            [factory] * n, num_workers=cores, batch_size=n // 2
        ),
        overlapped=True,
        lingers=0.01,
    )
    limits: dict[str, Any] = {"bare loops": functools.partial(bare_loop, factory)}
    ours += [halves, *contenders(factory, 10)]
    field = Field(name, factory().action_space, ours, python_contenders(factory), limits)
    return contest.run(field, settings)


def table(reports: dict[str, Report]) -> str:
    names = dict.fromkeys(name for report in reports.values() for name in rates(report))
    speeds = [[name, *(rates(r).get(name) for r in reports.values())] for name in names]
    pairs = [
        ("paceline async", "the fastest PufferLib", [n for n in names if n.startswith("Puffer")]),
        ("paceline async", "", ["bare loops"]),
        ("paceline sync", "", ["one bare loop"]),
        *(
            (f"{n}, 10x envs", "", [n])
            for n in ("paceline async", "paceline sync", "one bare loop")
        ),
    ]
    ratios = [
        [f"{name} to {label or others[0]}", *(ratio(r, name, others) for r in reports.values())]
        for name, label, others in pairs
    ]
    return f"{markdown(['Steps/s', *reports], speeds)}\n\n{markdown(['Ratio', *reports], ratios)}"


def measure(settings: Settings) -> dict[str, Report]:
    return {name: measure_env(name, settings) for name in ENVS}


def against_gymnasium(settings: Settings) -> dict[str, Report]:
    """Few contenders and many rounds, because the noise is as large as the gap to the limit."""
    # In a small pool the fixed cost of a step shows.
    small = dataclasses.replace(settings, num_envs=max(8, settings.num_threads))
    races = {name: (factory, settings) for name, factory in ENVS.items()}
    races[f"CleanRL's HalfCheetah, {small.num_envs} envs"] = wrapped_cheetah, small
    reports = {}
    for name, (factory, size) in races.items():
        peers = [peer for peer in python_contenders(factory) if "gymnasium" in peer.name]
        field = Field(name, factory().action_space, contenders(factory, 1)[:1], peers)
        reports[name] = contest.run(field, size)
    return reports


_BY_ENV = functools.partial(speed_table, "Env")
PARTS = {
    "async": Part(against_gymnasium, _BY_ENV, num_envs=32, rounds=101, seconds=0.05),
    "python_envs": Part(measure, table, num_envs=32, rounds=21, seconds=0.1),
}
