"""Telling a class by its code, whatever its name and module.

A class's digest covers the syntax trees of its functions, without annotations and docstrings, and
the globals that they use. So it is the same for a copy, and under every version of Python. A tree
is used only if it compiles to the code that is loaded: a file may have changed since its import,
and a method may have been replaced.
"""

import ast
import bisect
import builtins
import dis
import functools
import hashlib
import importlib.util
import inspect
import itertools
import json
import linecache
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Generic

#: For each known class, its bases and the digests of the versions that we have tested.
DIGESTS_FILE = Path(__file__).with_name("digests.json")

#: What Python adds to a class, and `metadata`, which vector envs write to.
_NOT_CODE = frozenset(
    """__annotate__ __annotate_func__ __annotations__ __annotations_cache__ __classdictcell__
    __dict__ __doc__ __firstlineno__ __module__ __orig_bases__ __parameters__ __slotnames__
    __static_attributes__ __type_params__ __weakref__ metadata""".split()  # noqa: SIM905
)
_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "type_params", "ctx", "kind")
#: Instructions that depend only on how the surrounding module is written.
_FILLERS = ("NOP", "PUSH_NULL", "EXTENDED_ARG", "RESUME", "NOT_TAKEN")
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


class Recogniser:
    """Remembers its answers, so make a new one once classes may have been patched."""

    def __init__(self) -> None:
        self._names: dict[type, str | None] = {}

    def name_of(self, kind: type) -> str | None:
        """The known class that `kind` is, or is a copy of, with all its bases."""
        name, *bases = (self._own_name(base) for base in lineage(kind))
        return name if name is not None and bases == _known()[name]["bases"] else None

    def _own_name(self, kind: type) -> str | None:
        if kind not in self._names:
            members = _members(kind)
            # This spares us from parsing the user's own files.
            plausible = any(members in entry["members"] for entry in _known().values())
            self._names[kind] = _names().get(digest(kind)) if plausible else None
        return self._names[kind]


def _members(kind: type) -> str:
    return " ".join(sorted(vars(kind).keys() - _NOT_CODE))


def lineage(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if base not in (object, Generic)]


def is_known_function(function: Any, name: str) -> bool:
    return _names().get(_hash(_describe(function, ()))) == name


def record(found: Any, known: dict[str, Any]) -> None:
    """Add an installed function, or a class and its bases, to the contents of `DIGESTS_FILE`."""
    if not isinstance(found, type):
        name = f"{found.__module__}:{found.__name__}"
        entry = known.setdefault(name, {"bases": [], "members": [], "digests": []})
        entry["digests"] = sorted({*entry["digests"], _hash(_describe(found, ()))})
        return
    for base in lineage(found):
        name, *bases = (f"{part.__module__}:{part.__name__}" for part in lineage(base))
        entry = known.setdefault(name, {"bases": bases, "members": [], "digests": []})
        if bases != entry["bases"]:
            raise ValueError(f"the bases of {name} have changed to {bases}")
        members = _members(base)
        for key, value in (("members", members), ("digests", digest(base))):
            if value not in entry[key]:
                entry[key].append(value)


def digest(kind: type) -> str:
    members = sorted((n, _describe(v, ())) for n, v in vars(kind).items() if n not in _NOT_CODE)
    return _hash((type(kind).__name__, members))


