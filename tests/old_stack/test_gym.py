"""The envs of OpenAI's gym keep gym's data and conventions."""

import importlib.metadata

import pytest
from comparison import assert_same
from old_stack_kit import is_native, state_of

import paceline
from paceline._versions import old_gym, release

pytestmark = [pytest.mark.every_stack, pytest.mark.filterwarnings("error:paceline does not know")]
if old_gym.installed() is None:
    pytest.skip("this stack has no gym", allow_module_level=True)

import gym  # noqa: E402
from gym import wrappers  # noqa: E402

FOUR_VALUES = old_gym.has_four_value_step()
gym_has_atari = pytest.mark.skipif(
    (release(importlib.metadata.version("ale-py")) < (0, 8)) != FOUR_VALUES,
    reason="this ale-py is for another gym",
)


class Dice(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(6)

    def reset(self, *, seed=None, **_):
        super().reset(seed=seed)
        return 0 if FOUR_VALUES else (0, {})

    def step(self, action):
        face = int(self.np_random.integers(6))
        return face, 1.0, *[face == action] * (1 if FOUR_VALUES else 2), {}


gym.register("Dice-v0", entry_point=Dice)


def bare():
    return gym.make("Breakout-v0").unwrapped


def limited():
    return wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(gym.make("ALE/Breakout-v5"), 130))


def preprocessed():
    env = wrappers.TimeLimit(gym.make("BreakoutNoFrameskip-v4"), 560)
    return wrappers.RecordEpisodeStatistics(wrappers.AtariPreprocessing(env, scale_obs=True))


def small():
    env = wrappers.GrayScaleObservation(gym.make("Breakout-v4"), keep_dim=True)
    return wrappers.ResizeObservation(env, 64)


def play(env):
    """Two episodes. In the first the ball is lost five times, and in the second never served."""
    results = [env.seed(2), env.reset()] if FOUR_VALUES else [env.reset(seed=2)]
    for _ in range(400):
        results.append(env.step(1))
        if any(results[-1][2:-1]):
            break
    assert any(results[-1][2:-1])
    return [*results, env.reset(), *(env.step(0) for _ in range(145))]


@gym_has_atari
@pytest.mark.parametrize("factory", [bare, limited, preprocessed, small])
def test_an_accelerated_env_is_native_with_gyms_data(factory):
    # Gym 0.23's AtariPreprocessing holds the emulator, which must be ours from the start.
    pool = paceline.vectorize([factory]) if factory is preprocessed else None
    ours, theirs = pool.envs[0] if pool else paceline.accelerate(factory()), factory()
    assert_same(play(ours), play(theirs))
    for env in ours, theirs:
        env.reset()
        for _ in range(30):
            env.step(2)
    assert is_native(ours) and is_native(ours.unwrapped)
    assert_same(state_of(ours), state_of(theirs))


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("env_id", ["Dice-v0", pytest.param("Pong-v4", marks=gym_has_atari)])
def test_vectorize_gives_gyms_pool(env_id, mode):
    calls = []

    def factory():
        calls.append(None)
        return wrappers.TimeLimit(gym.make(env_id), 9)

    kind = gym.vector.SyncVectorEnv if mode == "sync" else gym.vector.AsyncVectorEnv
    results = []
    for make in lambda fns: paceline.vectorize(fns, mode), kind:
        calls.clear()
        envs = make([factory] * 2)
        steps = [envs.reset(seed=1), *(envs.step([0, 1]) for _ in range(12))]
        results.append((type(envs), len(calls), steps))
        envs.close()
    assert_same(*results)


def test_an_option_that_gyms_pool_lacks_is_refused():
    with pytest.raises(TypeError, match="gym's envs has no keyword 'batch_size'"):
        paceline.vectorize([lambda: gym.make("Dice-v0")] * 2, batch_size=1)
