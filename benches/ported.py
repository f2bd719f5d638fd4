"""Envs that EnvPool has ported to C++ and paceline runs in Python. Here EnvPool is the faster."""

import functools

import gymnasium

import paceline
from benches.part import Part, speed_table
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender, envpool_contenders, python_contenders
from paceline._tools.bench.contest import Field, Report, Settings

#: Gymnasium's name, whose latest version is taken, and EnvPool's task.
ENVS = {"LunarLander": "LunarLander-v3", "Taxi": "Taxi-v3", "FrozenLake": "FrozenLake-v1"}


def measure_env(name: str, settings: Settings) -> Report:
    factory = functools.partial(gymnasium.make, name)
    ours = Contender(
        "paceline",
        lambda count, cores: paceline.make_vec(name, count, "async", {"num_workers": cores}),
        lingers=0.01,
    )
    peers = [*python_contenders(factory)[:1], *envpool_contenders(ENVS[name])[:1]]
    return contest.run(Field(name, factory().action_space, [ours], peers), settings)


def measure(settings: Settings) -> dict[str, Report]:
    return {name: measure_env(name, settings) for name in ENVS}


PARTS = {"ported": Part(measure, functools.partial(speed_table, "Env"), rounds=11, seconds=0.15)}
