import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from lockstep import MODES, pair, play

import paceline

WINDY = {"enable_wind": True, "wind_power": 8.0, "turbulence_power": 0.7, "gravity": -9.0}
VARIANTS = {
    "lander": ("LunarLander-v3", {}),
    "continuous lander": ("LunarLanderContinuous-v3", {}),
    "windy lander": ("LunarLander-v3", WINDY),
    "windy continuous lander": ("LunarLander-v3", {"continuous": True, "enable_wind": True}),
    "walker": ("BipedalWalker-v3", {}),
    "hardcore": ("BipedalWalkerHardcore-v3", {}),
}


def competent(envs):
    """Gymnasium's own controllers. Their actions are float64, and a space's samples float32."""
    from gymnasium.envs.box2d import bipedal_walker, lunar_lander

    if envs.single_action_space.shape != (4,):
        return lambda batch: np.array([lunar_lander.heuristic(envs.envs[0], own) for own in batch])
    gaits = [bipedal_walker.BipedalWalkerHeuristics() for _ in envs.envs]
    return lambda batch: np.array(
        [gait.step_heuristic(own) for gait, own in zip(gaits, batch, strict=True)]
    )


@pytest.mark.parametrize(("name", "mode"), [*zip(VARIANTS, MODES * 2, strict=True)])
def test_episodes_equal_gymnasiums(name, mode):
    env_id, keywords = VARIANTS[name]
    with pair(env_id, 3, mode, **keywords) as (ours, theirs):
        crashes = play(ours, theirs, 130)[-100]
        endings = play(ours, theirs, 420, competent(theirs))
    assert crashes and (endings[100] or "lander" not in name)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", VARIANTS)
def test_long_runs_equal_gymnasiums(name, mode):
    env_id, keywords = VARIANTS[name]
    with pair(env_id, 11, mode, seed=100 * (1 + MODES.index(mode)), **keywords) as (ours, theirs):
        crashes = play(ours, theirs, 1000)[-100]
        endings = play(ours, theirs, 2100, competent(theirs))
    assert crashes and (endings[100] if "lander" in name else endings[-100])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("env_id", ["LunarLanderContinuous-v3", "BipedalWalker-v3"])
def test_actions_out_of_bounds_and_of_any_precision(env_id, dtype):
    with pair(env_id, 2) as (ours, theirs):
        play(ours, theirs, 25, lambda _: (theirs.action_space.sample() * 2.5).astype(dtype))


def test_a_walker_keeps_its_world_when_it_is_seeded_again():
    with pair("BipedalWalkerHardcore-v3", 2) as (ours, theirs):
        for seed in (0, 0, 5):
            assert_same(ours.reset(seed=seed), theirs.reset(seed=seed))
            play(ours, theirs, 60)


def test_envs_of_a_pool_have_their_own_keywords():
    keywords = [{"gravity": -3.0}, WINDY, {}]
    theirs = gymnasium.vector.SyncVectorEnv(
        [lambda own=own: gymnasium.make("LunarLander-v3", **own) for own in keywords]
    )
    with paceline.make_vec("LunarLander-v3", env_kwargs=keywords) as ours:
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        play(ours, theirs, 100)
        assert ours.backend == "native"


@pytest.mark.parametrize("what", ["constant", "fixture", "listener"])
def test_make_vec_follows_a_patch(what, monkeypatch):
    from gymnasium.envs.box2d import bipedal_walker

    patches = {
        "constant": (bipedal_walker, "MOTORS_TORQUE", 40),
        "fixture": (bipedal_walker.LEG_FD, "density", 3.0),
        "listener": (bipedal_walker.ContactDetector, "EndContact", lambda *_: None),
    }
    monkeypatch.setattr(*patches[what])
    theirs = gymnasium.make_vec("BipedalWalker-v3", 2, "sync")
    with paceline.make_vec("BipedalWalker-v3", 2) as ours:
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        play(ours, theirs, 20)


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"gravity": 9.8}, ValueError, "gravity must be between -12 and 0"),
        ({"gravity": "moon"}, TypeError, "gravity must be a number"),
        ({"wind_power": float("inf")}, ValueError, "wind_power must be finite"),
        ({"continuous": "yes"}, TypeError, "continuous must be True or False"),
        ({"wind": True}, TypeError, "no keyword 'wind'"),
    ],
)
def test_a_bad_keyword_is_refused_by_name(keywords, error, text):
    with pytest.raises(error, match=text):
        paceline.make_vec("LunarLander-v3", 2, **keywords)
