"""What differs between the releases of JAX. Programs that use EnvPool before 1.0 pin JAX 0.4."""

import math

import jax
from jax._src import core

#: Whether JAX has its public interface for custom calls.
HAS_FFI = hasattr(jax, "ffi")


def mapped_copies() -> int:
    """How many copies `pmap` or `shard_map` will make of the code that is being traced."""
    if hasattr(core, "get_axis_env"):
        return math.prod(core.get_axis_env().axis_sizes.values())
    return math.prod(frame.size for frame in core.thread_local_state.trace_state.axis_env)
