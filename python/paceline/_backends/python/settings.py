"""Tells what belongs to a Python env's episode from what belongs to its program.

A field is part of the episode if it has changed in a `step` or `reset`, or if their code assigns to
it, since a reset may put the same value there again. Any other field is a setting, which a start
state leaves alone, also after the program has written to it. A field is shared if its object is
also held from outside the env. It then stays that very object, whatever is loaded.
"""

import collections
import contextlib
import dataclasses
import functools
import pickle
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from paceline import _core
from paceline._accelerate import trap
from paceline._backends.python import objects
from paceline._backends.python.layers import current_layers, fields_of, is_equipment
from paceline._backends.python.objects import fingerprint, parts

#: The depth of a layer, and then the keys that lead from it to a field.
Path = tuple[Any, ...]

_CLOSURES = (types.FunctionType, types.CellType)
#: Each followed object costs time on every step. A change in any other counts as the episode's.
_MOST_FOLLOWED = 32


@dataclasses.dataclass(eq=False)
class _Field:
    value: Any
    #: `None` for a value that has parts, unless it is shared.
    fingerprint: Any
    shared: bool

    def __post_init__(self) -> None:
        trap.OWN_HOLDERS[id(self.value)] = self


class Settings:
    """What is known of one env's fields. `in_worker` says that no program runs beside the env."""

    def __init__(self, env: Any, in_worker: bool):
        self._chain, self._in_worker = current_layers(env), in_worker
        #: Sees who writes. The libraries' own envs need none, since their code is read in full.
        self.writes = _core.Writes() if any(map(_is_users, self._chain)) else None
        self._followed: list[Path] = []
        #: The attributes that `set_attr` has set, and whether it added each.
        self.given: dict[str, bool] = {}
        #: The fields whose contents have been seen to change.
        self.changed: set[Path] = set()
        self._fields: dict[Path, _Field] = {}
        self._note_all(self._chain, [(depth,) for depth in range(len(self._chain))])
        self._built = set(self._fields)
        for own in map(fields_of, self._chain):
            # Python reads attributes more slowly after `vars`, until their dict is filled afresh.
            fields = dict(own)
            own.clear()
            own.update(fields)
        self._follow()

    @functools.cached_property
    def code(self) -> objects.EpisodeCode:
        return objects.episode_code(self._chain)

    def is_alike(self, other: "Settings") -> bool:
        """Whether two envs were built with the same values."""
        ours, theirs = ({p: f.fingerprint for p, f in s._fields.items()} for s in (self, other))
        return ours == theirs

    def built(self, depth: int, name: str) -> bool:
        """Whether the layer had this attribute from the start."""
        return (depth, name) in self._built

    def update(self, chain: Sequence[Any], by_program: bool = False) -> None:
        """Find out what has changed, and by whose hand, unless all of it was `by_program`."""
        self._chain = list(chain)
        written = self._written()
        given = [
            path
            for path, owner, value in self._walk()
            if self._look_at(path, owner, value, by_program or path in written)
        ]
        if given:
            self._note_all(chain, given)
            self._follow()

    def run(self, call: Callable[[], Any], by_program: bool) -> Any:
        """Make a call that may write to the env, as the program or as an episode."""
        self._look(not self._in_worker)
        try:
            return call()
        finally:
            self._look(by_program)

    def _look(self, by_program: bool) -> None:
        if self.writes is not None:
            self.writes.look(by_program)

    def _follow(self) -> None:
        """Have `writes` follow the layers as they are now, and the objects and dicts in them."""
        if self.writes is None:
            return
        depths = [depth for depth in range(len(self._chain)) if self._is_observed(depth)]
        inner = [
            path
            for path, field in self._fields.items()
            if field.fingerprint is None and not field.shared and parts(field.value) is not None
            if path[0] in depths and all(type(key) is str for key in path[1:])
        ]
        self._followed = [(depth,) for depth in depths] + inner[:_MOST_FOLLOWED]
        self.writes.follow([(self._chain[path[0]], path[1:]) for path in self._followed])

    def _is_observed(self, depth: int) -> bool:
        # Native code hands a library's wrapper its state back between steps.
        is_own = depth == len(self._chain) - 1 or _is_users(self._chain[depth])
        return self.writes is not None and is_own

    def _written(self) -> set[Path]:
        """The fields that the program alone has written to. The others' writes count as changes."""
        self._look(not self._in_worker)
        writes = self.writes.written() if self.writes else []
        found = {(*self._followed[owner], name): by_program for owner, name, by_program in writes}
        self.changed.update(path for path, by_program in found.items() if not by_program)
        return found.keys() - self.changed

    def accept(self, chain: Sequence[Any]) -> None:
        """Take the fields as a saved state has left them."""
        self._chain, before = list(chain), self._fields
        self._fields = {}
        for path, _, value in self._walk():
            old = before.get(path)
            if old is not None and old.value is value:
                self._fields[path] = old
            else:
                self._note(path, value, False)
        self._follow()

    def _look_at(self, path: Path, owner: Any, value: Any, by_program: bool) -> bool:
        """Note a change. Returns whether the program has put another object in the field."""
        old = self._fields.get(path)
        if self._is_assigned(path, owner):
            return False
        if old is None or old.value is not value:
            if by_program or self._is_given(path, owner, value):
                self._fields[path] = _Field(None, None, True)  # The walk does not enter it.
                return True
            if old is None or type(old.value) is not type(value):
                self.changed.add(path)
                return False
        if path not in self.changed and (old.shared or parts(value) is None):
            now = fingerprint(value)
            if by_program and not old.shared:
                old.fingerprint = now
            elif now is None or now != old.fingerprint:
                self.changed.add(path)
        return False

    def _note_all(self, chain: Sequence[Any], roots: list[Path]) -> None:
        """Get to know the fields at these paths, and their parts."""
        new = set(roots)
        for path in [path for path in self._fields if _is_under(path, new)]:
            del self._fields[path]
        shared = objects.shared_ids(chain)
        for path, _, value in self._walk():
            if _is_under(path, new):
                self._note(path, value, id(value) in shared)

    def merge(self, depth: int, saved: dict[str, Any], changed: Any, as_start: bool) -> Any:
        """The fields that a layer gets from a saved state, in which `changed` had changed.

        `changed` is `None` for a state that does not say.
        """
        merger = _Merger(self, changed, as_start)
        merged = merger.merge_parts(
            (depth,), self._chain[depth], saved, fields_of(self._chain[depth])
        )
        if merger.links:
            _relink(merged, merger.links, {id(live) for _, live in merger.links.values()})
        return merged

    def _note(self, path: Path, value: Any, shared: bool) -> None:
        # Python keeps constant tuples with their code, and a function is shared through its cells.
        shared = shared and not isinstance(value, (tuple, types.FunctionType))
        whole = shared or parts(value) is None
        self._fields[path] = _Field(value, fingerprint(value) if whole else None, shared)

    def _walk(self) -> Iterator[tuple[Path, Any, Any]]:
        """Each field's path, owner and value. The parts of a field follow, unless it is shared."""
        queue: collections.deque[tuple[Path, Any, Any]] = collections.deque(
            ((depth, name), layer, value)
            for depth, layer in enumerate(self._chain)
            for name, value in fields_of(layer).items()
            if not is_equipment(layer, name, self._chain[-1])
        )
        entered: set[int] = set()
        while queue:
            path, _, value = field = queue.popleft()
            yield field
            if id(value) not in entered and (inner := parts(value)) and len(entered) < 500:
                entered.add(id(value))
                if not (path in self._fields and self._fields[path].shared):
                    queue.extend(((*path, key), value, part) for key, part in inner.items())

    def _is_assigned(self, path: Path, owner: Any) -> bool:
        return type(owner) is not dict and path[-1] in self.code.assigned

    def _is_given(self, path: Path, owner: Any, value: Any) -> bool:
        """Whether the program put another object in this field, if `writes` did not see it."""
        if len(path) == 2 and path[1] in self.given:
            return True
        if type(owner) in (dict, types.CellType) or self._is_observed(path[0]):
            return False
        # Native code hands a known wrapper its state back in new containers.
        is_known = isinstance(owner, gymnasium.Wrapper) and objects.is_library(owner.__module__)
        return not is_known or isinstance(value, (*objects.IMMUTABLE, types.FunctionType))


