"""A native pool's reset, step, send and recv as functions that JAX can trace.

On the CPU, steps are custom calls into the Rust pool. Elsewhere, and for resets, the program
calls back into Python.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from numpy.typing import DTypeLike, NDArray

from paceline import _core
from paceline._vector.actions import check_shape
from paceline._vector.backend import ResetRequest, Step

if TYPE_CHECKING:
    from paceline._backends.native.vector_env import NativeVectorEnv

#: The platforms whose buffers the Rust handlers can read and write.
NATIVE_PLATFORMS = ("cpu",)

for _name, _address in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(f"paceline_{_name}", jax.ffi.pycapsule(_address), platform="cpu")


class _Field(NamedTuple):
    """One array of a result: five of the step's own, then each info's values and its mask."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class XlaCalls:
    """Each function takes the handle first and returns the next one, which orders the calls.

    Args:
        envs: The pool.
        reward_dtype: The dtype of the rewards, before 32-bit JAX narrows it.
        masks: Whether the env's own infos come with masks. Nested dicts always do.
    """

    def __init__(self, envs: "NativeVectorEnv", reward_dtype: DTypeLike, masks: bool):
        pool = envs._backend.pool
        fields = [
            _Field(path, np.dtype(dtype), (envs.batch_size, *shape))
            for path, dtype, shape in pool.xla_fields()
        ]
        fields[1] = fields[1]._replace(dtype=np.dtype(reward_dtype))
        self._envs, self._fields, self._masks = envs, fields, masks
        self._id = np.frombuffer(pool.xla_id(_wait_for_jax).to_bytes(8, "little"), np.uint8)
        self.handle = jnp.asarray(self._id)
        # Outside `jit`, these spare each call a new trace.
        self._step = jax.jit(functools.partial(self._call, "step", _step))
        self._send = jax.jit(functools.partial(self._call, "send", _send))
        self._recv = jax.jit(functools.partial(self._call, "recv", _recv))

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> tuple[Any, Any]:
        """Returns `handle, (obs, info)`."""
        if reset_mask is not None:
            reset_mask = jnp.asarray(reset_mask)
            if (reset_mask.dtype, reset_mask.shape) != (bool, (self._envs.num_envs,)):
                raise ValueError(
                    f"reset_mask must be {self._envs.num_envs} booleans, got {reset_mask.dtype} "
                    f"of shape {reset_mask.shape}"
                )
        # A seed that is not traced stays in Python, where it can be of any size.
        traced = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(seed))
        reset = functools.partial(_reset, None if traced else seed)
        operands = jnp.asarray(seed) if traced else None, reset_mask
        handle, *arrays = self._callback(reset, self._shapes(), _checked(handle), *operands)
        observations, *_, info = self._result(arrays)
        return handle, (observations, info)

    def step(self, handle: Any, actions: Any) -> tuple[Any, Any]:
        """Returns `handle, (obs, reward, terminated, truncated, info)`."""
        actions = self._actions(actions, self._envs.batch_size)
        handle, *arrays = self._step(_checked(handle), actions)
        return handle, self._result(arrays)

    def send(self, handle: Any, actions: Any, env_ids: Any) -> Any:
        """Returns the handle."""
        env_ids = _integers("env_ids", env_ids)
        if env_ids.ndim != 1:
            raise ValueError(f"env_ids must have one axis, got shape {env_ids.shape}")
        return self._send(_checked(handle), self._actions(actions, len(env_ids)), env_ids)[0]

    def recv(self, handle: Any) -> tuple[Any, Any]:
        """Returns what `step` does, for `batch_size` envs."""
        handle, *arrays = self._recv(_checked(handle))
        return handle, self._result(arrays)

    def _actions(self, actions: Any, rows: int) -> Any:
        space = self._envs.single_action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            actions = _integers("actions", actions)
        else:
            actions = jnp.asarray(actions)
            if not jnp.issubdtype(actions.dtype, jnp.floating):
                raise TypeError(f"actions for {space} must be floats, got {actions.dtype}")
            actions = actions.astype(jnp.promote_types(actions.dtype, np.float32))
        check_shape(actions.shape, (rows, *(space.shape or ())))
        return actions

    def _shapes(self) -> list[Any]:
        narrow = jax.dtypes.canonicalize_dtype
        return [jax.ShapeDtypeStruct(field.shape, narrow(field.dtype)) for field in self._fields]

    def _call(self, name: str, in_python: Callable[..., Any], *operands: Any) -> Any:
        """The handle and the arrays of one call, by the fastest route that the platform has."""
        shapes = [] if name == "send" else self._shapes()

        def custom_call(handle: Any, *rest: Any) -> list[Any]:
            results = [jax.ShapeDtypeStruct(handle.shape, handle.dtype), *shapes]
            call = jax.ffi.ffi_call(f"paceline_{name}", results, has_side_effect=True)
            return list(call(handle, self._id, *rest))

        callback = functools.partial(self._callback, in_python, shapes)
        platforms = NATIVE_PLATFORMS if self._envs._backend.steps_without_python() else ()
        routes = dict.fromkeys(platforms, custom_call)
        return jax.lax.platform_dependent(*operands, default=callback, **routes)

    def _callback(
        self, function: Callable[..., Any], shapes: list[Any], handle: Any, *operands: Any
    ) -> list[Any]:
        # JAX caches compiled programs, and they must not keep the pool alive.
        reference, own_id, fields = weakref.ref(self._envs), self._id, self._fields
        dtypes = [None if operand is None else operand.dtype for operand in operands]

        def run(handle: Any, *words: Any) -> list[Any]:
            envs = reference()
            if not np.array_equal(handle, own_id):
                raise ValueError("the handle is not the one from this vector env's xla()")
            if envs is None:
                raise gymnasium.error.ClosedEnvironmentError("this vector env has been closed")
            result = function(envs, *map(_from_words, jax.tree.map(np.asarray, words), dtypes))
            arrays = _flatten(result, fields) if shapes else []
            typed = (np.asarray(a, s.dtype) for a, s in zip(arrays, shapes, strict=True))
            return [own_id, *map(_to_words, typed)]

        results = [handle, *shapes]
        declared = [jax.eval_shape(_to_words, result) for result in results]
        words = io_callback(run, declared, handle, *map(_to_words, operands))
        return [_from_words(w, result.dtype) for w, result in zip(words, results, strict=True)]

    def _result(self, arrays: list[Any]) -> Step:
        info = {"env_id": arrays[4]}
        columns = zip(self._fields[5::2], arrays[5::2], arrays[6::2], strict=True)
        # If a key comes in several dtypes, the widest is added last and so sets the result's.
        for field, values, mask in sorted(columns, key=lambda column: column[0].dtype.itemsize):
            _add_info(info, field.path.split("/"), values, mask)
        if not self._masks:
            for field in self._fields[5::2]:
                if field.path != "final_obs":
                    info.pop(f"_{field.path}", None)
        if "final_obs" in info:
            info.setdefault("final_info", {})
            info["_final_info"] = info["_final_obs"]
        return arrays[0], arrays[1], arrays[2], arrays[3], info


