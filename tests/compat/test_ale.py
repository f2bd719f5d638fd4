"""`ALEInterface` beside ale-py's."""

import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from ale_kit import Both, random_calls, rom
from atari_reference import GAMES

from paceline.compat.ale import Action, ALEInterface, ALEState, LoggerMode

ale_py = pytest.importorskip("ale_py")


@pytest.mark.parametrize("game", ["breakout", "ms_pacman", "pong", "air_raid", "montezuma_revenge"])
def test_random_calls_give_what_ale_py_gives(game):
    random_calls(Both(ALEInterface), game, 0, 300)


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_random_calls_in_every_game(game):
    random_calls(Both(ALEInterface), game, 1, 250)


@pytest.fixture
def both():
    both = Both(ALEInterface)
    both("setInt", "random_seed", 0)
    both("loadROM", str(rom("breakout")))
    return both


def test_written_ram_steers_the_game(both):
    both("setRAM", 57, 1)
    while not both("game_over"):
        both("act", 1)
    assert both("getFrameNumber") < 200


def test_settings_read_back_as_in_ale_py(both):
    both("setFloat", "repeat_action_probability", 0.123456789)
    both("setBool", "color_averaging", True)
    for key in ("repeat_action_probability", "color_averaging", "frame_skip", "rom_file", "nope"):
        for getter in ("getString", "getInt", "getFloat", "getBool"):
            both(getter, key)
    assert both("isSupportedROM", rom("pong")) == "pong"
    assert both("isSupportedROM", __file__) is None
    both.ours.setInt(b"random_seed", 3)
    both.ours.setLoggerMode(LoggerMode.Error)
    assert both.ours.getInt("random_seed") == 3


def test_either_librarys_actions_are_taken(both):
    assert ale_py.Action.FIRE in both.ours.getMinimalActionSet()
    assert {a.name: a.value for a in Action} == {a.name: a.value for a in ale_py.Action}
    for action in (ale_py.Action.RIGHT, Action.LEFT, np.int64(3), np.array(4), 40) * 5:
        both("act", action)
        both("getRAM")


def test_a_screen_goes_into_any_view_of_the_right_shape(both):
    frames = np.zeros((210, 160, 2), np.uint8)
    both.ours.getScreenGrayscale(frames[..., 1])
    assert np.array_equal(frames[..., 1], both("getScreenGrayscale"))


def test_the_png_is_ale_pys(both, tmp_path):
    image = pytest.importorskip("PIL.Image")
    both.ours.saveScreenPNG(tmp_path / "ours.png")
    both.theirs.saveScreenPNG(str(tmp_path / "theirs.png"))
    assert np.array_equal(image.open(tmp_path / "ours.png"), image.open(tmp_path / "theirs.png"))


def play_to_the_saved_state(both):
    for frame in range(150):
        both("act", frame // 10 % 5)


def test_a_state_of_format_1_continues_in_another_interface(both):
    play_to_the_saved_state(both)
    saved = pickle.loads(zlib.decompress(Path(__file__).with_name("state.v1.zlib").read_bytes()))
    assert saved == both.ours.cloneSystemState() == ALEState(saved.serialize())
    assert b"paceline.compat.ale" in pickle.dumps(saved)
    fresh = Both(ALEInterface)
    fresh("loadROM", rom("breakout"))
    fresh.restore([saved, both.theirs.cloneSystemState()])
    play_to_the_saved_state(fresh)
    assert fresh("getScreenRGB").any() and fresh("getFrameNumber") == 300


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ale: ale.setBool("sound", True), ValueError, "sound=True is not offered"),
        (lambda ale: ale.setBool("display_screen", True), ValueError, "display_screen"),
        (lambda ale: ale.getAudio(), ValueError, "no sound"),
        (lambda ale: ale.setInt("frameskip", 4), RuntimeError, "Did you mean 'frame_skip'"),
        (lambda ale: ale.setInt("repeat_action_probability", 0), RuntimeError, "setFloat"),
        (lambda ale: ale.setMode(77), RuntimeError, r"no mode 77; it has \[0, 4"),
        (lambda ale: ale.setRAM(128, 0), RuntimeError, "outside 0 to 127"),
        (lambda ale: ale.setRAM(0, 256), TypeError, "a byte"),
        (lambda ale: ale.act(18), ValueError, "0 to 17"),
        (lambda ale: ale.getScreenRGB(np.zeros((210, 160), np.uint8)), RuntimeError, "shape"),
        (lambda ale: ale.getRAM(np.zeros(128)), TypeError, "uint8"),
        (lambda ale: ale.loadROM(__file__), ValueError, "not one of the supported ROMs"),
        (lambda ale: ale.loadROM("pong"), FileNotFoundError, "does not exist"),
        (lambda ale: ale.restoreState(b"state"), TypeError, "cloneState"),
        (lambda ale: ALEState(ale.cloneState().serialize()[:-1]), ValueError, "damaged"),
        (lambda ale: ALEInterface().lives(), RuntimeError, "loadROM first"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(both, call, error, message):
    before = both.ours.cloneSystemState()
    with pytest.raises(error, match=message):
        call(both.ours)
    assert both.ours.cloneSystemState() == before


def test_states_can_be_keys(both):
    state = both.ours.cloneState()
    assert {state: 1}[both.ours.cloneState()] == 1


def test_a_state_of_another_game_is_refused(both):
    state = both.ours.cloneState()
    both.ours.loadROM(rom("pong"))
    with pytest.raises(ValueError, match="of breakout"):
        both.ours.restoreState(state)
