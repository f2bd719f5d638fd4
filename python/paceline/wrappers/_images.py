"""Reading from a space how its images are laid out, and converting them."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline import _core
from paceline._vector import arguments
from paceline._vector.memory import check_fits
from paceline._vector.outputs import Outputs, kernel_input
from paceline.spaces._batching import as_rows
from paceline.wrappers._flat import bounds
from paceline.wrappers._frame_stack import stack_depth

_ARRAYS = (Box, MultiBinary)
_CHANNELS = (1, 3, 4)
_MAX_SIDE = 16384


class ImageFormat:
    """Turns batches of a space's images into channel-first RGB of one size."""

    #: Whether each image is the newest frame of a stack.
    _stacked = False

    def __init__(
        self,
        env: Any,
        rows: int,
        size: Any,
        key: str | None = None,
        channels_first: bool | None = None,
        value_range: tuple[float, float] | None = None,
    ):
        sides = (size, size) if np.ndim(size) == 0 else size
        if len(sides) != 2:
            raise ValueError(f"size must be a height and a width, got {size!r}")
        height, width = (arguments.integer("a side of size", n, 1, _MAX_SIDE) for n in sides)
        check_fits(rows, 8 * 3 * height * width)
        space = (
            env.single_observation_space if isinstance(env, VectorEnv) else env.observation_space
        )
        self._key = _image_key(space, key)
        self._leaf = self.pick(space)
        self._stacked = channels_first is None and _is_stack(env, self._leaf)
        shape = self._leaf.shape[self._stacked :] if isinstance(self._leaf, _ARRAYS) else ()
        self.channels_first, self._source = _layout(self._leaf, shape, channels_first)
        self._range = _value_range(self._leaf, value_range)
        self._size = (height, width)
        self._outputs = Outputs(rows, (3, height, width), np.uint8)
        self.space = Dict(image=Box(0, 255, (3, height, width), np.uint8))

    def settings(self) -> dict[str, Any]:
        """The arguments besides the env and the rows that give this format."""
        own = self._size, self._key, None if self._stacked else self.channels_first, self._range
        return dict(zip(("size", "key", "channels_first", "value_range"), own, strict=True))

    def pick(self, observation: Any) -> Any:
        return observation if self._key is None else observation[self._key]

    def convert(self, images: Any) -> NDArray[np.uint8]:
        images = as_rows(self._leaf, images)
        pixels = kernel_input(images[:, -1] if self._stacked else images, (np.uint8, np.float32))
        out = self._outputs.empty(len(pixels))
        _core.resize_images(pixels, self._source, self.channels_first, self._range, self._size, out)
        return out


def _is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS))


def _is_stack(env: Any, leaf: Space[Any]) -> bool:
    """Whether the first axis counts frames. Its shape alone could be that of colours."""
    shape = leaf.shape or ()
    depth = stack_depth(env) if len(shape) > 2 else 0
    if depth > 1 and len(shape) == 3 and shape[0] != depth == shape[2]:
        raise ValueError(
            f"the last axis of {shape} may hold a stack's {depth} frames. Put ImageObservation "
            "inside the stack, or pass channels_first=False if it holds colours."
        )
    return depth > 0 and shape[0] == depth


def _image_key(space: Space[Any], key: str | None) -> str | None:
    if not isinstance(space, Dict):
        if key is not None:
            raise ValueError(f"key={key!r} needs a Dict observation, got {space}")
        return None
    if key is not None:
        return arguments.choice("key", key, list(space.spaces))
    arrays = {name: sub.shape for name, sub in space.spaces.items() if isinstance(sub, _ARRAYS)}
    images = [name for name, shape in arrays.items() if _is_image(shape)]
    if "image" not in images and len(images) != 1:
        raise ValueError(f"pass key= to say which part of {space} is the image")
    return "image" if "image" in images else images[0]


def _layout(
    space: Space[Any], shape: tuple[int, ...], channels_first: bool | None
) -> tuple[bool, tuple[int, int, int]]:
    """Whether channels come first in an image of `shape`, and its height, width and channels."""
    if _is_image(shape):
        if len(shape) == 2:
            return False, (shape[0], shape[1], 1)
        first = shape[2] not in _CHANNELS if channels_first is None else bool(channels_first)
        source = (shape[1], shape[2], shape[0]) if first else (shape[0], shape[1], shape[2])
        if source[2] in _CHANNELS:
            return first, source
    raise ValueError(
        f"an image is a Box of shape (H, W), (H, W, C) or (C, H, W) with C of 1, 3 or 4, "
        f"got {space} with channels_first={channels_first}"
    )


def _value_range(space: Any, given: tuple[float, float] | None) -> tuple[float, float]:
    if given is None:
        low, high = bounds(space)
        black, white = float(np.min(low)), float(np.max(high))
        if isinstance(space, Box) and np.dtype(space.dtype).kind in "iu":
            black, white = (0, 255) if black >= 0 and white <= 255 else (black, white)
    else:
        black, white = given
    if not 0 < white - black < float(np.finfo(np.float32).max):
        raise ValueError(
            f"black would be {black} and white {white}; pass value_range=(black, white) with "
            "finite values, the smaller first"
        )
    return black, white
