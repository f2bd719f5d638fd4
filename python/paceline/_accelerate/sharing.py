"""What the user's functions and objects can reach. Every doubt is settled on the safe side."""

import builtins
import collections
import dis
import enum
import functools
import gc
import sys
import sysconfig
from collections.abc import Hashable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._accelerate import code

#: Packages whose code touches nothing but its arguments, their random generators aside.
_LIBRARIES = ("ale_py", "cv2", "gymnasium", "numpy", "scipy", "stable_baselines3", "torch")
_CONSTANTS = (
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, slice, CodeType),
    *(enum.Enum, np.generic, np.dtype, np.ufunc, EnvSpec),
)
#: Builtins and attributes through which code can reach anything.
_ESCAPES = frozenset(["globals", "eval", "exec", "__import__", "_getframe", "modules", "gc"])
#: Names that are a sign of side effects.
_MUTATORS = frozenset(
    """add append appendleft clear extend fill insert next pop popleft print put random remove
    sample setattr setdefault update write""".split()  # noqa: SIM905
)
_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SLICE", "STORE_SUBSCR")
_OWN_GENERATORS = frozenset(["default_rng", "Generator", "RandomState", "Random", "SeedSequence"])
#: The most objects that are looked at for one answer.
_BUDGET = 20_000


class Effects(enum.Enum):
    NONE = enum.auto()
    #: The order of the calls may matter.
    SIDE_EFFECTS = enum.auto()
    #: The function may read the Python env, which native code leaves behind.
    MAY_READ_ENV = enum.auto()


class _Missing:
    """The value of a name that is not bound yet."""


def closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            values[name] = _Missing
    return values


def effects_of(function: Any, layers: Sequence[Any]) -> Effects:
    """What calling a wrapper's `function` may do. `layers` are its env's."""
    own = {id(v) for layer in layers for v in vars(layer).values() if not _is_inert(v)}
    own.discard(id(function))
    effects, seen, queue = Effects.NONE, set(), [function]
    for value in queue:
        if id(value) in seen or _is_inert(value):
            continue
        seen.add(id(value))
        is_env = isinstance(value, (gymnasium.Env, gymnasium.vector.VectorEnv))
        if is_env or value is _Missing or id(value) in own or len(seen) > _BUDGET:
            return Effects.MAY_READ_ENV
        if isinstance(value, FunctionType):
            names, operations = _names(value.__code__), _operations(value.__code__)
            if names & _ESCAPES or "IMPORT_NAME" in operations:
                return Effects.MAY_READ_ENV
            if names & _MUTATORS or operations.intersection(_STORES):
                effects = Effects.SIDE_EFFECTS
            queue += _reached_by(value)
        elif isinstance(value, np.ndarray):
            # An array may be a view of a simulator's memory.
            if value.dtype == object or not isinstance(value.base, (np.ndarray, bytes, type(None))):
                return Effects.MAY_READ_ENV
            queue.append(value.base)
        elif isinstance(value, type):
            queue += _members(value)
        else:
            if type(value) not in (tuple, list, dict, functools.partial, SimpleNamespace):
                effects = Effects.SIDE_EFFECTS
            queue += gc.get_referents(value)
    return effects


def elementwise(function: Any) -> Hashable:
    """A key for a function that gives a batch what it gives each element, and else `None`.

    That is one expression of its argument, numbers, `+ - * /` and a few exact numpy functions.
    """
    if function in (np.sign, np.abs):
        return function
    if type(function) is not FunctionType or function.__code__.co_argcount != 1:
        return None
    steps = code.instructions(function.__code__)
    symbols = {
        item.argrepr for item in dis.get_instructions(function) if item.opname == "BINARY_OP"
    }
    previous = ""
    for name, value in steps:
        if name == "LOAD_GLOBAL":
            allowed = function.__globals__.get(value) is np
        elif name == "LOAD_ATTR":
            allowed = previous == "LOAD_GLOBAL" and value in _EXACT
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            allowed = type(value) in (int, float)
        else:
            allowed = name.startswith("LOAD_FAST") or name in _PLAIN_OPERATIONS
        if not allowed:
            return None
        previous = name
    uses_argument = any(name.startswith("LOAD_FAST") for name, _ in steps)
    return repr(steps) if uses_argument and symbols <= set("+-*/") else None