def _wait_for_jax() -> None:
    # A program's error is raised when its results are read, and is no fault of a later call.
    with contextlib.suppress(jax.errors.JaxRuntimeError, ValueError):
        jax.effects_barrier()


def _checked(handle: Any) -> Any:
    if (getattr(handle, "dtype", None), np.shape(handle)) != (np.uint8, (8,)):
        raise TypeError(f"the first argument must be the handle from xla(), got {handle!r:.100}")
    return handle


def _integers(name: str, values: Any) -> Any:
    array = jnp.asarray(values)
    if array.dtype.kind not in "biu":
        raise TypeError(f"{name} must be integers, got {array.dtype}")
    if isinstance(values, np.ndarray) and (values.astype(array.dtype) != values).any():
        raise ValueError(f"{name} do not fit in {array.dtype}: {values}")
    return array if array.dtype.itemsize >= 4 else array.astype(np.int32)


def _to_words(array: Any) -> Any:
    """A 64-bit array as pairs of 32-bit words.

    `jax.enable_x64` applies to one thread, and JAX would narrow what a callback on another handles.
    """
    if array is None or array.dtype.itemsize < 8:
        return array
    return array[..., None].view(np.uint32)


def _from_words(words: Any, dtype: Any) -> Any:
    return words if words is None or dtype.itemsize < 8 else words.view(dtype)[..., 0]


