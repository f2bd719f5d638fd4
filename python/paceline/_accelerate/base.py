"""What a family implements so that one of its Python envs can run natively."""

import abc
import math
import sys
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from paceline import _core
from paceline._accelerate import trap
from paceline._backends.native.family import NativeEnvConfig
from paceline._vector.backend import Step

_MUTABLE = (np.ndarray, np.random.Generator, list, deque, dict)
_UNSHARED = np.random.default_rng(0)


class NotKnownError(Exception):
    """A layer cannot run natively. The text follows the layer's name in a sentence."""


class NotNowError(NotKnownError):
    """The same, for a cause that passes by itself."""


class Fields:
    """The attributes of one layer that its native twin depends on.

    A write to one that has been read here brings the env back to Python, to be recognised again.
    """

    def __init__(self, layer: Any):
        self.layer = layer
        self.watched: set[str] = set()
        #: The attributes that native code changes, with how many references the env has to each.
        self.state: dict[str, float] = {}

    @property
    def values(self) -> dict[str, Any]:
        """The layer's `vars`, through which nothing is trapped."""
        return trap.attributes_of(self.layer)

    def take(self, name: str) -> Any:
        """The value of a setting, which the caller vouches for."""
        self.watched.add(name)
        if name not in self.values:
            raise NotKnownError(f"lacks the attribute {name}")
        return self.values[name]

    def check(self, name: str, is_good: Callable[[Any], Any]) -> Any:
        value = self.take(name)
        if not is_good(value):
            raise NotKnownError(f"has {name}={value!r:.60}")
        return value

    def integer(self, name: str, low: int, high: int) -> int:
        return int(self.check(name, lambda value: is_integer(value, low, high)))

    def number(self, name: str) -> float:
        """A number of Python's own. numpy's would change the precision of sums."""
        return self.check(name, lambda v: type(v) in (bool, int, float) and abs(v) < math.inf)

    def flag(self, name: str) -> bool:
        return bool(self.check(name, lambda value: isinstance(value, (int, np.bool_))))

    def expect(self, **values: Any) -> None:
        for name, expected in values.items():
            self.check(name, lambda v, e=expected: type(v) is type(e) and v == e)  # type: ignore[misc]

    def check_actions(self, is_good: Callable[[Any], Any]) -> None:
        if not is_good(space := self.layer.action_space):
            raise NotKnownError(f"has another action space than its own, {space}")

    def add_state(self, *names: str, other_holders: float = 0) -> None:
        """Attributes that are out of date while the env is native, so that a read is trapped too.

        `other_holders` references to their values, besides the attribute, are not the program's.
        """
        self.state.update(dict.fromkeys(names, other_holders))

    def check_not_held(self) -> None:
        """What the program does through a reference of its own cannot be trapped."""
        if trap.is_dict_held_elsewhere(self.layer):
            raise NotNowError("has attributes that the program holds through vars()")
        for name, holders in self.state.items():
            is_mutable = isinstance(self.values.get(name), _MUTABLE)
            is_held = is_mutable and trap.is_held_elsewhere(self.layer, name, holders)
            if is_held or _has_held_bits(self.values.get(name)):
                raise NotNowError(f"has a {name} that the program holds")


def _has_held_bits(value: Any) -> bool:
    """Whether this is a generator whose `bit_generator` the program refers to."""
    return isinstance(value, np.random.Generator) and (
        sys.getrefcount(value.bit_generator) > sys.getrefcount(_UNSHARED.bit_generator)
    )


def is_integer(value: Any, low: int, high: int) -> bool:
    return isinstance(value, (int, np.integer)) and bool(low <= value <= high)


