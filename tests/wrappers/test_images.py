import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from wrapper_kit import Dice, dice, gymnasium_sync

import paceline
from paceline import wrappers
from paceline.wrappers import ContinuousObservation, ImageObservation, OneHotAction

sides = st.integers(5, 40)
ranges = [(0, 255, np.uint8), (0, 1, np.float32), (-1, 1, np.float64), (0, 1023, np.uint16)]


@settings(max_examples=80)
@given(
    st.tuples(sides, sides),
    st.tuples(st.integers(1, 50), st.integers(1, 50)),
    st.sampled_from([None, 1, 3, 4]),
    st.booleans(),
    st.sampled_from(ranges),
)
def test_images_are_resized_as_opencv_does_it(source, size, channels, first, values):
    cv2 = pytest.importorskip("cv2")
    low, high, dtype = values
    shape = source if channels is None else (channels, *source) if first else (*source, channels)
    inner = dice(gymnasium_sync, "NextStep", 2, Box(low, high, shape, dtype))
    raw, _ = inner.reset(seed=0)
    envs = ImageObservation(inner, size)
    obs, _ = envs.reset(seed=0)
    assert envs.single_observation_space == Dict(image=Box(0, 255, (3, *size), np.uint8))
    assert obs in envs.observation_space
    for ours, image in zip(obs["image"], raw, strict=True):
        planes = [image] if channels is None else image if first else np.moveaxis(image, 2, 0)
        for index, plane in enumerate(ours):
            scaled = (planes[index % len(planes)].astype(float) - low) * 255 / (high - low)
            exact = cv2.resize(scaled, size[::-1], interpolation=cv2.INTER_LINEAR)
            assert np.abs(plane - exact).max() <= 0.501


def test_an_image_of_the_right_size_is_unchanged():
    inner = dice(gymnasium_sync, "NextStep", 48, Box(0, 255, (64, 64, 3), np.uint8))
    expected = inner.reset(seed=0)[0].transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(ImageObservation(inner).reset(seed=0)[0]["image"], expected)


def stacked(shape, depth):
    return gymnasium.wrappers.FrameStackObservation(Dice(Box(0, 255, shape, np.uint8)), depth)


STACKS = {
    "ours": lambda shape, depth: wrappers.ClipReward(
        wrappers.FrameStackObservation(
            paceline.SyncVectorEnv([lambda: stacked(shape, 1).env]), depth
        ),
        0,
    ),
    "in each env": lambda *form: paceline.SyncVectorEnv([lambda: stacked(*form)]),
    "in workers": lambda *form: paceline.AsyncVectorEnv([lambda: stacked(*form)], threads=True),
    "gymnasium": lambda *form: gymnasium.vector.SyncVectorEnv([lambda: stacked(*form)]),
}


@pytest.mark.parametrize("make", STACKS.values(), ids=STACKS)
@pytest.mark.parametrize(("shape", "depth"), [((8, 8), 3), ((8, 8), 4), ((8, 8, 3), 2)])
def test_the_image_of_a_stack_is_its_newest_frame(make, shape, depth):
    plain, envs = make(shape, depth), ImageObservation(make(shape, depth), 8)
    plain.reset(seed=1), envs.reset(seed=1)
    for _ in range(4):
        newest = np.moveaxis(np.atleast_3d(plain.step([0])[0][0, -1]), 2, 0)
        assert (envs.step([0])[0]["image"][0] == newest).all()
    plain.close(), envs.close()


def test_ataris_own_stack_is_found_in_a_pool_a_single_env_and_a_pickle():
    pytest.importorskip("ale_py")
    options = {"id": "ALE/Pong-v5", "preprocessing": "ale"}
    plain, single = paceline.make_vec(**options), ImageObservation(paceline.make(**options), 84)
    pool = pickle.loads(pickle.dumps(ImageObservation(paceline.make_vec(**options), 84)))
    plain.reset(seed=0), single.reset(seed=0), pool.reset(seed=0)
    for _ in range(20):
        stack = plain.step([2])[0][0]
        assert (pool.step([2])[0]["image"] == stack[-1]).all()
        assert (single.step(2)[0]["image"] == stack[-1]).all()
    assert (stack[-1] != stack[-2]).any()


def test_a_stack_on_the_axis_of_colours_is_refused():
    space = Box(0, 255, (8, 8, 4), np.uint8)
    env = gymnasium.wrappers.TransformObservation(stacked((8, 8), 4), np.transpose, space)
    with pytest.raises(ValueError, match="stack's 4 frames"):
        ImageObservation(env)


def test_the_image_in_a_dict_is_found_or_named():
    image = Box(0, 255, (6, 6), np.uint8)
    env = Dice(Dict(front=image, back=image, speed=Box(0, 1)))
    with pytest.raises(ValueError, match="pass key="):
        ImageObservation(env)
    raw, _ = env.reset(seed=0)
    assert (ImageObservation(env, 6, key="back").reset(seed=0)[0]["image"] == raw["back"]).all()
    env = Dice(Dict(front=image, speed=Box(0, 1)))
    assert (
        ImageObservation(env, 6).reset(seed=0)[0]["image"] == env.reset(seed=0)[0]["front"]
    ).all()


def test_an_unbounded_image_needs_a_range_and_is_clipped_to_it():
    env = Dice(Box(-np.inf, np.inf, (9, 9)))
    with pytest.raises(ValueError, match="pass value_range"):
        ImageObservation(env)
    image = ImageObservation(env, 9, value_range=(0, 1)).reset(seed=0)[0]["image"]
    assert (image == np.rint(env.reset(seed=0)[0].clip(0, 1) * 255)).all()


def test_spaces_of_the_wrong_kind_are_refused():
    for shape in [(4,), (5, 5, 5), (2, 8, 8, 3)]:
        with pytest.raises(ValueError, match="an image is a Box of shape"):
            ImageObservation(Dice(Box(0, 1, shape)))
    with pytest.raises(TypeError, match="needs a Discrete action space"):
        OneHotAction(dice(gymnasium_sync, "NextStep", 1, None, Box(0, 1)))


def test_one_hot_actions_are_decoded_by_their_largest_entry():
    envs = OneHotAction(dice(gymnasium_sync, "NextStep", 2, None, Discrete(3, start=5)))
    assert envs.single_action_space == Box(-1, 1, (3,), np.float32)
    envs.reset(seed=0)
    scores = np.array([[-1, -0.5, -0.75], [0.25, 0, 1]])
    info = envs.step(scores)[-1]
    assert info["salt"].tolist() == [2, 3]  # One more than the index of the action taken.
    assert info["action"].tolist() == scores.tolist()


def test_a_discrete_observation_becomes_a_range():
    envs = ContinuousObservation(dice(gymnasium_sync, "NextStep", 2, Discrete(5)))
    assert envs.single_observation_space == Box(0, 4, (), np.float32)
