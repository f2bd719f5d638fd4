"""CartPole beside EnvPool and gymnasium. The env is so cheap that this times overhead."""

import dataclasses
import functools

from benches.part import Part, speed_table
from paceline._tools.bench import contest
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.bench.fields import native_field


def measure(settings: Settings) -> dict[str, Report]:
    field, usual = native_field("CartPole-v1", {}), settings.num_envs
    sizes = (1, usual, 10 * usual, 64 * usual, 640 * usual)
    return {str(n): contest.run(field, dataclasses.replace(settings, num_envs=n)) for n in sizes}


PARTS = {"classic": Part(measure, functools.partial(speed_table, "Envs"), rounds=11, seconds=0.1)}
