"""Three ways to put something of ours in a library, none of which loads ours before it is used."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def rebind(original: Any, replacement: Any) -> None:
    """Replace an object under every name that a module has for it, as after `from x import y`."""
    for module in list(sys.modules.values()):
        # A lazy module of another class may load itself as soon as it is looked at.
        if type(module) is ModuleType and not module.__name__.startswith("paceline."):
            for name, value in list(vars(module).items()):
                if value is original:
                    setattr(module, name, replacement)


def divert(original: Any, choose: Callable[[dict[str, Any]], Any]) -> None:
    """Have calls of a class give what `choose` makes of their arguments, unless that is `None`.

    The class stays in place, so its subclasses, its pickles and `isinstance` are as they were.
    Python then calls `__init__` of what was made, if that is an instance of the class.
    """
    signature, new = inspect.signature(original), original.__new__

    @functools.wraps(original.__init__)
    def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
        # A pickle or a copy calls this with no arguments.
        if cls is original and (args or kwargs):
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError:
                return new(cls)  # `__init__` will say what is wrong.
            if (made := choose(given)) is not None:
                return made
        return new(cls)

    original.__new__ = staticmethod(__new__)


def placeholder(
    original: type, load: Callable[[], type], call: Callable[..., Any], statics: dict[str, Any]
) -> type:
    """A class for the place of `original`, which stands for the class that `load` imports.

    Calling it calls `call`. A subclass of it is a subclass of the loaded class. `statics` are
    the static methods that can be called without loading anything.
    """

    class Placeholder(type):
        def __new__(cls, name: str, bases: tuple[type, ...], members: Any, **kwargs: Any) -> Any:
            bases = tuple(load() if isinstance(base, cls) else base for base in bases)
            return type(name, bases, members, **kwargs)

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return call(*args, **kwargs)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, (original, load()))

        def __subclasscheck__(cls, kind: type) -> bool:
            return kind is cls or issubclass(kind, (original, load()))

        def __getattr__(cls, name: str) -> Any:
            return getattr(original if name.startswith("_") else load(), name)

        def __setattr__(cls, name: str, value: Any) -> None:
            setattr(load(), name, value)

        def __dir__(cls) -> list[str]:
            return dir(original)

    members = {name: staticmethod(function) for name, function in statics.items()}
    about = {"__module__": original.__module__, "__doc__": original.__doc__, "_original": original}
    return type.__new__(Placeholder, original.__name__, (), {**members, **about})
