"""These tests need gymnasium 1.0 or earlier. `make old-stack` installs that, and runs them."""

from paceline._versions import GYMNASIUM

collect_ignore_glob = [] if GYMNASIUM < (1, 1) else ["*.py"]
