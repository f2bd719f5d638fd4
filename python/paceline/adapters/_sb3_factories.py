"""A `VecEnv` class for Stable-Baselines3 that takes env factories."""

import functools
import multiprocessing
import time
import types
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stable_baselines3.common.vec_env import subproc_vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnv
from stable_baselines3.common.vec_env.dummy_vec_env import DummyVecEnv

from paceline._accelerate.explain import explain_pool
from paceline._accelerate.recognise import whole_chain
from paceline._backends.mixed.build import build_envs
from paceline._backends.python.hint import CostHint
from paceline._backends.python.options import WORKER_KEYWORDS, WorkerOptions
from paceline._backends.python.stored_envs import dump_envs, load_envs
from paceline._stored import versions
from paceline._vector import arguments
from paceline._vector.options import PoolOptions, split_options
from paceline.adapters import _per_env
from paceline.adapters._sb3_apart import BroughtHome, InWorkers, open_envs
from paceline.adapters._sb3_native import NativeSteps

#: Version 1 had no number, and held a pool from `vectorize`.

_KEYWORDS = ("num_threads", "thread_affinity_offset", "copy", *WORKER_KEYWORDS.keys() - {"worker"})
_make = _per_env.make  # Pickles of version 1 have this name.
# SB3 renamed it in 2.4.
_stack = getattr(subproc_vec_env, "_stack_obs", None) or vars(subproc_vec_env)["_flatten_obs"]


