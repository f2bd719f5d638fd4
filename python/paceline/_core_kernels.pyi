from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

@final
class Recycler:
    def __new__(cls, bytes: int) -> Recycler: ...
    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]: ...
    def __getnewargs__(self) -> tuple[int]: ...

@final
class FrameRings:
    def __new__(
        cls, envs: int, depth: int, frame_bytes: int, padding: bytes | None
    ) -> FrameRings: ...
    def advance(
        self,
        env_ids: NDArray[np.int64],
        push: NDArray[np.bool_],
        restart: NDArray[np.bool_],
        frames: NDArray[np.uint8],
        out: NDArray[np.uint8],
    ) -> None: ...

def moments(
    batch: NDArray[Any], mean: NDArray[np.float64], variance: NDArray[np.float64]
) -> None: ...
def normalize(
    batch: NDArray[Any],
    mean: NDArray[np.float64],
    scale: NDArray[np.float64],
    out: NDArray[np.float32],
) -> None: ...
def resize_images(
    images: NDArray[Any],
    source: tuple[int, int, int],
    channels_first: bool,
    range: tuple[float, float],
    size: tuple[int, int],
    out: NDArray[np.uint8],
) -> None: ...
