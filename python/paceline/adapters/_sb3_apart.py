"""The envs of a `SubprocVecEnv`: each is built in a process of its own.

The workers' side must not import Stable-Baselines3, which loads torch.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from paceline._accelerate import code
from paceline._accelerate.recognise import whole_chain
from paceline._accelerate.trap import layers_of
from paceline._backends.mixed.build import make_accelerated
from paceline._backends.python import copying
from paceline._backends.python.apart import build_apart
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.factories import Factory
from paceline._backends.python.stored_envs import StoredFactory
from paceline._vector.env import VectorEnv
from paceline._vector.options import PoolOptions
from paceline.adapters._sb3_native import Info, NativeSteps

Stack = Callable[[Sequence[Any]], Any]


class Result(NamedTuple):
    """What one env returned. The observation is `None` if it is in the pool's batch."""

    observation: Any = None
    reward: Any = None
    info: Any = None
    timed_out: Any = False


def open_envs(
    env_fns: Sequence[Factory], options: PoolOptions, workers: dict[str, Any]
) -> "InWorkers | BroughtHome":
    factories = _served(env_fns)
    if workers.get("threads"):
        return InWorkers(PythonBackend(factories, options, workers))
    found: Any = build_apart(factories, options, workers, functools.partial(_is_known, options))
    if isinstance(found, PythonBackend):
        return InWorkers(found)
    return BroughtHome([served.env for served in found], options, workers)


def _served(env_fns: Sequence[Factory]) -> list[Factory]:
    return [functools.partial(Served, fn, index) for index, fn in enumerate(env_fns)]


def _is_known(options: PoolOptions, served: "Served") -> bool:
    return not isinstance(whole_chain(served.env, options), str)


