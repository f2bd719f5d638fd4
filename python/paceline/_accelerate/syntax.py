"""The syntax tree of a loaded function, without what has no bearing on its results.

A tree is used only if it compiles to the code that is loaded: a file may have changed since its
import, and a method may have been replaced.
"""

import ast
import bisect
import dis
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "type_params", "ctx", "kind", "msg")
#: Instructions that depend only on how the surrounding module is written.
_FILLERS = ("NOP", "PUSH_NULL", "EXTENDED_ARG", "RESUME", "NOT_TAKEN")


def tree_of(code: CodeType, paths: Iterable[str]) -> tuple[str, set[str]] | None:
    """The tree as text and the variables in it, from the first file that has the function."""
    for path in paths:
        found = _functions("".join(linecache.getlines(path))).get(code.co_name, [])
        alike = [pair for pair in found if pair[0].co_names == code.co_names]
        for compiled, node in sorted(alike, key=lambda pair: pair[0] != code):
            if compiled == code or _signature(compiled) == _signature(code):
                names: set[str] = set()
                return repr(_tree(node, names)), names
    return None


def instructions(code: CodeType) -> list[tuple[str, Any]]:
    """Each operation and its argument. A jump's argument is an index into this list."""
    listed = [item for item in dis.get_instructions(code) if item.opname not in _FILLERS]
    offsets = [item.offset for item in listed]

    def argument(item: dis.Instruction) -> Any:
        if item.opcode in dis.hasjrel or item.opcode in dis.hasjabs:
            return bisect.bisect_left(offsets, item.argval)
        return item.argval

    # Whether `a.b()` is compiled as a method call depends on how `a` was imported.
    return [(item.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument(item)) for item in listed]


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.lru_cache(4096)
def global_names(code: CodeType) -> frozenset[str]:
    listed = (item for part in nested(code) for item in dis.get_instructions(part))
    return frozenset(item.argval for item in listed if item.opname == "LOAD_GLOBAL")


@functools.lru_cache(64)
def _functions(text: str) -> dict[str, list[tuple[CodeType, ast.AST]]]:
    """The functions of a file by name, each compiled and as a tree."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(text)
            compiled = compile(module, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    nodes: dict[tuple[str, int], list[ast.AST]] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(part.lineno for part in node.decorator_list)])
            nodes[node.name, line] = [node]
        elif isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
    found: dict[str, list[tuple[CodeType, ast.AST]]] = {}
    for code in nested(compiled):
        # Two lambdas on one line cannot be told apart.
        if len(matches := nodes.get((code.co_name, code.co_firstlineno), [])) == 1:
            found.setdefault(code.co_name, []).append((code, matches[0]))
    return found


def _signature(code: CodeType) -> Any:
    """What decides how a function behaves, without its place in a file."""
    steps = [
        (name, _signature(value) if isinstance(value, CodeType) else repr(value))
        for name, value in instructions(code)
    ]
    flags = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR)
    return steps, code.co_varnames, code.co_argcount, code.co_kwonlyargcount, flags


def _tree(node: Any, names: set[str]) -> Any:
    if isinstance(node, list):
        return [_tree(item, names) for item in node if not _is_inert(item)]
    if isinstance(node, ast.AnnAssign):
        node = ast.Assign([node.target], node.value)  # type: ignore[arg-type]
    if isinstance(node, ast.Raise):
        return "Raise"  # Native code never gets here, so the wording does not matter.
    if isinstance(node, ast.Name):
        names.add(node.id)
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [(n, v) for n, v in ast.iter_fields(node) if n not in _NOT_BEHAVIOUR and v != []]
    return type(node).__name__, [(name, _tree(value, names)) for name, value in fields]


def _is_inert(node: Any) -> bool:
    """A docstring, a warning, or an annotation without a value."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    if not isinstance(node, ast.Expr):
        return False
    callee = node.value.func if isinstance(node.value, ast.Call) else None
    return isinstance(node.value, ast.Constant) or getattr(callee, "attr", None) == "warn"
