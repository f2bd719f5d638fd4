"""Rules of the vector interface that every backend applies in the same way."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import NoAsyncCallError
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from paceline._vector import arguments

#: Observations, rewards, terminations, truncations and info.
Step = tuple[Any, Any, Any, Any, dict[str, Any]]


def send_ids(env_ids: Any, received: Any, num_envs: int, batch_size: int) -> Any:
    """The envs that `send` addresses: those named, else those last `received`, else all."""
    if env_ids is not None or (received is None and batch_size == num_envs):
        return arguments.env_ids(env_ids, num_envs)
    if received is None:
        raise NoAsyncCallError(
            "send() without env_ids steps the envs last received, and none have been. "
            "Pass env_ids, or call async_reset() and recv() first.",
            "recv",
        )
    return received


def refuse_partial_reset(options: Any) -> None:
    """For `reset` with a small `batch_size`, whose batch could be the steps of other envs."""
    mask = options.get("reset_mask") if isinstance(options, Mapping) else None
    if mask is not None and not np.all(host_array(mask)):
        raise ValueError(
            "with batch_size below num_envs, reset() could return other envs' steps without their "
            "rewards. Use async_reset(options={'reset_mask': ...}) and recv(). No env was reset."
        )


def start_states(snapshots: Any) -> list[bytes]:
    """The argument of `set_reset_states` as a list, which is empty for `None`."""
    states = [] if snapshots is None else arguments.snapshots(snapshots)
    if snapshots is not None and not states:
        raise ValueError("set_reset_states needs at least one snapshot, or None to clear them")
    return states


def check_pickle_version(found: int, newest: int) -> None:
    if found > newest:
        raise ValueError(
            f"this pickle has format version {found}, and this paceline reads up to {newest}; "
            "upgrade paceline"
        )


def by_size(spaces: Sequence[gymnasium.Space[Any]]) -> tuple[Any, Any]:
    """The narrowest and the widest of some Discrete spaces. Of other spaces, the first twice."""

    def size(space: gymnasium.Space[Any]) -> int:
        return int(space.n) if isinstance(space, Discrete) else 0

    return min(spaces, key=size), max(spaces, key=size)


def host_array(value: Any) -> NDArray[Any]:
    """As `numpy.asarray`, and also for torch tensors that require grad or hold bfloat16."""
    if hasattr(value, "detach"):
        value = value.detach()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    return np.asarray(value)
