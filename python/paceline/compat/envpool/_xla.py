"""EnvPool's `xla()`: the layer's translation, traced around the native pool's calls."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from paceline._backends.native.xla import XlaCalls
from paceline.compat.envpool._envs import split_action

if TYPE_CHECKING:
    from paceline.compat.envpool._pool import EnvPool


def functions(pool: "EnvPool", calls: XlaCalls) -> tuple[Any, Any, Any, Any]:
    def cast(action: Any) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(pool._action_dtype)
        return jnp.asarray(action, dtype) if dtype.kind == "f" else action

    def translate(handle: Any, result: Any) -> tuple[Any, Any]:
        return handle, pool._translate(jnp, result, result[4]["env_id"])

    def send(handle: Any, action: Any, env_id: Any = None) -> Any:
        action, env_id = split_action(action, env_id)
        env_id = pool.all_env_ids if env_id is None else env_id
        # Python keeps the first seeds, and the order of a synchronous pool's rows.
        in_python = not pool.is_async or bool(pool._envs.unused_seeds)
        return calls.send(handle, cast(action), env_id, in_python)

    def recv(handle: Any) -> tuple[Any, Any]:
        return translate(*calls.recv(handle, in_python=not pool.is_async))

    def step(handle: Any, action: Any, env_id: Any = None) -> tuple[Any, Any]:
        action, env_id = split_action(action, env_id)
        if env_id is not None or pool.is_async or pool._envs.unused_seeds:
            return recv(send(handle, action, env_id))
        return translate(*calls.step(handle, cast(action)))

    return calls.handle, recv, send, step
