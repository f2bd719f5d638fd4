"""What the Python side of a native env family provides."""

import abc
import contextlib
import functools
import importlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from paceline._core import NativePool, NativeSlot
from paceline._vector import arguments
from paceline._vector.options import POOL_KEYWORDS

#: The keyword under which `Family.pin` puts the contents of files.
PINNED = "_pinned"


class NotNativeError(ValueError):
    """The native env would not give the Python env's data. The text is a clause that says why."""


def with_defaults(spec: EnvSpec, kwargs: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """An env's keywords: the caller's, else the spec's, else `defaults`, which name them all.

    `max_episode_steps` is among them too, checked, and `None` for no limit.
    """
    merged = {**spec.kwargs, **kwargs}
    known = [*defaults, "max_episode_steps", "disable_env_checker", *POOL_KEYWORDS]
    arguments.check_keywords(merged, known, spec.id)
    merged.pop("disable_env_checker", None)  # Native envs run under no checker.
    # As in `gymnasium.make`, None stands for the spec's limit and -1 for none.
    limit = merged.get("max_episode_steps")
    limit = spec.max_episode_steps if limit is None else limit
    unlimited = limit is None or limit == -1
    limit = None if unlimited else arguments.integer("max_episode_steps", limit, 1, 2**62)
    return {**defaults, **merged, "max_episode_steps": limit}


@dataclass(kw_only=True)
class NativeEnvConfig:
    """How to build and drive one native env. A family overrides the hooks that it needs.

    In a mixed pool, the hooks are those of the first env.
    """

    #: The env's name in its crate's `ENGINES`.
    engine: str
    #: The Rust env's `Config`, as JSON values.
    engine_config: dict[str, Any]
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    #: Roughly what one env holds, its output arrays aside.
    state_bytes: int
    #: The address space that one env reserves besides, and does not touch.
    reserved_bytes: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)
    render_mode: str | None = None
    #: Values and functions for `get_attr` and `call` that never change.
    attributes: dict[str, Any] = field(default_factory=dict)
    #: What the pool's repr shows, such as the name of a pipeline.
    details: dict[str, Any] = field(default_factory=dict)
    #: Attributes that are one of a few names, which the Rust env knows by position.
    named_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Env `i` gets this seed plus `i` if its first reset has none.
    first_seed: int | None = None
    #: Simulated frames in an average step.
    frames_per_step: float = 1
    #: Whether each env is also a Python object, which `apply` reaches.
    python_envs: bool = False
    #: Lay infos out as `AtariVectorEnv` does.
    dense_infos: bool = False
    #: Whether the Rust env takes actions as the caller gives them, without `encode_actions`.
    plain_actions: bool = True
    #: Whether `terminated` can be raised for a lost life, with no reset to follow.
    signals_life_loss: bool = False

    def build_slot(self) -> NativeSlot:
        """One such env, which steps by itself."""
        alone: Any = {"threads": 1, "pin_from": None, "batch_size": 1, "statistics": False}
        configs = [json.dumps(self.engine_config)]
        pool = NativePool(self.engine, configs, [0], autoreset="Disabled", dense=False, **alone)
        return NativeSlot(pool, 0)

    def pool_wide(self) -> dict[str, Any]:
        """The keywords that the hooks depend on, in which the envs of a pool must agree."""
        return {"render_mode": self.render_mode, "preprocessing": self.dense_infos}

    def share_pool(self, kinds: Sequence[Any]) -> None:
        """Adjust the configs of a pool's kinds of env, this one among them, to each other."""

    def encode_actions(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Turn checked actions into the Rust env's."""
        return actions

    def seeds(self, seed: Any, num_envs: int, mask: NDArray[np.bool_] | None) -> list[int | None]:
        return arguments.seeds(seed, num_envs)

    def reset_options(self, options: dict[str, Any]) -> list[float]:
        """Check `reset(options=...)` and encode it for the Rust env."""
        arguments.check_keywords(options, ["reset_mask"], "reset(options=...)")
        return []

    def add_reset_info(self, info: dict[str, Any], seeds: Sequence[int | None]) -> None:
        """Add what a reset reports besides the Rust env's columns."""

    def render(
        self, pool: NativePool, configs: Sequence["NativeEnvConfig"]
    ) -> Sequence[NDArray[Any]]:
        """An RGB picture of each env."""
        return pool.get("frame")


class Family(abc.ABC):
    """A group of native envs that can share a pool's machinery."""

    name: str
    #: Whether programs count on the Python env too. `make` then gives that, and so does `make_vec`
    #: for an option of Python pools, or when `config` raises a `NotNativeError`.
    python_fallback = False
    #: Whether one integer seeds a pool by `drawn_seeds`, also where its envs run in Python.
    draws_seeds = False

    @abc.abstractmethod
    def specs(self) -> Mapping[str, EnvSpec]:
        """Every id, with its default keywords and time limit. This imports no optional package."""

    def resolve(self, env_id: str) -> EnvSpec | None:
        """The spec of an id in any accepted spelling."""
        return self.specs().get(env_id)

    def serves(self, spec: EnvSpec) -> bool:
        """Whether the native env is the env that a spec from elsewhere describes."""
        return any(spec.entry_point == own.entry_point for own in self.specs().values())

    def bases(self) -> Mapping[str, Any]:
        """The `Base` that runs each of the family's Python envs natively, by its class's name."""
        return {}

    def changed_class(self, spec: EnvSpec, kwargs: dict[str, Any]) -> type | None:
        """The Python env's class, if it no longer does what the native env does."""
        return None

    def wrappers(self) -> Mapping[str, Any]:
        """The entries for wrappers that only this family knows, as in `_accelerate/wrappers.py`."""
        return {}

    def while_building(self) -> contextlib.AbstractContextManager[Any]:
        """A context for the user's factories to run in."""
        return contextlib.nullcontext()

    def backend_class(self) -> type | None:
        """A subclass of `NativeBackend`, if the family's pools need one."""
        return None

    def python_spec(self, spec: EnvSpec) -> EnvSpec | None:
        """What to wrap, or to run in a worker, if gymnasium cannot make the env itself."""
        return None

    def python_keywords(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Keywords that the native env takes, checked and in the form that the Python env needs."""
        return kwargs

    def keywords_of_each(
        self, spec: EnvSpec, kwargs: dict[str, Any], count: int
    ) -> Sequence[dict[str, Any]]:
        """One entry for all of `count` envs, or one each if the Python constructor draws lots."""
        return [kwargs]

    def pin(self, spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
        """The keywords with the contents of their files, so that copies of a pool read none."""
        return kwargs

    def relocate(self, spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
        """A pickle's keywords, without paths that were valid only where it was made."""
        return kwargs

    @abc.abstractmethod
    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        """Check the caller's keywords, `max_episode_steps` among them, on top of the spec's."""


@functools.cache
def families() -> dict[str, Family]:
    """By name. They are plug-ins: they import the machinery, which only looks them up."""
    return importlib.import_module("paceline._families").FAMILIES
