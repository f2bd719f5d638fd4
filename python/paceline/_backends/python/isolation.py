"""Keeps the envs of one worker process from sharing what separate processes would not share."""

import copy
import ctypes
import random
import struct
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from paceline import _core
from paceline._backends.python.factories import Env
from paceline._backends.python.state import layers

#: The objects behind the functions of `numpy.random` and of `random`.
_NUMPY: Any = np.random.normal.__self__  # type: ignore[attr-defined]
_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class GlobalRandom:
    """Each env's own state of numpy's and Python's global generators."""

    def __init__(self, count: int):
        self.native = _core.GlobalGenerators(_state_spans(), _PYTHON, count)
        #: The digests of the states that the envs began with.
        self._untouched: set[int] = set()

    def seed(self, envs: range) -> None:
        """Give each env a stream that depends on its index, and not on its worker's."""
        numpy_seed, python_seed = np.random.randint(2**31, size=4), random.getrandbits(128)
        for local, env in enumerate(envs):
            self.native.switch_to(local)
            np.random.seed([*numpy_seed, env])
            random.seed(python_seed + env)
            self._untouched.add(_digest())

    def get_state(self) -> Any:
        """The state of the running env, or `None` if it has never used the generators."""
        if _digest() in self._untouched:
            return None
        return np.random.get_state(legacy=False), random.getstate()

    def set_state(self, state: Any) -> None:
        np.random.set_state(state[0])
        random.setstate(state[1])


def _digest() -> int:
    state: Any = np.random.get_state(legacy=False)
    inner = [np.asarray(part).tobytes() for part in state["state"].values()]
    return hash((*inner, state["gauss"], random.getstate()))


def _state_spans() -> list[tuple[Any, int, int]]:
    """Where each generator keeps its state: an object, an offset in it and a length.

    No library documents that, so each place is found by looking for the state's own bytes. Both
    generators are Mersenne Twisters, with 624 words and a position. numpy's also keeps the second
    of each pair of normal variates, after a flag that is padded to a pointer's size.
    """
    words = struct.pack("624I", *random.getstate()[1][:-1])
    spans = _span_of(words, _PYTHON, before=4)
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] == "MT19937":
        generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
        spans += _span_of(state["state"]["key"].tobytes(), generator, after=4)
        np.random.set_state({**state, "gauss": np.pi})
        spans += _span_of(struct.pack("d", np.pi), _NUMPY, before=struct.calcsize("P"))
        np.random.set_state(state)
    return spans


def _span_of(
    content: bytes, owner: Any, before: int = 0, after: int = 0
) -> list[tuple[Any, int, int]]:
    offset = ctypes.string_at(id(owner), type(owner).__basicsize__).find(content)
    return [(owner, offset - before, before + len(content) + after)] if offset >= 0 else []


def copy_class_spaces(env: Env) -> None:
    """Give the env its own copy of a space that is defined on its class, for it has a generator."""
    base = layers(env)[-1]
    for name in ("observation_space", "action_space"):
        space = getattr(type(base), name, None)
        if isinstance(space, gymnasium.Space) and name not in vars(base):
            vars(base)[name] = copy.deepcopy(space)


def find_shared(envs: Sequence[Env], first: int, *, generators: bool) -> str | None:
    """Says which two envs are or hold the same env object, or the same generator, if any do."""
    kinds = (gymnasium.Env, *_GENERATORS) if generators else (gymnasium.Env,)
    owners: dict[int, int] = {}
    for index, env in enumerate(envs, first):
        chain = layers(env)
        fields = [value for layer in chain for value in getattr(layer, "__dict__", {}).values()]
        held = [v for v in fields if isinstance(v, kinds) and v is not _NUMPY and v is not _PYTHON]
        for part in (*chain, *held):
            if owners.setdefault(id(part), index) != index:
                return f"envs {owners[id(part)]} and {index} share one {type(part).__name__} object"
    return None
