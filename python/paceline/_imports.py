"""Using a module if, or when, the program imports it, without importing it ourselves."""

import contextlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], object]

_waiting: dict[str, list[Callback]] = {}


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, for a class of a library that may not have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def when_imported(name: str, callback: Callback) -> Callable[[], None]:
    """Call `callback(module)` now if the module is loaded, or else once its first import ends.

    Returns:
        A function that cancels the call, if it has not yet been made.
    """
    module = sys.modules.get(name)
    if module is not None and name not in _Loader.running:
        callback(module)
        return lambda: None
    callbacks = _waiting.setdefault(name, [])
    callbacks.append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)

    def cancel() -> None:
        with contextlib.suppress(ValueError):
            callbacks.remove(callback)

    return cancel


class _Finder:
    """Lets the other finders find a module that is waited for, and wraps its loader."""

    searching: set[str] = set()  # noqa: RUF012

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Import hooks of other libraries search again from the top, as this one does.
        if not _waiting.get(name) or name in cls.searching:
            return None
        cls.searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            cls.searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    running: set[str] = set()  # noqa: RUF012

    def __init__(self, loader: Any):
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        # The module sees, and keeps, its own loader.
        module.__spec__.loader = module.__loader__ = self._loader
        # OpenCV imports itself again while it loads. Only the outer import counts.
        if name in self.running:
            self._loader.exec_module(module)
            return
        self.running.add(name)
        try:
            self._loader.exec_module(module)
        finally:
            self.running.discard(name)
        callbacks = _waiting[name]
        while callbacks:
            callbacks.pop(0)(sys.modules.get(name, module))