class Base(abc.ABC):
    """A known base env, with the wrappers that its native env runs too.

    The constructor reads the env's settings from `fields` and names its state there, or raises
    `NotKnownError`. It does not look at the state, which is the business of `push`. A new `Base`
    is made each time the env goes native, so it has the settings of that moment.
    """

    #: The type of the env's rewards, which decides how a user's function rounds them.
    reward_type: type = float
    #: Whether the env truncates episodes by itself.
    truncates = False
    #: Whether the env returns its own state as the observation, for a wrapper to write to.
    shares_observations = False
    #: Whether the env rounds otherwise if an action is a list of Python's numbers.
    rounds_lists_otherwise = False
    #: When the native env uses `np_random`: in "resets", also in "steps", or "never".
    draws = "resets"
    #: Whether `NativeSlot.step`, and then `finish`, give just the types that the env does.
    #: If not, the env is native only as a row of a batch.
    steps_alone = False
    #: Whether the native env works in memory that the program can reach, so that `send` must wait.
    steps_in_place = False
    #: Whether the constructor has made the env's own `step` native, so that it needs no `Cut`.
    steps_itself = False
    #: About how many native steps make up for the cost of `push` and `pull`.
    steps_to_pay_off = 100
    #: Whether `reset` has to be tried by `NativeSlot`, which refuses one that needs Python.
    resets_need_python = False
    #: If the type of a reward varies: a method that gives the latest one its type.
    typed_reward: Any = None
    #: Asked before every step. If it says no, the env goes back to Python.
    can_step: ClassVar[Callable[[], bool] | None] = None
    #: Completes a native pool's batch in place. It is given the `Base` of each row.
    finish_batch: ClassVar[Callable[[Step, Sequence[Any]], None] | None] = None

    def __init__(self, name: str, fields: Fields):
        """`name` is the env's key in its family's `bases`."""
        self.name, self.env, self.fields = name, fields.layer, fields
        #: The shape and dtype of the native env's observations, where the space may misstate them.
        self.observations = fields.layer.observation_space
        #: The smallest of the time limits around the env.
        self.max_steps: int | None = None
        #: Names that must keep their values, each with the module or class that has it.
        self.relies_on: dict[str, Any] = {}
        self._limits: list[Fields] = []

    def absorb(self, wrapper: str, fields: Fields, **arguments: Any) -> bool:
        """Run one more wrapper in native code, if that is possible."""
        if wrapper == "TimeLimit":
            self.max_steps = min(arguments["limit"], self.max_steps or arguments["limit"])
            self._limits.append(fields)
        return wrapper == "TimeLimit"

    def pool_key(self) -> Hashable:
        """Envs with equal keys can share a native pool."""
        return self.name

    @abc.abstractmethod
    def settings(self) -> Hashable:
        """Envs with equal settings have the same `config`."""

    @abc.abstractmethod
    def config(self) -> NativeEnvConfig: ...

    def push(self, slot: _core.NativeSlot) -> None:
        """Give the state to the native env, or raise `NotKnownError`. `np_random` is seen to."""
        counts = [limit.values["_elapsed_steps"] for limit in self._limits] or [slot.progress()[0]]
        if not is_integer(counts[0], 0, 2**61) or any(count != counts[0] for count in counts):
            raise NotNowError("has time limits that have not begun together")
        slot.go_on_from(int(counts[0]))

    def pull(self, slot: _core.NativeSlot) -> None:
        """Write the native env's state to the `values` of the layers' `Fields`."""
        for limit in self._limits:
            limit.values["_elapsed_steps"] = slot.progress()[0]

    def armed(self, slot: _core.NativeSlot, wake: Callable[[], None]) -> None:  # noqa: B027
        """The layers are now trapped. Trap whatever else leads to the state, until `pull`."""

    def plain_action(self, action: Any) -> Any:
        """An action that `NativeSlot.step` has declined, in a form that it takes, or `None`."""
        return None

    def finish(self, result: Any) -> Any:
        """Complete the result of a slot's `step` or `reset`. A reward gets its type afterwards."""
        return result

    def can_finish_infos(self) -> bool:
        """Whether `finish_infos` can stand in for `finish_batch`."""
        return False

    def finish_infos(self, *infos: dict[str, Any]) -> None:
        """Complete this env's own dicts from a same-step pool, if they have rare entries."""
        raise NotImplementedError

    def start_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """What a reset to the present state would report, given the info of the latest step."""
        return info

    def restore(self, pool: _core.NativePool, snapshot: bytes) -> Step:
        """Load a native snapshot into the one env of `pool`, and any settings in it into `env`."""
        return pool.restore([snapshot], [0])
