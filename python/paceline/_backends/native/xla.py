"""A native pool's reset, step, send and recv as functions that JAX can trace.

On one CPU device, steps are custom calls into the Rust pool. Elsewhere, and for resets, the
program calls back into Python.
"""

import contextlib
import enum
import functools
import pickle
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
from paceline._versions import old_jax

if TYPE_CHECKING:
    from paceline._backends.native.vector_env import NativeVectorEnv

#: The platforms whose buffers the Rust handlers can read and write.
NATIVE_PLATFORMS = ("cpu",) if old_jax.HAS_FFI else ()

for _name, _address in _core.xla_handlers().items() if old_jax.HAS_FFI else ():
    jax.ffi.register_ffi_target(f"paceline_{_name}", jax.ffi.pycapsule(_address), platform="cpu")


class _Route(enum.IntEnum):
    """Who answers a custom call."""

    RUST = 0
    #: Rust, if the backend says at that moment that it would add nothing.
    ASK_BACKEND = 1
    PYTHON = 2


class _Field(NamedTuple):
    """One array of a result: five of the step's own, then each info's values and its mask."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class _PythonSide:
    """Makes a compiled program's calls in Python. JAX caches programs, so it keeps no pool alive.

    It goes round the public methods, because a call from Python may be waiting for the program,
    and holding the pool's guard while it does.
    """

    def __init__(self, envs: "NativeVectorEnv"):
        self._reference = weakref.ref(envs)
        self.fields = [
            _Field(path, np.dtype(dtype), (envs.batch_size, *shape))
            for path, dtype, shape in envs._backend.pool.xla_fields()
        ]

    def _envs(self) -> "NativeVectorEnv":
        envs = self._reference()
        if envs is None or envs.closed:
            raise gymnasium.error.ClosedEnvironmentError("this vector env has been closed")
        return envs

    def run(self, name: str, operands: list[Any], dtypes: list[Any]) -> list[NDArray[Any]]:
        envs = self._envs()
        # Being asked also tells a backend that its envs have to stay native, on every route.
        envs._backend.steps_without_python()
        result = _CALLS[name](envs, *operands)
        arrays = _flatten(result, self.fields) if dtypes else []
        return [np.asarray(array, dtype) for array, dtype in zip(arrays, dtypes, strict=True)]

    def answer(
        self, name: str, route: int, operands: list[tuple[bytes, str]], dtypes: list[str]
    ) -> list[bytes] | None:
        """A custom call's results, or `None` to leave it to Rust."""
        envs = self._envs()
        if route == _Route.ASK_BACKEND and envs._backend.steps_without_python():
            return None
        arrays = [np.frombuffer(*operand) for operand in operands]
        arrays[:1] = [a.reshape(-1, *envs.single_action_space.shape or ()) for a in arrays[:1]]
        return [array.tobytes() for array in self.run(name, arrays, dtypes)]