class SB3VecEnv(DummyVecEnv):
    """In place of `DummyVecEnv` or `SubprocVecEnv`, with that class's data.

    Wholly known envs step together on native threads. Of any other, the known inner layers take one
    native step.

    Args:
        env_fns: Functions that each make one env.
        start_method: As for `SubprocVecEnv`. It implies "async".
        vectorization_mode: "sync" (the default) stands for `DummyVecEnv`, and keeps the envs in
            this process. "async" stands for `SubprocVecEnv`, and builds each in its own.
        require_native: Raise a `ValueError`, with the text of `explain`, unless all are known.
        **options: `num_threads`, and the keywords of `AsyncVectorEnv` for its workers, such as
            `num_workers`. Those imply "async".

    Example:
        >>> from stable_baselines3.common.env_util import make_vec_env
        >>> vec_env = make_vec_env("CartPole-v1", 8, vec_env_cls=paceline.adapters.SB3VecEnv)
        >>> vec_env.reset().shape
        (8, 4)
    """

    __module__ = "paceline.adapters"

    #: Under "async", what runs the envs. Otherwise that is `DummyVecEnv`'s code, or `_native`.
    _apart: InWorkers | BroughtHome | None = None
    _native: NativeSteps | None = None
    _hint: CostHint | None = None
    _unbuffered: Any = None
    _started = False
    _seeds: list[int | None]
    _options: list[dict[str, Any]]

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        start_method: str | None = None,
        *,
        vectorization_mode: str | None = None,
        require_native: bool = False,
        **options: Any,
    ):
        self._env_fns = [functools.partial(_per_env.make, factory) for factory in env_fns]
        self._keywords = _with_mode(options, vectorization_mode, start_method)
        pool_options, workers = self._parse_keywords()
        if workers.get("num_workers") == 0:
            envs = build_envs(self._env_fns)
            DummyVecEnv.__init__(self, [lambda env=env: env for env in envs])  # type: ignore[misc]
            self._native = NativeSteps(self.envs, pool_options)
            if vectorization_mode is None:
                self._hint = CostHint('vectorization_mode="async"', self.num_envs)
        else:
            self._apart = open_envs(self._env_fns, pool_options, workers)
            self.waiting = self.closed = False
            spaces = (self.get_attr(f"{name}_space", 0)[0] for name in ("observation", "action"))
            VecEnv.__init__(self, len(self._env_fns), *spaces)
        if arguments.flag("require_native", require_native):
            self._require_native(pool_options)

    @property
    def buf_obs(self) -> Any:  # type: ignore[override]
        """`DummyVecEnv`'s buffers. A native step's observations are copied there only on demand."""
        own = vars(self)
        if "buf_obs" not in own:
            raise AttributeError("buf_obs")
        if self._unbuffered is not None:
            own["buf_obs"][None][:], self._unbuffered = self._unbuffered, None
        return own["buf_obs"]

    @buf_obs.setter
    def buf_obs(self, buffers: Any) -> None:
        self.__dict__.update(buf_obs=buffers, _unbuffered=None)

    def explain(self) -> str:
        """Say how much of each env is native, as the result of `vectorize` does.

        Returns:
            A few lines of text, for people to read.
        """
        workers = self._apart.workers if isinstance(self._apart, InWorkers) else None
        name, options = "async" if workers else "native", self._parse_keywords()[0]
        like_backend = {"name": name, "options": options, "workers": workers, "apply": self._apply}
        return explain_pool(types.SimpleNamespace(**like_backend))

    def reset(self) -> Any:
        self._started = True
        if self._apart is None:
            return super().reset()
        options = getattr(self, "_options", [{}] * self.num_envs)  # SB3 has them since 2.2.
        keywords = [
            {"seed": seed, **({"options": own} if own else {})}
            for seed, own in zip(self._seeds, options, strict=True)
        ]
        observations, infos = self._apart.reset(keywords, self._stack)
        self.reset_infos: Any = tuple(infos)
        self._seeds, self._options = [None] * self.num_envs, [{} for _ in options]
        return observations

    def step_async(self, actions: Any) -> None:
        if self._apart is None:
            self.actions = actions
        else:
            self._apart.step_async(actions)
            self.waiting = True

    def step_wait(self) -> Any:
        if self._apart is not None:
            self.waiting, reset_infos = False, list(self.reset_infos)
            *arrays, infos = self._apart.step_wait(reset_infos, self._stack)
            self.reset_infos = tuple(reset_infos)
            return *arrays, tuple(infos)
        native = self._native
        if native is None or not self._started:
            return super().step_wait()
        if native.envs != self.envs:  # The program has put another env in the place of one.
            native.close()
            native = self._native = NativeSteps(self.envs, self._parse_keywords()[0])
        if result := self._has_usual_buffers() and native.step(self.actions, self.reset_infos):
            self._hint = None
            return self._buffered(*result)
        started = time.perf_counter()
        result = super().step_wait()
        if self._hint and self._hint.observe(time.perf_counter() - started):
            self._hint = None
        native.note_types(result[3], self.reset_infos)
        return result

    def close(self) -> None:
        if self._apart is None:
            if self._native is not None:
                self._native.close()
            super().close()
        elif not self.closed:
            self.closed = True
            self._apart.close()

    def get_images(self) -> Sequence[Any]:
        if self.render_mode == "rgb_array":
            return self.env_method("render")
        text = f"The render mode is {self.render_mode}, but images need `rgb_array`."
        warnings.warn(text, stacklevel=2)
        return [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        return all(self._apply(functools.partial(_per_env.has, attr_name), None))

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if self._apart is None:
            return super().get_attr(attr_name, indices)
        return self._apply(functools.partial(_per_env.get, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._apply(functools.partial(_per_env.put_outermost, attr_name, value), indices)

    def env_method(
        self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any
    ) -> list[Any]:
        if self._apart is None:
            return super().env_method(method_name, *method_args, indices=indices, **method_kwargs)
        call = functools.partial(_per_env.call, method_name, method_args, method_kwargs)
        return self._apply(call, indices)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        if self._apart is None:
            return super().env_is_wrapped(wrapper_class, indices)
        return self._apply(_per_env.wrapped_in(wrapper_class), indices)

    def __getstate__(self) -> dict[str, Any]:
        stored: bytes | list[bytes]
        if self._apart is None:
            stored = dump_envs(self.envs, self._env_fns, self._started)
        else:
            dumps = (functools.partial(_per_env.dump, fn, self._started) for fn in self._env_fns)
            stored = [self._apply(dump, env)[0] for env, dump in enumerate(dumps)]
        left_out = ("envs", "_env_fns", "_native", "_apart", "_hint")
        attributes = {name: value for name, value in vars(self).items() if name not in left_out}
        return {"version": versions.SB3_VEC_ENV.version, "envs": stored, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_pool" in state:
            return self._read_version_1(state)
        versions.SB3_VEC_ENV.check(state["version"])
        self.__dict__.update(state["attributes"])
        pool_options, workers = self._parse_keywords(self.num_envs)
        if isinstance(state["envs"], bytes):
            self.envs, self._env_fns = load_envs(state["envs"])  # type: ignore[assignment]
            self._native = NativeSteps(self.envs, pool_options)
        else:
            self._env_fns = [functools.partial(_per_env.load, own) for own in state["envs"]]
            self._apart, self.closed = open_envs(self._env_fns, pool_options, workers), False

    def _read_version_1(self, state: dict[str, Any]) -> None:
        """It had the data of `DummyVecEnv`, wherever its envs ran."""
        with state["_pool"] as pool:
            started = bool(pool._backend.started())
            dumps = (functools.partial(_per_env.dump_alone, fn, started) for fn in pool.env_fns)
            stored = [pool.apply(dump, [env])[0] for env, dump in enumerate(dumps)]
        SB3VecEnv.__init__(self, [lambda own=own: load_envs(own)[0][0] for own in stored])
        ours = ("_pool", "_stepper", "vector_env", "_actions")
        self.__dict__.update({n: v for n, v in state.items() if n not in ours}, _started=started)

    def _parse_keywords(self, count: int | None = None) -> tuple[PoolOptions, dict[str, Any]]:
        # SB3 takes the first env's observation space, whatever the others' bounds are.
        fixed = {"autoreset_mode": "SameStep", "observation_mode": "different", "copy": True}
        options, workers = split_options({**self._keywords, **fixed}, count or len(self._env_fns))
        WorkerOptions.parse(workers, options)
        return options, workers

    def _require_native(self, options: PoolOptions) -> None:
        if self._apart is None:
            is_known = not any(isinstance(whole_chain(env, options), str) for env in self.envs)
        else:
            is_known = isinstance(self._apart, BroughtHome)
        if not is_known:
            text = self.explain()
            self.close()
            raise ValueError(f"require_native=True, but:\n{text}")

    def _apply(self, function: Callable[[Any], Any], indices: Any) -> list[Any]:
        if self._apart is None:
            return [function(env) for env in self._get_target_envs(indices)]
        every = range(len(self._env_fns))
        chosen = every if indices is None else self._get_indices(indices)
        return self._apart.apply(function, [every[env] for env in chosen])

    def _stack(self, observations: Sequence[Any]) -> Any:
        return _stack(observations, self.observation_space)

    def _obs_from_buf(self) -> Any:
        """`DummyVecEnv` takes a deep copy, which costs more than a cheap env's step."""
        return self.buf_obs[None].copy() if None in self.buf_obs else super()._obs_from_buf()

    def _has_usual_buffers(self) -> bool:
        return type(self)._save_obs is DummyVecEnv._save_obs and None in self.keys

    def _buffered(self, observations: Any, rewards: Any, dones: Any, infos: list[Any]) -> Any:
        """Leave a native step in `DummyVecEnv`'s buffers too, which programs read."""
        self._unbuffered, self.buf_infos[:] = observations, infos
        self.buf_rews[:], self.buf_dones[:] = rewards, dones
        if type(self)._obs_from_buf is not SB3VecEnv._obs_from_buf:
            observations = self._obs_from_buf()
        return observations, self.buf_rews.copy(), dones, infos


def _with_mode(options: dict[str, Any], mode: Any, start_method: str | None) -> dict[str, Any]:
    """The keywords for the pool. `num_workers` is 0 under "sync"."""
    if refused := options.keys() & {"record_episode_statistics", "reset_pool"}:
        raise TypeError(f"for {min(refused)}, make the envs with vectorize and give them to to_sb3")
    arguments.check_keywords(options, _KEYWORDS, "SB3VecEnv")
    mode = arguments.choice(
        "vectorization_mode", getattr(mode, "value", mode), [None, "sync", "async"]
    )
    options = {**options, "context": start_method or options.get("context")}
    for_workers = [name for name in WORKER_KEYWORDS if options.get(name)]
    if mode == "sync" and for_workers:
        raise ValueError(f'{for_workers[0]} is for workers, and vectorization_mode="sync" has none')
    if mode != "async" and (not for_workers or options.get("num_workers") == 0):
        return {**options, "num_workers": 0}
    if mode == "async" and options["context"] is None:
        safe = "forkserver" in multiprocessing.get_all_start_methods()
        options["context"] = "forkserver" if safe else "spawn"  # As `SubprocVecEnv` chooses.
    return {**options, "num_workers": options.get("num_workers") or None}
