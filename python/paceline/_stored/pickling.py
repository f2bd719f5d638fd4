"""Pickles in which a class of a script or a function comes back as the very same class.

cloudpickle alone would make a copy of it, which `isinstance` and `except` do not recognise.
"""

import contextlib
import dataclasses
import io
import pickle
import weakref
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec

_Address = tuple[int, str, str]

_definitions: "weakref.WeakKeyDictionary[type, bytes | None]" = weakref.WeakKeyDictionary()
_found: "weakref.WeakValueDictionary[_Address, type]" = weakref.WeakValueDictionary()


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and (
            value.__module__ == "__main__" or "<locals>" in value.__qualname__
        ):
            if value not in _definitions:
                _definitions[value] = None
                with contextlib.suppress(Exception):
                    _definitions[value] = cloudpickle.dumps(value)
            address = (id(value), value.__module__, value.__qualname__)
            return find_class, (address, _definitions[value])
        # cloudpickle would copy a class whose public module has not been imported yet.
        if isinstance(value, type) and value.__module__.startswith("paceline."):
            return NotImplemented
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def find_class(address: _Address, definition: bytes | None) -> type:
    """The class at that address, as after a fork; else the only one of its name; else a copy."""
    found = _found.get(address)
    if found is None:
        namesakes = [c for c in _all_classes() if (c.__qualname__, c.__module__) == address[:0:-1]]
        namesakes = [c for c in namesakes if id(c) == address[0]] or namesakes
        if len(namesakes) != 1 and definition is None:
            raise pickle.UnpicklingError(f"this process has no class {address[2]}")
        found = namesakes[0] if len(namesakes) == 1 else pickle.loads(definition or b"")
        _found[address] = found
    return found


def _all_classes() -> list[type]:
    classes: list[type] = [object]
    seen = set()
    for known in classes:
        subclass: type
        for subclass in type.__subclasses__(known):
            if id(subclass) not in seen:
                seen.add(id(subclass))
                classes.append(subclass)
    return [known for known in classes if hasattr(known, "__module__")]


_SPEC_FIELDS = [field.name for field in dataclasses.fields(EnvSpec) if field.init]


def spec_fields(spec: EnvSpec) -> dict[str, Any]:
    """A spec as plain values, which open under any version of gymnasium."""
    return {name: getattr(spec, name) for name in _SPEC_FIELDS}


def spec_from(fields: dict[str, Any]) -> EnvSpec:
    return EnvSpec(**{name: fields[name] for name in _SPEC_FIELDS if name in fields})
