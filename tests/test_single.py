"""`paceline.make` beside `gymnasium.make`."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium.utils.env_checker import check_env

import paceline
from paceline import wrappers
from paceline.envs import NativeEnv

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
gymnasium.register_envs(pytest.importorskip("ale_py"))
IDS = [*paceline.list_envs("classic_control"), "ALE/Pong-v5", "BreakoutNoFrameskip-v4"]


def both(env_id, wrap=lambda env: env, **kwargs):
    return [wrap(library.make(env_id, **kwargs)) for library in (paceline, gymnasium)]


def assert_same_step(ours, theirs):
    assert_same(ours[0], theirs[0], 1e-6)
    assert (ours[1], *ours[2:]) == (pytest.approx(theirs[1]), *theirs[2:])


def assert_same_episodes(ours, theirs, seeds=(3, None), steps=100):
    theirs.action_space.seed(0)
    for seed in seeds:
        assert_same(ours.reset(seed=seed), theirs.reset(seed=seed), 1e-6)
        for _ in range(steps):
            action = theirs.action_space.sample()
            expected = theirs.step(action)
            assert_same_step(ours.step(action), expected)
            if expected[2] or expected[3]:
                break


@pytest.mark.parametrize("env_id", [*IDS, "FrozenLake-v1"])
def test_it_passes_gymnasiums_checker(env_id):
    env = paceline.make(env_id).unwrapped
    assert isinstance(env, NativeEnv) == (env_id != "FrozenLake-v1")
    check_env(env, skip_render_check=env_id == "FrozenLake-v1")


@pytest.mark.parametrize("env_id", IDS)
def test_it_returns_what_gymnasium_make_returns(env_id):
    ours, theirs = both(env_id, max_episode_steps=12)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    for name in ("id", "kwargs", "max_episode_steps", "reward_threshold", "additional_wrappers"):
        assert getattr(ours.spec, name) == getattr(theirs.spec, name)
    remade = gymnasium.make(type(ours.spec).from_json(ours.spec.to_json()))
    assert isinstance(remade.unwrapped, NativeEnv)
    for env in (ours, remade):
        assert_same_episodes(env, theirs)


def test_a_pipeline_is_made_again_from_its_spec():
    env = paceline.make("ALE/Pong-v5", preprocessing="gymnasium", max_episode_steps=5)
    assert_same_episodes(env.spec.make(), env)


def test_wrappers_see_the_time_limit_and_unwrapped_has_none():
    ours, theirs = both("Pendulum-v1", gymnasium.wrappers.TimeAwareObservation)
    assert ours.observation_space == theirs.observation_space
    for env in (ours, theirs):
        env.set_wrapper_attr("_max_episode_steps", 7)
    assert_same_episodes(ours, theirs)
    assert ours.get_wrapper_attr("_elapsed_steps") == 7
    assert_same_episodes(ours.unwrapped, theirs.unwrapped, [0], steps=230)


def test_it_serves_inside_a_registered_factory(monkeypatch):
    def make(library, **kwargs):
        return gymnasium.wrappers.ClipReward(library.make("Pendulum-v1", **kwargs), -1, 0)

    made = []
    for library in (paceline, gymnasium):
        spec = gymnasium.envs.registration.EnvSpec(
            "Own-v0", lambda library=library, **kwargs: make(library, **kwargs), kwargs={"g": 3.0}
        )
        monkeypatch.setitem(gymnasium.registry, "Own-v0", spec)
        made.append(gymnasium.make("Own-v0"))
    assert [(env.spec.id, env.spec.max_episode_steps) for env in made] == [("Own-v0", 200)] * 2
    assert_same_episodes(*made, steps=300)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Acrobot-v1", "Pong-v4", "ALE/Pong-v5"])
def test_wrappers_and_the_env_draw_from_one_generator(env_id):
    ours, theirs = both(env_id, lambda env: gymnasium.wrappers.StickyAction(env, 0.5))
    if env_id == "Acrobot-v1":
        ours.unwrapped.torque_noise_max = theirs.unwrapped.torque_noise_max = 0.5
    assert_same_episodes(ours, theirs, [1, None, None], steps=20)
    assert (ours.np_random.random(), ours.np_random_seed) == (theirs.np_random.random(), 1)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pong-v4"])
def test_a_generator_that_is_assigned_before_the_first_reset_is_used(env_id):
    ours, theirs = both(env_id)
    ours.np_random, theirs.np_random = np.random.default_rng(5), np.random.default_rng(5)
    assert_same_episodes(ours, theirs, [None, None], steps=20)


def test_writes_into_the_state_reach_the_env():
    results = []
    for env in both("Pendulum-v1"):
        env.reset(seed=0)
        state = env.unwrapped.state
        env.unwrapped.state[0] = 1.0
        env.unwrapped.state += 0.25
        state[1] = -2.0
        env.step([0.0])
        state[0] = 3.0  # By now it is the state of the step before.
        results.append(env.step([0.0]))
    assert_same_step(*results)


def test_a_snapshot_continues_with_its_step_count_and_attributes_reach_the_env():
    env = paceline.make("CartPole-v1", max_episode_steps=3)
    env.reset(seed=0)
    env.step(0)
    snapshot = env.snapshot()
    expected = [env.step(1), env.step(1), env.reset()]
    assert expected[1][3]
    for restorer in (env, env.unwrapped):
        restorer.restore(snapshot)
        assert_same([env.step(1), env.step(1), env.reset()], expected)
    env.gravity = 3.0
    assert env.gravity == env.unwrapped._envs.get_attr("gravity")[0] == 3


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "Pong-v4"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_exactly(env_id, clone):
    env = paceline.make(env_id, max_episode_steps=9)
    assert_same_episodes(clone(env), env, [0], steps=2)
    env.np_random.random()
    env.note = "kept"
    twin, action = clone(env), env.action_space.sample()
    for _ in range(7):
        assert_same(twin.step(action), env.step(action))
    assert_same(twin.reset(), env.reset())
    assert twin.note == "kept"
    assert b"paceline._" not in pickle.dumps(env)


def test_errors_speak_of_one_env():
    with pytest.raises(TypeError, match="num_envs is an option of make_vec"):
        paceline.make("CartPole-v1", num_envs=2)
    with pytest.raises(gymnasium.error.Error, match="Did you mean 'CartPole-v1'"):
        paceline.make("cartpole-v1")
    env = paceline.make("CartPole-v1")
    with pytest.raises(gymnasium.error.ResetNeeded, match=r"env\.reset\(\)"):
        env.step(0)
    env.reset(seed=np.int64(1))
    with pytest.raises(ValueError, match=r"^action 2 is outside Discrete\(2\)$"):
        env.step(2)
    with pytest.raises(ValueError, match=r"^these bytes are not"):
        env.restore(b"snapshot")
    with pytest.raises(AssertionError, match=r"^the episode has ended; call reset\(\)"):
        for _ in range(100):
            env.step(1)
    env = paceline.make("Pendulum-v1")
    env.reset()
    with pytest.raises(ValueError, match=r"of shape \(1,\), got \[1, 2\]"):
        env.step([1, 2])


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
