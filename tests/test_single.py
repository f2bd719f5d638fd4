import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from wrapper_kit import assert_same

import paceline
from paceline import wrappers
from paceline._make.single import NativeEnv

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
IDS = [*paceline.list_envs("classic_control"), "ALE/Pong-v5", "BreakoutNoFrameskip-v4"]


@pytest.mark.parametrize("env_id", [*IDS, "FrozenLake-v1"])
def test_it_passes_gymnasiums_checker(env_id):
    pytest.importorskip("ale_py")
    env = paceline.make(env_id)
    assert isinstance(env, NativeEnv) == (env_id != "FrozenLake-v1")
    check_env(env.unwrapped, skip_render_check=env_id == "FrozenLake-v1")


@pytest.mark.parametrize("env_id", IDS)
def test_it_returns_what_gymnasium_make_returns(env_id):
    pytest.importorskip("ale_py")
    ours, theirs = (library.make(env_id, max_episode_steps=12) for library in (paceline, gymnasium))
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert (ours.spec.id, ours.spec.max_episode_steps) == (env_id, 12)
    theirs.action_space.seed(0)
    for env in (ours, ours.spec.make()):
        for seed in (3, None):
            assert_same(env.reset(seed=seed)[0], theirs.reset(seed=seed)[0], 1e-6)
            ended = False
            while not ended:
                action = theirs.action_space.sample()
                a, b = env.step(action), theirs.step(action)
                assert_same(a[0], b[0], 1e-6)
                assert (a[1], *a[2:]) == (pytest.approx(b[1]), *b[2:])
                ended = b[2] or b[3]


def test_a_snapshot_continues_and_attributes_reach_the_env():
    env = gymnasium.wrappers.ClipReward(paceline.make("CartPole-v1"), 0, 1)
    env.reset(seed=0)
    snapshot = env.unwrapped.snapshot()
    expected = env.step(1)
    env.unwrapped.restore(snapshot)
    assert_same(env.step(1), expected)
    env.set_wrapper_attr("gravity", 3.0)
    assert env.get_wrapper_attr("gravity") == env.unwrapped._envs.get_attr("gravity")[0] == 3


def test_bad_input_is_refused():
    with pytest.raises(TypeError, match="num_envs is an option of make_vec"):
        paceline.make("CartPole-v1", num_envs=2)
    with pytest.raises(gymnasium.error.Error, match="Did you mean 'CartPole-v1'"):
        paceline.make("cartpole-v1")
    env = paceline.make("CartPole-v1")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=np.int64(1))
    with pytest.raises(ValueError, match="outside Discrete"):
        env.step(2)


def test_the_world_model_wrappers_work_on_it():
    env = paceline.make("CartPole-v1", render_mode="rgb_array")
    env = wrappers.ImageObservation(gymnasium.wrappers.AddRenderObservation(env), 32)
    env = wrappers.DiscountInfo(wrappers.OneHotAction(env))
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    discounts = []
    while not discounts or discounts[-1]:
        obs, _, terminated, _, info = env.step([-1, 1])
        discounts.append(info["discount"])
    assert (obs["image"].shape, info["action"].tolist(), terminated) == ((3, 32, 32), [-1, 1], True)
    assert set(discounts[:-1]) == {1}
