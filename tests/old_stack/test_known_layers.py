"""The usual chains of the old gymnasium run natively, with its data and its objects' state."""

import functools
import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from old_stack_kit import gymnasium_has_atari, is_native, layers, play_both, state_of

import paceline
from benches.old_stack import atari, cartpole, continuous, sb3_module
from paceline._versions import BEFORE_1_0

pytestmark = [pytest.mark.every_stack, pytest.mark.filterwarnings("error:paceline does not know")]
before_1_0 = pytest.mark.skipif(not BEFORE_1_0, reason="gymnasium 1.0 has other wrappers")
BREAKOUT = "ale_py:BreakoutNoFrameskip-v4"


def short_game(env_id=BREAKOUT, **keywords):
    return gymnasium.make(env_id, max_num_frames_per_episode=260, **keywords)


def sb3():
    env = sb3_module("monitor").Monitor(short_game(render_mode="rgb_array"))
    return sb3_module("atari_wrappers").AtariWrapper(env, action_repeat_probability=0.2)


def preprocessed():
    env = wrappers.AtariPreprocessing(short_game(), terminal_on_life_loss=True, scale_obs=True)
    return wrappers.RecordEpisodeStatistics(wrappers.FrameStack(env, 3))


def gray_first():
    env = wrappers.GrayScaleObservation(short_game("ale_py:Seaquest-v4"), keep_dim=True)
    return wrappers.TimeLimit(wrappers.ResizeObservation(env, (64, 48)), 50)


def only_gray():
    return wrappers.GrayScaleObservation(short_game("ale_py:ALE/Pong-v5"))


def rewarded():
    env = wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(short_game("ale_py:Alien-v0")))
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -1, 1))


def counted_last():
    env = wrappers.NormalizeReward(gymnasium.make("MountainCarContinuous-v0", max_episode_steps=30))
    return wrappers.RecordEpisodeStatistics(wrappers.ClipAction(env))


OLD_ATARI = [before_1_0, gymnasium_has_atari]
CHAINS = [
    pytest.param(
        functools.partial(atari, max_num_frames_per_episode=300), marks=OLD_ATARI, id="cleanrl"
    ),
    pytest.param(sb3, marks=gymnasium_has_atari),
    *(
        pytest.param(own, marks=OLD_ATARI)
        for own in (preprocessed, gray_first, only_gray, rewarded)
    ),
    cartpole,
    pytest.param(counted_last, marks=before_1_0),
    pytest.param(functools.partial(continuous, "Pendulum-v1"), marks=before_1_0, id="pendulum"),
]


@pytest.mark.parametrize("factory", CHAINS)
def test_a_pool_is_native_and_its_objects_are_true(factory):
    ours = paceline.vectorize([factory] * 2, require_native=True)
    theirs = gymnasium.vector.SyncVectorEnv([factory] * 2)
    steps = 210 if "Pendulum" in str(theirs.envs[0]) else 100
    assert play_both(ours, theirs, steps, close=False)
    assert any(all(map(is_native, layers(env))) for env in ours.envs)
    for env, reference in zip(ours.envs, theirs.envs, strict=True):
        assert_same(state_of(env), state_of(reference))
    copy = pickle.loads(pickle.dumps(ours))
    for _ in range(20):
        expected = theirs.step(actions := theirs.action_space.sample())
        assert_same(ours.step(actions), expected)
        assert_same(copy.step(actions), expected)


@pytest.mark.parametrize("factory", CHAINS[:-2])
def test_an_accelerated_env_has_the_same_data(factory):
    ours, theirs = (
        gymnasium.vector.SyncVectorEnv([make])
        for make in (lambda: paceline.accelerate(factory()), factory)
    )
    assert play_both(ours, theirs, 100, close=False)
    assert is_native(ours.envs[0].unwrapped)
    assert_same(state_of(ours.envs[0]), state_of(theirs.envs[0]))


@gymnasium_has_atari
def test_an_env_that_was_reset_before_it_is_accelerated_goes_on_from_there():
    ours, theirs = (short_game("ale_py:ALE/DemonAttack-v5").unwrapped for _ in range(2))
    for env in ours, theirs:
        env.reset(seed=4)
        env.reset()
    paceline.accelerate(ours)
    for action in [3, 1, 4] * 10:
        assert_same(ours.step(action), theirs.step(action))


@before_1_0
@gymnasium_has_atari
def test_a_video_recorder_is_native_between_its_videos(tmp_path, monkeypatch):
    videos = []

    class Recorder:
        """It keeps the frames that moviepy would be given."""

        def __init__(self, env, base_path, metadata, **_):
            self.env, self.frames = env, []
            videos.append((metadata, self.frames))

        def capture_frame(self):
            self.frames.append(self.env.render())

        def close(self):
            pass

    monkeypatch.setattr(wrappers.record_video.video_recorder, "VideoRecorder", Recorder)

    def factory():
        env = gymnasium.make(BREAKOUT, render_mode="rgb_array", max_episode_steps=21)
        env = wrappers.RecordVideo(env, tmp_path, lambda episode: episode % 4 == 0)
        return sb3_module("atari_wrappers").MaxAndSkipEnv(env)

    results, native_steps = [], 0
    for envs in paceline.vectorize([factory]), gymnasium.vector.SyncVectorEnv([factory]):
        steps = [envs.reset(seed=0)]
        for _ in range(56):
            steps.append(envs.step(np.array([1])))
            native_steps += is_native(envs.envs[0])
        results.append((steps, state_of(envs.envs[0]), videos[:]))
        videos.clear()
    assert_same(*results)
    assert len(results[0][2]) == 3 and native_steps > 5
