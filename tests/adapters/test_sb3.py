import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from trainer_kit import Tunable, assert_counted, counting
from wrapper_kit import MODES, Dice, assert_same

import paceline
from paceline import wrappers
from paceline.adapters import to_sb3

sb3 = pytest.importorskip("stable_baselines3")
from stable_baselines3.common.env_util import make_atari_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize  # noqa: E402

pytestmark = pytest.mark.usefixtures("one_torch_thread")


def plain(infos):
    """Infos without the seconds, and with the returns rounded as `Monitor` rounds them."""
    for info in infos:
        if "episode" in info:
            info["episode"] = {"r": round(info["episode"]["r"], 6), "l": info["episode"]["l"]}
    return infos


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("recorder", [None, "pool", "inside", "outside"])
def test_it_equals_a_dummy_vec_env_of_monitored_envs(mode, recorder):
    make = functools.partial(Dice, Dict(x=Box(0, 1, (2,)), n=Discrete(4)))
    inner = (lambda: Monitor(make())) if recorder == "inside" else make
    options = {"autoreset_mode": mode, "record_episode_statistics": recorder == "pool"}
    envs = paceline.SyncVectorEnv([inner] * 3, copy=False, **options)
    ours = to_sb3(wrappers.RecordEpisodeStatistics(envs) if recorder == "outside" else envs)
    theirs = DummyVecEnv([lambda: Monitor(make())] * 3)
    assert isinstance(ours, VecEnv)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, Discrete(3))
    assert ours.seed(5) == theirs.seed(5)
    pairs = [(ours.reset(), dict(theirs.reset()))]
    for actions in np.random.default_rng(0).integers(3, size=(30, 3)):
        a, b = ours.step(actions), theirs.step(actions)
        pairs.append(((*a[:3], plain(a[3])), (dict(b[0]), *b[1:3], plain(b[3]))))
        assert_same(ours.reset_infos, theirs.reset_infos)
    for pair in pairs:
        assert_same(*pair)


@pytest.mark.parametrize("mode", MODES)
def test_the_replay_buffer_holds_the_true_transitions(mode):
    model = sb3.DQN("MlpPolicy", to_sb3(counting(mode)), buffer_size=60, learning_starts=30)
    buffer = model.learn(60).replay_buffer
    assert buffer.full
    terminated = (buffer.dones * (1 - buffer.timeouts)).astype(bool)
    timeouts = buffer.timeouts.astype(bool)
    assert_counted(buffer.observations, buffer.next_observations, terminated, timeouts)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("monitored", [False, True])
def test_an_envs_own_keys_are_passed_on(mode, monitored):
    class Numbered(Dice):
        def reset(self, **keywords):
            return super().reset(**keywords)[0], {"episode": 3}

        def step(self, action):
            info = {"env_id": "task", "joints": {0: np.float32(1.5), "final_obs": 2}}
            return *super().step(action)[:4], info

    make = (lambda: Monitor(Numbered())) if monitored else Numbered
    ours = to_sb3(paceline.SyncVectorEnv([make] * 3, autoreset_mode=mode))
    theirs = DummyVecEnv([lambda: Monitor(Numbered())] * 3)
    for envs in (ours, theirs):
        envs.seed(0)
        envs.reset()
    for actions in np.ones((20, 3), int):
        assert_same(plain(ours.step(actions)[3]), plain(theirs.step(actions)[3]))
        assert ours.reset_infos == theirs.reset_infos


def test_options_reach_their_own_env_once():
    envs = to_sb3(paceline.make_vec("CartPole-v1", 3))
    envs.set_options([{"low": 0.1, "high": 0.1}, {}, {"low": 0.2, "high": 0.2}])
    envs.seed(0)
    unchanged = gymnasium.make("CartPole-v1").reset(seed=1)[0]
    assert_same(envs.reset(), np.float32([[0.1] * 4, unchanged, [0.2] * 4]))
    assert abs(envs.reset()).max() <= 0.05


