"""Finding the Python env that `paceline bench` is asked to time."""

import contextlib
import functools
import importlib
import importlib.util
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from paceline._make import ids
from paceline._tools import keywords
from paceline._vector import arguments

#: A function that makes an env from keywords, and the defaults of those that it names.
Target = tuple[Callable[..., Any], dict[str, Any]]


def find(target: str) -> Target:
    """From `module:function`, `file.py:function` or a gymnasium id."""
    if target.lower().endswith(".py"):
        raise ValueError(f"name the function or class that makes the env, as in {target}:make_env")
    source, _, name = target.rpartition(":")
    is_file = source.lower().endswith(".py")
    is_function = all(part.isidentifier() for part in name.split("."))
    _search(os.getcwd())  # An id may name the module that registers it.
    if not is_file and not (source and is_function):
        return _registered(target)
    module = _load_file(source) if is_file else importlib.import_module(source)
    try:
        function: Any = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        with contextlib.suppress(gymnasium.error.Error):
            return _registered(name)
        raise ValueError(f"{source} has no {name!r}, and registers no such id") from None
    if not callable(function):
        raise TypeError(f"{target} must be a function or class that makes an env, got {function!r}")
    return function, keywords.defaults_of(function)


def _search(folder: str) -> None:
    """Let imports find the folder's modules: first, unless one is named like a loaded module.

    A spawned worker loads everything anew, and would take the user's `random.py` for Python's.
    """
    if folder not in sys.path:
        hides = any(module.name in sys.modules for module in pkgutil.iter_modules([folder]))
        sys.path.insert(len(sys.path) if hides else 0, folder)


def _registered(env_id: str) -> Target:
    spec = ids.find_registered(env_id)
    creator: Any = spec.entry_point
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    return functools.partial(gymnasium.make, spec), {**keywords.defaults_of(creator), **spec.kwargs}


def _load_file(text: str) -> Any:
    path = arguments.path("the env's file", text).resolve()
    if not path.is_file():
        raise OSError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    _search(str(path.parent))
    # Workers can import a module by its name, unless another module has that name.
    spec = None if "." in path.stem else importlib.util.find_spec(path.stem)
    if spec is not None and spec.origin and Path(spec.origin).resolve() == path:
        return importlib.import_module(path.stem)
    return SimpleNamespace(**runpy.run_path(str(path)))
