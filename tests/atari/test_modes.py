"""Game modes and difficulties against ale-py, after a reset and a short run."""

import numpy as np
import pytest
from atari_reference import GAMES, Twins
from sweeps import one_in

from paceline._families.atari.games import cartridges


def play(game, mode, difficulty):
    twins = Twins(game, mode=mode, difficulty=difficulty)
    assert twins.theirs.ale.getAvailableModes() == cartridges()[game]["modes"]
    assert twins.theirs.ale.getAvailableDifficulties() == cartridges()[game]["difficulties"]
    twins.reset(seed=6)
    twins.play(60, np.random.default_rng(6), reset_every=40)


def choices(game):
    return cartridges()[game]["modes"], cartridges()[game]["difficulties"]


@pytest.mark.parametrize("game", one_in(4, [g for g in GAMES if max(map(len, choices(g))) > 1]))
def test_last_mode_and_difficulty_equal_ale(game):
    modes, difficulties = choices(game)
    play(game, modes[-1], difficulties[-1])


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_every_mode_and_difficulty_equals_ale(game):
    modes, difficulties = choices(game)
    for mode in modes:
        for difficulty in difficulties:
            play(game, mode, difficulty)
