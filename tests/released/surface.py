"""The public names, signatures and command-line flags of the paceline that is installed."""

import contextlib
import importlib
import inspect
import io
import re
import runpy
import sys
from unittest import mock

MODULES = [
    "paceline",
    "paceline.adapters",
    "paceline.scenarios",
    "paceline.spaces",
    "paceline.wrappers",
]
COMMANDS = ["", "list", "bench", "verify", "install"]


def public_names(value):
    return sorted(name for name in dir(value) if not name.startswith("_"))


def parameters(function):
    """Each parameter as its name, its kind, and its default if it has one."""
    if isinstance(function, type) and "__new__" in vars(function):
        return parameters(function.__init__)[1:]  # Such a `__new__` only passes its arguments on.
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Every public name, with its parameters if it is a function or class."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            found[path] = parameters(value) if callable(value) else None
            for member in public_names(value) if isinstance(value, type) else ():
                method = getattr(value, member)
                ours = inspect.isfunction(method) and method.__module__.startswith("paceline")
                found[f"{path}.{member}"] = parameters(method) if ours else None
    return found


def flags(command):
    argv = ["paceline", *command.split(), "--help"]
    with (
        mock.patch.object(sys, "argv", argv),
        contextlib.redirect_stdout(io.StringIO()) as text,
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("paceline", run_name="__main__")
    return sorted(set(re.findall(r"--[a-z-]+", text.getvalue().partition("\n\n")[0])))