_EXACT = ("abs", "clip", "maximum", "minimum", "sign")
_PLAIN_OPERATIONS = (
    *("CALL", "CALL_FUNCTION", "CALL_METHOD", "PRECALL", "RETURN_VALUE", "UNARY_NEGATIVE"),
    *("BINARY_OP", "BINARY_ADD", "BINARY_SUBTRACT", "BINARY_MULTIPLY", "BINARY_TRUE_DIVIDE"),
)


def calls_numpy(function: Any) -> bool:
    """Whether an elementwise function turns a Python float into one of numpy's."""
    return type(function) is not FunctionType or bool(code.global_names(function.__code__))


def is_held_elsewhere(layer: Any, name: str) -> bool:
    """Whether anything but the layer refers to the value of its attribute."""
    alone = SimpleNamespace(value=object())
    return sys.getrefcount(vars(layer)[name]) > sys.getrefcount(vars(alone)["value"])


def why_not_forkable(envs: list[Any], chosen: list[int]) -> str | None:
    """Why the `chosen` envs might behave differently in forked processes, if they might.

    They might if they share state with each other or with the rest of the program. Nothing but
    `envs` may refer to them on the caller's side.
    """
    objects: dict[int, Any] = {id(probe): probe for probe in [list[Any]()]}
    references = collections.Counter[int]()
    owners: dict[int, int] = {}
    checked: set[int] = set()
    for index in chosen:
        if reason := _walk(envs[index], index, objects, references, owners, checked):
            return reason
    # The probe is referred to by nothing else, so its count is what this function itself adds.
    own, *counts = (sys.getrefcount(objects[key]) - references[key] for key in objects)
    for key, count in zip(list(objects)[1:], counts, strict=True):
        if count > own:
            return f"the program holds on to an env's {type(objects[key]).__name__}"
    return None


def _walk(
    env: Any,
    index: int,
    objects: dict[int, Any],
    references: dict[int, int],
    owners: dict[int, int],
    checked: set[int],
) -> str | None:
    """Count the references to each mutable object in an env."""
    queue = [env]
    for value in queue:
        kind = type(value)
        if _is_inert(value):
            continue
        if isinstance(value, (type, FunctionType)):
            if reason := _why_code_shares(value, checked):
                return reason
            queue += closure(value).values() if isinstance(value, FunctionType) else ()
            continue
        if kind is tuple:
            queue += value
            continue
        references[id(value)] += 1
        if owners.setdefault(id(value), index) != index:
            return f"the envs share a {kind.__name__}"
        if id(value) in objects:
            continue
        objects[id(value)] = value
        if len(queue) > _BUDGET:
            return "an env is too large to look through"
        if isinstance(value, gymnasium.Env) and _is_library(kind):
            # Its own attributes are known to be safe, and those that lead to the user's are few.
            queue += [vars(value)[name] for name in _LEADS if name in vars(value)]
        elif kind in (list, set, dict, collections.deque, functools.partial):
            queue += gc.get_referents(value)
        elif hasattr(value, "__dict__") and (
            not _is_library(kind) or "gymnasium" in kind.__module__
        ):
            queue += [kind, *(v for n, v in vars(value).items() if n not in _BOOKKEEPING)]
        elif not isinstance(value, (np.ndarray, np.random.Generator, np.random.RandomState)):
            return f"an env holds a {kind.__name__}"
    return None


