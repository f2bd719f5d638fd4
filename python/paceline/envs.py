"""The classes that `paceline.make` returns. Pickles and specs refer to them here."""

import functools
from typing import Any

from paceline._backends.native.family import families
from paceline._families.atari.env import AtariEnv
from paceline._make.native_env import NativeEnv
from paceline._make.outer_layers import Passthrough, TimeLimit
from paceline._make.single import from_keywords

__all__ = ["AtariEnv", "NativeEnv", "Passthrough", "TimeLimit"]


def __getattr__(name: str) -> Any:
    """The entry points of classic control, which are named after gymnasium's classes."""
    for spec in families()["classic_control"].specs().values():
        if str(spec.entry_point).endswith(f":{name}"):
            return functools.partial(from_keywords, spec)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
