"""Proving that a user's function only computes. Any other is left for gymnasium to call."""

import dis
import functools
from collections.abc import Hashable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from paceline._accelerate import syntax

#: numpy's functions that give a batch exactly what they give each element.
_ELEMENTWISE = ("abs", "clip", "maximum", "minimum", "sign")
#: Other members of numpy and of its arrays that only compute.
_PURE = frozenset(
    """array asarray astype exp flatten float32 float64 log log1p moveaxis ravel reshape sqrt tanh
    transpose uint8""".split()  # noqa: SIM905
).union(_ELEMENTWISE)
_ARITHMETIC = frozenset(
    """CALL CALL_FUNCTION CALL_METHOD PRECALL RETURN_VALUE UNARY_NEGATIVE BINARY_OP BINARY_ADD
    BINARY_SUBTRACT BINARY_MULTIPLY BINARY_TRUE_DIVIDE LOAD_CONST LOAD_SMALL_INT LOAD_FAST
    LOAD_FAST_BORROW LOAD_GLOBAL LOAD_ATTR""".split()  # noqa: SIM905
)
_OTHER_OPERATIONS = frozenset(
    """BINARY_SLICE BINARY_SUBSCR BUILD_SLICE BUILD_TUPLE COPY_FREE_VARS LOAD_DEREF
    LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW""".split()  # noqa: SIM905
)
_NUMBERS = (bool, int, float, np.float32, np.float64, np.int64)


def is_pure(function: Any) -> bool:
    """Whether a function is one expression of its argument, numbers, and a few of numpy's calls."""
    if any(function is getattr(np, name) for name in ("abs", "sign", "tanh")):
        return True
    if type(function) is not FunctionType or not _only_computes(function.__code__):
        return False
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values += closure(function).values()
    values += [function.__globals__.get(name) for name in syntax.global_names(function.__code__)]
    return all(value is np or type(value) in _NUMBERS for value in values)


def elementwise(function: Any) -> Hashable:
    """For a pure function that can be given a whole batch, a key that its equals share."""
    if type(function) is not FunctionType:
        return function if function in (np.abs, np.sign) else None
    names = syntax.global_names(function.__code__)
    if any(function.__globals__[name] is not np for name in names):
        return None
    return _elementwise_steps(function.__code__)


def closure(function: FunctionType) -> dict[str, Any]:
    """The variables that a function has closed over. One that is not bound yet is `None`."""
    values = dict.fromkeys(function.__code__.co_freevars)
    for name, cell in zip(values, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


@functools.lru_cache(256)
def _only_computes(code: CodeType) -> bool:
    # A second array given to a numpy function is written to, but here that is the argument itself.
    return not any(symbol.endswith("=") for symbol in _symbols(code)) and all(
        name in _ARITHMETIC | _OTHER_OPERATIONS and (name != "LOAD_ATTR" or value in _PURE)
        for name, value in syntax.instructions(code)
    )


@functools.lru_cache(256)
def _elementwise_steps(code: CodeType) -> str | None:
    steps = syntax.instructions(code)
    for (before, _), (name, value) in zip([("", None), *steps], steps, strict=False):
        if name == "LOAD_ATTR" and not (before == "LOAD_GLOBAL" and value in _ELEMENTWISE):
            return None
        if name not in _ARITHMETIC or (name == "LOAD_CONST" and type(value) not in (int, float)):
            return None
    has_one_argument = code.co_argcount == len(code.co_varnames) == 1
    uses_it = any(name.startswith("LOAD_FAST") for name, _ in steps)
    return repr(steps) if has_one_argument and uses_it and _symbols(code) <= set("+-*/") else None


def _symbols(code: CodeType) -> set[str]:
    return {item.argrepr for item in dis.get_instructions(code) if item.opname == "BINARY_OP"}
