"""Wholly known envs as one native batch, with results in Stable-Baselines3's form.

The caller owns the env objects and may step them itself at any time. They join a threaded pool just
before a step, and each leaves it again when anything touches it.
"""

import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from paceline import _core
from paceline._accelerate import cut
from paceline._accelerate.base import NotKnownError
from paceline._accelerate.chain import Chain
from paceline._accelerate.group import NativeGroup
from paceline._accelerate.recognise import whole_chain
from paceline._vector.backend import Step
from paceline._vector.options import PoolOptions
from paceline.adapters._info_rows import info_rows
from paceline.spaces._tree import map_leaves

Info = dict[Any, Any]
Result = tuple[Any, Any, Any, list[Info]]
_TIMED_OUT = "TimeLimit.truncated"
_FINALS = ("final_obs", "final_info")


class NativeSteps:
    """Steps `envs` together whenever all of them are known. `options` are of a same-step pool."""

    def __init__(self, envs: Sequence[Any], options: PoolOptions):
        self.envs, self._options = list(envs), options
        for env in envs:
            cut.attach(env)
        self._space = envs[0].observation_space
        self._group: Any = None
        self._process = os.getpid()
        self._outside = set(range(len(envs)))
        self._backoff, self._lock = cut.Backoff(), threading.RLock()
        #: The native steps since all envs were last made to join, and a base env of theirs.
        self._steps, self._base = 0, None
        #: The keys that lead to the infos that the envs give as numpy's numbers. A batch cannot
        #: tell them from Python's.
        self._numpy_paths: set[tuple[Any, ...]] = set()
        #: The keys of a step's info, once the caller has taken one.
        self._usual_keys: set[Any] | None = None
        #: A shorter way to step the group, if its batches need no work in Python.
        self._direct: _core.Sb3Steps | None = None
        self._reused, self._not_timed_out = _core.ReusedInfos(), np.zeros(len(envs), bool)

    def step(self, actions: Any, reset_infos: list[Info]) -> Result | None:
        """What a `VecEnv` returns, with float64 rewards; or `None`, and then no env has moved."""
        with self._lock:
            if self._usual_keys is None or not self._is_native():
                return None
            try:
                result = self._step_directly(actions, reset_infos) or self._split(
                    self._group.step(actions), reset_infos
                )
            except (TypeError, ValueError):
                if self._refuses(actions):
                    return None  # What becomes of these actions is for the envs' own code to say.
                raise
            self._steps += 1
            return result

    def _step_directly(self, actions: Any, reset_infos: list[Info]) -> Result | None:
        result = self._direct.step(actions, reset_infos) if self._direct else None
        if result is None:
            return None
        observations, rewards, dones, infos, unusual = result
        for env in unusual:
            own = (infos[env], reset_infos[env]) if dones[env] else (infos[env],)
            self._group.chains[env].base.finish_infos(*own)
        return observations, rewards, dones, infos

    def _split(self, batch: Step, reset_infos: list[Info]) -> Result:
        observations, rewards, terminated, truncated, info = batch
        count, dones, as_numpy = len(self.envs), terminated | truncated, self._numpy_paths
        info[_TIMED_OUT] = self._not_timed_out
        infos = info_rows(info, count, None, as_numpy=as_numpy, skip=_FINALS, reusing=self._reused)
        ended = dones.nonzero()[0].tolist()
        last_infos = info_rows(info["final_info"], count, ended, as_numpy=as_numpy) if ended else ()
        for env, last in zip(ended, last_infos, strict=True):
            del infos[env][_TIMED_OUT]
            reset_infos[env], infos[env] = infos[env], last
            last[_TIMED_OUT] = not terminated[env]
            final = info["final_obs"][env]
            if type(final) is not np.ndarray or not final.ndim:
                final = map_leaves(_as_returned, self._space, final)
            last["terminal_observation"] = final
        return observations, rewards, dones, infos

    def note_types(self, infos: Sequence[Info], reset_infos: Sequence[Info]) -> None:
        """Learn from a step that the caller took, until it is known that batches can stand in."""
        if self._usual_keys is not None or not self._backoff.is_due():
            return
        step, reset = infos[0], reset_infos[0]
        # A column has one dtype, so FrozenLake's "prob", an int at a reset, cannot share one.
        if any(
            isinstance(step[k], float) != isinstance(reset[k], float) for k in step.keys() & reset
        ):
            self._backoff.failed()
            return
        self._numpy_paths = {
            (key,) for key, value in {**reset, **step}.items() if isinstance(value, np.generic)
        }
        self._usual_keys = step.keys() - {_TIMED_OUT}

    def close(self) -> None:
        """Give every env its state back."""
        with self._lock:
            for env in range(len(self.envs)):
                self._leave(env)
            if self._group is not None:
                self._group.pool.close()
            self._group = self._base = self._direct = None

    def _is_native(self) -> bool:
        if self._process != os.getpid():  # A forked child has none of the group's threads.
            self.close()
            self._process = os.getpid()
        if len(self._outside) < len(self.envs) and not self._group.is_followed():
            for env in range(len(self.envs)):
                self._leave(env)
        if not self._outside:
            return True
        if self._base is not None:
            # The envs that stayed have gained from those steps too.
            steps = self._steps * len(self.envs) // len(self._outside)
            self._backoff.came_back(self._base, steps)
            self._base = None
        if not self._backoff.is_due():
            return False
        try:
            self._join()
        except NotKnownError:
            self._backoff.failed()
        return not self._outside

    def _join(self) -> None:
        self._direct = None
        chains = {env: self._chain_of(env) for env in sorted(self._outside)}
        keys = {chain.pool_key() for chain in chains.values()}
        if len(chains) == len(self.envs) and (self._group is None or keys != {self._group.key}):
            if len(keys) > 1:
                raise NotKnownError
            self.close()
            self._group = NativeGroup(list(chains.values()), self._options)
        for env, chain in chains.items():
            self._group.join(env, chain, None, functools.partial(self._leave, env))
            self._outside.remove(env)
        self._steps, self._base = 0, chain.base  # type: ignore[assignment]
        group = self._group
        if all(own.base.can_finish_infos() and not own.stages for own in group.chains):
            self._direct = _core.Sb3Steps(group.pool, self._usual_keys or (), self._numpy_paths)

    def _chain_of(self, env: int) -> Chain:
        chain = whole_chain(self.envs[env], self._options)
        if isinstance(chain, str):
            raise NotKnownError(chain)
        # The return in gymnasium's statistics is a sum of rewards, and has their type.
        for own in (fields.values for fields in chain.fields):
            if isinstance(own.get("episode_returns"), np.generic):
                self._numpy_paths.add((own.get("_stats_key", "episode"), "r"))
        return chain

    def _leave(self, env: int) -> None:
        with self._lock:
            if env not in self._outside:
                self._group.leave(env)
                self._outside.add(env)

    def _refuses(self, actions: Any) -> bool:
        try:
            self._group.check(actions, list(range(len(self.envs))))
        except (TypeError, ValueError):
            return True
        return False


def _as_returned(space: Any, part: Any) -> Any:
    return int(part) if isinstance(space, Discrete) else part
