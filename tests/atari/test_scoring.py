"""Scoring where random play never gets: wins, wrapped scores and late levels."""

import numpy as np
import pytest
from atari_injections import injections
from atari_reference import GAMES, Twins
from sweeps import one_in


def inject(game, rounds, seed):
    twins, rng = Twins(game), np.random.default_rng(seed)
    twins.reset(seed=seed)
    clean = dict(enumerate(twins.ram()))
    for _, changes in zip(range(rounds), injections(game, rng), strict=False):
        twins.poke(changes)
        if any(twins.step(rng.integers(9)) for _ in range(2)):
            # A reset keeps RAM, and nonsense there can keep ALE selecting the mode for ever.
            twins.poke(clean)
            twins.reset()


@pytest.mark.parametrize("game", one_in(4, GAMES))
def test_scoring_equals_ale_under_ram_injection(game):
    inject(game, 60, seed=4)


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_scoring_equals_ale_under_long_ram_injection(game):
    inject(game, 600, seed=5)
