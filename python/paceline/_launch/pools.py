"""What calls of gymnasium's and ale-py's vector env classes give under `paceline run`."""

import contextlib
import functools
import inspect
import os
import sys
from typing import Any

import gymnasium
import numpy as np

from paceline._accelerate.recognise import recognise
from paceline._backends.mixed.backend import MixedBackend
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
#: How the message ends when a pool refuses a call.
_REFUSALS = ("No env was stepped.", "No env was moved.")
_ALE_INFOS = ("env_id", "lives", "frame_number", "episode_frame_number")


def _arguments(original: type, args: Any, kwargs: Any) -> dict[str, Any]:
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    return {name: value for name, value in given.items() if name not in _NOT_OFFERED}


class _Pool(VectorizedEnv):
    #: Whether the envs are not known, and report through `Verbatim`.
    _is_verbatim = False
    #: The latest observations, and which envs ended an episode at their latest step.
    _latest: Any = None
    _ended: Any = np.zeros(1, bool)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_gymnasiums(super().reset(*args, **kwargs))

    def step(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_gymnasiums(super().step(*args, **kwargs))

    def reset_wait(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_gymnasiums(super().reset_wait(*args, **kwargs))

    def step_wait(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_gymnasiums(super().step_wait(*args, **kwargs))

    def _begin_reset(self, reset: Any, seed: Any, options: Any, sends: bool = False) -> Any:
        result = super()._begin_reset(reset, seed, options, sends)
        self._ended = self._ended & np.logical_not((options or {}).get("reset_mask", True))
        return result

    def _as_gymnasiums(self, result: Any) -> Any:
        observations, info = result[0], result[-1]
        if self._is_verbatim:
            rewards, info = unpack(info, self.num_envs)
            outcome = (rewards, *result[2:4]) if len(result) > 2 else ()
            return observations, *outcome, info
        self._latest = observations
        if len(result) > 2:
            before, self._ended = self._ended, result[2] | result[3]
            # Toy text resets with the integer 1, except for Taxi. Gymnasium then cuts all the other
            # envs' values down to integers, if it is the first env that resets.
            if "prob" in info and "action_mask" not in info:
                is_same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
                if (self._ended if is_same_step else before)[0]:
                    info["prob"] = info["prob"].astype(int)
        return result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """A pickle names the public class, and so opens without `paceline run`."""
        return object.__new__, (VectorizedEnv,), self.__getstate__()


def _or_gymnasiums(name: str) -> Any:
    """Gymnasium's pool takes calls that ours refuse: after `close`, in a forked child, before a
    reset, and with odd actions. So it takes over from the first such call on."""
    ours = getattr(_Pool, name)

    @functools.wraps(ours)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.__class__ is _Sync:  # The program has kept this method from before.
            return getattr(_Sync, name)(self, *args, **kwargs)
        try:
            return ours(self, *args, **kwargs)
        except Exception as error:
            if not (self.closed or self._process != os.getpid() or str(error).endswith(_REFUSALS)):
                raise
            report.left(f"SyncVectorEnv's later {name}", "gymnasium", str(error))
        self._hand_over()
        return getattr(_Sync, name)(self, *args, **kwargs)

    return method


class SyncVectorEnv(_Pool, _Sync):
    reset, step, call, set_attr = map(_or_gymnasiums, ("reset", "step", "call", "set_attr"))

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
            self._options, self._process = options, os.getpid()
        except (TypeError, ValueError) as error:
            report.left(what, "gymnasium", str(error))
            self._become_gymnasiums(envs, options)
        self.env_fns = env_fns

    def _become_gymnasiums(self, envs: list[Any], options: dict[str, Any]) -> None:
        self.__dict__.clear()
        self.__class__ = _Sync  # type: ignore[assignment]
        _Sync.__init__(self, [lambda env=env: env for env in envs], **options)

    def _hand_over(self) -> None:
        """Gymnasium's class goes on with the same envs, in the same episodes."""
        if isinstance(self._backend, MixedBackend) and not self.closed:
            self._backend.release()
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        latest, ended = self._latest, np.resize(self._ended, self.num_envs)
        self._become_gymnasiums(list(self.envs), self._options)
        self.__dict__.update(public, _autoreset_envs=ended)
        if latest is not None:
            self._env_obs = list(gymnasium.vector.utils.iterate(self.observation_space, latest))


class AsyncVectorEnv(_Pool, _Async):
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
