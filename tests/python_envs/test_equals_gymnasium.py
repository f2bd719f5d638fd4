import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from platform_kit import START_METHODS
from python_envs.samples import (
    BACKENDS,
    INFO_VALUES,
    MODES,
    Sampler,
    Word,
    assert_same,
    build,
    play,
)

import paceline

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
dtypes = st.sampled_from([np.float32, np.float64, np.float16, np.uint8, np.int32, np.int64])
leaves = st.one_of(
    st.builds(lambda shape, dtype: spaces.Box(0, 100, shape, dtype), shapes, dtypes),
    st.builds(
        lambda n, start: spaces.Discrete(n, start=start), st.integers(1, 5), st.integers(-2, 2)
    ),
    st.sampled_from(
        [
            spaces.MultiDiscrete([2, 3]),
            spaces.MultiDiscrete([[2, 3], [4, 5]], dtype=np.int32),
            spaces.MultiBinary(3),
            spaces.MultiBinary([2, 2]),
            spaces.Text(4),
            spaces.Sequence(spaces.Discrete(3)),
            spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
            spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
            spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
            Word(),
        ]
    ),
)
any_space = st.recursive(
    leaves,
    lambda parts: st.one_of(
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple),
        st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(spaces.Dict),
    ),
    max_leaves=4,
)


@settings(max_examples=40)
@given(
    observation_space=any_space,
    action_space=any_space,
    keys=st.lists(st.sampled_from(list(INFO_VALUES)), unique=True),
    longest=st.integers(1, 5),
    count=st.integers(1, 5),
    mode=st.sampled_from(MODES),
    seed=st.integers(0, 2**70),
)
def test_any_env_gives_what_gymnasium_gives(
    backend, observation_space, action_space, keys, longest, count, mode, seed
):
    factories = [functools.partial(Sampler, observation_space, action_space, keys, longest)] * count
    theirs = gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode)
    rng = np.random.default_rng(seed)
    with build(backend, factories, autoreset_mode=mode) as ours:
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space
        theirs.action_space.seed(seed % 1000)
        # Comparing at the end shows that no later call changed an earlier result.
        pairs = [(ours.reset(seed=seed), theirs.reset(seed=seed))]
        for _ in range(10):
            actions = theirs.action_space.sample()
            pairs.append((ours.step(actions), theirs.step(actions)))
            mask = rng.random(count) < 0.15
            if mode == "Disabled":
                mask |= pairs[-1][1][2] | pairs[-1][1][3]
            if mask.any():
                seeds = [int(s) or None for s in rng.integers(3, size=count)]
                pair = (
                    e.reset(seed=seeds, options={"reset_mask": mask, "x": 1})
                    for e in (ours, theirs)
                )
                pairs.append(tuple(pair))
    for mine, reference in pairs:
        assert_same(mine, reference)


def preprocessed_pong():
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    env = gymnasium.make("ALE/Pong-v5", frameskip=1, max_episode_steps=120)
    return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), 4)


REAL = {
    "FrozenLake-v1": None,
    "Blackjack-v1": None,
    "CartPole-v1": None,
    "Pendulum-v1": None,
    "LunarLander-v3": "Box2D",
    "Hopper-v5": "mujoco",
    "pong": "ale_py",
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", REAL)
def test_real_envs_give_what_gymnasium_gives(name, mode):
    pytest.importorskip(REAL[name] or "gymnasium")
    factory = functools.partial(gymnasium.make, name, max_episode_steps=25)
    factories = [preprocessed_pong] * 2 if name == "pong" else [factory] * 3

    def run(envs):
        results = [envs.reset(seed=3), *play(envs, 60)]
        envs.close()
        return results

    expected = run(gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode))
    for backend in ["processes"] if name == "pong" else BACKENDS:
        results = run(build(backend, factories, autoreset_mode=mode))
        if name == "FrozenLake-v1":
            # Gymnasium rounds a step's probability to 0 when an earlier env's reset reported 1.
            for (*_, info), (*_, reference) in zip(results, expected, strict=True):
                if "prob" in info:
                    assert info["prob"][info["_prob"]].all()
                    info["prob"] = info["prob"].astype(reference["prob"].dtype)
        assert_same(results, expected)


@pytest.mark.parametrize("context", START_METHODS)
def test_closures_and_local_classes_work_under_every_start_method(context):
    class Local(gymnasium.Wrapper):
        def step(self, action):
            *rest, info = self.env.step(action)
            return *rest, {**info, "class": Local}

    factories = [lambda g=g: Local(gymnasium.make("Pendulum-v1", g=g)) for g in (1.0, 5.0, 9.0)]
    theirs = gymnasium.vector.SyncVectorEnv(factories)
    with paceline.AsyncVectorEnv(factories, context=context, num_workers=2) as ours:
        assert_same(ours.reset(seed=1), theirs.reset(seed=1))
        assert_same(play(ours, 5), play(theirs, 5))


def test_gymnasiums_vector_wrappers_work_on_top(backend):
    def run(envs):
        wrappers = gymnasium.wrappers.vector
        envs = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs))
        envs = wrappers.ClipReward(wrappers.NormalizeReward(envs), -2, 2)
        results = [envs.reset(seed=0), *play(envs, 60)]
        envs.close()
        return results

    factories = [lambda: gymnasium.make("CartPole-v1")] * 3
    assert_same(run(build(backend, factories)), run(gymnasium.vector.SyncVectorEnv(factories)))
