"""Reaching the processes that a program starts."""

import os

_FOLDER = os.path.join(os.path.dirname(__file__), "site")


def reach() -> None:
    """Have every Python that this process starts run `site/sitecustomize.py`."""
    entries = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if _FOLDER not in entries:
        os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *entries])
