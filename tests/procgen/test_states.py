"""Every game and mode against the official engine, in whole state, frames, rewards and infos."""

import itertools

import pytest
from procgen_lockstep import compare

from paceline._families.procgen import options

MODES = {
    game: [mode for mode, games in options.MODES.items() if game in games and mode != "exploration"]
    for game in options.GAMES
}
SWITCHES = [name for name in options.FLAGS if name != "use_generated_assets"]
DRAWING = [name for name in SWITCHES if name != "use_sequential_levels"]


@pytest.mark.parametrize("game", options.GAMES)
def test_every_mode_matches_and_is_won(game):
    # Few levels have few backgrounds to decode.
    wins = [compare(game, 250, 1, 6, 3, distribution_mode=m, num_levels=6) for m in MODES[game]]
    assert sum(wins) > 0


@pytest.mark.parametrize("game", options.GAMES)
def test_every_switch_matches(game):
    for seed, names in enumerate([SWITCHES[0::3], SWITCHES[1::3], SWITCHES[2::3]]):
        flags = {name: not options.FLAGS[name] for name in names}
        compare(game, 40, seed, 6, 8, distribution_mode=MODES[game][-seed], num_levels=2, **flags)


@pytest.mark.parametrize("debug_mode", [2, 4, 8])
def test_coinruns_debug_modes_match(debug_mode):
    for seed in range(8):
        compare("coinrun", 1, seed, debug_mode=debug_mode, use_backgrounds=False)


@pytest.mark.sweep
@pytest.mark.parametrize("game", options.GAMES)
def test_100_000_steps_match_under_all_drawing_options(game):
    switches = itertools.product([False, True], repeat=len(DRAWING))
    cases = list(itertools.product(switches, MODES[game]))
    wins = 0
    for seed, (values, mode) in enumerate(cases):
        flags = dict(zip(DRAWING, values, strict=True), use_sequential_levels=seed % 5 == 0)
        steps, edit_every = -(-100_000 // len(cases)), [0, 15, 60][seed // 4 % 3]
        wins += compare(game, steps, seed, edit_every, 5, distribution_mode=mode, **flags)
    assert wins >= 20
