"""Noticing when a program touches an object whose state is in native code.

For that time the object's class is swapped for a subclass. It calls `wake` before a state attribute
is read, before a watched attribute is written, and before the object is stepped, reset, copied or
given to `vars`. `wake` brings the state back and calls `disarm`. So an object that nobody touches
costs nothing, and only `type(obj)` shows the subclass: `obj.__class__` is the original.
"""

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import gymnasium

Names = frozenset[str]

#: Objects of paceline's own that refer to an attribute's value and never use it, by the value's id.
OWN_HOLDERS: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()

_set_class = vars(object)["__class__"].__set__


class Hook(Protocol):
    """Takes the `step` and `reset` calls of an object, armed or not."""

    def step(self, layer: Any, *args: Any, **kwargs: Any) -> Any: ...

    def reset(self, layer: Any, *args: Any, **kwargs: Any) -> Any: ...


class _Attributes(dict[str, Any]):
    """An object's `__dict__`. It carries what the subclass needs, so `vars` has no extra key."""

    __slots__ = ("companion", "hook", "wake")

    #: What the methods of a `lasting_class` work with.
    companion: Any
    hook: Hook | None
    wake: Callable[[], None] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def arm(obj: Any, wake: Callable[[], None], state: Names, watched: Names) -> None:
    """Call `wake` before one of `state` is read, or one of `state` and `watched` is written."""
    _own_attributes(obj).wake = wake
    _set_class(obj, _armed_class(own_class(obj), state, watched))


def disarm(obj: Any) -> None:
    attributes = _own_attributes(obj)
    _set_class(obj, _hooked_class(own_class(obj)) if attributes.hook else own_class(obj))
    attributes.wake = None  # Until here, a read from another thread could still be trapped.
    if type(obj) is obj.__class__:
        obj.__dict__ = dict(attributes)


def own_class(obj: Any) -> Any:
    """The class that an object has while it is neither armed nor hooked."""
    return getattr(type(obj), "_own_class", obj.__class__)


def own_method(obj: Any, name: str) -> Any:
    """The function that an object runs while it is neither armed nor hooked."""
    kind = own_class(obj)
    return getattr(kind, name) if kind is obj.__class__ else vars(kind)[name]


def lasting_class(original: type, members: dict[str, Any]) -> type:
    """A subclass for `settle`, whose `members` stay in force under any trap."""
    lasting: Any = disguised_class(original, {**_hooked_members(original), **members})
    type.__setattr__(lasting, "_own_class", lasting)
    return lasting


def settle(obj: Any, lasting: type, companion: Any) -> None:
    """Give an object that is not armed a `lasting_class`."""
    _own_attributes(obj).companion = companion
    _set_class(obj, _hooked_class(lasting) if hook_of(obj) else lasting)


def set_hook(obj: Any, hook: Hook | None) -> None:
    wake(obj)
    _own_attributes(obj).hook = hook
    disarm(obj)


def hook_of(obj: Any) -> Any:
    return getattr(attributes_of(obj), "hook", None) if hasattr(type(obj), "_attributes") else None


def wake(obj: Any) -> None:
    """Bring the object's state back from native code, if it is there."""
    if hasattr(type(obj), "_attributes"):
        # Another thread may disarm the object at any moment.
        call = getattr(getattr(obj, "_attributes", None), "wake", None)
        if call is not None:
            call()


def layers_of(env: Any) -> list[Any]:
    """The env's wrappers from the outside in, and then the base env. This wakes none."""
    wrappers = gymnasium.Wrapper, getattr(sys.modules.get("gym"), "Wrapper", ())
    layers = [env]
    while isinstance(layers[-1], wrappers):
        layers.append(layers[-1].env)
    return layers


def attributes_of(obj: Any) -> dict[str, Any]:
    """`vars(obj)`, without waking it."""
    return obj._attributes if hasattr(type(obj), "_attributes") else vars(obj)


def twin(obj: Any) -> Any:
    """An object of the same class with the very same attributes, which is never armed."""
    other = object.__new__(obj.__class__)
    other.__dict__ = _own_attributes(obj)
    return other


def is_held_elsewhere(obj: Any, name: str, known_holders: float = 0) -> bool:
    """Whether the program refers to an attribute's value, and so could use it unnoticed."""
    attributes, alone = attributes_of(obj), {name: object()}
    known_holders += id(attributes[name]) in OWN_HOLDERS
    return sys.getrefcount(attributes[name]) > sys.getrefcount(alone[name]) + known_holders


