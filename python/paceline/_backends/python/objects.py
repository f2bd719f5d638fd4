"""Looks into the objects that an env holds, and runs none of their code."""

import collections
import contextlib
import dis
import enum
import functools
import gc
import pickle
import random
import sys
import types
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._backends.python.layers import fields_of
from paceline._imports import is_instance

IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, np.generic, enum.Enum, type)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
#: What is not looked into.
_CLOSED = (gymnasium.Env, gymnasium.Space, EnvSpec, types.ModuleType, types.CodeType)
_SEQUENCES = (list, tuple, collections.deque, set, frozenset)
#: Beyond these sizes, a value has no fingerprint.
_MAX_OBJECTS, _MAX_BYTES = 2000, 2**22
_LIBRARIES = {"ale_py", "gymnasium", "mujoco", "numpy", "paceline", "shimmy", "stable_baselines3"}


def is_library(module: str | None) -> bool:
    """Whether a module is Python's own, or one of the libraries whose envs paceline knows."""
    root = (module or "").partition(".")[0]
    return root in _LIBRARIES or (root in sys.stdlib_module_names and root != "unittest")


def is_network(value: Any) -> bool:
    """Whether it is a model or optimiser of torch. Envs read those, and a learner changes them."""
    is_model = is_instance(value, "torch.nn", "Module")
    return is_model or is_instance(value, "torch.optim", "Optimizer")


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    is_numpy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_numpy else generator.getstate()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate(state)


@functools.cache
def _has_only_attributes(cls: type) -> bool:
    """Whether `vars` of an instance is all that there is to it."""
    hooks = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__slots__", "__new__")
    own_way = any(vars(base).get(hook) for base in cls.__mro__[:-1] for hook in hooks)
    plain = cls.__dictoffset__ and not own_way and not issubclass(cls, _CLOSED)
    return cls is types.SimpleNamespace or bool(plain and not hasattr(cls, "_load_from"))


def parts(value: Any) -> dict[Any, Any] | None:
    """The named parts of an object, a small dict, a closure or a cell. Other values have none."""
    cls: Any = type(value)
    if cls in (int, float, bool, str, type(None)):
        return None
    if cls is dict:
        return value if len(value) <= 64 and all(type(key) is str for key in value) else None
    if cls is types.FunctionType:
        return dict(enumerate(value.__closure__ or ()))
    if cls is types.CellType:
        return dict(enumerate(gc.get_referents(value)))
    return vars(value) if _has_only_attributes(cls) else None


class _Checksum(pickle.Pickler):
    """Of a table of Python's own numbers and containers, far sooner than a walk in Python."""

    def __init__(self, value: Any):
        self.sum = self._bytes = 0
        super().__init__(self, 4)
        self.fast = True  # Otherwise the bytes would depend on which equal items are one object.
        self.dump(value)

    def write(self, data: Any) -> None:
        self.sum, self._bytes = zlib.crc32(data, self.sum), self._bytes + len(data)
        if self._bytes > _MAX_BYTES:
            raise OverflowError

    def reducer_override(self, value: Any) -> Any:
        raise ValueError


def fingerprint(value: Any) -> Any:
    """Something that is equal for equal values, or `None` for a large or opaque value."""
    if isinstance(value, IMMUTABLE) and value == value:
        return type(value), value
    if type(value) in (dict, list) and len(value) > 8:
        with contextlib.suppress(ValueError, OverflowError, RecursionError):
            return _Checksum(value).sum
    budget = iter(range(_MAX_OBJECTS))

    def visit(value: Any, depth: int) -> Any:
        cls = type(value)
        if next(budget, None) is None or depth > 12:
            raise OverflowError
        if isinstance(value, IMMUTABLE):
            return cls, value if value == value else "NaN"
        if isinstance(value, _CLOSED) or cls is types.BuiltinFunctionType or is_network(value):
            return value.__class__.__name__
        if cls is np.ndarray and not value.dtype.hasobject and value.nbytes <= _MAX_BYTES:
            return cls, value.dtype, value.shape, zlib.crc32(value.tobytes())
        if cls in _SEQUENCES:
            content = value
        elif isinstance(value, GENERATORS) and cls is not random.SystemRandom:
            content = [generator_state(value)]
        elif cls is types.MethodType:
            content = [value.__name__, value.__self__]
        elif cls is types.FunctionType:
            content = [value.__code__.co_code, value.__defaults__, value.__closure__]
        elif (named := value if isinstance(value, dict) else parts(value)) is not None:
            content = named.items()
        else:
            raise OverflowError
        return cls, *[visit(item, depth + 1) for item in content]

    try:
        return visit(value, 0)
    except OverflowError:
        return None


def _held_by(value: Any) -> list[Any]:
    held: list[Any]
    if type(value) is types.FunctionType:
        held = [value.__closure__, value.__defaults__]
    elif isinstance(value, np.ndarray):
        held = [value.base]
    else:
        held = gc.get_referents(value)
    return [part for part in held if not isinstance(part, (*IMMUTABLE, types.ModuleType))]