@pytest.mark.parametrize("backend", ["SyncVectorEnv", "AsyncVectorEnv"])
def test_attributes_and_methods_reach_only_the_chosen_envs(backend):
    factories = [Tunable, lambda: gymnasium.wrappers.TimeLimit(Tunable(), 9), Tunable]
    options = {"context": "spawn"} if backend == "AsyncVectorEnv" else {}
    with getattr(paceline, backend)(factories, **options) as inner:
        envs = to_sb3(wrappers.ClipReward(inner, 0, 1))
        envs.set_attr("length", 7, indices=1)
        assert envs.env_method("lengthen", by=2, indices=[2, 1]) == [5, 9]
        assert envs.get_attr("length") == [3, 9, 5]
        envs.set_attr("length", [1, 2, 3])
        assert envs.get_attr("length", -1) == [[1, 2, 3]]
        assert envs.env_is_wrapped(gymnasium.wrappers.TimeLimit) == [False, True, False]
        assert envs.env_is_wrapped(wrappers.ClipReward, [0]) == [True]
        assert not envs.has_attr("no_such_thing")
        if backend == "AsyncVectorEnv":
            assert envs.env_method("has_loaded", "stable_baselines3") == [False] * 3


def test_native_attributes_and_pictures():
    envs = to_sb3(paceline.make_vec("CartPole-v1", 2, render_mode="rgb_array"))
    envs.reset()
    envs.set_attr("gravity", 1.0, [1])
    assert envs.get_attr("gravity") == [9.8, 1.0]
    assert envs.render().shape == (800, 600, 3)


def test_envs_that_will_not_do_are_refused_with_what_to_pass():
    with pytest.raises(ValueError, match="without batch_size"):
        to_sb3(paceline.make_vec("CartPole-v1", 4, batch_size=2))
    with pytest.raises(ValueError, match='"autoreset_mode": "SameStep"'):
        to_sb3(gymnasium.make_vec("CartPole-v1", 2))
    with pytest.raises(ValueError, match="clipped rewards"):
        to_sb3(wrappers.TimeLimit(paceline.make_vec("ALE/Pong-v5"), 9))


def test_ppo_passes_400_on_cartpole():
    envs = to_sb3(paceline.make_vec("CartPole-v1", 16, autoreset_mode="SameStep"))
    options = {"n_steps": 32, "batch_size": 512, "n_epochs": 10, "learning_rate": 3e-3}
    model = sb3.PPO("MlpPolicy", envs, gamma=0.98, gae_lambda=0.8, seed=0, **options)
    evaluation = to_sb3(paceline.make_vec("CartPole-v1", 10))
    evaluation.seed(0)
    for _ in range(10):
        model.learn(10_000, reset_num_timesteps=False)
        score, _ = evaluate_policy(model, evaluation, 10)
        if score > 400:
            break
    assert score > 400


def test_sb3s_own_wrappers_go_on_top():
    envs = VecNormalize(to_sb3(paceline.make_vec("Pendulum-v1", 2, max_episode_steps=5)))
    model = sb3.PPO("MlpPolicy", envs, n_steps=10, batch_size=20, n_epochs=1).learn(20)
    assert [episode["l"] for episode in model.ep_info_buffer] == [5] * 4


@pytest.mark.parametrize("mode", MODES)
def test_atari_reports_whole_games_across_lost_lives(mode):
    pytest.importorskip("ale_py")
    options = {"preprocessing": "sb3", "record_episode_statistics": True, "autoreset_mode": mode}
    envs = to_sb3(paceline.make_vec("BreakoutNoFrameskip-v4", 1, **options))
    envs.seed(0)
    envs.reset()
    ends = []
    while not ends or "episode" not in ends[-1]:
        _, _, (done,), (info,) = envs.step(np.ones(1, int))
        ends += [info] * int(done)
    assert [info["lives"] for info in ends] == [4, 3, 2, 1, 0]
    assert ends[0]["terminal_observation"].shape == envs.observation_space.shape


def test_atari_scores_are_those_of_sb3s_own_monitor():
    env_id, scores = "ale_py:SpaceInvadersNoFrameskip-v4", []
    ours = to_sb3(paceline.make_vec(env_id, preprocessing="sb3", autoreset_mode="SameStep"))
    for envs in (ours, make_atari_env(env_id)):
        envs.seed(3)
        envs.reset()
        actions, info = np.random.default_rng(0), {}
        while "episode" not in info:
            (info,) = envs.step(actions.integers(6, size=1))[3]
        scores.append(info["episode"]["r"])
    assert scores[0] == scores[1] > 20
