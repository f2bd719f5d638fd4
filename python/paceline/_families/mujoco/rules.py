"""Whether gymnasium's code for a task is the code that the Rust side was checked against.

A digest of the code, and not a list of versions, lets a new release run natively if it leaves the
tasks alone, and notices a task that a program has patched.
"""

import ast
import functools
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any

from paceline._backends.native.family import NotNativeError

#: These run in Python, or not at all, so a native env does not depend on what they do.
_NOT_RULES = {"__init__", "_initialize_simulation", "_set_action_space", "close", "render"}
#: Parts of the syntax tree that do not change what a function does.
_NOT_CODE = {"annotation", "returns", "type_comment", "type_params", "ctx", "kind"}

#: The digests in gymnasium 1.1 to 1.4. docs/mujoco.md says how to add one.
KNOWN = {
    "Ant-v4": "03568d9559",
    "Ant-v5": "7d185359d2",
    "HalfCheetah-v4": "b08e200801",
    "HalfCheetah-v5": "c3ae6df53f",
    "Hopper-v4": "149ef03610",
    "Hopper-v5": "1cd05a3150",
    "Humanoid-v4": "7f3f1cb48f e0183525e3",
    "Humanoid-v5": "451c8f5dee 904f795e69 47e3d84fef",
    "HumanoidStandup-v4": "1b2f314ab3",
    "HumanoidStandup-v5": "92360088eb 9e374c6db9",
    "InvertedDoublePendulum-v4": "1cd7fdc010",
    "InvertedDoublePendulum-v5": "23151ce579",
    "InvertedPendulum-v4": "5af16fb315",
    "InvertedPendulum-v5": "e3bd0ad244",
    "Pusher-v5": "b7473def89",
    "Reacher-v4": "7dc5a60ca1",
    "Reacher-v5": "39bcc9b91c",
    "Swimmer-v4": "ce8f5f4f03",
    "Swimmer-v5": "67a0165adb",
    "Walker2d-v4": "4bc642662b",
    "Walker2d-v5": "f1f934ba92",
}


def rule_names(cls: type) -> set[str]:
    """The methods and properties that decide the data of a task."""
    return {
        name
        for base in cls.__mro__
        if base.__module__.startswith("gymnasium.envs.mujoco.")
        for name, value in vars(base).items()
        if callable(value) or isinstance(value, property)
        if name not in _NOT_RULES and not name.startswith("__")
    }


def digest(cls: type) -> str:
    functions = [getattr(cls, name) for name in sorted(rule_names(cls))]
    if helper := getattr(sys.modules[cls.__module__], "mass_center", None):
        functions.append(helper)
    codes = (getattr(getattr(f, "fget", f), "__code__", None) for f in functions)
    return hashlib.sha256(" ".join(map(_normalised, codes)).encode()).hexdigest()[:10]


def check(env_id: str, cls: type) -> None:
    if digest(cls) not in KNOWN[env_id].split():
        raise NotNativeError(
            f"the code of gymnasium's {cls.__name__} is not the code that it matches"
        )


@functools.cache
def _normalised(code: CodeType | None) -> str:
    try:
        source = inspect.getsource(code) if code else ""
        return " ".join(_tokens(ast.parse(textwrap.dedent(source))))
    except (OSError, SyntaxError):
        return "unreadable"


def _tokens(node: Any) -> Iterator[str]:
    """A syntax tree without docstrings and annotations, in a form that every Python gives."""
    if isinstance(node, list):
        yield from ["[", *(token for item in node for token in _tokens(item)), "]"]
    elif not isinstance(node, ast.AST):
        yield repr(node)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        yield type(node).__name__
        for name, value in ast.iter_fields(node):
            if name not in _NOT_CODE:
                yield from _tokens(value)
