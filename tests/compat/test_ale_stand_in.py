"""The class that takes the place of ale-py's `ALEInterface`. These tests suit every release."""

import copy
import pickle
import types
import zlib
from pathlib import Path

import numpy as np
import pytest
from ale_kit import LISTS, QUERIES, RELEASE, Both, ale_py, random_calls, rom
from atari_injections import injections

from paceline._families.atari import games
from paceline._families.atari.ale_stand_in import stand_in_class

pytestmark = pytest.mark.every_stack
StandIn = stand_in_class(ale_py)
#: One game for each kind of cartridge, and one with paddles.
CARTRIDGES = ["breakout", "asterix", "crossbow", "elevator_action", "jamesbond", "pitfall2"]


def loaded(game):
    both = Both(StandIn)
    both("setInt", "random_seed", 7)
    both("loadROM", rom(game))
    return both


def play(both, frames, seed=0):
    actions = both("getMinimalActionSet")
    for frame, index in enumerate(np.random.default_rng(seed).integers(len(actions), size=frames)):
        both("act", actions[index])
        for name in [*QUERIES, "getRAM", *(["getScreenRGB"] if frame % 5 == 0 else [])]:
            both(name)
    both("getScreenGrayscale")


def play_and_exchange_states(game):
    both = loaded(game)
    for name in LISTS:
        both(name)
    play(both, 200)
    ours, theirs = both.clone(include_rng=True)
    play(both, 8, seed=1)
    both.restore([theirs, pickle.loads(pickle.dumps(ours))])
    play(both, 100, seed=2)
    return both


@pytest.mark.parametrize("game", CARTRIDGES)
def test_each_emulator_goes_on_from_the_others_state(game):
    play_and_exchange_states(game)


@pytest.mark.parametrize("game", ["breakout", "space_invaders"])
def test_each_of_many_resets_starts_the_mode_that_was_chosen(game):
    both, rng = loaded(game), np.random.default_rng(0)
    modes, difficulties = both("getAvailableModes"), both("getAvailableDifficulties")
    for seed in range(20):
        both("setMode", modes[rng.integers(2)])
        both("setDifficulty", difficulties[rng.integers(2)])
        both("reset_game")
        play(both, 6, seed)


@pytest.mark.skipif(RELEASE < (0, 12), reason="the sample is a state of ale-py 0.12")
def test_a_stored_state_goes_on_as_in_ale_py():
    both = loaded("breakout")
    play(both, 100)
    stored = zlib.decompress(Path(__file__).with_name("stand-in-state.v1.zlib").read_bytes())
    fresh = loaded("breakout")
    fresh.restore([fresh.ours._state_type(stored), both.theirs.cloneState(include_rng=True)])
    play(fresh, 50, seed=1)


@pytest.mark.sweep
@pytest.mark.parametrize("game", games.cartridges())
def test_every_game_equals_this_release(game):
    both = play_and_exchange_states(game)
    both("setMode", both("getAvailableModes")[:3][-1])
    both("setDifficulty", both("getAvailableDifficulties")[-1])
    both("reset_game")
    play(both, 60)
    # ale-py 0.7 does not list two of the games under these names.
    assert both.ours._why_not is None or ale_py.ALEInterface.isSupportedROM(rom(game)) != game


@pytest.mark.parametrize("game", ["breakout", "ms_pacman"])
def test_random_calls_give_what_ale_py_gives(game):
    random_calls(Both(StandIn), game, 2, 200)


def test_it_has_the_members_and_the_types_of_the_original():
    def public(thing):
        return {name for name in dir(thing) if name[0] != "_" and hasattr(thing, name)}

    both = loaded("pong")
    assert public(StandIn) == public(both.ours) == public(ale_py.ALEInterface)
    assert isinstance(both.ours, ale_py.ALEInterface) and isinstance(both.theirs, StandIn)
    assert type(both.ours.cloneState()) is ale_py.ALEState
    assert {type(action) for action in both("getLegalActionSet")} == {ale_py.Action}
    for key in ("frame_skip", "rom_file", "sound", "reward_max", "repeat_action_probability"):
        for getter in ("getString", "getInt", "getFloat", "getBool"):
            both(getter, key)
    if hasattr(ale_py.ALEInterface, "getAudio"):
        both("getAudio"), both("getAudioSize")


def test_actions_of_every_type_turn_a_paddle_alike():
    both = loaded("breakout")
    calls = [(3,), (np.int64(4),), (ale_py.Action.RIGHT,), (np.array(3),), (True,), (21,), (99,)]
    if RELEASE >= (0, 10):
        calls += [(4, 0.3), (ale_py.Action.RIGHT, 0.5)]
    for call in calls * 2:
        for _ in range(3):
            both("act", *call)
        both("getRAM")


@pytest.mark.parametrize(
    ("key", "value"), [("setInt", ("paddle_min", 90_000)), ("setString", ("cpu", "high"))]
)
def test_a_setting_that_we_lack_is_played_by_ale_py_from_the_next_load(key, value):
    both = loaded("breakout")
    before = getattr(both.theirs, f"g{key[1:]}")(value[0])
    for setting, is_ours in ((value, False), ((value[0], before), True)):
        both(key, *setting)
        play(both, 10)
        both("loadROM", rom("breakout"))
        assert (both.ours._why_not is None) == is_ours
        play(both, 30)


