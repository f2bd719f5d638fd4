"""Makes an env that its factory has built again the same as its original, whatever that drew.

All of the original's data is carried over, but for its handles. A handle leads to something
outside the env, such as a simulator or a process, and each copy must keep its own.
"""

import contextlib
import functools
import io
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from paceline._backends.python import copying, objects, state
from paceline._backends.python.factories import Env
from paceline._backends.python.layers import current_layers, fields_of, is_equipment, saves_itself
from paceline._stored import versions
from paceline._versions import get_wrapper_attr, set_wrapper_attr

#: The names that lead from a layer to a value.
Route = tuple[str, ...]

#: Stands for a value that can be neither pickled nor looked into.
_OPAQUE = object()
_MAX_DEPTH = 4


def dump_fields(env: Env, given: dict[str, bool]) -> bytes:
    """What `load_fields` takes. `given` has the attributes that `set_attr` has set."""
    chain = current_layers(env)
    fields = [{route: v for route, v in own.items() if v is not _OPAQUE} for own in _data(chain)]
    attributes = {}
    for name in given:
        with contextlib.suppress(AttributeError):
            attributes[name] = get_wrapper_attr(env, name)
    return state.dumps(chain, (_names(chain), fields, attributes, versions.REBUILT_ENV.version))


def load_fields(env: Env, pickled: bytes) -> None:
    chain = current_layers(env)
    classes, fields, attributes, *version = state.loads(chain, pickled)
    if classes != _names(chain):
        raise ValueError(f"its function now makes another env than {' around '.join(classes)}")
    if version:
        versions.REBUILT_ENV.check(*version)
        _check_opaque_parts(chain, fields, attributes)
    else:  # Version 1 had names for routes.
        fields = [{(name,): value for name, value in own.items()} for own in fields]
    for name, value in attributes.items():
        set_wrapper_attr(env, name, value)
    for layer, own in zip(chain, fields, strict=True):
        for (*way, name), value in own.items():
            owner = functools.reduce(_part, way, fields_of(layer))
            if owner is not None:
                owner[name] = value
            elif not any(map(saves_itself, chain)):  # Otherwise it is a part of the episode.
                raise ValueError(f"its function now makes an env with another {'.'.join(way)}")


def _part(owner: dict[str, Any] | None, name: str) -> Any:
    return None if owner is None else objects.parts(owner.get(name))


def _names(chain: Sequence[Any]) -> list[str]:
    return [type(layer).__name__ for layer in chain]


def _check_opaque_parts(chain: Sequence[Any], fields: Any, given: dict[str, Any]) -> None:
    """A part that no `get_state` answers for may have been built from what the factory drew."""
    if any(map(saves_itself, chain)):
        return
    for layer, new, old in zip(chain, _data(chain), fields, strict=True):
        opaque = [route for route, value in new.items() if value is _OPAQUE]
        if not opaque or objects.is_library(type(layer).__module__):
            continue
        for route, value in new.items():
            if _is_number(value) and route[-1] not in given and old.get(route, value) != value:
                raise ValueError(
                    f"cannot copy {type(layer).__name__}: its {'.'.join(opaque[0])} cannot be "
                    f"pickled, and its function now gives {'.'.join(route)}={value!r} in place of "
                    f"{old[route]!r}. Give the env __getstate__ and __setstate__, or make the "
                    "function give the same env each time."
                )


def _data(chain: Sequence[Any]) -> list[dict[Route, Any]]:
    """Each layer's values, but for its equipment and its handles."""
    names = objects.handle_names(chain)
    # What is under a `get_state` may be reached through an object. Elsewhere only a number can
    # be a handle, since any other would be copied if the whole env could be pickled.
    savers = [depth for depth, layer in enumerate(chain) if saves_itself(layer)]
    found = []
    for depth, layer in enumerate(chain):
        own = {
            name: value
            for name, value in fields_of(layer).items()
            if name == "_max_episode_steps" or not is_equipment(layer, name, chain[-1])
        }
        is_saved = (layer is chain[-1] and bool(savers)) or depth in savers
        is_plain_wrapper = layer is not chain[-1] and not is_saved
        handles = {} if is_plain_wrapper else _handles(own, names, is_saved)
        data = {name: value for name, value in own.items() if name not in handles}
        held = [part for value in handles.values() for part in _inside(value)] if is_saved else []
        found.append(dict(_values(chain, (), data, names, held)))
    return found


def _handles(fields: dict[str, Any], names: frozenset[str], is_saved: bool) -> dict[str, Any]:
    return {
        name: value
        for name, value in fields.items()
        if name in names and (_is_number(value) or (is_saved and not _is_real(value)))
    }


def _values(
    chain: Sequence[Any], way: Route, fields: dict[str, Any], names: frozenset[str], held: list[Any]
) -> Iterator[tuple[Route, Any]]:
    """An object that holds a handle, or cannot be pickled, is taken apart."""
    for name, value in fields.items():
        route, inner = (*way, name), objects.parts(value)
        is_handle = _is_among(value, held) or (name in names and _is_number(value))
        if (way and is_handle) or (is_handle and not isinstance(value, objects.IMMUTABLE)):
            continue
        is_object = inner is not None and not callable(value)
        holds_handle = not _is_table(value) and any(_is_among(p, held) for p in _inside(value)[1:])
        if not holds_handle and copying.succeeds(state.dumps, chain, value):
            yield route, value
        elif is_object and len(route) < _MAX_DEPTH and _is_users(value):
            yield from _values(chain, route, inner or {}, names, held)
        elif not isinstance(value, io.IOBase) and "lock" not in type(value).__name__.lower():
            yield route, _OPAQUE


def _inside(value: Any) -> list[Any]:
    """A value and what it holds, to a small depth."""
    level = found = [value]
    for _ in range(_MAX_DEPTH):
        level = [part for own in level for part in _first_parts(own)][:2000]
        found = found + level
    return found


def _first_parts(value: Any) -> Iterable[Any]:
    return value[:64] if type(value) in (list, tuple) else (objects.parts(value) or {}).values()


def _is_among(value: Any, held: list[Any]) -> bool:
    if _is_number(value):
        return any(type(value) is type(other) and value == other for other in held)
    return not isinstance(value, objects.IMMUTABLE) and any(value is other for other in held)


def _is_number(value: Any) -> bool:
    """Whether it could be the number or the name of something."""
    return isinstance(value, (int, str, bytes, np.integer)) and not isinstance(value, bool)


def _is_real(value: Any) -> bool:
    is_numeric = isinstance(value, (float, np.floating, np.ndarray))
    return is_numeric and np.asarray(value).dtype.kind == "f"


def _is_table(value: Any) -> bool:
    """Whether it is made of Python's own containers and constants alone."""
    return all(isinstance(p, (*objects.IMMUTABLE, list, tuple, dict)) for p in _inside(value))


def _is_users(value: Any) -> bool:
    """The parts of a library's object are its own affair, and so are those that SWIG wraps."""
    is_swig = "this" in (objects.parts(value) or ())
    is_foreign = is_swig or objects.is_library(type(value).__module__)
    return type(value) in (dict, types.SimpleNamespace) or not is_foreign
