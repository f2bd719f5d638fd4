"""Each wrapper around a vector env equals a single-env wrapper inside each env."""

import functools
from collections import deque

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as reference
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, OneOf, Text, Tuple
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st
from wrapper_kit import (
    MODES,
    assert_same,
    assert_same_play,
    boxes,
    dice,
    gymnasium_sync,
    nested_spaces,
    paceline_sync,
    play,
)

from paceline import wrappers

seeds = st.integers(0, 2**20)
counts = st.integers(1, 4)
backends = st.sampled_from([gymnasium_sync, paceline_sync])
quick = settings(max_examples=12)
pytestmark = pytest.mark.parametrize("mode", MODES)


def compare(outside, inside, backend, mode, count, seed, *spaces, **options):
    ours = outside(dice(backend, mode, count, *spaces))
    assert_same_play(
        ours, dice(gymnasium_sync, mode, count, *spaces, inside=inside), seed, **options
    )


@quick
@given(backends, counts, seeds, nested_spaces, st.integers(1, 4), st.integers(0, 2), st.booleans())
def test_frame_stack(mode, backend, count, seed, space, size, padding, copy):
    space.seed(seed)
    options = {"stack_size": size, "padding_type": ["reset", "zero", space.sample()][padding]}
    outside = functools.partial(wrappers.FrameStackObservation, copy=copy, **options)
    inside = functools.partial(reference.FrameStackObservation, **options)
    compare(outside, inside, backend, mode, count, seed, space, steps=20)


class PastActions(gymnasium.Wrapper):
    def __init__(self, env, size, default):
        super().__init__(reference.FrameStackObservation(env, size))
        self.size, self.default = size, default
        self.nested = isinstance(env.observation_space, Dict)
        stacked = self.env.observation_space
        parts = stacked.spaces if self.nested else {"observation": stacked}
        self.observation_space = Dict(
            {**parts, "past_actions": batch_space(env.action_space, size)}
        )

    def add(self, obs):
        out = create_empty_array(self.action_space, self.size)
        past = concatenate(self.action_space, self.past, out)
        return {**(obs if self.nested else {"observation": obs}), "past_actions": past}

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        self.past = deque([self.default] * self.size, self.size)
        return self.add(obs), info

    def step(self, action):
        obs, *rest = self.env.step(action)
        self.past.append(action)
        return self.add(obs), *rest


@quick
@given(backends, counts, seeds, nested_spaces, nested_spaces, st.integers(1, 3), st.booleans())
def test_past_actions(mode, backend, count, seed, space, action_space, size, copy):
    action_space.seed(seed)
    default = action_space.sample()
    options = {"stack_size": size, "past_actions": True, "default_action": default, "copy": copy}
    outside = functools.partial(wrappers.FrameStackObservation, **options)
    inside = functools.partial(PastActions, size=size, default=default)
    compare(outside, inside, backend, mode, count, seed, space, action_space)


@quick
@given(backends, counts, seeds, nested_spaces, nested_spaces, st.integers(1, 5))
def test_time_limit(mode, backend, count, seed, space, action_space, limit):
    outside = functools.partial(wrappers.TimeLimit, max_episode_steps=limit)
    inside = functools.partial(reference.TimeLimit, max_episode_steps=limit)
    compare(outside, inside, backend, mode, count, seed, space, action_space)


@quick
@given(backends, counts, seeds, st.permutations(range(5)))
def test_wrappers_stack_in_any_order(mode, backend, count, seed, order):
    def chain(module, env):
        layers = [
            lambda env: module.TimeLimit(env, 4),
            lambda env: module.TimeLimit(env, 3),
            lambda env: module.FrameStackObservation(env, 2),
            lambda env: module.ClipReward(env, 0.5, 1),
            module.FlattenObservation,
        ]
        return functools.reduce(lambda env, index: layers[index](env), order, env)

    outside, inside = (functools.partial(chain, module) for module in (wrappers, reference))
    compare(outside, inside, backend, mode, count, seed)


@quick
@given(backends, counts, seeds, st.sampled_from([(-1, 1), (None, 0.5), (0.5, None), (-3, -1)]))
def test_clip_reward(mode, backend, count, seed, limits):
    outside, inside = (lambda env, m=m: m.ClipReward(env, *limits) for m in (wrappers, reference))
    compare(outside, inside, backend, mode, count, seed)


