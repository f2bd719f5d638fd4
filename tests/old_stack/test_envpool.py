"""`paceline.compat.envpool` beside an EnvPool that follows the installed gym."""

import numpy as np
import pytest
from comparison import assert_same
from envpool_kit import (
    assert_same_members,
    assert_same_play,
    assert_same_streams,
    both,
    public,
    random_keywords,
    real,
)

from paceline._families.atari import games
from paceline.compat import envpool

gym = pytest.importorskip("gym")
LIVES = {"episodic_life": True, "reward_clip": True}


def test_the_members_spaces_and_keywords_are_this_releases():
    ours, theirs = both("Pong-v5", "gym", num_envs=2)
    assert envpool.__version__ == real.__version__
    assert_same_members(ours, theirs)
    assert_same_members(ours.spec, theirs.spec)
    # Gym's wrappers take an env with `num_envs` or `is_vector_env` for another kind of env.
    assert public(ours) - public(theirs) <= {"render_mode"}
    assert isinstance(ours, gym.Env) == isinstance(theirs, gym.Env)
    assert list(ours.config.items()) == list(theirs.config.items())
    assert list(ours.spec.state_array_spec) == list(theirs.spec.state_array_spec)
    for pair in ((ours, theirs), (envpool.make_spec("Pong-v5"), real.make_spec("Pong-v5"))):
        assert_same(*([each.observation_space, each.action_space] for each in pair))


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(2, 30))]
)
def test_atari_equals_envpool_under_random_keywords(seed):
    task, keywords = random_keywords(np.random.default_rng(seed))
    assert envpool._serves(task, "gym", keywords) is None
    assert_same_play(*both(task, "gym", num_envs=2, **keywords), 100, seed)
    assert_same_streams(task, 30, **keywords)


@pytest.mark.parametrize("keywords", [{"max_episode_steps": 50}, {"gym_reset_return_info": True}])
def test_resets_and_the_step_limit_treat_lost_lives_as_this_release_does(keywords):
    assert_same_play(*both("Breakout-v5", "gym", num_envs=2, **LIVES, **keywords), 300)


@pytest.mark.sweep
@pytest.mark.parametrize("game", games.cartridges())
def test_every_game_equals_envpool(game):
    keywords = {**LIVES, "repeat_action_probability": 0.25, "frame_skip": 8}
    ours, theirs = both(games.envpool_id(game), "gym", **keywords)
    for actions in np.random.default_rng(0).integers(ours.action_space.n, size=(400, 1)):
        assert_same(ours.step(actions), theirs.step(actions))


def test_gyms_wrappers_take_it():
    def play(pool):
        pool.num_envs, pool.is_vector_env = 3, True
        envs = gym.wrappers.TransformReward(gym.Wrapper(pool), lambda reward: reward + 1)
        return [envs.reset(), *(envs.step(np.array([1, 2, 3])) for _ in range(40))]

    assert_same(*map(play, both("Breakout-v5", "gym", num_envs=3, **LIVES)))


def test_calls_whose_data_would_differ_are_left_to_envpool():
    newest = {"frame_skip": 1}, {"mode": 0}, {"seed": [1]}, {"render_mode": "rgb_array"}
    for keywords in newest:
        reason = envpool._serves("Pong-v5", "gym", keywords)
        assert f"EnvPool {real.__version__}" in reason, keywords


def test_a_scan_gives_envpools_values():
    jax = pytest.importorskip("jax")
    ours, theirs = both("Breakout-v5", "gym", num_envs=2, max_episode_steps=40, **LIVES)
    handle, _, _, step = ours.xla()
    assert_same(ours.reset(), theirs.reset())
    actions = np.ones((60, 2), np.int32)
    results = jax.tree_util.tree_map(np.asarray, jax.lax.scan(step, handle, actions)[1])
    steps = [theirs.step(action) for action in actions]
    assert_same(results, jax.tree_util.tree_map(lambda *rows: np.stack(rows), *steps))
