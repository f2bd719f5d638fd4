"""The kind of a Python env, which a snapshot must match. It is part of the stored format."""

import enum
import hashlib
from typing import Any

import gymnasium
import numpy as np

from paceline._backends.python.layers import layers


def kind(env: Any) -> str:
    """Names the env, its plain keywords and its wrappers."""
    *wrappers, base = layers(env)
    spec = getattr(base, "spec", None)
    name = base.__class__.__name__
    if isinstance(spec, gymnasium.envs.registration.EnvSpec):
        given = getattr(base, "_keywords_in_snapshots", None) or spec.kwargs
        texts = {key: _text(value) for key, value in given.items() if key != "render_mode"}
        keywords = [f"{key}={text}" for key, text in sorted(texts.items()) if text is not None]
        name = f"{spec.id}({', '.join(keywords)})"
    return " in ".join([f"Python {name}", *(layer.__class__.__name__ for layer in wrappers[::-1])])


def _text(value: Any) -> str | None:
    """A keyword's value, if it is data that reads the same in every process."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, np.ndarray):
        text = _text(value.tolist())
        return text and f"array {hashlib.sha256(text.encode()).hexdigest()[:16]}"
    if isinstance(value, dict):
        parts = [_text(pair) for pair in sorted(value.items(), key=lambda pair: str(pair[0]))]
        return f"{{{', '.join(filter(None, parts))}}}"
    if type(value) in (list, tuple):
        parts = [_text(item) for item in value]
        brackets = "[{}]" if type(value) is list else "({},)" if len(value) == 1 else "({})"
        return None if None in parts else brackets.format(", ".join(map(str, parts)))
    return repr(value) if value is None or type(value) in (bool, int, float, str) else None
