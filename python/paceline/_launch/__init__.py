"""`paceline.patch` and `paceline run`: paceline under the names of the libraries that it equals.

Nothing here imports a library. Each is patched when the program imports it, and paceline's own
code is loaded when the program first uses what was patched.
"""

import functools

from paceline._imports import when_imported
from paceline._launch import absent, children, libraries, report


@functools.cache
def patch() -> None:
    """Speed up this program and its child processes, with the same data, as `paceline run` does.

    Call it before the program makes its envs. Whatever paceline cannot serve stays with the real
    library. At exit, a few lines on stderr say what ran natively. A second call does nothing.
    """
    report.begin()
    children.reach()
    absent.offer()
    for name, patch_library in libraries.PATCHES.items():
        when_imported(name, patch_library)
