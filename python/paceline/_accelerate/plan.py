"""From the envs that the factories built to a backend, and the words that explain it."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium
import numpy as np

from paceline import _core
from paceline._accelerate import sharing
from paceline._accelerate.chain import Chain, NotKnownError
from paceline._accelerate.code import Recogniser
from paceline._accelerate.known import recognise
from paceline._backends.mixed.adopted import AdoptedBackend
from paceline._backends.mixed.backend import MixedBackend, Part
from paceline._backends.mixed.layered import LayeredBackend
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.state import layers as layers_of
from paceline._vector.backend import Backend
from paceline._vector.errors import add_env_index
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces

#: The keywords that ask for workers, whatever the envs are.
_WANT_WORKERS = ("max_concurrency", "num_workers", "restart_workers", "step_timeout", "threads")
#: Envs that step in less time than it takes to reach a worker.
_CHEAP = ("gymnasium.envs.classic_control.", "gymnasium.envs.toy_text.")


class Plan:
    """Where each env is to run. Nothing but `envs` may refer to them on the caller's side.

    Args:
        workers: Those of `AsyncVectorEnv`'s own keywords that the caller gave.
    """

    def __init__(self, envs: list[Any], options: PoolOptions, workers: dict[str, Any]):
        self._envs, self._options, self._workers = envs, options, workers
        #: Each native env's chain, and the reason why each other env has none.
        self.chains: dict[int, Chain] = {}
        self.reasons: dict[int, str] = {}
        self._recognise()
        self._stay = self._why_in_this_process() if self.reasons else None

    def explain(self) -> str:
        lines: dict[str, list[int]] = {}
        for env in range(len(self._envs)):
            lines.setdefault(self._describe(env), []).append(env)
        text = [f"{_name_envs(envs)}: {line}" for line, envs in lines.items()]
        if self.reasons:
            workers = "worker threads" if self._workers.get("threads") else "worker processes"
            where = f"this process, because {self._stay}" if self._stay else workers
            text.append(f"The Python envs run in {where}.")
        return "\n".join(text)

    def build(self) -> Backend:
        envs, options = self._envs, self._options
        if not self.chains:
            return self._python(list(self.reasons), options)
        observations = [env.observation_space for env in envs]
        spaces = PoolSpaces(observations, [env.action_space for env in envs], options)
        groups = self._groups()
        if len(groups) == 1 and not self.reasons and not self.chains[0].layers:
            return self._native(groups[0], options)
        parts: list[Part] = []
        with contextlib.ExitStack() as failure:
            # Workers are forked before native threads start, and are set to work after them.
            for ids in filter(None, [list(self.reasons), *groups[::-1]]):
                make = self._python if ids[0] in self.reasons else self._native
                parts.insert(0, Part(make(ids, options.for_part(len(ids))), np.array(ids)))
                failure.callback(parts[0].backend.close, None, True)
            failure.pop_all()
        return MixedBackend(parts, options, spaces)

    def _recognise(self) -> None:
        recogniser, options = Recogniser(), self._options
        for index in range(len(self._envs)):
            try:
                chain = recognise(self._envs[index], recogniser)
            except NotKnownError as error:
                self.reasons[index] = str(error)
                continue
            changes_rewards = any(layer.kind.changes == "reward" for layer in chain.layers)
            if options.record_episode_statistics and (changes_rewards or "episode" in chain.keys):
                self.reasons[index] = (
                    "record_episode_statistics would not count what the wrappers give"
                )
            else:
                self.chains[index] = chain
        if reason := self._why_none_is_native():
            self.reasons = {env: self.reasons.get(env, reason) for env in range(len(self._envs))}
            self.chains = {}

    def _why_none_is_native(self) -> str | None:
        bases = {id(layers_of(env)[-1]) for env in self._envs}
        if len(bases) < len(self._envs):
            return "several factories return the same env"
        borrowed = [id(part) for chain in self.chains.values() for part in chain.base.borrowed]
        if len(set(borrowed)) < len(borrowed):
            return "several envs share a model or its data"
        if isinstance(self._options.observation_mode, tuple):
            return "observation_mode names spaces of its own"
        ordered = any(chain.ordered for chain in self.chains.values())
        if ordered and (self.reasons or len(self._groups()) > 1):
            return "a func has side effects, so all envs must step in turn"
        return None

    def _why_in_this_process(self) -> str | None:
        """The envs exist already, so only a fork can take them to a worker."""
        workers = self._workers
        if workers.get("num_workers") == 0:
            return "num_workers is 0"
        if workers.get("threads"):
            return None
        if workers.get("context") not in (None, "fork"):
            return f"context={workers['context']!r} would build them again"
        if workers.get("context") or any(workers.get(name) for name in _WANT_WORKERS):
            return None
        if sys.platform != "linux":
            return "it cannot be forked safely"
        if min(len(self.reasons), self._options.num_threads or _core.available_cores()) < 2:
            return "workers would have nothing to do in parallel"
        if all(_is_cheap(self._envs[env]) for env in self.reasons):
            return "their steps are cheap"
        if any(getattr(self._envs[env], "render_mode", None) == "human" for env in self.reasons):
            return "they have a window"
        return sharing.why_not_forkable(self._envs, list(self.reasons))

    def _groups(self) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for env, chain in self.chains.items():
            groups.setdefault(chain.pool_key(), []).append(env)
        return list(groups.values())

    def _python(self, ids: list[int], options: PoolOptions) -> Backend:
        factories = [functools.partial(self._envs.__getitem__, env) for env in ids]
        if self._stay:
            return PythonBackend(factories, options)
        workers = {**self._workers, "context": None if self._workers.get("threads") else "fork"}
        return PythonBackend(factories, options, workers)

    def _native(self, ids: list[int], options: PoolOptions) -> Backend:
        chains = [self.chains[env] for env in ids]
        first = chains[0]
        # The envs' own spaces have been compared, and those under the layers may differ.
        inner_options = dataclasses.replace(options, observation_mode="same")
        inner = first.base.build([chain.base for chain in chains], inner_options)
        adopted = [chain.adopted(self._envs[env]) for env, chain in zip(ids, chains, strict=True)]
        refresh = functools.partial(first.base.refresh, inner)
        if not first.layers:
            return AdoptedBackend(inner, options, adopted, refresh)
        layers = [
            kind([chain.layers[depth].wrapper for chain in chains], *arguments)
            for depth, (kind, arguments, _) in enumerate(first.layers)
        ]
        return LayeredBackend(inner, options, adopted, refresh, layers, first.ordered)

    def _describe(self, env: int) -> str:
        if env in self.reasons:
            return f"Python, because {self.reasons[env]}."
        in_numpy = [type(layer.wrapper).__name__ for layer in self.chains[env].layers]
        names = " in ".join(type(layer).__name__ for layer in layers_of(self._envs[env])[::-1])
        return f"native, {names}." + (f" On batches: {', '.join(in_numpy)}." if in_numpy else "")


def build_envs(factories: Sequence[Any]) -> list[Any]:
    """Call each factory once. If one fails, the envs before it are closed."""
    envs: list[Any] = []
    try:
        for factory in factories:
            envs.append(factory())
            if not hasattr(envs[-1], "step"):
                raise TypeError(f"its function must return an env, got {envs.pop()!r}")
    except BaseException as error:
        add_env_index(error, len(envs))
        close_envs(envs)
        raise
    return envs


def close_envs(envs: Sequence[Any]) -> None:
    for env in envs:
        with contextlib.suppress(Exception):
            env.close()


def _is_cheap(env: gymnasium.Env[Any, Any]) -> bool:
    """A wrapper that draws the env's picture makes any env costly."""
    *wrappers, base = layers_of(env)
    draws = any(type(wrapper).__name__ == "AddRenderObservation" for wrapper in wrappers)
    return type(base).__module__.startswith(_CHEAP) and not draws


def _name_envs(envs: list[int]) -> str:
    runs: list[list[int]] = []
    for env in envs:
        if runs and runs[-1][-1] == env - 1:
            runs[-1][1:] = [env]
        else:
            runs.append([env])
    return f"env{'s' * (len(envs) > 1)} {', '.join('-'.join(map(str, run)) for run in runs)}"
