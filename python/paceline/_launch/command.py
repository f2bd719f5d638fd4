"""`paceline run`. It starts Python afresh, so the program meets nothing of this process."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from paceline._launch import children, report

HELP = "run an unchanged program on paceline"


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="paceline run",
        usage="%(prog)s [-h] (SCRIPT | -m MODULE | COMMAND) [ARGS ...]",
        description=f"{HELP.capitalize()}. The data stays the same.",
    )
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument("program", help="a Python script, a module, or a command such as torchrun")
    # Whatever follows the program's name is the program's, even `-h` or `--`.
    end = next((at + 1 for at, word in enumerate(arguments) if word[:1] != "-"), len(arguments))
    own, rest = parser.parse_args(arguments[:end]), arguments[end:]
    if own.m:
        command = [sys.executable, "-m", own.program, *rest]
    elif os.path.exists(own.program) and not _is_other_executable(own.program):
        command = [sys.executable, own.program, *rest]
    elif found := shutil.which(own.program):
        command = [found, *rest]
    else:
        parser.error(f"there is no script or command {own.program!r}")
    os.environ.pop(report.VARIABLE, None)
    children.reach()
    if os.name != "posix":
        return subprocess.call(command)
    os.execv(command[0], command)


def _is_other_executable(path: str) -> bool:
    """Whether this is a shell script or a binary, such as another environment's Python."""
    if path.endswith(".py") or not (os.path.isfile(path) and os.access(path, os.X_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe"))