def _reach(
    roots: Iterable[Any], enters: Callable[[Any], bool] = lambda value: True
) -> tuple[list[Any], dict[int, int]]:
    """The objects that `roots` lead to, nearest first, and how many of them hold each."""
    found, holders = list(roots), collections.Counter[int]()
    seen = set(map(id, found))
    for value in found:
        for part in _held_by(value) if len(found) < _MAX_OBJECTS else ():
            holders[id(part)] += 1
            if id(part) not in seen and not isinstance(part, gymnasium.Space) and enters(part):
                seen.add(id(part))
                found.append(part)
    return found, holders


def shared_ids(chain: Sequence[Any]) -> set[int]:
    """The objects of these layers that something else holds too, found as Python's collector does:
    they have more references than the layers account for."""
    own = [*chain, *map(fields_of, chain)]
    found, holders = _reach(own)
    # Counting holds references of its own, as many as this object then has.
    found.append(object())
    *counts, unheld = [sys.getrefcount(value) for value in found]
    pairs = list(zip(found, counts, strict=False))[len(own) :]
    outside = [value for value, count in pairs if count - unheld > holders[id(value)]]
    ends = set(map(id, own))
    return set(map(id, _reach(outside, lambda value: id(value) not in ends)[0]))


class EpisodeCode(NamedTuple):
    """What the code that `step` and `reset` can reach does with attributes."""

    assigned: frozenset[str]
    #: The names that it mentions, outside the known libraries.
    mentioned: frozenset[str]


def episode_code(chain: Sequence[Any]) -> EpisodeCode:
    return _code_of(chain, {"step", "reset", "__call__", "__next__", "__setitem__", "__iadd__"})


def handle_names(chain: Sequence[Any]) -> frozenset[str]:
    """The attributes through which an env may get at something outside it: those that it reads to
    be closed, or to be saved unless `set_state` assigns them."""
    saved = _code_of(chain, {"get_state"}).mentioned - _code_of(chain, {"set_state"}).assigned
    return saved | _code_of(chain, {"close", "__del__"}).mentioned


def _code_of(chain: Sequence[Any], methods: set[str]) -> EpisodeCode:
    # What moves an env's state to native code and back is no part of the env.
    found = _reach([*chain, *map(fields_of, chain)], lambda value: not _is_ours(value))[0]
    # A function that the env holds is taken to run in its episodes.
    functions = [v for v in found if type(v) is types.FunctionType and "step" in methods]
    classes = {layer.__class__ for layer in chain} | set(map(type, found[2 * len(chain) :]))
    return _read_code(classes, functions, methods)


def _is_ours(value: Any) -> bool:
    owner = value if type(value) is types.FunctionType else type(value)
    return str(getattr(owner, "__module__", "")).partition(".")[0] == "paceline"


def _read_code(classes: set[type], functions: list[Any], names: set[str]) -> EpisodeCode:
    """A name stands for every method of that name in `classes`, so this errs towards too much."""
    assigned: set[str] = set()
    mentioned: set[str] = set()
    done: set[Any] = set()
    while True:
        members = [vars(base) for cls in classes for base in cls.__mro__[:-1]]
        functions += [member[name] for member in members for name in names & member.keys()]
        fresh = {f for candidate in functions for f in _functions_in(candidate)} - done
        if not fresh:
            return EpisodeCode(frozenset(assigned), frozenset(mentioned))
        done |= fresh
        functions = []
        for function in fresh:
            used, stored = _names_in(function.__code__)
            names, assigned = names | (used - {"__init__"}), assigned | stored
            if is_library(function.__globals__.get("__name__")):
                continue
            names, mentioned = names | used, mentioned | used
            named = [function.__globals__.get(name) for name in used]
            modules = [vars(value) for value in named if isinstance(value, types.ModuleType)]
            named += [module.get(name) for module in modules for name in used]
            named += gc.get_referents(*(function.__closure__ or ()))
            named += [item for table in named for item in _items_of(table)]
            own = [value for value in named if not is_library(getattr(value, "__module__", "sys"))]
            classes = classes | {v if isinstance(v, type) else type(v) for v in own}
            functions += own


def _functions_in(member: Any) -> Iterator[Any]:
    if type(member) is types.FunctionType:
        yield member
        yield from _functions_in(vars(member).get("__wrapped__"))
    elif isinstance(member, (property, staticmethod, classmethod, functools.partial)):
        for part in gc.get_referents(member):
            yield from _functions_in(part)
    else:
        yield from (item for item in _items_of(member) if type(item) is types.FunctionType)


def _items_of(table: Any) -> list[Any]:
    """The contents of what may be a table of handlers."""
    is_table = type(table) in (dict, list, tuple) and len(table) < _MAX_OBJECTS
    return gc.get_referents(table) if is_table else []


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a function uses, and the attributes that it assigns or deletes."""
    steps = dis.get_instructions(code)
    stored = {step.argval for step in steps if step.opname in ("STORE_ATTR", "DELETE_ATTR")}
    if "set_wrapper_attr" in code.co_names:
        stored |= {constant for constant in code.co_consts if isinstance(constant, str)}
    inner = [_names_in(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    used = frozenset(code.co_names).union(*(names for names, _ in inner))
    return used, frozenset(stored).union(*(names for _, names in inner))
