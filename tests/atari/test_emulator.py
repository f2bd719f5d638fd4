"""RAM, screen, reward, lives and game-over against ale-py, on every frame."""

import subprocess
import sys
from pathlib import Path

import atari_reference
import numpy as np
import pytest
from atari_reference import GAMES, Twins
from sweeps import one_in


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


@pytest.mark.parametrize("game", one_in(26, GAMES))
def test_resets_that_repeat_earlier_ones_equal_ale(game):
    """A power reset draws one of 75 values, so many of these repeat an earlier one."""
    twins = Twins(game)
    twins.reset(seed=3)
    twins.play(600, np.random.default_rng(3), reset_every=10)


@pytest.mark.parametrize("emulation", ["interpreted", "plain"])
@pytest.mark.parametrize("game", ["pong", "qbert", "robotank", "pitfall2", "jamesbond"])
def test_the_interpreter_that_other_processors_use_equals_ale(game, emulation, monkeypatch):
    monkeypatch.setattr("paceline._families.atari.pipelines.EMULATION", emulation)
    twins = Twins(game, frameskip=3)
    twins.reset(seed=1)
    twins.play(100, np.random.default_rng(1))


WITHOUT_EXECUTABLE_MEMORY = """
import ctypes, sys
import numpy as np
from atari_reference import Twins

PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, [PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0])):
    sys.exit(77)
twins = Twins("pong")
twins.reset(seed=1)
twins.play(100, np.random.default_rng(1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prctl")
def test_games_run_where_the_system_forbids_executable_memory():
    pytest.importorskip("ale_py")
    folder = Path(atari_reference.__file__).parent
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXECUTABLE_MEMORY], cwd=folder)
    if done.returncode == 77:
        pytest.skip("qemu, and Linux before 6.3, cannot forbid it")
    assert done.returncode == 0
