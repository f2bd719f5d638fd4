"""Our resizing and gray for known image wrappers that have to stay in Python."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from paceline import _core, _resize
from paceline._accelerate import code, old_wrappers, purity, trap
from paceline._accelerate.wrappers import GRAY, RESIZE, TRANSFORM_OBSERVATION, WARP_FRAME

Kernel = Callable[[Any, Any], Any]


def speed_up(layer: Any) -> None:
    """Give a wrapper a faster `observation`, if it is one of these."""
    name = code.identify(layer.__class__).name
    if name == TRANSFORM_OBSERVATION and hasattr(getattr(layer, "func", None), "__code__"):
        name = code.identify(layer.func).name
    if name in _KERNELS and type(layer) is layer.__class__:
        function = getattr(getattr(layer, "func", None), "__code__", None)
        kind: Any = layer.__class__
        layer.__class__ = _faster_class(kind, _KERNELS[name], function)


@functools.lru_cache(64)
def _faster_class(original: Any, kernel: Kernel, function: Any) -> type:
    watch = code.identify(original).watch

    @functools.wraps(original.observation)
    def observation(self: Any, image: Any) -> Any:
        is_known = function is None or getattr(self.func, "__code__", None) is function
        is_image = type(image) is np.ndarray and image.dtype == np.uint8
        result = kernel(self, image) if is_known and is_image and watch.is_unchanged() else None
        return original.observation(self, image) if result is None else result

    return trap.disguised_class(original, {"observation": observation})


def _resized(wrapper: Any, image: Any) -> Any:
    closure = purity.closure(wrapper.func)
    if closure["self"] is not wrapper or not _resize.is_opencvs(closure["cv2"].resize):
        return None
    small = _resize.resize_area(image, wrapper.cv2_shape)
    space = closure.get("new_observation_space")
    return small if small is None or space is None else small.reshape(space.shape)


def _resized_before_1_0(wrapper: Any, image: Any) -> Any:
    if not ("cv2" in sys.modules and _resize.is_opencvs(sys.modules["cv2"].resize)):
        return None
    small = _resize.resize_area(image, wrapper.shape[::-1])
    return small if small is None else small.reshape(wrapper.observation_space.shape)


def _gray(wrapper: Any, image: Any) -> Any:
    if image.shape[2:] != (3,):
        return None
    gray = _core.gymnasium_gray(np.ascontiguousarray(image))
    return gray[..., None] if "expand_dims" in wrapper.func.__code__.co_names else gray


def _warped(wrapper: Any, image: Any) -> Any:
    cv2 = sys.modules["cv2"]
    if not _resize.is_opencvs(cv2.resize):
        return None
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    small = _resize.resize_area(gray, (wrapper.width, wrapper.height))
    return None if small is None else small[:, :, None]


_KERNELS: dict[str | None, Kernel] = {
    RESIZE: _resized,
    GRAY: _gray,
    WARP_FRAME: _warped,
    f"gymnasium.wrappers.{old_wrappers.RESIZE}": _resized_before_1_0,
}
