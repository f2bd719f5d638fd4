"""What is known of one env, gathered layer by layer from its base env outwards."""

import abc
import dataclasses
import json
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from paceline._accelerate.code import Recogniser
from paceline._backends.mixed.adopted import AdoptedEnv
from paceline._backends.mixed.layers import Layer
from paceline._backends.native.envs import EnvRequest
from paceline._backends.native.family import NativeEnvConfig
from paceline._vector.backend import Backend
from paceline._vector.options import PoolOptions


class NotKnownError(Exception):
    """A layer cannot run natively. The text follows the layer's name in a sentence."""


class Fields:
    """The attributes of one layer. Unless each is accounted for, the layer is not known."""

    def __init__(self, layer: Any):
        self.layer, self._left = layer, dict(vars(layer))
        #: Names whose values on the layer stay true while it runs natively.
        self.readable: set[str] = set()

    def take(self, name: str) -> Any:
        """The value of an attribute, which the caller vouches for."""
        if name not in self._left:
            raise NotKnownError(f"lacks the attribute {name}")
        return self._left.pop(name)

    def skip(self, *names: str) -> None:
        """Attributes that have no bearing on the data, if they are there at all."""
        for name in names:
            self._left.pop(name, None)

    def keep(self, *names: str) -> None:
        """Attributes and methods that stay true, whatever their values."""
        self.skip(*names)
        self.readable.update(names)

    def check(self, name: str, is_good: Callable[[Any], Any]) -> Any:
        """A setting."""
        value = self.take(name)
        if not is_good(value):
            raise NotKnownError(f"has {name}={value!r:.60}")
        self.readable.add(name)
        return value

    def integer(self, name: str, low: int, high: int) -> int:
        return int(self.check(name, lambda value: is_integer(value, low, high)))

    def number(self, name: str) -> float:
        """A number of Python's own. numpy's would change the precision of sums."""
        return self.check(name, lambda v: type(v) in (bool, int, float) and abs(v) < math.inf)

    def flag(self, name: str) -> bool:
        return bool(self.check(name, lambda value: isinstance(value, (int, np.bool_))))

    def expect(self, **values: Any) -> None:
        """Attributes that must be as a new layer has them."""
        for name, expected in values.items():
            value = self.take(name)
            if type(value) is not type(expected) or not np.array_equal(value, expected):
                raise NotKnownError(f"has been used or changed: {name} is {value!r:.60}")

    def finish(self) -> None:
        for name in self._left:
            what = "a patched method" if hasattr(type(self.layer), name) else "an unknown attribute"
            raise NotKnownError(f"has {what}, {name}")


def is_integer(value: Any, low: int, high: int) -> bool:
    return isinstance(value, (int, np.integer)) and bool(low <= value <= high)


class Base(abc.ABC):
    """A known base env. Its constructor reads the env's `Fields`, or raises `NotKnownError`."""

    #: The type of the env's rewards, which decides how a user's function rounds them.
    reward_type: type = float
    #: Whether the env truncates episodes by itself.
    truncates = False
    #: Whether the env returns its own state as the observation, for a function to write to.
    shares_observations = False
    #: The reset options that the env looks at.
    reset_options: Sequence[str] = ()
    #: The env's objects that native code steps in place.
    borrowed: Sequence[Any] = ()
    #: The smallest of the time limits around the env.
    max_steps: int | None = None

    def __init__(self, name: str, fields: Fields):
        """`name` is the env's key in `BASES`."""
        self.name, self.env = name, fields.layer
        #: The shape and dtype of the native env's observations, where the space may misstate them.
        self.observations = fields.layer.observation_space

    def absorb(self, wrapper: str, fields: Fields, **arguments: Any) -> bool:
        """Run one more wrapper in native code, if that is possible."""
        if wrapper == "TimeLimit":
            self.max_steps = min(arguments["limit"], self.max_steps or arguments["limit"])
        return wrapper == "TimeLimit"

    def pool_key(self) -> Hashable:
        """Envs with equal keys can share a native pool."""
        return self.name, self.env.render_mode

    @classmethod
    @abc.abstractmethod
    def build(cls, bases: Sequence[Any], options: PoolOptions) -> Backend:
        """A native backend of these envs."""

    def refresh(self, backend: Backend) -> None:
        """Bring the readable attributes of all the envs of `backend` up to date."""
        return


@dataclasses.dataclass(frozen=True)
class _Request(EnvRequest):
    made: NativeEnvConfig

    def config(self) -> NativeEnvConfig:
        return self.made


def requests_for(family: str, bases: Sequence[Any]) -> tuple[Sequence[EnvRequest], Sequence[int]]:
    """A `NativeBackend`'s arguments, for bases with the methods `settings` and `config`."""
    requests: list[EnvRequest] = []
    numbers: dict[str, int] = {}
    choices = []
    for base in bases:
        choices.append(numbers.setdefault(json.dumps(base.settings()), len(numbers)))
        if choices[-1] == len(requests):
            requests.append(_Request(family, base.spec, {}, base.config()))
    return requests, choices


class PythonLayer(NamedTuple):
    """A wrapper that runs in Python, on the batches of a native pool."""

    kind: type[Layer]
    #: The arguments of `kind` after the wrappers. They are equal for all envs of a batch.
    arguments: tuple[Hashable, ...]
    wrapper: Any


class Chain:
    def __init__(self, base: Base, recogniser: Recogniser):
        self.base, self.recogniser = base, recogniser
        #: Innermost first.
        self.layers: list[PythonLayer] = []
        self.shape: tuple[int, ...] = base.observations.shape
        self.dtype = base.observations.dtype
        self.actions = base.env.action_space
        self.reward_type = base.reward_type
        #: The info keys that statistics are written under.
        self.keys: list[str] = []
        #: A user's function has side effects, so the envs must be served one by one.
        self.ordered = False
        self.readable: set[str] = set()

    def absorb(self, wrapper: str, fields: Fields, needs: str, **arguments: Any) -> bool:
        """Give a wrapper to the base env. It `needs` some words of `Layer.changes` untouched."""
        if any(layer.kind.changes in needs.split() for layer in self.layers):
            return False
        return self.base.absorb(wrapper, fields, **arguments)

    def control(self, wrapper: str, fields: Fields, **arguments: Any) -> None:
        """A wrapper that decides when its env steps or resets, which only the base can run."""
        if self.layers:
            raise NotKnownError(f"is outside {type(self.layers[-1].wrapper).__name__}")
        if not self.base.absorb(wrapper, fields, **arguments):
            raise NotKnownError("is not known on this env, or in this order")

    def add(self, kind: type[Layer], fields: Fields, *arguments: Hashable) -> None:
        self.layers.append(PythonLayer(kind, arguments, fields.layer))

    def check_spaces(self, layer: Any) -> None:
        """Wrappers and pools allocate by the spaces, so those must describe the data."""
        space, actions = layer.observation_space, layer.action_space
        if type(space) is not Box or (space.shape, space.dtype) != (self.shape, self.dtype):
            raise NotKnownError(f"has another observation space than its own, {space}")
        alike = type(actions) is type(self.actions) and actions.shape == self.actions.shape
        if not alike or (isinstance(actions, Discrete) and actions != self.actions):
            raise NotKnownError(f"has another action space than its own, {actions}")

    def pool_key(self) -> Hashable:
        layers: tuple[Any, ...] = tuple(layer[:2] for layer in self.layers)
        return self.base.pool_key(), self.ordered, layers

    def adopted(self, env: Any) -> AdoptedEnv:
        return AdoptedEnv(env, self.readable, self.base.reset_options, set())
