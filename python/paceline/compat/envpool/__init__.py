"""EnvPool's interface over paceline's pools: `from paceline.compat import envpool`.

Atari gives EnvPool's data, bit for bit. The other families have EnvPool's interface, and the data
of the official Procgen engine and of gymnasium. Where EnvPool's releases differ, this follows the
installed one.
"""

from typing import TYPE_CHECKING, Any, NoReturn

from paceline._platform import HAS_REFERENCE_BUILDS
from paceline._vector import arguments
from paceline.compat.envpool import _ids, _release
from paceline.compat.envpool._pool import EnvPool, GymnasiumEnvPool, PlainGymnasiumEnvPool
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
        env_type: "gymnasium", "dm" or "gym". The last is the same as the first, unless gym is
            installed and EnvPool is absent or older than 1.1.
        **kwargs: EnvPool's keywords. `make_spec(task_id).config` lists them with their defaults.

    Returns:
        A `GymnasiumEnvPool`, a `DMEnvPool` or a `gym.Env`.

    Example:
        >>> from paceline.compat import envpool
        >>> pool = envpool.make("Pong-v5", env_type="gymnasium", num_envs=4)
        >>> obs, info = pool.reset()
        >>> obs.shape, info["lives"].dtype
        ((4, 4, 84, 84), dtype('int32'))
    """
    spec = _spec_for(task_id, env_type, kwargs)
    if env_type == "dm":
        return _dm_class()(spec)
    if env_type == "gym" and spec._for_gym:
        from paceline.compat.envpool._gym import GymEnvPool

        return GymEnvPool(spec)
    is_vector = _release.release().has("VectorEnv")
    return (GymnasiumEnvPool if is_vector else PlainGymnasiumEnvPool)(spec)


def make_gymnasium(task_id: str, **kwargs: Any) -> GymnasiumEnvPool:
    """`make` with gymnasium's interface."""
    return make(task_id, "gymnasium", **kwargs)


def make_gym(task_id: str, **kwargs: Any) -> Any:
    """`make` with `env_type="gym"`."""
    return make(task_id, "gym", **kwargs)


def make_dm(task_id: str, **kwargs: Any) -> "DMEnvPool":
    """`make` with dm_env's interface. It needs the dm-env package."""
    return make(task_id, "dm", **kwargs)


def make_spec(task_id: str, **kwargs: Any) -> EnvSpec:
    """The keywords and spaces that `make` would give, without a pool."""
    return _spec_for(task_id, "gymnasium", kwargs)


def list_all_envs() -> list[str]:
    """The ids of EnvPool that paceline offers."""
    return list(_ids.tasks())


def register(task_id: str, *args: Any, **kwargs: Any) -> NoReturn:
    """Not offered: it registers an env that was compiled against EnvPool."""
    raise NotImplementedError(
        f"register is not offered, because {task_id!r} would be one of EnvPool's C++ envs. "
        "paceline.vectorize runs any gymnasium env."
    )


def _spec_for(task_id: str, env_type: str, keywords: dict[str, Any]) -> EnvSpec:
    if env_type not in ("gym", "gymnasium", "dm"):
        raise AssertionError(f'env_type must be "gym", "gymnasium" or "dm", got {env_type!r}')
    return EnvSpec(task_id, _ids.find(task_id), keywords, env_type)


def _serves(task_id: str, env_type: str, keywords: dict[str, Any]) -> str | None:
    """Why `make` would not give what the installed EnvPool gives, or `None` if it would."""
    release = _release.release()
    name = f"EnvPool {release.version}"
    try:
        if release.installed:
            if release.version not in _release.VERIFIED:
                return f"paceline has not been compared with {name}"
            if not HAS_REFERENCE_BUILDS:
                return f"paceline has been compared with {name} only on Linux for x86-64"
            if reason := _ids.find(task_id).difference(keywords):
                return reason
        spec = _spec_for(task_id, env_type, keywords)
    except Exception as error:  # The real one may take the call, or has its own words for it.
        return str(error)
    used = [env_type, *keywords, *(["env_seed"] if spec._config["env_seed"] else [])]
    used += ["named tuples from make_dm"] if env_type == "dm" else []
    return next((f"{name} has no {each}" for each in used if not release.has(each)), None)


def _dm_class() -> "type[DMEnvPool]":
    arguments.require("dm_env", "make_dm", "dm-env")
    from paceline.compat.envpool._dm import DMEnvPool

    return DMEnvPool


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return _release.release().version
    if name == "DMEnvPool":  # Its base class is in an optional package.
        return _dm_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
