"""`ALEInterface` beside ale-py's."""

import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from atari_reference import GAMES

from paceline._families.atari import games
from paceline.compat.ale import Action, ALEInterface, ALEState, LoggerMode

ale_py = pytest.importorskip("ale_py")
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
rom = ale_py.roms.get_rom_path

PAL = {game for game, cartridge in games.cartridges().items() if cartridge["pal"]}
QUERIES = ["lives", "game_over", "game_truncated", "getFrameNumber", "getEpisodeFrameNumber"]
SCREENS = ["getScreen", "getScreenGrayscale", "getScreenRGB"]
LISTS = ["getLegalActionSet", "getMinimalActionSet", "getAvailableModes"]
LISTS += ["getAvailableDifficulties", "getScreenDims", "getRAMSize"]
SUMMARY = ["getCurrentMode", "getDifficulty", "getFrameNumber", "getEpisodeFrameNumber"]


class Both:
    """Makes each call on both interfaces, and checks that they answer alike."""

    def __init__(self):
        self.ours, self.theirs = ALEInterface(), ale_py.ALEInterface()
        self.calls = []

    def __call__(self, name, *args):
        self.calls.append((name, *args))
        ours, theirs = getattr(self.ours, name)(*args), getattr(self.theirs, name)(*args)
        assert type(ours) is type(theirs), name
        equal = np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs
        if not equal:
            moves = [call for call in self.calls if not call[0].startswith(("g", "lives"))]
            pytest.fail(f"{name} differs after {moves[-12:]}")
        return ours

    def into_buffers(self, name):
        buffers = [np.full_like(getattr(self.theirs, name)(), 7) for _ in range(2)]
        assert getattr(self.ours, name)(buffers[0]) is getattr(self.theirs, name)(buffers[1])
        assert np.array_equal(*buffers), name

    def clone(self, include_rng):
        states = [ale.cloneState(include_rng=include_rng) for ale in (self.ours, self.theirs)]
        assert [getattr(states[0], n)() for n in SUMMARY] == [
            getattr(states[1], n)() for n in SUMMARY
        ]
        return states

    def restore(self, states):
        self.calls.append(("restoreState",))
        self.ours.restoreState(states[0])
        self.theirs.restoreState(states[1])


def load_with_random_settings(both, game, rng):
    both("setInt", "random_seed", int(rng.integers(-(2**31), 2**31)))
    both("setFloat", "repeat_action_probability", float(rng.choice([0, 0.25, rng.random()])))
    both("setInt", "frame_skip", int(rng.choice([0, 1, 1, 3])))
    both("setInt", "max_num_frames_per_episode", int(rng.choice([0, 0, 0, 400])))
    both("setInt", "reward_max", int(rng.choice([2**31 - 1, 5])))
    both("setBool", "truncate_on_loss_of_life", bool(rng.random() < 0.2))
    # ALE blends PAL's odd pixel values through memory that it never wrote.
    both("setBool", "color_averaging", bool(rng.random() < 0.2) and game not in PAL)
    both("loadROM", rom(game))
    for name in LISTS:
        both(name)


def random_calls(game, seed, count):
    rng, both = np.random.default_rng([seed, zlib.crc32(game.encode())]), Both()
    load_with_random_settings(both, game, rng)
    states = [both.clone(True)]
    for _ in range(count):
        roll = rng.random()
        if roll < 0.55:
            action, strength = int(rng.integers(18)), float(rng.choice([1, 1, 0.4]))
            for _ in range(rng.integers(1, 12)):
                both("act", action, strength)
        elif roll < 0.75:
            both(rng.choice(SCREENS))
        elif roll < 0.82:
            both.into_buffers(rng.choice([*SCREENS, "getRAM"]))
        elif roll < 0.88:
            states.append(both.clone(bool(rng.integers(2))))
        elif roll < 0.93:
            both.restore(states[rng.integers(len(states))])
        elif roll < 0.95:
            # Other values can crash a game, and ALE then never returns from a reset.
            index = int(rng.integers(128))
            both("setRAM", index, int(both("getRAM")[index]))
        elif roll < 0.965:
            both("setMode", int(rng.choice(both("getAvailableModes")[:4])))
        elif roll < 0.98:
            both("setDifficulty", int(rng.choice(both("getAvailableDifficulties"))))
        elif roll < 0.997:
            both("reset_game")
        else:
            load_with_random_settings(both, game, rng)
        for name in [*QUERIES, "getRAM"]:
            both(name)
        if both("game_over", False) and rng.random() < 0.3:
            both("reset_game")


@pytest.mark.parametrize("game", ["breakout", "ms_pacman", "pong", "air_raid", "montezuma_revenge"])
def test_random_calls_give_what_ale_py_gives(game):
    random_calls(game, 0, 300)


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_random_calls_in_every_game(game):
    random_calls(game, 1, 250)


@pytest.fixture
def both():
    both = Both()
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
    fresh = Both()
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


def test_a_state_of_another_game_is_refused(both):
    state = both.ours.cloneState()
    both.ours.loadROM(rom("pong"))
    with pytest.raises(ValueError, match="of breakout"):
        both.ours.restoreState(state)
