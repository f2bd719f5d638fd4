"""Resizing against OpenCV, and rendering against ale-py."""

import gymnasium
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from platform_kit import needs_x86_opencv

import paceline

cv2 = pytest.importorskip("cv2")
gymnasium.register_envs(pytest.importorskip("ale_py"))


@needs_x86_opencv
@settings(max_examples=60)
@given(
    game=st.sampled_from(["Centipede", "AirRaid", "Carnival", "Pooyan", "JourneyEscape"]),
    size=st.tuples(st.integers(1, 330), st.integers(1, 270)),
    gray=st.booleans(),
)
@example(game="Centipede", size=(80, 105), gray=True)
@example(game="Centipede", size=(80, 105), gray=False)
@example(game="Centipede", size=(40, 42), gray=True)
@example(game="Centipede", size=(160, 70), gray=True)
@example(game="Centipede", size=(320, 420), gray=False)
@example(game="Centipede", size=(1, 1), gray=True)
def test_any_size_equals_opencv(game, size, gray):
    common = {"frameskip": 9, "obs_type": "grayscale" if gray else "rgb"}
    whole = paceline.make_vec(f"ALE/{game}-v5", preprocessing="none", **common)
    resized = paceline.make_vec(
        f"ALE/{game}-v5",
        preprocessing="gymnasium",
        **{"noop_max": 0, "frame_skip": 1, "stack_size": None, **common},
        **{"screen_size": size, "grayscale_obs": gray},
    )
    whole.reset(seed=0), resized.reset(seed=0)
    for action in [1, 3, 1, 4, 2, 1]:
        expected = cv2.resize(whole.step([action])[0][0], size, interpolation=cv2.INTER_AREA)
        np.testing.assert_array_equal(resized.step([action])[0][0], expected)


@pytest.mark.parametrize("game", ["Seaquest", "AirRaid", "JourneyEscape"])
def test_render_shows_the_screen_even_when_only_ram_is_observed(game):
    kwargs = {"obs_type": "ram", "render_mode": "rgb_array"}
    ours = paceline.make_vec(f"ALE/{game}-v5", preprocessing="none", **kwargs)
    theirs = gymnasium.make(f"ALE/{game}-v5", **kwargs)
    ours.reset(seed=2), theirs.reset(seed=2)
    for step in range(60):
        if step % 7 == 0:
            np.testing.assert_array_equal(ours.render()[0], theirs.render())
        ours.step([step % 5]), theirs.step(step % 5)
