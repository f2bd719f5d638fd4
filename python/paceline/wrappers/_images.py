"""Reading from a space how its images are laid out, and converting them."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary
from numpy.typing import NDArray

from paceline import _core
from paceline._vector import arguments
from paceline._vector.memory import check_fits
from paceline._vector.outputs import Outputs, kernel_input
from paceline.spaces._batching import as_rows
from paceline.wrappers._flat import bounds

_CHANNELS = (1, 3, 4)
_MAX_SIDE = 16384


class ImageFormat:
    """Turns batches of a space's images into channel-first RGB of one size."""

    def __init__(
        self,
        space: Space[Any],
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
        self._key = _image_key(space, key)
        self._leaf = self.pick(space)
        self.channels_first, self._source = _layout(self._leaf, channels_first)
        self._range = _value_range(self._leaf, value_range)
        self._size = (height, width)
        self._outputs = Outputs(rows, (3, height, width), np.uint8)
        self.space = Dict(image=Box(0, 255, (3, height, width), np.uint8))

    def settings(self) -> dict[str, Any]:
        """The arguments besides the space and the rows that give this format."""
        own = self._size, self._key, self.channels_first, self._range
        return dict(zip(("size", "key", "channels_first", "value_range"), own, strict=True))

    def pick(self, observation: Any) -> Any:
        return observation if self._key is None else observation[self._key]

    def convert(self, images: Any) -> NDArray[np.uint8]:
        pixels = kernel_input(as_rows(self._leaf, images), (np.uint8, np.float32))
        out = self._outputs.empty(len(pixels))
        _core.resize_images(pixels, self._source, self.channels_first, self._range, self._size, out)
        return out


def _is_image(space: Space[Any]) -> bool:
    if not isinstance(space, (Box, MultiBinary)):
        return False
    shape = space.shape
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS))


def _image_key(space: Space[Any], key: str | None) -> str | None:
    if not isinstance(space, Dict):
        if key is not None:
            raise ValueError(f"key={key!r} needs a Dict observation, got {space}")
        return None
    if key is not None:
        return arguments.choice("key", key, list(space.spaces))
    images = [name for name, sub in space.spaces.items() if _is_image(sub)]
    if "image" not in images and len(images) != 1:
        raise ValueError(f"pass key= to say which part of {space} is the image")
    return "image" if "image" in images else images[0]


def _layout(space: Any, channels_first: bool | None) -> tuple[bool, tuple[int, int, int]]:
    """Whether channels come first, and the height, width and channels."""
    if _is_image(space):
        shape = space.shape
        if len(shape) == 2:
            return False, (shape[0], shape[1], 1)
        first = shape[2] not in _CHANNELS if channels_first is None else bool(channels_first)
        source = (shape[1], shape[2], shape[0]) if first else shape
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
