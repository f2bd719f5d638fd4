"""`envpool` and `procgen` for a program that needs them where they are not installed.

A program that only asks whether they are there must still hear no. Otherwise it would choose
other envs than it does without paceline.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from paceline._launch import report

_NAMES = ("envpool", "procgen")
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError", "Exception")


def offer() -> None:
    sys.meta_path.append(_LastFinder)


class _LastFinder:
    """It is also the loader of what it finds."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _NAMES or _is_optional(sys._getframe()):
            return None
        return ModuleSpec(name, cls)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        ours = f"paceline.compat.{module.__name__}"
        importlib.import_module(ours)
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{ours}.")]:
            sys.modules[name.removeprefix("paceline.compat.")] = sys.modules[name]
        report.native(f"{module.__name__}, which is not installed")


def _is_optional(innermost: FrameType) -> bool:
    """Whether this is a mere search, or an import whose failure the program catches."""
    import traceback

    is_first = True
    for frame, line in traceback.walk_stack(innermost):
        module = frame.f_globals.get("__name__") or ""
        if module.startswith("importlib") and frame.f_code.co_name == "find_spec":
            return True
        if not module.startswith(("importlib", "paceline.")):
            is_near = is_first or frame.f_code.co_name == "<module>"
            if is_near and _catches_import_error(frame.f_code.co_filename, line):
                return True
            is_first = False
    return False


def _catches_import_error(filename: str, line: int) -> bool:
    import ast
    import linecache

    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:  # A notebook's cell may have more than Python in it.
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            caught = [
                ast.unparse(each.type) if each.type else "Exception" for each in node.handlers
            ]
        elif isinstance(node, ast.With):
            caught = [ast.unparse(item) for item in node.items]
        else:
            continue
        is_inside = node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0)
        if is_inside and any(word in " ".join(caught) for word in _IMPORT_ERRORS):
            return True
    return False
