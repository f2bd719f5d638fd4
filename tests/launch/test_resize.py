import cv2
import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from platform_kit import needs_x86_opencv

from paceline import _core, _resize

sides = st.integers(1, 256)


def picture(shape, seed):
    """Noise in which rows repeat, as they do on a screen."""
    random = np.random.default_rng(seed)
    noise = random.integers(0, 256, shape, np.uint8)
    return noise[np.sort(random.integers(0, shape[0], shape[0]))]


@needs_x86_opencv
@settings(max_examples=300, deadline=None, derandomize=True)
@given(sides, sides, st.sampled_from([(), (1,), (3,)]), sides, sides)
def test_the_kernel_equals_opencv_for_any_shapes(rows, columns, channels, height, width):
    image = picture((rows, columns, *channels), rows)
    expected = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(_core.resize_area(image, height, width), expected, strict=True)


@needs_x86_opencv
@pytest.mark.parametrize("size", [(84, 84), (64, 64), [96, 96], (84, 110), (40, 42)])
@pytest.mark.parametrize("channels", [(), (1,), (3,)])
def test_screens_are_resized_natively_also_when_cropped(size, channels):
    screen = picture((210, 160, *channels), 0)
    for image in (screen, screen[34:194], screen[::-1, 8:]):
        expected = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        np.testing.assert_array_equal(_resize.resize_area(image, size), expected, strict=True)


@needs_x86_opencv
@pytest.mark.parametrize("size", [(84, 84), (64, 64), (200, 250)])
def test_a_run_of_images_that_differ_in_single_pixels(size):
    random, image = np.random.default_rng(0), picture((210, 160, 3), 1)
    for row in random.permutation(210):
        image[row, random.integers(160)] ^= 0xFF
        expected = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        np.testing.assert_array_equal(_core.resize_area(image, *size[::-1]), expected)


def test_an_opencv_that_rounds_otherwise_keeps_the_work(monkeypatch):
    real = cv2.resize

    def in_doubles(image, size, interpolation):
        resized = real(image.astype(np.float64), size, interpolation=interpolation)
        return np.rint(resized).astype(np.uint8)

    monkeypatch.setattr(cv2, "resize", in_doubles)
    _resize._is_equal_and_faster.cache_clear()
    assert _resize.resize_area(picture((210, 160), 0), (84, 84)) is None
    _resize._is_equal_and_faster.cache_clear()


@pytest.mark.parametrize(
    ("image", "size"),
    [
        (np.zeros((210, 160), np.float32), (84, 84)),
        (np.zeros((210, 160, 4), np.uint8), (84, 84)),
        (np.zeros((0, 160), np.uint8), (84, 84)),
        (np.zeros(160, np.uint8), (84, 84)),
        (np.zeros((210, 160), np.uint8), (0, 0)),
        (np.zeros((210, 160), np.uint8), (84.0, 84)),
        (np.zeros((210, 160), np.uint8), None),
    ],
)
def test_other_calls_are_left_to_opencv(image, size):
    assert _resize.resize_area(image, size) is None


def test_gray_equals_opencvs():
    image = picture((210, 160, 3), 0)
    expected = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    np.testing.assert_array_equal(_resize.rgb_to_gray(image), expected, strict=True)
    assert _resize.rgb_to_gray(image.astype(np.float32)) is None


def test_gray_equals_gymnasiums():
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(0, 255, (700, 301, 3), np.uint8)
    image = picture((700, 301, 3), 0)
    image[0, :256] = np.arange(256)[:, None]  # Rounding decides the gray of a gray.
    expected = gymnasium.wrappers.GrayscaleObservation(env).observation(image)
    np.testing.assert_array_equal(_core.gymnasium_gray(image), expected, strict=True)