def _add_info(info: dict[str, Any], path: list[str], values: Any, mask: Any) -> None:
    key, *rest = path
    if rest:
        _add_info(info.setdefault(key, {}), rest, values, mask)
    elif key in info:
        info[key] = jnp.where(mask.reshape(-1, *[1] * (values.ndim - 1)), values, info[key])
    else:
        info[key] = values
    info[f"_{key}"] = info[f"_{key}"] | mask if f"_{key}" in info else mask


# What the callbacks do. They use the backend and not the public methods, because a call from
# Python may be waiting for this program, and holding the pool's guard while it does.


def _reset(fixed_seed: Any, envs: "NativeVectorEnv", traced_seed: Any, mask: Any) -> Step:
    backend, count = envs._backend, envs.num_envs
    seed = fixed_seed if traced_seed is None else traced_seed
    if isinstance(seed, (np.ndarray, np.generic)):
        seed = seed.tolist()
    if isinstance(seed, (list, tuple)):
        seed = [None if entry == -1 else entry for entry in seed]
        if mask is not None and len(seed) == mask.sum():
            chosen = iter(seed)
            seed = [next(chosen) if flag else None for flag in mask]
    if mask is not None and not mask.any() and envs.batch_size == count:
        return backend.reset(ResetRequest([None] * count, mask, None))
    return envs._start_reset(seed, None if mask is None else {"reset_mask": mask})(None)


def _step(envs: "NativeVectorEnv", actions: NDArray[Any]) -> Step:
    backend = envs._backend
    if envs.batch_size == envs.num_envs:
        return backend.step(actions)
    received = backend.pool.last_received()
    if not received:
        raise gymnasium.error.ResetNeeded("this vector env needs reset() first")
    backend.send(actions, received)
    return backend.recv()


def _send(envs: "NativeVectorEnv", actions: NDArray[Any], env_ids: NDArray[Any]) -> None:
    if (env_ids < 0).any():
        raise ValueError(f"env id {env_ids.min()} is negative")
    envs._backend.send(actions, env_ids.tolist())


def _recv(envs: "NativeVectorEnv") -> Step:
    backend = envs._backend
    mark = backend.deliveries()
    result = backend.recv()
    if len(result[1]) != envs.batch_size:
        backend.redeliver(mark)
        text = f"recv() waits for {envs.batch_size} envs, but {len(result[1])} have been sent"
        raise gymnasium.error.NoAsyncCallError(text, "send")
    return result


def _flatten(result: Step, fields: list[_Field]) -> list[Any]:
    """A step's results as the arrays that the custom calls return."""
    *arrays, info = result
    arrays.append(info.get("env_id", np.arange(len(arrays[1]))))
    for path, dtype, shape in fields[5::2]:
        *parents, key = path.split("/")
        entries = functools.reduce(lambda outer, name: outer.get(name, {}), parents, info)
        values, mask = np.zeros(shape, dtype), entries.get(f"_{key}", np.zeros(shape[0], bool))
        if mask.any():
            # `final_obs` may be an array of arrays.
            values[mask] = list(entries[key][mask])
        arrays += [values, mask]
    return arrays
