"""Saved statistics and snapshots go back to the layer and the key that they came from."""

import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium.spaces import Box, Dict, Discrete

import paceline
from paceline import wrappers
from paceline.wrappers import NormalizeObservation, NormalizeReward


class Car(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, *keys):
        self.observation_space = Dict([(key, Box(0, 999, (1,))) for key in keys])

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        return {"position": np.float32([100]), "speed": np.float32([1])}, 0.0, False, False, {}

    def get_state(self):
        return None

    def set_state(self, state):
        pass


def cars(wrap, *keys):
    return wrap(paceline.SyncVectorEnv([lambda: Car(*keys)]))


def both(env_id="Pendulum-v1"):
    return NormalizeReward(NormalizeObservation(paceline.make_vec(env_id, 4)))


def test_a_file_of_statistics_is_matched_by_key(tmp_path):
    train = cars(NormalizeObservation, "position", "speed")
    train.reset()
    train.save(tmp_path / "s.npz")
    evaluate = cars(NormalizeObservation, "speed", "position")
    evaluate.load(tmp_path / "s.npz")
    for key in ("position", "speed"):
        assert_same(evaluate.obs_rms[key].mean, train.obs_rms[key].mean)
    with pytest.raises(ValueError, match="'speed'"):
        cars(NormalizeObservation, "position", "angle").load(tmp_path / "s.npz")


@pytest.mark.parametrize(
    "wrap", [NormalizeObservation, lambda envs: wrappers.FrameStackObservation(envs, 3)]
)
def test_a_snapshot_is_matched_by_key(wrap):
    source, target = cars(wrap, "position", "speed"), cars(wrap, "speed", "position")
    source.reset()
    target.restore(source.snapshot())
    assert_same(target.step([0]), source.step([0]))


def test_saving_loading_and_freezing_cover_every_layer(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    train, evaluate = both(), both()
    train.reset(seed=0)
    train.step(np.zeros((4, 1)))
    train.save("~/s.npz")
    evaluate.load(tmp_path / "s.npz")
    evaluate.update_running_mean = False
    evaluate.reset(seed=1)
    evaluate.step(np.zeros((4, 1)))
    assert_same(evaluate.env.obs_rms.mean, train.env.obs_rms.mean)
    assert evaluate.return_rms.var == train.return_rms.var

    alone = NormalizeObservation(paceline.make_vec("Pendulum-v1"))
    alone.load("~/s.npz")
    assert_same(alone.obs_rms.var, train.env.obs_rms.var)

    other = both("CartPole-v1")
    with pytest.raises(ValueError, match="not of observations"):
        other.load("~/s.npz")
    assert other.return_rms.var == 1

    NormalizeReward(paceline.make_vec("Pendulum-v1")).save("~/s.npz")
    with pytest.warns(UserWarning, match="no statistics of observations"):
        evaluate.load("~/s.npz")


def test_a_wrapper_of_one_env_pickles_under_its_public_name():
    env = gymnasium.wrappers.ReshapeObservation(gymnasium.make("CartPole-v1"), (2, 2))
    env = wrappers.ImageObservation(env, 8, value_range=(-1, 1))
    env = wrappers.DiscountInfo(wrappers.OneHotAction(env))
    env.reset(seed=0)
    stored = pytest.importorskip("cloudpickle").dumps(env)
    assert b"paceline.wrappers._" not in stored
    assert_same(pickle.loads(stored).step([0, 1]), env.step([0, 1]))