def _hash(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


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
def global_names(code: CodeType) -> list[str]:
    """The globals that a function reads. `dis` would take ten times as long to find them."""
    names = set()
    for part in nested(code):
        operations, prefix = part.co_code, 0
        for operation, argument in zip(operations[::2], operations[1::2], strict=True):
            argument |= prefix
            prefix = argument << 8 if operation == dis.EXTENDED_ARG else 0
            if operation == _LOAD_GLOBAL:
                # Since Python 3.11, the lowest bit is a flag.
                names.add(part.co_names[argument >> (sys.version_info >= (3, 11))])
    return sorted(names)


@functools.cache
def _known() -> dict[str, Any]:
    return json.loads(DIGESTS_FILE.read_text())


@functools.cache
def _names() -> dict[str, str]:
    return {text: name for name, entry in _known().items() for text in entry["digests"]}


def _describe(value: Any, callers: tuple[FunctionType, ...]) -> Any:
    """A class's member, or a global of the last of `callers`."""
    if isinstance(value, property):
        return [_describe(part, callers) for part in (value.fget, value.fset, value.fdel)]
    if isinstance(value, (classmethod, staticmethod)):
        return type(value).__name__, _describe(value.__func__, callers)
    if isinstance(value, functools._lru_cache_wrapper):
        return "cached", _describe(value.__wrapped__, callers)
    if isinstance(value, ModuleType):
        return "module", value.__name__
    if isinstance(value, FunctionType):
        if callers and (value in callers or value.__globals__ is not callers[-1].__globals__):
            return "function", value.__globals__.get("__name__"), value.__code__.co_name
        return _describe_function(value, (*callers, value))
    if type(value) in (list, tuple):
        return [_describe(item, callers) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    return "object", getattr(value, "__name__", type(value).__name__)


def _describe_function(function: FunctionType, callers: tuple[FunctionType, ...]) -> Any:
    used = []
    for name in global_names(function.__code__):
        if name == "__file__":  # It differs between installations.
            continue
        value = function.__globals__.get(name, getattr(builtins, name, None))
        is_builtin = hasattr(builtins, name) and value is getattr(builtins, name)
        used.append((name, "builtin" if is_builtin else _describe(value, callers)))
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return _source(function.__code__), used, _describe(defaults, callers)


@functools.lru_cache(4096)
def _source(code: CodeType) -> str:
    """The syntax tree of a function, from its own file or else from a known class's.

    A copy that was made by `exec`, or typed at a prompt, has no file of its own.
    """
    for path in itertools.chain([code.co_filename], _known_files()):
        found = _functions("".join(linecache.getlines(path))).get(code.co_name, [])
        alike = [pair for pair in found if pair[0].co_names == code.co_names]
        for compiled, node in sorted(alike, key=lambda pair: pair[0] != code):
            if compiled == code or _signature(compiled) == _signature(code):
                return repr(_tree(node))
    return f"unmatched {id(code)}"  # No two such functions may look alike.


def _known_files() -> Iterator[str]:
    """SB3's come first, since its wrappers are the ones that get copied."""
    for module in sorted({name.partition(":")[0] for name in _known()}, reverse=True):
        package, *inner = module.split(".")
        # Finding a submodule would import its package, and with SB3 that means torch.
        found = importlib.util.find_spec(package)
        if found is not None and found.origin is not None:
            yield f"{Path(found.origin).parent.joinpath(*inner)}.py"


@functools.lru_cache(64)
def _functions(text: str) -> dict[str, list[tuple[CodeType, ast.FunctionDef]]]:
    """The functions of a file by name, each compiled and as a tree."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(text)
            compiled = compile(module, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    nodes = {
        (node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])): node
        for node in _statements(module)
        if isinstance(node, ast.FunctionDef)
    }
    found: dict[str, list[tuple[CodeType, ast.FunctionDef]]] = {}
    for code in nested(compiled):
        if node := nodes.get((code.co_name, code.co_firstlineno)):
            found.setdefault(code.co_name, []).append((code, node))
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.expr, ast.arguments)):
            yield child
            yield from _statements(child)


def _signature(code: CodeType) -> Any:
    """What decides how a function behaves, without its place in a file."""
    steps = [
        (name, _signature(value) if isinstance(value, CodeType) else repr(value))
        for name, value in instructions(code)
    ]
    flags = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR)
    return steps, code.co_varnames, code.co_argcount, code.co_kwonlyargcount, flags


def _tree(node: Any) -> Any:
    if isinstance(node, list):
        return [_tree(item) for item in node if not _is_inert(item)]
    if isinstance(node, ast.AnnAssign):
        return "Assign", [("targets", [_tree(node.target)]), ("value", _tree(node.value))]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [(n, v) for n, v in ast.iter_fields(node) if n not in _NOT_BEHAVIOUR and v != []]
    return type(node).__name__, [(name, _tree(value)) for name, value in fields]


def _is_inert(node: Any) -> bool:
    """A docstring, or an annotation without a value."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