def is_dict_held_elsewhere(obj: Any) -> bool:
    """Whether the program has kept `vars(obj)`."""
    return sys.getrefcount(attributes_of(obj)) > sys.getrefcount(attributes_of(_ALONE))


class _Plain:
    pass


_ALONE = _Plain()


def _own_attributes(obj: Any) -> _Attributes:
    attributes = attributes_of(obj)
    if not isinstance(attributes, _Attributes):
        attributes = obj.__dict__ = _Attributes(attributes)
        attributes.hook = attributes.wake = None
    return attributes


def disguised_class(original: type, members: dict[str, Any]) -> type:
    """A subclass with `members` whose instances print, pickle and copy as the original's do."""
    shown = original.__mro__[1] if hasattr(original, "_own_class") else original

    def set_class(self: Any, new: type) -> None:
        wake(self)
        _set_class(self, new)

    def reduce(self: Any, protocol: int) -> Any:
        wake(self)
        disguise = type(self)
        _set_class(self, shown)
        try:
            return self.__reduce_ex__(protocol)
        finally:
            _set_class(self, disguise)

    shared = {
        "__slots__": (),
        "__module__": original.__module__,
        # Pickles find a script's class by this name, so it must differ.
        "__qualname__": f"{original.__qualname__} (accelerated)",
        "__doc__": original.__doc__,
        "__class__": property(lambda self: shown, set_class),
        "__reduce_ex__": reduce,
    }
    return _metaclass(original, members)(original.__name__, (original,), {**shared, **members})


def _metaclass(original: type, members: dict[str, Any]) -> Any:
    """Calling `type(obj)`, or patching it, has to reach the original class."""

    def patch(kind: type, name: str, value: Any) -> None:
        if name.startswith(("__", "_abc_")):
            type.__setattr__(kind, name, value)
        else:  # `mock.patch` puts back what it found in `vars(kind)`.
            setattr(
                original, name, value.__wrapped__ if value is members.get(name, patch) else value
            )

    own: dict[str, Any] = {
        name: property(lambda kind, name=name: getattr(original, name))  # type: ignore[misc]
        for name, member in members.items()
        if hasattr(member, "__wrapped__")
    }
    own["__call__"] = lambda kind, *args, **kwargs: original(*args, **kwargs)
    own["__delattr__"] = lambda kind, name: delattr(original, name)
    return type("Disguise", (type(original),), {**own, "__setattr__": patch})


def _hooked_members(original: type) -> dict[str, Any]:
    def passed_to_hook(name: str) -> Any:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                hook = self._attributes.hook
            except AttributeError:  # The program has kept this method from an earlier time.
                hook = None
            if hook is not None:
                return getattr(hook, name)(self, *args, **kwargs)
            wake(self)
            return own_method(self, name)(self, *args, **kwargs)

        # Programs look at the signature of `reset` to tell the versions of the interface apart.
        return functools.wraps(getattr(original, name))(method)

    real_dict = next(vars(base) for base in original.__mro__[::-1] if "__dict__" in vars(base))
    methods = {name: passed_to_hook(name) for name in ("step", "reset") if hasattr(original, name)}
    return {"_attributes": real_dict["__dict__"], **methods}


@functools.lru_cache(256)
def _hooked_class(original: type) -> type:
    return disguised_class(original, _hooked_members(original))


@functools.lru_cache(1024)
def _armed_class(original: type, state: Names, watched: Names) -> type:
    watched |= state | {"__dict__"}

    def write(self: Any, name: str, value: Any) -> None:
        if name in watched:
            wake(self)
        original.__setattr__(self, name, value)  # type: ignore[call-arg]

    def delete(self: Any, name: str) -> None:
        wake(self)
        delattr(self, name)

    def trapped(name: str) -> property:
        def read(self: Any) -> Any:
            wake(self)
            return getattr(self, name)

        return property(read, lambda self, value: write(self, name, value))

    traps = {name: trapped(name) for name in (*state, "__dict__")}
    members = {**_hooked_members(original), **traps, "__setattr__": write, "__delattr__": delete}
    if hasattr(original, "__getstate__"):
        members["__getstate__"] = trapped("__getstate__")
    return disguised_class(original, members)