class _Merger:
    def __init__(self, settings: Settings, changed: Any, as_start: bool):
        self._settings, self._saved_changes, self._as_start = settings, changed, as_start
        self._entered: set[int] = set()
        #: Each shared object's saved copy, and what takes its place, by the copy's id.
        self.links: dict[int, tuple[Any, Any]] = {}

    def merge_parts(self, path: Path, owner: Any, saved: Any, live: Any) -> dict[Any, Any]:
        merged = dict(saved)
        for key, value in live.items():
            inner = (*path, key)
            if inner not in self._settings._fields and inner not in self._settings.changed:
                continue
            assigned = self._settings._is_assigned(inner, owner)
            if key in saved:
                merged[key] = self._merge(inner, saved[key], value, assigned)
            elif self._as_start and not (assigned or self._has_changed(inner, value)):
                merged[key] = value
        return merged

    def _has_changed(self, path: Path, live: Any) -> bool:
        if self._saved_changes is None:
            return path in self._settings.changed or not isinstance(live, objects.IMMUTABLE)
        return path in self._settings.changed or path in self._saved_changes

    def _merge(self, path: Path, saved: Any, live: Any, assigned: bool) -> Any:
        if saved is live:
            return live
        if hasattr(type(live), "_load_from") and type(saved) is type(live):
            live._load_from(saved, self._as_start)
            return live
        if assigned:
            return saved
        field, changed = self._settings._fields.get(path), self._has_changed(path, live)
        if field is not None and field.shared and field.value is live:
            kept = self._merge_shared(saved, live, changed)
            self.links[id(saved)] = saved, kept
            return kept
        if type(live).__name__ == "RunningMeanStd" and not self._as_start:
            return _overwrite(live, saved)  # Programs hold on to these.
        if type(saved) is type(live) and parts(live) is not None and parts(saved) is not None:
            return self._merge_inside(path, saved, live)
        # Where the two are equal, the saved one is taken, since other saved fields may hold it.
        return live if self._as_start and not changed and not _equal(live, saved) else saved

    def _merge_shared(self, saved: Any, live: Any, changed: bool) -> Any:
        if self._as_start and not (changed and self._settings._in_worker):
            return live
        if changed and fingerprint(live) is not None:
            return _overwrite(live, saved)
        # Another env's constant must not be written into this one's.
        return live if _equal(live, saved) else saved

    def _merge_inside(self, path: Path, saved: Any, live: Any) -> Any:
        if id(saved) in self._entered:
            return saved
        is_function = type(live) is types.FunctionType
        if is_function and saved.__code__.co_code != live.__code__.co_code:
            return live if self._as_start else saved
        self._entered.add(id(saved))
        merged = self.merge_parts(path, live, parts(saved), parts(live))
        if not is_function:
            return _set_parts(saved, merged)
        # An unpickled function has a copy of the script's globals.
        like = live if self._as_start else saved
        cells = tuple(merged.values())
        function = types.FunctionType(
            like.__code__, live.__globals__, None, like.__defaults__, cells
        )
        function.__kwdefaults__ = like.__kwdefaults__
        vars(function).update(vars(like))
        return function