class _AnyAction(gymnasium.Space[Any]):
    """SB3 hands each env its row of the actions, whatever that is."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _AnyAction)


class Served(gymnasium.Wrapper):
    """An env in a worker. A pool would batch its results by gymnasium's rules, which change types
    and keys, so they travel as one `Result` in the info. Plain observations use shared memory."""

    def __init__(self, factory: Factory, index: int):
        super().__init__(make_accelerated(factory))
        space: Any = self.env.observation_space
        self._is_box: bool = isinstance(space, gymnasium.spaces.Box)
        self.observation_space = space if self._is_box else gymnasium.spaces.Discrete(1)
        self.action_space, self._index = _AnyAction(), index
        self._blank = np.zeros(space.shape, space.dtype) if self._is_box else np.int64(0)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        """`options["each"]` has the keywords for every env, or `None` to reset none."""
        each = options["each"] if options else None
        if options and each is None:
            return self._blank, {}
        observation, info = self.env.reset(**(each[self._index] if each else {}))
        return self._pack(observation, False, info=info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        timed_out, done = truncated and not terminated, bool(terminated or truncated)
        observation, info = self._pack(
            observation, done, reward=reward, info=info, timed_out=timed_out
        )
        return observation, 0.0, done, False, info

    def _pack(self, observation: Any, is_last: bool, **rest: Any) -> tuple[Any, Info]:
        blank = self._blank
        plain = self._is_box and not is_last and type(observation) is np.ndarray
        if plain and (observation.shape, observation.dtype) == (blank.shape, blank.dtype):
            return observation, {"result": tuple(Result(None, **rest))}
        # The pool would copy the arrays in a plain tuple. SB3 sends them as the reset leaves them.
        result = Result(observation, **rest)
        return blank, {"result": result if is_last else tuple(result)}


def _on_env(function: Callable[[Any], Any], served: Served) -> Any:
    return function(served.env)


class InWorkers:
    def __init__(self, backend: PythonBackend):
        self.pool, self.workers = VectorEnv(backend), backend.workers
        # SB3 lets a program step envs that it has not reset, such as those of a pickle.
        self.pool.reset(options={"each": None})

    def apply(self, function: Callable[[Any], Any], ids: list[int]) -> list[Any]:
        return self.pool.apply(functools.partial(_on_env, function), ids)

    def reset(self, keywords: list[Info], stack: Stack) -> tuple[Any, list[Info]]:
        batch, info = self.pool.reset(options={"each": keywords})
        results = [Result(*own) for own in info["result"]]
        return _observations(batch, results, stack), [result.info for result in results]

    def step_async(self, actions: Any) -> None:
        self.pool.step_async(tuple(actions))

    def step_wait(self, reset_infos: list[Info], stack: Stack) -> tuple[Any, Any, Any, list[Info]]:
        batch, _, terminated, truncated, info = self.pool.step_wait()
        dones, shown = terminated | truncated, [Result(*own) for own in info["result"]]
        steps = list(shown)
        for env in dones.nonzero()[0].tolist():
            reset_infos[env] = shown[env].info
            if truncated[env]:  # Its worker was restarted.
                steps[env] = Result(info["final_obs"][env], 0.0, {}, True)
            else:
                steps[env] = Result(*info["final_info"]["result"][env])
        rewards, infos = _rewards_and_infos(steps, dones)
        return _observations(batch, shown, stack), rewards, dones, infos

    def close(self) -> None:
        self.pool.close()


def _unless_patched(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(self: Any, *arguments: Any) -> Any:
        own = getattr(InWorkers, method.__name__) if self._leaves_if_patched() else method
        return own(self, *arguments)

    return run


class BroughtHome:
    """Wholly known envs, which run in this process because nothing can tell. Values go in and out
    as copies. Workers would not see a later patch to a class, so one sends the envs to workers."""

    def __init__(self, envs: list[Any], options: PoolOptions, workers: dict[str, Any]):
        self._options, self._workers = options, workers
        kinds = {layer.__class__ for env in envs for layer in layers_of(env)}
        self._known_as = {kind: code.identify(kind).name for kind in kinds}
        self._watch = code.watch_of(map(code.identify, kinds))
        self._envs, self._native = envs, NativeSteps(envs, options)
        self._reward_dtype = np.dtype(float)

    def _leaves_if_patched(self) -> bool:
        if self._watch.is_unchanged():
            return False
        if all(code.identify(kind).name == name for kind, name in self._known_as.items()):
            self._watch = code.watch_of(map(code.identify, self._known_as))
            return False
        entries = [{"copy": (copying.dumps_envs([env]), 0), "moved": True} for env in self._envs]
        factories = _served([StoredFactory(entry, {}) for entry in entries])
        # A forked worker would have the patch too.
        backend = PythonBackend(factories, self._options, {**self._workers, "context": "spawn"})
        self._native.close()
        vars(self).clear()
        self.__class__ = InWorkers  # type: ignore[assignment]
        InWorkers.__init__(self, backend)  # type: ignore[arg-type]
        return True

    @_unless_patched
    def apply(self, function: Callable[[Any], Any], ids: list[int]) -> list[Any]:
        return [copy.deepcopy(copy.deepcopy(function)(self._envs[env])) for env in ids]

    @_unless_patched
    def reset(self, keywords: list[Info], stack: Stack) -> tuple[Any, list[Info]]:
        results = [env.reset(**own) for env, own in zip(self._envs, keywords, strict=True)]
        return stack([own[0] for own in results]), copy.deepcopy([own[1] for own in results])

    def step_async(self, actions: Any) -> None:
        self._actions = copy.deepcopy(actions)

    def step_wait(self, reset_infos: list[Info], stack: Stack) -> tuple[Any, Any, Any, list[Info]]:
        actions = self._actions
        if self._leaves_if_patched():
            self.step_async(actions)
            return self.step_wait(reset_infos, stack)
        if result := self._native.step(self._actions, reset_infos):
            rewards = result[1].astype(self._reward_dtype, copy=False)
            exact = rewards is result[1] or np.array_equal(rewards, result[1])
            return result[0], rewards if exact else result[1], *result[2:]
        observations, steps, dones = [], [], np.zeros(len(self._envs), bool)
        for index, (env, action) in enumerate(zip(self._envs, self._actions, strict=True)):
            observation, reward, terminated, truncated, info = env.step(action)
            steps.append(Result(observation, reward, info, truncated and not terminated))
            if terminated or truncated:
                steps[-1], dones[index] = copy.deepcopy(steps[-1]), True
                observation, reset_infos[index] = env.reset()
            observations.append(observation)
        rewards, infos = _rewards_and_infos(steps, dones)
        self._native.note_types(infos, reset_infos)
        self._reward_dtype = rewards.dtype
        return stack(observations), rewards, dones, infos

    def close(self) -> None:
        self._native.close()
        for env in self._envs:
            env.close()


def _observations(batch: Any, results: list[Result], stack: Stack) -> Any:
    if all(result.observation is None for result in results):
        return batch
    pairs = zip(batch, results, strict=True)
    return stack([row if own.observation is None else own.observation for row, own in pairs])


def _rewards_and_infos(steps: list[Result], dones: Any) -> tuple[Any, list[Info]]:
    for step, done in zip(steps, dones.tolist(), strict=True):
        step.info["TimeLimit.truncated"] = step.timed_out
        if done:
            step.info["terminal_observation"] = step.observation
    return np.array([step.reward for step in steps]), [step.info for step in steps]
