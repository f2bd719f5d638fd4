"""Running a program with and without `paceline run`."""

import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).parent / "launch" / "programs.py"
RUN = ("-m", "paceline", "run")


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def report_of(done):
    lines = done.stderr.splitlines()
    return [line.removeprefix("paceline: ") for line in lines if line.startswith("paceline: ")]


def same_output(program):
    """Check that one of `programs.py` prints the same either way, and return the report."""
    plain, patched = python(PROGRAMS, program), python(*RUN, PROGRAMS, program)
    assert plain.returncode == 0 and plain.stdout, plain.stderr
    assert patched.returncode == 0, patched.stderr
    assert patched.stdout.splitlines() == plain.stdout.splitlines()
    return report_of(patched)
