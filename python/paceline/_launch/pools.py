"""What calls of gymnasium's and ale-py's vector env classes give under `paceline run`."""

import contextlib
import functools
import inspect
import sys
from typing import Any

import gymnasium

from paceline._accelerate.recognise import recognise
from paceline._backends.mixed.build import building
from paceline._families.atari import games, other_builds
from paceline._launch import report
from paceline._launch.in_workers import Verbatim, WithOwnGenerators, unpack
from paceline._make.registry import make_vec
from paceline._make.vectorize import VectorizedEnv
from paceline._vector.options import PoolOptions
from paceline._versions import AutoresetMode

_Sync: Any = gymnasium.vector.SyncVectorEnv
_Async: Any = gymnasium.vector.AsyncVectorEnv
#: Of gymnasium's arguments, those that `vectorize` does not take.
_NOT_OFFERED = ("worker", "observation_space", "action_space")
_ALE_INFOS = ("env_id", "lives", "frame_number", "episode_frame_number")


def _arguments(original: type, args: Any, kwargs: Any) -> dict[str, Any]:
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    return {name: value for name, value in given.items() if name not in _NOT_OFFERED}


class _Pool(VectorizedEnv):
    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """A pickle names the public class, and so opens without `paceline run`."""
        return object.__new__, (VectorizedEnv,), self.__getstate__()


class SyncVectorEnv(_Pool, _Sync):
    def __init__(self, *args: Any, **kwargs: Any):
        options = _arguments(_Sync, args, kwargs)
        env_fns = options.pop("env_fns")
        with building():
            envs = [env_fn() for env_fn in env_fns]
        made = [functools.partial(envs.__getitem__, index) for index in range(len(envs))]
        what = f"SyncVectorEnv of {len(envs)}"
        try:
            # The program's own code may count on just how gymnasium's class treats it.
            for why in filter(None, map(_why_unknown, envs)):
                raise TypeError(why)
            VectorizedEnv.__init__(self, made, "sync", **options)
            report.pool(what, self.explain())
        except (TypeError, ValueError) as error:
            report.left(what, "gymnasium", str(error))
            self.__dict__.clear()
            self.__class__ = _Sync  # type: ignore[assignment]
            _Sync.__init__(self, made, **options)
        self.env_fns = env_fns


class AsyncVectorEnv(_Pool, _Async):
    _is_verbatim = False

    def __init__(self, *args: Any, **kwargs: Any):
        options = _arguments(_Async, args, kwargs)
        env_fns = options.pop("env_fns")
        # Gymnasium builds the first env here too, and a program may count on what that draws.
        with building(), contextlib.closing(env_fns[0]()) as first:
            is_known = _why_unknown(first) is None
        factories: list[Any] = [WithOwnGenerators(fn, options.get("context")) for fn in env_fns]
        if is_known:
            VectorizedEnv.__init__(self, factories, "async", **options)
            if self.backend == "async":  # Another env is not known.
                self.close()
                self.__dict__.clear()
                is_known = False
        if not is_known:
            mode = PoolOptions.parse({"autoreset_mode": options.get("autoreset_mode")}, 1)
            same_step = mode.autoreset_mode is AutoresetMode.SAME_STEP
            factories = [functools.partial(Verbatim, fn, same_step) for fn in factories]
            VectorizedEnv.__init__(self, factories, "async", **options)
        self.env_fns, self._is_verbatim = env_fns, not is_known
        defaults = {"shared_memory": True, "context": None, "daemon": True, "worker": None}
        self.__dict__.update({name: options.get(name, value) for name, value in defaults.items()})
        report.pool(f"AsyncVectorEnv of {self.num_envs}", self.explain())

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self._unpacked(super().reset(*args, **kwargs))

    def reset_wait(self, *args: Any, **kwargs: Any) -> Any:
        return self._unpacked(super().reset_wait(*args, **kwargs))

    def step(self, *args: Any, **kwargs: Any) -> Any:
        return self._unpacked(super().step(*args, **kwargs))

    def step_wait(self, *args: Any, **kwargs: Any) -> Any:
        return self._unpacked(super().step_wait(*args, **kwargs))

    def _unpacked(self, result: Any) -> Any:
        if not self._is_verbatim:
            return result
        rewards, infos = unpack(result[-1], self.num_envs)
        return (result[0], infos) if len(result) == 2 else (result[0], rewards, *result[2:4], infos)

    @property
    def processes(self) -> list[Any]:  # type: ignore[override]
        return getattr(getattr(self._backend, "executor", None), "processes", [])


def _why_unknown(env: Any) -> str | None:
    _, reason, is_passing = recognise(env)
    return None if is_passing else reason


def _new(kind: type, given: dict[str, Any]) -> Any:
    for name in _NOT_OFFERED:
        if given.get(name) is not None:
            return report.left(kind.__name__, "gymnasium", f"it was given {name}=")
    return object.__new__(kind)


new_sync = functools.partial(_new, SyncVectorEnv)
new_async = functools.partial(_new, AsyncVectorEnv)


def new_atari(given: dict[str, Any]) -> Any:
    """The native pool for a call of ale-py's `AtariVectorEnv`, where it is the same."""
    ale_py = sys.modules["ale_py"]
    defaults = inspect.signature(ale_py.AtariVectorEnv).parameters
    keywords = {name: given.get(name, each.default) for name, each in defaults.items()}
    what = f"AtariVectorEnv of {keywords['num_envs']} x {keywords['game']}"
    try:
        if ale_py.__version__ != "0.12.1":
            raise ValueError("paceline equals that of ale-py 0.12.1 only")
        difference = other_builds.game_difference(keywords["game"])
        if difference := difference or other_builds.ale_py_difference(ale_py):
            raise ValueError(difference)
        if "jax" in sys.modules:
            raise ValueError("the program uses JAX, and paceline's xla() has another interface")
        for name in ("batch_size", "continuous", "life_loss_info"):
            if keywords.pop(name):
                raise ValueError(f"it was given {name}=")
        if gymnasium.vector.AutoresetMode(keywords["autoreset_mode"]).value != "NextStep":
            raise ValueError("it was given autoreset_mode=")
        if keywords.pop("thread_affinity_offset") >= 0:
            raise ValueError("it was given thread_affinity_offset=")
        keywords["num_threads"] = keywords["num_threads"] or None
        pool: Any = make_vec(games.env_id(keywords.pop("game")), **keywords)
    except Exception as error:  # The real one may take the call, or has its own words for it.
        return report.left(what, "ale-py", str(error))
    pool.__class__ = _atari_class(pool.__class__, ale_py.AtariVectorEnv)
    report.native(what)
    return pool


@functools.cache
def _atari_class(ours: Any, original: type) -> type:
    def without_masks(info: dict[str, Any]) -> dict[str, Any]:
        return {key: info[key] for key in _ALE_INFOS}

    class AtariVectorEnv(ours, original):  # type: ignore[misc,valid-type]
        def __init__(self, *args: Any, **kwargs: Any):
            """The pool is complete by the time that Python calls this."""

        def reset(self, *, seed: Any = None, options: Any = None) -> Any:
            observations, info = super().reset(seed=seed, options=options)
            return observations, without_masks(info)

        def step(self, actions: Any) -> Any:
            return self._as_ale_py(super().step(actions))

        def recv(self) -> Any:
            return self._as_ale_py(super().recv())

        def _as_ale_py(self, result: Any) -> Any:
            observations, rewards, *ends, info = result
            return observations, rewards.astype("int32"), *ends, without_masks(info)

    return AtariVectorEnv
