"""Our pools, wrappers and single envs have the conventions of the installed gymnasium."""

import functools
import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import spaces
from old_stack_kit import gymnasium_has_atari, play_both

import paceline
from paceline._versions import BEFORE_1_0

pytestmark = pytest.mark.every_stack
before_1_0 = pytest.mark.skipif(not BEFORE_1_0, reason="gymnasium 1.0 has changed this")
POOLS = [paceline.SyncVectorEnv, paceline.AsyncVectorEnv, paceline.vectorize]
CLASSIC = ["Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]


class Chatty(gymnasium.Env):
    """Its infos have values of many types, and its episodes have many lengths."""

    observation_space = spaces.Dict(at=spaces.Box(0, 1, (2,)), count=spaces.Discrete(99))
    action_space = spaces.Discrete(3)
    gain = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._observe(), {"start": self.np_random.random(), "empty": {}}

    def step(self, action):
        self.count += 1
        info = {
            "plain": 0.5,
            "numpy": np.float64(0.5),
            "small": np.float32(self.count),
            "flag": np.bool_(action),
            "nested": {"count": self.count, "deeper": {"wide": np.int64(action)}},
        }
        if action == 1:
            info |= {"array": np.arange(3), "text": "one", "list": [1, 2]}
        return self._observe(), self.gain * action, bool(action == 2), self.count == 4, info

    def _observe(self):
        return {"at": self.np_random.random(2, np.float32), "count": self.count}

    def scaled(self, factor):
        return self.gain * factor


def chatty():
    return gymnasium.wrappers.RecordEpisodeStatistics(Chatty())


def reference(factory, count=3):
    return gymnasium.vector.SyncVectorEnv([factory] * count)


def cartpoles(**options):
    ours = paceline.make_vec("CartPole-v1", 3, **options)
    return ours, reference(functools.partial(gymnasium.make, "CartPole-v1"))


@pytest.mark.parametrize("pool", POOLS)
def test_python_envs_give_gymnasiums_infos_to_the_type(pool):
    assert play_both(pool([chatty] * 3), reference(chatty), 40) > 10


@pytest.mark.parametrize("pool", POOLS)
def test_attributes_are_read_and_written_as_in_gymnasium(pool):
    results = []
    for envs in pool([chatty] * 3), reference(chatty):
        envs.reset(seed=0)
        envs.set_attr("gain", [2.0, 3.0, 4.0])
        results.append((envs.get_attr("gain"), envs.call("scaled", 2), envs.step([1, 1, 1])[1]))
        envs.close()
    assert_same(*results)


@before_1_0
@pytest.mark.parametrize("pool", POOLS)
def test_reset_is_given_only_the_keywords_that_the_caller_gave(pool):
    class WithoutOptions(gymnasium.Wrapper):
        def reset(self, seed=9):
            return self.env.reset(seed=seed)

    def factory():
        return WithoutOptions(gymnasium.make("CartPole-v1"))

    assert play_both(pool([factory] * 3), reference(factory), 100, seed=None)


@pytest.mark.parametrize("env_id", CLASSIC)
def test_classic_control_rounds_as_the_installed_libraries_do(env_id):
    ours = paceline.make_vec(env_id, 8, "native", max_episode_steps=150)
    make = functools.partial(gymnasium.make, env_id, max_episode_steps=150)
    theirs = reference(make, 8)
    assert play_both(ours, theirs, 200)
    assert play_both(paceline.vectorize([make] * 2), reference(make, 2), 200)


def test_cartpoles_hidden_state_is_gymnasiums_to_the_last_bit():
    ours = paceline.make_vec("CartPole-v1", 32)
    theirs = reference(lambda: gymnasium.make("CartPole-v1").unwrapped, 32)
    for envs in ours, theirs:
        envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(2, size=(400, 32)):
        ours.step(actions), theirs.step(actions)
        assert_same(np.array(ours.get_attr("state")), np.array(theirs.get_attr("state")))


@gymnasium_has_atari
def test_atari_ids_are_native():
    keywords = {"max_num_frames_per_episode": 60, "frameskip": 4}
    ours = paceline.make_vec("PongNoFrameskip-v4", 2, **keywords)
    assert ours.backend == "native"
    make = functools.partial(gymnasium.make, "ale_py:PongNoFrameskip-v4", **keywords)
    assert play_both(ours, reference(make, 2), 35) == 2


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", pytest.param("ALE/Pong-v5", marks=gymnasium_has_atari)]
)
def test_make_gives_a_native_env_that_gymnasiums_pool_takes(env_id):
    assert type(paceline.make(env_id).unwrapped).__module__.startswith("paceline")
    ours = reference(lambda: paceline.make(env_id, max_episode_steps=12), 1)
    theirs = reference(lambda: gymnasium.make(f"ale_py:{env_id}", max_episode_steps=12), 1)
    assert play_both(ours, theirs, 30)


def test_a_named_autoreset_mode_gives_todays_layout():
    envs = paceline.make_vec("CartPole-v1", 2, autoreset_mode="SameStep", max_episode_steps=1)
    envs.reset(seed=0)
    assert set(envs.step([0, 0])[4]) == {"final_obs", "_final_obs", "final_info", "_final_info"}


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_a_pickled_pool_keeps_its_conventions(mode):
    ours, theirs = cartpoles(vectorization_mode=mode)
    ours.reset(seed=1)
    assert play_both(pickle.loads(pickle.dumps(ours)), theirs, 40)


@before_1_0
@pytest.mark.parametrize(
    "wrapper",
    ["RecordEpisodeStatistics", "NormalizeObservation", "NormalizeReward", "VectorListInfo", None],
)
def test_gymnasiums_wrappers_go_on_top(wrapper):
    wrap = getattr(gymnasium.wrappers, wrapper) if wrapper else gymnasium.vector.VectorEnvWrapper
    assert play_both(*map(wrap, cartpoles()), 40)


@before_1_0
@pytest.mark.parametrize("pool", [paceline.SyncVectorEnv, gymnasium.vector.SyncVectorEnv])
def test_our_wrappers_transform_the_final_observation(pool):
    ours = paceline.wrappers.FlattenObservation(pool([chatty] * 3))
    theirs = reference(lambda: gymnasium.wrappers.FlattenObservation(chatty()))
    assert play_both(ours, theirs, 20)


def test_our_time_limit_ends_episodes_in_gymnasiums_way():
    ours = paceline.wrappers.TimeLimit(cartpoles()[0], 12)
    theirs = reference(lambda: gymnasium.make("CartPole-v1", max_episode_steps=12))
    assert play_both(ours, theirs, 40)


@before_1_0
def test_our_time_limit_refuses_a_pool_that_cannot_reset_single_envs():
    with pytest.raises(ValueError, match="cannot reset single envs"):
        paceline.wrappers.TimeLimit(cartpoles()[1], 12)


def test_envs_with_different_bounds_share_a_pool():
    def bounded(high):
        env = Chatty()
        env.observation_space = spaces.Dict(
            at=spaces.Box(0, high, (2,)), count=spaces.Discrete(high)
        )
        return env

    factories = [functools.partial(bounded, high) for high in (5, 7)]
    space = paceline.SyncVectorEnv(factories, observation_mode="different").observation_space
    assert space["at"].high.tolist() == [[5, 5], [7, 7]]
    assert space["count"] == spaces.MultiDiscrete([5, 7])
