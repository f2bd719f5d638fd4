"""The lines at exit that say what ran natively.

Every process appends to one file as things happen, since workers are often killed and not asked
to exit. The first process prints the file's lines, with their counts.
"""

import atexit
import collections
import contextlib
import os
import sys

VARIABLE = "PACELINE_RUN_REPORT"
_MOST_LINES = 12
#: A program may make envs without end, and the file must not grow with it.
_MOST_RECORDS = 10_000
_records = 0


def begin() -> None:
    if VARIABLE not in os.environ:
        # `tempfile` would fix its folder for good, before the program has had its say.
        folder = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
        path = os.path.abspath(os.path.join(folder, f"paceline-run-{os.urandom(12).hex()}"))
        os.environ[VARIABLE] = path
        atexit.register(_print, path, os.getpid())


def native(what: str) -> None:
    record(f"{what}: native")


def left(what: str, library: str, why: str) -> None:
    record(f"{what}: left to {library}, because {why}")


def pool(what: str, explanation: str) -> None:
    """`explanation` is the text of the pool's `explain`."""
    partly = [line for line in explanation.splitlines() if "Python, because" in line]
    record(f"{what}: {' '.join(partly) or 'native'}")


def record(line: str) -> None:
    global _records
    _records += 1
    if _records <= _MOST_RECORDS:
        with contextlib.suppress(KeyError, OSError), open(os.environ[VARIABLE], "ab") as file:
            file.write(f"{' '.join(line.split())}\n".encode(errors="replace"))


def _print(path: str, pid: int) -> None:
    if os.getpid() != pid:
        return
    counts: collections.Counter[str] = collections.Counter()
    with contextlib.suppress(OSError):
        with open(path, encoding="utf-8", errors="replace") as file:
            counts.update(file.read().splitlines())
        os.remove(path)
    lines = [f"{count} x {line}" if count > 1 else line for line, count in counts.items()]
    if len(lines) > _MOST_LINES:
        lines.sort(key=lambda line: line.endswith(": native"))
        lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1} more"]
    with contextlib.suppress(OSError, ValueError):  # The program may have closed stderr.
        for line in lines or ["nothing ran natively: the program made no env that paceline knows"]:
            print(f"paceline: {line}", file=sys.__stderr__)
