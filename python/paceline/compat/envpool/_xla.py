"""EnvPool's `xla()`: the layer's translation, traced around the native pool's calls."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from paceline._backends.native.xla import XlaCalls
from paceline.compat.envpool._pool import EnvPool, split_action, take_rows


def functions(pool: EnvPool, calls: XlaCalls) -> tuple[Any, Any, Any, Any]:
    action_dtype = jax.dtypes.canonicalize_dtype(pool._action_dtype)

    def cast(action: Any) -> Any:
        return jnp.asarray(action, action_dtype) if action_dtype.kind == "f" else action

    def translate(result: Any) -> Any:
        return pool._translate(jnp, result, result[4]["env_id"].astype(np.int32))

    def send(handle: Any, action: Any, env_id: Any = None) -> Any:
        action, env_id = split_action(action, env_id)
        return calls.send(handle, cast(action), pool.all_env_ids if env_id is None else env_id)

    def recv(handle: Any) -> tuple[Any, Any]:
        handle, result = calls.recv(handle)
        return handle, translate(result)

    def step(handle: Any, action: Any, env_id: Any = None) -> tuple[Any, Any]:
        action, env_id = split_action(action, env_id)
        if pool.is_async:
            return recv(send(handle, action, env_id))
        if env_id is None:
            handle, result = calls.step(handle, cast(action))
            return handle, translate(result)
        # A synchronous pool returns its rows by id, so each env's id is its row.
        handle, result = calls.recv(send(handle, action, env_id))
        return handle, translate(take_rows(result, jnp.asarray(env_id)))

    return calls.handle, recv, send, step
