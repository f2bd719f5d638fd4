"""Procgen beside EnvPool, and beside the most that the engine gives: a bare loop on each core."""

import functools
import itertools

import numpy as np

from benches.part import Part, geometric_mean, markdown, ratio, speed_table
from paceline._backends.native.families.procgen import FAMILY, options
from paceline._tools.bench import contest
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.bench.fields import native_field
from paceline._tools.bench.race import Stepper
from paceline._tools.families import procgen_reference as reference


def engine_loop(game: str, count: int) -> Stepper:
    """Steps `count` games in one call of the engine, and reads nothing."""
    games = reference.Game(options.parse(FAMILY.specs()[f"procgen-{game}-v0"], {}), 0, count)
    actions = itertools.cycle(np.random.default_rng(0).integers(15, size=(257, count)))

    def step() -> int:
        games.act(next(actions))
        return count

    return step


def measure(settings: Settings) -> dict[str, Report]:
    reports = {}
    for game in options.GAMES:
        field = native_field(game, {})
        field.limits = {"bare loops": functools.partial(engine_loop, game)}
        reports[game] = contest.run(field, settings)
    return reports


def table(reports: dict[str, Report]) -> str:
    rows = [
        [other, geometric_mean(ratio(report, "paceline", [other]) for report in reports.values())]
        for other in ("EnvPool", "EnvPool async", "bare loops")
    ]
    return f"{speed_table('Game', reports, mean=True)}\n\n{markdown(['Against', 'Ratio'], rows)}"


PARTS = {"procgen": Part(measure, table, seconds=0.2)}
