"""Frame stacks on a torch device, which is sent only the frames that it lacks.

The host compares each frame with those that it sent before. So the tensors are right for any
data, and nothing here needs to know of resets, restores, padding or the wrappers that stack.
"""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline import _core
from paceline._vector.arrays import to_torch_together
from paceline.wrappers._batch import Ids

#: With smaller frames, the extra calls to the device cost more than the bytes saved.
MIN_FRAME_BYTES = 1024
MAX_DEPTH = 16
#: After this many batches in a row that share no frame, the first axis must be one of colours.
PATIENCE = 32


def could_be_stacks(batch: Any) -> bool:
    if type(batch) is not np.ndarray or batch.ndim < 4 or batch.dtype not in (np.uint8, np.float32):
        return False
    return 1 < batch.shape[1] <= MAX_DEPTH and batch[:1, 0].nbytes >= MIN_FRAME_BYTES


class DeviceStacks:
    """A table of frames on the device, for batches that have the form of `sample`."""

    def __init__(self, envs: int, sample: NDArray[Any], device: Any):
        torch = importlib.import_module("torch")
        self._shape, self._dtype, self._device = sample.shape[1:], sample.dtype, device
        depth, frame_bytes = self._shape[0], sample[0, 0].nbytes
        self._cache = _core.FrameCache(envs, depth, frame_bytes)
        with torch.inference_mode(False):  # Or it could not be written to outside that mode.
            size = envs * depth + 1, frame_bytes
            self._table = torch.zeros(size, dtype=torch.uint8, device=device)
        self._torch_dtype = getattr(torch, sample.dtype.name)
        self._batches_without_gain = 0

    def send(self, stacks: Any, ids: Ids) -> Any:
        """A batch, or gymnasium's `final_obs`, on the device. Anything else is left as it is."""
        if type(stacks) is not np.ndarray or stacks.shape[:1] != ids.shape:
            return stacks
        if self._batches_without_gain >= PATIENCE or not len(ids):
            return stacks
        if stacks.dtype != object:
            return self._send(stacks, ids) if self._fits(stacks[0]) else stacks
        finals = stacks.copy()
        if rows := [row for row, stack in enumerate(stacks) if self._fits(stack)]:
            sent = self._send(np.stack(list(stacks[rows])), ids[rows])
            for row, tensor in zip(rows, sent, strict=True):
                finals[row] = tensor
        return finals

    def _fits(self, stack: Any) -> bool:
        is_array = type(stack) is np.ndarray
        return is_array and stack.shape == self._shape and stack.dtype == self._dtype

    def _send(self, stacks: NDArray[Any], ids: Ids) -> Any:
        frames = np.ascontiguousarray(stacks).view(np.uint8).reshape(-1, self._table.shape[1])
        places, new = np.empty(len(frames), np.int64), np.empty(len(frames), bool)
        self._cache.place(ids, frames, places, new)
        self._batches_without_gain = self._batches_without_gain + 1 if new.all() else 0
        fresh, targets, index = to_torch_together(self._device, (frames[new], places[new], places))
        self._table.index_copy_(0, targets, fresh)
        return self._table.index_select(0, index).view(self._torch_dtype).reshape(stacks.shape)
