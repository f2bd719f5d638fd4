"""EnvPool's interface over paceline's pools: `from paceline.compat import envpool`.

Atari gives EnvPool's data, bit for bit. Procgen, MuJoCo and classic control have EnvPool's
interface, and the data of the official Procgen engine and of gymnasium.
"""

from typing import TYPE_CHECKING, Any, NoReturn

from paceline._vector import arguments
from paceline.compat.envpool import _ids
from paceline.compat.envpool._pool import EnvPool, GymnasiumEnvPool
from paceline.compat.envpool._spec import EnvSpec

if TYPE_CHECKING:
    from paceline.compat.envpool._dm import DMEnvPool

__all__ = [
    "EnvPool",
    "EnvSpec",
    "GymnasiumEnvPool",
    "list_all_envs",
    "make",
    "make_dm",
    "make_gym",
    "make_gymnasium",
    "make_spec",
    "register",
]


def make(task_id: str, env_type: str, **kwargs: Any) -> Any:
    """Make a pool.

    Args:
        task_id: One of `list_all_envs()`.
        env_type: "gymnasium" or "gym", which are the same, or "dm".
        **kwargs: EnvPool's keywords. `make_spec(task_id).config` lists them with their defaults.

    Returns:
        A `GymnasiumEnvPool` or a `DMEnvPool`.

    Example:
        >>> from paceline.compat import envpool
        >>> pool = envpool.make("Pong-v5", env_type="gymnasium", num_envs=4)
        >>> obs, info = pool.reset()
        >>> obs.shape, info["lives"].dtype
        ((4, 4, 84, 84), dtype('int32'))
    """
    if env_type not in ("gym", "gymnasium", "dm"):
        raise AssertionError(f'env_type must be "gym", "gymnasium" or "dm", got {env_type!r}')
    return (make_dm if env_type == "dm" else make_gymnasium)(task_id, **kwargs)


def make_gymnasium(task_id: str, **kwargs: Any) -> GymnasiumEnvPool:
    """`make` with gymnasium's interface."""
    return GymnasiumEnvPool(make_spec(task_id, **kwargs))


make_gym = make_gymnasium


def make_dm(task_id: str, **kwargs: Any) -> "DMEnvPool":
    """`make` with dm_env's interface. It needs the dm-env package."""
    return _dm_class()(make_spec(task_id, **kwargs))


def make_spec(task_id: str, **kwargs: Any) -> EnvSpec:
    """The keywords and spaces that `make` would give, without a pool."""
    return EnvSpec(task_id, _ids.find(task_id), kwargs)


def list_all_envs() -> list[str]:
    """The ids of EnvPool that paceline offers."""
    return list(_ids.tasks())


def register(task_id: str, *args: Any, **kwargs: Any) -> NoReturn:
    """Not offered: it registers an env that was compiled against EnvPool."""
    raise NotImplementedError(
        f"register is not offered, because {task_id!r} would be one of EnvPool's C++ envs. "
        "paceline.vectorize runs any gymnasium env."
    )


def _dm_class() -> "type[DMEnvPool]":
    arguments.require("dm_env", "make_dm", "dm-env")
    from paceline.compat.envpool._dm import DMEnvPool

    return DMEnvPool


def __getattr__(name: str) -> Any:
    if name == "DMEnvPool":  # Its base class is in an optional package.
        return _dm_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