_LEADS = ("env", "func", "obs_rms", "return_rms", "episode_trigger", "step_trigger")
_BOOKKEEPING = ("metadata", "_metadata", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs")


def _why_code_shares(start: Any, checked: set[int]) -> str | None:
    """Whether a class or a function uses state that all of a process's envs have in common."""
    queue = [start]
    for value in queue:
        if id(value) in checked or _is_inert(value):
            continue
        checked.add(id(value))
        name = getattr(start, "__qualname__", start)
        if isinstance(value, type):
            counters = {n for n, v in vars(value).items() if type(v) in (int, float)}
            functions = [v for v in vars(value).values() if isinstance(v, FunctionType)]
            if any(counters & _stored(f.__code__, "STORE_ATTR") for f in functions):
                return f"{name} may write to its class"
            queue += _members(value)
        elif isinstance(value, FunctionType):
            names = _names(value.__code__)
            rebinds = _stored(value.__code__, "STORE_DEREF") & set(value.__code__.co_freevars)
            if rebinds or "STORE_GLOBAL" in _operations(value.__code__) or names & _ESCAPES:
                return f"{name} writes to a shared variable"
            if any(map(_uses_global_generator, code.nested(value.__code__))):
                return f"{name} uses a global random generator"
            # What the closure of an env's own function holds is counted as part of that env.
            queue += _reached_by(value, with_closure=value is not start)
        elif type(value) in (tuple, frozenset, property, classmethod, staticmethod):
            queue += [part for part in gc.get_referents(value) if type(part) is not dict]
        else:
            return f"{name} uses a shared {type(value).__name__}"
    return None


def _uses_global_generator(function: CodeType) -> bool:
    steps = code.instructions(function)
    return any(
        (value in ("random", "torch") and name in ("LOAD_GLOBAL", "LOAD_ATTR", "IMPORT_NAME"))
        and (name != "LOAD_ATTR" or before[0] == "LOAD_GLOBAL")
        and after[1] not in _OWN_GENERATORS
        for before, (name, value), after in zip(
            [("", None), *steps], steps, steps[1:], strict=False
        )
    )


def _is_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        name = value.__name__
    elif isinstance(value, FunctionType):
        name = value.__globals__.get("__name__", "")
    else:
        name = getattr(value, "__module__", None) or ""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        # A file of the user's may have the name of a standard module.
        path = getattr(sys.modules.get(package), "__file__", None)
        return path is None or path.startswith(sysconfig.get_path("stdlib"))
    return package in _LIBRARIES


def _is_inert(value: Any) -> bool:
    """A constant, a space, or a library's code."""
    if isinstance(value, (*_CONSTANTS, gymnasium.Space, ModuleType)):
        return True
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, (ModuleType, type(None)))
    if isinstance(value, FunctionType) and value.__closure__ and "<locals>" in value.__qualname__:
        return False
    is_code = isinstance(value, (type, FunctionType)) or type(value) is type(np.clip)
    return is_code and value is not _Missing and _is_library(value)


def _reached_by(function: FunctionType, with_closure: bool = True) -> Iterator[Any]:
    """A function's defaults, closure and globals, and what it takes from the user's modules."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values += closure(function).values() if with_closure else ()
    for name in code.global_names(function.__code__):
        values.append(function.__globals__.get(name, getattr(builtins, name, _Missing)))
    modules = set()
    for value in values:
        if isinstance(value, ModuleType) and value not in modules and not _is_library(value):
            modules.add(value)
            values += [vars(value)[name] for name in _names(function.__code__) & vars(value).keys()]
        yield value


def _members(kind: type) -> list[Any]:
    skipped = (*_BOOKKEEPING, "_abc_impl")
    return [
        value
        for base in code.lineage(kind)
        if not _is_library(base)
        for name, value in vars(base).items()
        if name not in skipped and (isinstance(value, FunctionType) or not name.startswith("__"))
    ]


@functools.lru_cache(4096)
def _names(function: CodeType) -> frozenset[str]:
    return frozenset(name for part in code.nested(function) for name in part.co_names)


@functools.lru_cache(4096)
def _operations(function: CodeType) -> frozenset[str]:
    return frozenset(i.opname for part in code.nested(function) for i in dis.get_instructions(part))


def _stored(function: CodeType, operation: str) -> set[str]:
    return {value for name, value in code.instructions(function) if name == operation}
