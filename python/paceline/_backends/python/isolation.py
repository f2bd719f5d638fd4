"""Keeps the envs of one worker process from sharing what separate processes would not share."""

import copy
import ctypes
import random
import struct
import sys
from typing import Any

import gymnasium
import numpy as np

from paceline import _core
from paceline._backends.python.factories import Env
from paceline._backends.python.layers import layers

#: The objects behind the functions of `numpy.random` and of `random`.
_NUMPY: Any = np.random.normal.__self__  # type: ignore[attr-defined]
_PYTHON: Any = random.random.__self__  # type: ignore[attr-defined]


class GlobalRandom:
    """Each env's own state of numpy's and Python's global generators."""

    def __init__(self, count: int):
        self.native = _core.GlobalGenerators(_state_spans(), _PYTHON, count)
        #: The seeds of the states that the envs began with, by the states' digests.
        self._untouched: dict[int, tuple[list[int], int]] = {}

    def draw_seeds(self) -> tuple[list[int], int]:
        return np.random.randint(2**31, size=4).tolist(), random.getrandbits(128)

    def seed(self, seeds: tuple[list[int], int], env: int) -> None:
        """Give the running env a stream that depends on its index, and not on its worker's."""
        self.set_states({"global_seeds": ([*seeds[0], env], seeds[1] + env)})

    def get_states(self) -> dict[str, Any]:
        """The states of the running env. The envs of a worker share torch's."""
        states: dict[str, Any] = {}
        if seeds := self._untouched.get(_digest()):
            states["global_seeds"] = seeds  # They are far shorter than the states.
        else:
            states["global_random"] = np.random.get_state(legacy=False), random.getstate()
        if torch := sys.modules.get("torch"):
            states["torch_random"] = torch.get_rng_state().numpy().tobytes()
        return states

    def set_states(self, states: dict[str, Any]) -> None:
        if seeds := states.get("global_seeds"):
            np.random.seed(seeds[0])
            random.seed(seeds[1])
            self._untouched[_digest()] = seeds
        if "global_random" in states:
            np.random.set_state(states["global_random"][0])
            random.setstate(states["global_random"][1])
        if "torch_random" in states and (torch := sys.modules.get("torch")):
            state = bytearray(states["torch_random"])
            torch.set_rng_state(torch.frombuffer(state, dtype=torch.uint8))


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
        generator = np.random.mtrand._rand._bit_generator  # numpy 1.23 has no public name for it.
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