@quick
@given(backends, counts, seeds, nested_spaces)
def test_flatten_observation(mode, backend, count, seed, space):
    outside, inside = wrappers.FlattenObservation, reference.FlattenObservation
    compare(outside, inside, backend, mode, count, seed, space)


def test_flatten_and_time_limit_take_spaces_that_do_not_batch_to_arrays(mode):
    space = Tuple([Text(4), OneOf([Discrete(2), Box(0, 1, (3,))]), MultiBinary(2)])
    outside, inside = (
        lambda env, m=m: m.FlattenObservation(m.TimeLimit(env, 2)) for m in (wrappers, reference)
    )
    compare(outside, inside, gymnasium_sync, mode, 3, 0, space)


@quick
@given(backends, counts, seeds, nested_spaces)
def test_flatten_action(mode, backend, count, seed, space):
    ours = wrappers.FlattenAction(dice(backend, mode, count, None, space))
    assert ours.action_space == batch_space(gymnasium.spaces.flatten_space(space), count)
    step, batched = ours.step, batch_space(space, count)
    ours.step = lambda actions: step(
        [
            gymnasium.spaces.flatten(space, a)
            for a in gymnasium.vector.utils.iterate(batched, actions)
        ]
    )
    theirs = dice(gymnasium_sync, mode, count, None, space)
    for a, b in zip(play(ours, seed, action_space=space), play(theirs, seed), strict=True):
        assert_same(a[2], b[2])


def as_floats(value):
    if isinstance(value, dict):
        return {key: as_floats(part) for key, part in value.items()}
    return tuple(map(as_floats, value)) if isinstance(value, tuple) else np.float32(value)


@quick
@given(backends, counts, seeds, nested_spaces)
def test_continuous_observation(mode, backend, count, seed, space):
    ours = wrappers.ContinuousObservation(dice(backend, mode, count, space))
    floats = ours.single_observation_space

    def inside(env):
        return reference.TransformObservation(env, as_floats, floats)

    assert_same_play(ours, dice(gymnasium_sync, mode, count, space, inside=inside), seed)
    assert ours.reset()[0] in ours.observation_space


@quick
@given(backends, seeds, boxes)
def test_normalize_observation_of_one_env(mode, backend, seed, space):
    def inside(env):
        env = reference.NormalizeObservation(env)
        env.obs_rms = reference.utils.RunningMeanStd(shape=space.shape)  # float64, as ours is.
        return env

    compare(wrappers.NormalizeObservation, inside, backend, mode, 1, seed, space, rtol=1e-5)


@quick
@given(backends, counts, seeds)
def test_record_episode_statistics(mode, backend, count, seed):
    ours = wrappers.RecordEpisodeStatistics(dice(backend, mode, count), buffer_length=3)
    theirs = dice(gymnasium_sync, mode, count, inside=reference.RecordEpisodeStatistics)
    returns = []
    for (*_, a), (*_, b) in zip(play(ours, seed), play(theirs, seed), strict=True):
        expected = b[-1].get("final_info", b[-1])
        assert ("episode" in a[-1]) == ("episode" in expected)
        if "episode" in expected:
            assert_same(a[-1]["_episode"], expected["_episode"])
            assert_same({**a[-1]["episode"], "t": 0}, {**expected["episode"], "t": 0})
            returns += expected["episode"]["r"][expected["_episode"]].tolist()
    assert (ours.episode_count, list(ours.return_queue)) == (len(returns), returns[-3:])


@quick
@given(backends, counts, seeds, st.sampled_from([(5, 7), (5, 7, 3), (4, 6, 5)]))
def test_the_world_model_wrappers_equal_their_single_env_forms(mode, backend, count, seed, shape):
    def chain(env):
        return wrappers.DiscountInfo(wrappers.OneHotAction(wrappers.ImageObservation(env, (4, 9))))

    spaces = Box(0, 255, shape, np.uint8), Discrete(4, start=2)
    ours = chain(dice(backend, mode, count, *spaces))
    theirs = dice(gymnasium_sync, mode, count, *spaces, inside=chain)
    for (kind, actions, a), (*_, b) in zip(play(ours, seed), play(theirs, seed), strict=True):
        if "final_info" in b[-1]:
            # The top level describes the step as well, where the single form shows the reset.
            assert_same(a[-1]["action"], actions)
            for key in ("action", "_action", "discount"):
                a[-1].pop(key), b[-1].pop(key, None)
        elif kind == "step":
            assert_same(a[-1]["discount"], np.float32(~a[2]))
        assert_same(a, b)
