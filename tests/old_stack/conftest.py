"""These tests need gymnasium 1.0 or earlier. `make old-stack` installs that, and runs them."""

import importlib.util

from paceline._versions import GYMNASIUM

collect_ignore_glob = [] if GYMNASIUM < (1, 1) else ["*.py"]
if importlib.util.find_spec("envpool") is None:  # Only CleanRL's stack has these two.
    collect_ignore_glob += ["test_envpool.py", "test_procgen.py"]