class XlaCalls:
    """Each function takes the handle first and returns the next one, which orders the calls.

    With `in_python`, a call goes through the `_send` or `_recv` of the pool's own class.

    Args:
        envs: The pool.
        reward_dtype: The dtype of the rewards, before 32-bit JAX narrows it.
        masks: Whether the env's own infos come with masks. Nested dicts always do.
    """

    def __init__(self, envs: "NativeVectorEnv", reward_dtype: DTypeLike, masks: bool):
        python = _PythonSide(envs)
        self._envs, self._python, self._masks = envs, python, masks
        self._fields = list(python.fields)
        self._fields[1] = self._fields[1]._replace(dtype=np.dtype(reward_dtype))
        self._route = _Route.RUST if envs._backend.is_plain else _Route.ASK_BACKEND
        number = envs._backend.pool.xla_id(_wait_for_jax, python.answer)
        self._id = np.frombuffer(number.to_bytes(8, "little"), np.uint8)
        # Otherwise each call outside `jit` would compile a program, which JAX would then keep.
        self._compiled = jax.jit(self._trace, static_argnums=(0, 1))

    @property
    def handle(self) -> Any:
        """A new array each time, because a program may take over the memory of its arguments."""
        return jnp.array(self._id)

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> tuple[Any, Any]:
        """Returns `handle, (obs, info)`."""
        if reset_mask is not None:
            reset_mask = jnp.asarray(reset_mask)
            if (reset_mask.dtype, reset_mask.shape) != (bool, (self._envs.num_envs,)):
                raise ValueError(
                    f"reset_mask must be {self._envs.num_envs} booleans, got {reset_mask.dtype} "
                    f"of shape {reset_mask.shape}"
                )
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree_util.tree_leaves(seed)):
            seeds: tuple[Any, Any] = None, jnp.asarray(seed)
        else:
            # Python's integers are of any size. The padding lets most seeds share a program.
            data = pickle.dumps(seed)
            seeds = np.frombuffer(data.ljust(2 ** (len(data) + 64).bit_length()), np.uint8), None
        handle, *arrays = self._call("reset", True, handle, *seeds, reset_mask)
        observations, *_, info = self._result(arrays)
        return handle, (observations, info)

    def step(self, handle: Any, actions: Any) -> tuple[Any, Any]:
        """Returns `handle, (obs, reward, terminated, truncated, info)`."""
        actions = self._actions(actions, self._envs.batch_size)
        handle, *arrays = self._call("step", False, handle, actions)
        return handle, self._result(arrays)

    def send(self, handle: Any, actions: Any, env_ids: Any, in_python: bool = False) -> Any:
        """Returns the handle."""
        env_ids = _integers("env_ids", env_ids)
        if env_ids.ndim != 1:
            raise ValueError(f"env_ids must have one axis, got shape {env_ids.shape}")
        actions = self._actions(actions, len(env_ids))
        return self._call("send", in_python, handle, actions, env_ids)[0]

    def recv(self, handle: Any, in_python: bool = False) -> tuple[Any, Any]:
        """Returns what `step` does, for `batch_size` envs."""
        handle, *arrays = self._call("recv", in_python, handle)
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

    def _call(self, name: str, in_python: bool, handle: Any, *operands: Any) -> Any:
        """The handle and the arrays of one call."""
        if (getattr(handle, "dtype", None), np.shape(handle)) != (np.uint8, (8,)):
            raise TypeError(f"the first argument must be the handle from xla(), got {handle!r:.99}")
        if jax.device_count() > 1 and old_jax.mapped_copies() > 1:
            raise ValueError(_MAPPED)
        return self._compiled(name, _Route.PYTHON if in_python else self._route, handle, *operands)

    def _trace(self, name: str, route: _Route, *operands: Any) -> Any:
        narrow = jax.dtypes.canonicalize_dtype
        fields = [] if name == "send" else self._fields
        shapes = [jax.ShapeDtypeStruct(field.shape, narrow(field.dtype)) for field in fields]

        def custom_call(handle: Any, *rest: Any) -> list[Any]:
            results = [jax.ShapeDtypeStruct(handle.shape, handle.dtype), *shapes]
            call = jax.ffi.ffi_call(f"paceline_{name}", results, has_side_effect=True)
            return list(call(handle, self._id, np.uint8(route), *rest))

        callback = functools.partial(self._callback, name, shapes)
        operands = _refuse_vmap(*operands)
        if name == "reset" or not NATIVE_PLATFORMS or _has_several_cpu_devices():
            return callback(*operands)
        routes = dict.fromkeys(NATIVE_PLATFORMS, custom_call)
        return jax.lax.platform_dependent(*operands, default=callback, **routes)

    def _callback(self, name: str, shapes: list[Any], handle: Any, *operands: Any) -> list[Any]:
        python, own_id = self._python, self._id
        dtypes = [None if operand is None else operand.dtype for operand in operands]

        def run(handle: Any, *words: Any) -> list[Any]:
            if not np.array_equal(handle, own_id):
                raise ValueError("the handle is not the one from this vector env's xla()")
            given = list(map(_from_words, jax.tree_util.tree_map(np.asarray, words), dtypes))
            return [own_id, *map(_to_words, python.run(name, given, [s.dtype for s in shapes]))]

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
            info["final_obs"] = self._observations(info["final_obs"])
        return self._observations(arrays[0]), arrays[1], arrays[2], arrays[3], info

    def _observations(self, batch: Any) -> Any:
        """A tuple's parts travel as the columns of one array."""
        is_tuple = isinstance(self._envs.single_observation_space, gymnasium.spaces.Tuple)
        return tuple(batch.T) if is_tuple else batch


def _wait_for_jax() -> None:
    # A program's error is raised when its results are read, and is no fault of a later call.
    with contextlib.suppress(RuntimeError, ValueError):
        jax.effects_barrier()


def _has_several_cpu_devices() -> bool:
    """XLA cannot partition a custom call that has effects, but it runs a callback on one device."""
    try:
        return jax.device_count("cpu") > 1
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return False


_MAPPED = (
    "a pool's calls cannot be under vmap, pmap or shard_map, because every copy would move the "
    "same envs. Call it outside, with the whole batch of actions."
)


@jax.custom_batching.custom_vmap
def _refuse_vmap(*operands: Any) -> tuple[Any, ...]:
    return operands


@_refuse_vmap.def_vmap
def _(*_: Any) -> None:
    raise ValueError(_MAPPED)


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


def _reset(envs: "NativeVectorEnv", pickled_seed: Any, traced_seed: Any, mask: Any) -> Step:
    backend, count = envs._backend, envs.num_envs
    seed = pickle.loads(pickled_seed.tobytes()) if traced_seed is None else traced_seed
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
    received = backend.last_received()
    if not received:
        raise gymnasium.error.ResetNeeded("this vector env needs reset() first")
    backend.send(actions, received)
    return backend.recv()


def _send(envs: "NativeVectorEnv", actions: NDArray[Any], env_ids: NDArray[Any]) -> None:
    envs._send(actions, env_ids)


def _recv(envs: "NativeVectorEnv") -> Step:
    backend = envs._backend
    mark = backend.deliveries()
    result = envs._recv(None)
    if len(result[1]) != envs.batch_size:
        backend.redeliver(mark)
        text = f"recv() waits for {envs.batch_size} envs, but {len(result[1])} have been sent"
        raise gymnasium.error.NoAsyncCallError(text, "send")
    return result


_CALLS: dict[str, Callable[..., Any]] = {
    "reset": _reset,
    "step": _step,
    "send": _send,
    "recv": _recv,
}


def _flatten(result: Step, fields: list[_Field]) -> list[Any]:
    """A step's results as the arrays that the custom calls return."""
    *arrays, info = result
    if isinstance(arrays[0], tuple):
        arrays[0] = np.stack(arrays[0], axis=1)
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