def _relink(value: Any, links: dict[int, tuple[Any, Any]], seen: set[int]) -> None:
    """Make what an episode has built, such as `Game(config)`, hold the shared objects too."""
    inner: Any = value if type(value) in (list, dict) else parts(value)
    if not inner or id(value) in seen or len(seen) > 500 or isinstance(value, _CLOSURES):
        return
    seen.add(id(value))
    for key, part in list(enumerate(inner) if type(inner) is list else inner.items()):
        if id(part) in links:
            inner[key] = links[id(part)][1]
        else:
            _relink(part, links, seen)


def _is_users(layer: Any) -> bool:
    return not objects.is_library(layer.__class__.__module__)


def _is_under(path: Path, roots: set[Path]) -> bool:
    return any(path[:end] in roots for end in range(1, len(path) + 1))


def _equal(live: Any, saved: Any) -> bool:
    if (ours := fingerprint(live)) is not None:
        return bool(ours == fingerprint(saved))
    with contextlib.suppress(Exception):
        return pickle.dumps(live) == pickle.dumps(saved)
    return False


def _set_parts(target: Any, new: dict[Any, Any]) -> Any:
    if type(target) is types.CellType:
        for value in new.values():
            target.cell_contents = value
    else:
        own = target if isinstance(target, dict) else vars(target)
        own.clear()
        own.update(new)
    return target


def _overwrite(live: Any, saved: Any) -> Any:
    """Give `live` the contents of `saved`, and return it. Failing that, return `saved`."""
    if objects.is_network(live):
        return live
    if type(live) is not type(saved) or isinstance(live, objects.IMMUTABLE):
        return saved
    if _equal(live, saved):
        return live
    if isinstance(live, objects.GENERATORS):
        objects.set_generator_state(live, objects.generator_state(saved))
    elif isinstance(live, np.ndarray):
        if not live.flags.writeable or (live.shape, live.dtype) != (saved.shape, saved.dtype):
            return saved
        live[...] = saved
    elif isinstance(live, (list, collections.deque, set)):
        live.clear()
        (live.update if isinstance(live, set) else live.extend)(saved)
    elif type(live) is not types.FunctionType and (isinstance(live, dict) or parts(live)):
        old, new = (v if isinstance(v, dict) else parts(v) or {} for v in (live, saved))
        _set_parts(live, {key: _overwrite(old.get(key), value) for key, value in new.items()})
    else:
        return saved
    return live
