"""Telling a class by the code that runs in its `step` and `reset`, whatever its name and module.

A digest covers the syntax trees of those functions, of the members that they name, and of the
globals that they use. So it is the same for a copy, under every version of Python, and after a
change to `__init__` or to a message. A subclass that overrides none of it counts as its base.
"""

import builtins
import dataclasses
import functools
import gc
import hashlib
import importlib.util
import inspect
import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Generic

from paceline import _core
from paceline._accelerate import syntax

#: For each known class and function, the digests of the versions that we have tested.
DIGESTS_FILE = Path(__file__).with_name("digests.json")

#: The members that run without being named by another.
_ROOTS = frozenset(
    """step reset update unwrapped np_random action_space observation_space __getattr__
    __getattribute__ __setattr__ __init_subclass__ __del__""".split()  # noqa: SIM905
)
#: Members that running code names, but that cannot change its data.
_IGNORED = frozenset(["render", "close", "metadata", "spec", "__init__", "__dict__", "__doc__"])
# A class that is defined inside a method assigns these.
_IGNORED |= {"__module__", "__firstlineno__", "__static_attributes__"}

#: Where the classes of `paceline.make` say that they are. They are known unless they are patched.
_OWN_MODULE = "paceline.envs"

#: A dict, a key, and the value that it had.
Entry = tuple[dict[str, Any], str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Identity:
    """What a class or a function was found to be. That holds while `watch` is unchanged."""

    #: Its key in `DIGESTS_FILE`, if it is known.
    name: str | None
    #: The members that run. An instance attribute of such a name would replace one.
    running: frozenset[str]
    entries: list[Entry]
    classes: list[type]

    @functools.cached_property
    def watch(self) -> _core.Watch:
        return watch_of([self])


def watch_of(identities: Iterable[Identity]) -> _core.Watch:
    identities = list(identities)
    listed = (entry for own in identities for entry in own.entries)
    entries = {(id(own), key): (own, sys.intern(key), value) for own, key, value in listed}
    members = map(_members, {kind for own in identities for kind in own.classes})
    return _core.Watch(list(entries.values()), [(own, len(own)) for own in members])


def identify(found: Any) -> Identity:
    """Look a class or a function up. The answer is kept until its code is patched."""
    if isinstance(found, FunctionType):
        key: Any = found.__code__, id(found.__globals__), bool(found.__defaults__)
    else:
        key = found
    kept = _kept(key)
    if not kept or not kept[0].watch.is_unchanged():
        kept[:] = [_identify_class(found) if isinstance(found, type) else _identify_function(found)]
        assert kept[0].watch  # It has to be made now, while the sizes are those that were read.
    return kept[0]


@functools.lru_cache(1024)
def _kept(key: Any) -> list[Identity]:
    return []


@functools.lru_cache(64)
def attribute(owner: ModuleType | type, name: str, value: Any) -> Identity:
    """For watching that a module or a class keeps a value."""
    return Identity(
        name,
        frozenset(),
        [(_members(owner) if isinstance(owner, type) else vars(owner), name, value)],
        [],
    )


def is_patched(kind: type) -> bool:
    """Whether a member that runs is a function from another module than its class."""
    return any(
        not _is_at_home(str(function.__globals__.get("__name__")), base.__module__)
        for base, members in _running_members(kind).items()
        for value in members.values()
        for function in _functions_of(value)
    )


def _is_at_home(module: str, home: str) -> bool:
    return module == home or (home == _OWN_MODULE and module.startswith("paceline."))


def known_name(kind: type) -> str | None:
    """The nearest class in `kind`'s lineage that is known by name alone, whatever its code."""
    by_class_name = {name.partition(":")[2]: name for name in _known()}
    for base in _running_members(kind):
        own = f"{base.__module__}:{base.__name__}"
        return own if own in _known() else by_class_name.get(base.__name__)
    return None


def record(found: Any, known: dict[str, Any]) -> None:
    """Add a class and its bases, or else the functions made in `found`, to `known`."""

    def add(name: str, key: str, value: Any) -> None:
        values = known.setdefault(name, {"bases": [], "members": [], "digests": []})[key]
        values += [] if value in values else [value]

    lineage = _running_members(found) if isinstance(found, type) else {}
    names = [f"{base.__module__}:{base.__name__}" for base in lineage]
    for depth, (name, members) in enumerate(zip(names, lineage.values(), strict=True)):
        add(name, "bases", names[depth + 1 :])
        add(name, "members", " ".join(members))
        add(name, "digests", _Digester().of_members(members))
    if isinstance(found, type) and found in lineage:
        return
    # A class with no running code of its own is told by the function that it gives its base.
    maker = inspect.getattr_static(found, "__init__") if isinstance(found, type) else found
    for code in itertools.islice(syntax.nested(maker.__code__), 1, None):
        if code.co_name == "<lambda>" or code.co_name.isidentifier():
            name = f"{found.__module__}:{found.__name__}.{code.co_name}"
            add(name, "digests", _hash(_Digester().code(code, maker.__globals__, ())))


def _identify_class(kind: type) -> Identity:
    lineage, digester = _running_members(kind), _Digester()
    digester.entries += [(_members(b), *item) for b, own in lineage.items() for item in own.items()]
    name = None
    if lineage and (first := next(iter(lineage))).__module__ == _OWN_MODULE:
        parent = next(base for base in lineage if base.__module__ != _OWN_MODULE)
        if identify(parent).name and not is_patched(kind):
            name = f"{_OWN_MODULE}:{first.__name__}"
    # Looking at the members' names first spares us from parsing the user's own files.
    elif lineage and all(" ".join(members) in _known_members() for members in lineage.values()):
        own, *inherited = (_names().get(digester.of_members(m), []) for m in lineage.values())
        possible = [list(bases) for bases in itertools.product(*inherited)]
        matches = [name for name in own if any(b in possible for b in _known()[name]["bases"])]
        # Two libraries may have the same code, and then the one that it came from counts.
        name = next((n for n in matches if n == known_name(kind)), next(iter(matches), None))
    running = frozenset(name for members in lineage.values() for name in members)
    return Identity(name, running, digester.entries, _lineage(kind))


def _identify_function(function: Any) -> Identity:
    digester, names = _Digester(), []
    if type(function) is FunctionType and not (function.__defaults__ or function.__kwdefaults__):
        names = _names().get(_hash(digester.code(function.__code__, function.__globals__, ())), [])
    return Identity(next(iter(names), None), frozenset(), digester.entries, [])


def _lineage(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if base not in (object, Generic)]


def _members(kind: type) -> dict[str, Any]:
    """The dict behind `vars(kind)`."""
    return gc.get_referents(vars(kind))[0]


def _running_members(kind: type) -> dict[type, dict[str, Any]]:
    """The classes in `kind`'s lineage that have members that run, with those members."""
    lineage, names = _lineage(kind), list(_ROOTS)
    for name in names:
        for base in lineage:
            for function in _functions_of(vars(base).get(name)):
                named = {n for code in syntax.nested(function.__code__) for n in code.co_names}
                names += named.difference(names, _IGNORED)
    members = {
        base: {n: vars(base)[n] for n in sorted(vars(base).keys() & names)} for base in lineage
    }
    return {base: own for base, own in members.items() if own}


def _functions_of(member: Any) -> list[FunctionType]:
    if isinstance(member, property):
        return [f for part in (member.fget, member.fset) for f in _functions_of(part)]
    if isinstance(member, (classmethod, staticmethod, functools._lru_cache_wrapper)):
        return _functions_of(member.__wrapped__)
    return [member] if isinstance(member, FunctionType) else []


class _Digester:
    def __init__(self) -> None:
        #: The globals that were read on the way.
        self.entries: list[Entry] = []

    def of_members(self, members: dict[str, Any]) -> str:
        return _hash([(name, self.value(member, None, ())) for name, member in members.items()])

    def value(self, value: Any, scope: Any, callers: tuple[CodeType, ...]) -> Any:
        """A class's member, or a global from the module's dict `scope`."""
        if isinstance(value, FunctionType):
            code, home = value.__code__, value.__globals__
            if scope is not None and (code in callers or home is not scope):
                return "function", home.get("__name__"), code.co_name
            defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            return self.code(code, home, callers), self.value(defaults, home, (*callers, code))
        if functions := _functions_of(value):
            return type(value).__name__, self.value(functions, scope, callers)
        if type(value) in (list, tuple):
            return [self.value(item, scope, callers) for item in value]
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if value is os.path:
            return "object", "posixpath"  # On Windows its name is ntpath.
        return "object", getattr(value, "__name__", type(value).__name__)

    def code(self, code: CodeType, scope: dict[str, Any], callers: tuple[CodeType, ...]) -> Any:
        tree, names = _tree(code)
        used = []
        for name in sorted(names & syntax.global_names(code)):
            value = scope.get(name, getattr(builtins, name, None))
            if name in scope and not isinstance(value, ModuleType):
                self.entries.append((scope, name, value))
            is_builtin = hasattr(builtins, name) and value is getattr(builtins, name)
            used.append((name, is_builtin or self.value(value, scope, (*callers, code))))
        return tree, used


def _hash(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


@functools.lru_cache(4096)
def _tree(code: CodeType) -> tuple[str, set[str]]:
    """A copy that was made by `exec`, or typed at a prompt, is looked for in the known files."""
    found = syntax.tree_of(code, itertools.chain([code.co_filename], _known_files()))
    return found or (f"unmatched {id(code)}", set())  # No two such functions may look alike.


def _known_files() -> Iterator[str]:
    """SB3's come first, since its wrappers are the ones that get copied."""
    for module in sorted({name.partition(":")[0] for name in _known()}, reverse=True):
        package, *inner = module.split(".")
        # Finding a submodule would import its package, and with SB3 that means torch.
        found = importlib.util.find_spec(package)
        if found is not None and found.origin is not None:
            yield f"{Path(found.origin).parent.joinpath(*inner)}.py"


@functools.cache
def _known() -> dict[str, Any]:
    return json.loads(DIGESTS_FILE.read_text())


@functools.cache
def _known_members() -> set[str]:
    return {members for entry in _known().values() for members in entry["members"]}


@functools.cache
def _names() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, entry in _known().items():
        for digest in entry["digests"]:
            names.setdefault(digest, []).append(name)
    return names