def test_an_altered_rom_is_played_by_ale_py(tmp_path):
    data = bytearray(rom("pong").read_bytes())
    data[-1] ^= 1  # The interrupt vector, which the game does not use.
    (tmp_path / "pong.bin").write_bytes(data)
    both = Both(StandIn)
    both("setInt", "random_seed", 0)
    both("loadROM", str(tmp_path / "pong.bin"))
    play(both, 20)
    assert "ROM" in both.ours._why_not


def test_a_subclass_can_override_and_call_up():
    class Doubled(StandIn):
        def act(self, action):
            return super().act(action) + super().act(action)

    ale = Doubled()
    ale.loadROM(rom("pong"))
    start = ale.getFrameNumber()
    ale.act(0)
    assert ale.getFrameNumber() == start + 2 and ale.__class__ is Doubled
    assert not isinstance(ale_py.ALEInterface(), Doubled)


def test_a_damaged_state_of_ale_pys_is_refused_or_harmless():
    both = loaded("jamesbond")
    state = both.theirs.cloneState().__getstate__()
    state = state if isinstance(state, bytes) else state[0]
    random, refused = np.random.default_rng(0), 0
    for place in [*range(0, 70, 3), *range(state.index(b"M6502"), len(state), 3)]:
        damaged = bytearray(state)
        damaged[place] = random.integers(256)
        try:
            both.ours._game.restore_ale_py_state(bytes(damaged))
            both.ours.act(0)
        except ValueError:
            refused += 1
    assert refused
    with pytest.raises(ValueError, match="another game"):
        loaded("pong").ours.restoreState(copy.copy(both.theirs.cloneState()))


def test_an_unverified_release_has_no_stand_in():
    assert stand_in_class(types.SimpleNamespace(__version__="0.13.0")) is None


@pytest.mark.parametrize(("resets", "frames"), [(0, 0), (2, 0), (5, 0), (1, 70)])
@pytest.mark.parametrize("game", ["seaquest", "qbert"])
def test_a_game_of_ale_pys_moves_to_us_at_once_or_at_its_next_reset(game, resets, frames):
    both = Both(ale_py.ALEInterface)
    both("setInt", "random_seed", 7)
    both("loadROM", rom(game))
    both("setDifficulty", 1)
    for _ in range(resets):
        both("reset_game")
    play(both, frames)
    both.ours = StandIn._around(both.ours, {"repeat_action_probability": 0.25})
    assert (both.ours._why_not is None) == (resets < 3 and not frames)
    play(both, 30)
    both("reset_game")
    assert both.ours._why_not is None
    play(both, 60)


def test_a_setting_that_waits_for_the_next_load_is_not_applied_early():
    both = Both(ale_py.ALEInterface)
    both("setInt", "random_seed", 7)
    both("loadROM", rom("seaquest"))
    both("setFloat", "repeat_action_probability", 0.0)
    both.ours = StandIn._around(both.ours, {"repeat_action_probability": 0.25})
    both("reset_game")
    play(both, 60)
    both("loadROM", rom("seaquest"))
    assert both.ours._why_not is None
    play(both, 20)


def test_a_copy_goes_on_as_ale_py_does():
    both = loaded("seaquest")
    play(both, 40)
    both.ours = pickle.loads(pickle.dumps(both.ours))
    play(both, 40)
    assert type(both.ours) is StandIn and both("getInt", "random_seed") == 7


def exchange_states_in_late_games(game, rounds):
    """Each emulator has to score from the other's state as ale-py does from its own."""
    both, rng = loaded(game), np.random.default_rng(0)
    both("setFloat", "repeat_action_probability", 0.0)
    both("loadROM", rom(game))
    twin = ale_py.ALEInterface()
    twin.setFloat("repeat_action_probability", 0.0)
    twin.loadROM(rom(game))
    start, changes = both.theirs.cloneState(), injections(game, rng)

    def score(ales):
        for _ in range(3):
            for index, value in next(changes).items():
                for ale in ales:
                    ale.setRAM(int(index), int(value))
            results = {(ale.act(0), ale.lives(), ale.game_over()) for ale in ales}
            assert len(results) == 1

    for _ in range(rounds):
        score([both.ours, both.theirs, twin])
        ours, theirs = both.clone(False) if not both("game_over") else (start, start)
        score([both.ours, both.theirs, twin])
        both.restore([theirs, ours])
        twin.restoreState(theirs)


@pytest.mark.skipif(not hasattr(ale_py.ALEInterface, "setRAM"), reason="it cannot set its RAM")
@pytest.mark.parametrize(
    "game",
    [
        pytest.param(game, marks=[pytest.mark.sweep] * (game != "miniature_golf"))
        for game in games.cartridges()
    ],
)
def test_scores_go_on_from_the_others_state(game):
    exchange_states_in_late_games(game, 60)
