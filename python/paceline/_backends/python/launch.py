"""Starts worker processes with `multiprocessing`, without the demands that it makes of a program.

A script that only ever ran its envs in its own process has no `__main__` guard, may itself be a
daemon process, and may set the start method later. All of that must keep working.
"""

import ast
import contextlib
import inspect
import multiprocessing
import multiprocessing.process
import os
import pickle
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.vector.utils import clear_mpi_env_vars

from paceline import _core

#: Starting a process changes process-wide settings for a moment.
_lock = threading.Lock()
_started: "weakref.WeakSet[Any]" = weakref.WeakSet()
_is_worker = False


class Launcher:
    """Starts processes by `method`, or else by the program's start method."""

    def __init__(self, method: str | None, daemon: bool):
        if method is None:
            # Asking without `allow_none` would fix the method for the rest of the program.
            chosen = multiprocessing.get_start_method(allow_none=True)
            method = chosen or multiprocessing.get_all_start_methods()[0]
        self.context: Any = multiprocessing.get_context(method)
        self.method, self._daemon = method, daemon
        if method != "fork" and _is_worker and (module := _module_being_imported()):
            raise RuntimeError(
                f"importing {module} in a worker makes another pool, whose workers would import it "
                'again. Make the pool in a function, or under `if __name__ == "__main__":`.'
            )
        self._skips_main = method != "fork" and not _main_is_guarded()
        #: A worker that does not run the script lacks the ids that the script has registered.
        self._specs = _registered_specs() if self._skips_main else []

    def start(
        self, target: Callable[[Any], None], task: Any, name: str, variables: Mapping[str, str]
    ) -> Any:
        """Run `target(task)` in a new process. A spawned one starts with these `variables`."""
        arguments = (target, task, self._specs)
        process = self.context.Process(target=_run, args=arguments, name=name, daemon=self._daemon)
        with _lock, contextlib.ExitStack() as stack:
            stack.enter_context(clear_mpi_env_vars())
            # A fork server would keep the variables for the program's other children.
            if self.method == "spawn":
                stack.enter_context(_replaced(os.environ, variables))
            if multiprocessing.get_start_method(allow_none=True) is None:
                stack.callback(multiprocessing.set_start_method, None, force=True)
            current = multiprocessing.current_process()
            if current.daemon:
                # The ban on a daemon's children is against orphans. Ours exit with their parent.
                stack.callback(setattr, current, "daemon", True)
                current.daemon = False
            if self._skips_main:
                stack.enter_context(_replaced(sys.modules, {"__main__": _main_without_source()}))
                stack.enter_context(_replaced(vars(current), {"_inheriting": False}))
            process.start()
        _started.add(process)
        return process


@contextlib.contextmanager
def _replaced(mapping: Any, entries: Mapping[str, Any]) -> Iterator[None]:
    before = {key: mapping[key] for key in entries if key in mapping}
    mapping.update(entries)
    try:
        yield
    finally:
        mapping.update(before)
        for key in entries.keys() - before.keys():
            del mapping[key]


def _main_is_guarded() -> bool:
    """Whether a new process can import the main script without coming to this call again."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        return False  # This process has come here by importing it.
    main = sys.modules["__main__"]
    try:
        tree = ast.parse(inspect.getsource(main))
    except (OSError, TypeError, SyntaxError):
        return False
    top = sys._current_frames().get(threading.main_thread().ident or 0)
    frames = traceback.walk_stack(top) if top else ()
    lines = [line for frame, line in frames if frame.f_globals is vars(main)]
    return any(
        isinstance(node, ast.If)
        and "__name__" in ast.unparse(node.test)
        and (not lines or any(node.lineno <= line <= (node.end_lineno or 0) for line in lines))
        for node in ast.walk(tree)
    )


def _main_without_source() -> ModuleType:
    """A stand-in for `__main__` that has its contents, and that a new process cannot import."""
    stand_in = ModuleType("__main__")
    vars(stand_in).update(vars(sys.modules["__main__"]), __spec__=None, __file__=None)
    return stand_in


def _module_being_imported() -> str | None:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    names = (f.f_globals.get("__name__") for f in frames if f.f_code.co_name == "<module>")
    return next((name for name in names if name != "__main__"), None)


def _registered_specs() -> list[bytes]:
    specs = []
    for spec in gymnasium.registry.values():
        with contextlib.suppress(Exception):
            specs.append(cloudpickle.dumps(spec))
    return specs


def _run(target: Callable[[Any], None], task: Any, specs: list[bytes]) -> None:
    global _is_worker
    _is_worker = True
    if specs:
        # A package that the worker imports later registers its ids a second time.
        warnings.filterwarnings("ignore", ".*Overriding environment .* already in registry")
    for pickled in specs:
        # A spec that cannot be loaded matters only if an env asks for it, which is then an error.
        with contextlib.suppress(Exception):
            spec = pickle.loads(pickled)
            gymnasium.registry[spec.id] = spec
    target(task)


def _after_fork_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    # At exit, `multiprocessing` would end these workers, though they belong to the parent.
    vars(multiprocessing.process)["_children"].difference_update(_started)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_core.unshare_lent_batches, after_in_child=_after_fork_in_child)
