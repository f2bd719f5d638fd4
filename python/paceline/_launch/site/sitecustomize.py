"""Python runs this as it starts, because `paceline run` put its folder on `PYTHONPATH`.

That is how every descendant of a program is patched, however it is started. A descendant may be
another Python, which has no paceline.
"""

import os
import sys

folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]

try:
    from paceline._launch import patch
except (ImportError, SyntaxError):
    pass
else:
    patch()

# This file hides any other of its name. If there is none, `site` expects this very ImportError.
del sys.modules["sitecustomize"]
import sitecustomize  # type: ignore[import-not-found]  # noqa: E402, F401
