"""Moving nested values between numpy, torch and JAX."""

import copy
import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Converter = Callable[[NDArray[Any]], Any]

#: Up to this many bytes, starting a transfer to a device costs more than copying the array.
_SMALL = 1 << 16


def map_values(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply `function` inside dicts, tuples, lists and object arrays, such as `final_obs`."""
    if isinstance(tree, np.ndarray):
        if tree.dtype != object:
            return function(tree)
        out = np.empty_like(tree)
        for index, item in enumerate(tree.ravel().tolist()):
            if item is not None:
                out[np.unravel_index(index, tree.shape)] = map_values(function, item)
        return out
    if isinstance(tree, dict):
        return {key: map_values(function, value) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [map_values(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, Mapping):
        return map_values(function, dict(tree))
    return function(tree)


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_jax(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def _leaf_to_numpy(value: Any) -> Any:
    if is_tensor(value):
        if value.dtype == sys.modules["torch"].bfloat16:  # numpy has no such dtype.
            value = value.float()
        return value.detach().cpu().numpy(force=True)
    if _is_jax(value):
        return np.asarray(value, np.float32 if value.dtype.name == "bfloat16" else None)
    return value


def to_numpy(tree: Any) -> Any:
    """`tree` with numpy arrays for its torch and JAX arrays. On the CPU they share memory."""
    if type(tree) is np.ndarray and tree.dtype != object:
        return tree
    return map_values(_leaf_to_numpy, tree)


def host_array(value: Any) -> NDArray[Any]:
    """As `numpy.asarray`, and also for tensors that are off the CPU, or a list of them."""
    if isinstance(value, (list, tuple)) and value and is_tensor(value[0]):
        return np.asarray(to_numpy(value))
    return np.asarray(_leaf_to_numpy(value))


def detached(observation: Any) -> Any:
    """A copy that the env cannot change."""
    return observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)


def from_numpy(convert: Converter, tree: Any) -> Any:
    """`tree` with `convert` applied to its numeric numpy arrays and scalars."""
    if type(tree) is np.ndarray and tree.dtype.kind in "biufc":
        return convert(tree)

    def leaf(value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
            return convert(np.asarray(value))
        return value

    return map_values(leaf, tree)


@functools.cache
def _torch() -> Any:
    return importlib.import_module("torch")


def torch_converter(device: Any) -> Converter:
    """Makes tensors on `device`. On the CPU they share the arrays' memory, if torch can."""
    return functools.partial(_to_torch, device, device.type)


def _to_torch(device: Any, kind: str, array: NDArray[Any]) -> Any:
    flags = array.flags
    shareable = flags.carray or (flags.behaved and min(array.strides) >= 0)
    if not (shareable and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if kind == "mps" and array.dtype == np.float64:  # Metal has no float64.
        array = array.astype(np.float32)
    tensor = _torch().from_numpy(array)
    return tensor if kind == "cpu" else tensor.to(device)


def to_torch_together(device: Any, tree: Any) -> Any:
    """`tree` with tensors on `device`. Its small arrays go there in a single transfer."""
    on_cpu, torch = torch_converter(_torch().device("cpu")), _torch()
    arrays: list[NDArray[Any]] = []

    def is_small(array: NDArray[Any]) -> bool:
        # Metal has no float64, and converting takes a transfer of its own.
        return 0 < array.nbytes <= _SMALL and array.dtype.isnative and device.type != "mps"

    from_numpy(arrays.append, tree)
    small = filter(is_small, arrays)
    # Each array starts on a boundary that suits any dtype.
    parts = [array.tobytes().ljust(-(-array.nbytes // 16) * 16, b"\0") for array in small]
    packed = on_cpu(np.frombuffer(bytearray().join(parts), np.uint8)).to(device)
    pieces = iter(torch.split(packed, [len(part) for part in parts]) if parts else ())

    def convert(array: NDArray[Any]) -> Any:
        if not is_small(array):
            return _to_torch(device, device.type, array)
        dtype = getattr(torch, array.dtype.name)
        return next(pieces)[: array.nbytes].view(dtype).reshape(array.shape)

    return from_numpy(convert, tree)


@functools.cache
def jax_device(device: Any) -> Any:
    return importlib.import_module("jax").devices(device)[0] if isinstance(device, str) else device


def to_jax(device: Any, array: NDArray[Any]) -> Any:
    """A JAX array on `device`, in 32 bits unless JAX has 64 enabled."""
    jax = importlib.import_module("jax")
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    # JAX reads its input later and takes it to be constant, but an env may write to it again.
    own = array.astype(dtype)
    if dtype.kind in "iu" and dtype != array.dtype and not np.array_equal(own, array):
        raise OverflowError(
            f"{array[own != array][0]} does not fit JAX's {dtype}; enable 64 bits with "
            'jax.config.update("jax_enable_x64", True)'
        )
    return jax.device_put(own, jax_device(device))


def converter_like(tree: Any) -> Converter | None:
    """What makes arrays of the library and device of those in `tree`. `None` for numpy."""
    while isinstance(tree, (Mapping, tuple)) and tree:
        tree = next(iter(tree.values() if isinstance(tree, Mapping) else tree))
    if is_tensor(tree):
        return torch_converter(tree.device)
    return functools.partial(to_jax, tree.device) if _is_jax(tree) else None


def pad_to_one_size(frames: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add black below and to the right, so that the frames of different games can be stacked."""
    shapes = {getattr(frame, "shape", ()) for frame in frames}
    if len(shapes) == 1 or any(len(shape) != 3 for shape in shapes):
        return frames
    largest = np.max(list(shapes), axis=0)
    return tuple(np.pad(frame, [(0, gap) for gap in largest - frame.shape]) for frame in frames)
