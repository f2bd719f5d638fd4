"""RAM, screen, reward, lives and game-over against ale-py, on every frame."""

import numpy as np
import pytest
from atari_reference import GAMES, Twins


@pytest.mark.parametrize("game", GAMES)
def test_every_frame_equals_ale(game):
    twins = Twins(game)
    twins.reset(seed=1)
    twins.play(600, np.random.default_rng(1), reset_every=450)


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_twenty_thousand_frames_equal_ale(game):
    twins = Twins(game)
    twins.reset(seed=2)
    twins.play(20_000, np.random.default_rng(2), reset_every=7001)


@pytest.mark.parametrize("emulation", ["interpreted", "plain"])
@pytest.mark.parametrize("game", ["pong", "qbert", "robotank", "pitfall2", "jamesbond"])
def test_the_interpreter_that_other_processors_use_equals_ale(game, emulation, monkeypatch):
    monkeypatch.setattr("paceline._families.atari.pipelines.EMULATION", emulation)
    twins = Twins(game, frameskip=3)
    twins.reset(seed=1)
    twins.play(100, np.random.default_rng(1))
