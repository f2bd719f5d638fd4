"""`--set KEY=VALUE`: from what people type to the keywords of an env and of its pool."""

import ast
import contextlib
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from paceline._vector.options import POOL_KEYWORDS

_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null"), None),
}
_PATH_ENDINGS = ("_dir", "_root", "_path", "_file")


def read(pairs: Iterable[tuple[str, str]], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each text. The env's `defaults` tell text, flags and numbers apart."""
    return {key: _value(key, text, defaults.get(key)) for key, text in pairs}


def _value(key: str, text: str, default: Any) -> Any:
    is_path = key.endswith(_PATH_ENDINGS)
    if text.lower() in _WORDS and not isinstance(default, str):
        return _WORDS[text.lower()]
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (SyntaxError, TypeError, ValueError):
        value = text
    if is_path and not isinstance(default, (int, float)):
        return os.path.expanduser(value if isinstance(value, str) else text)
    if isinstance(default, bool) and value not in (True, False):
        raise ValueError(f"--set {key} takes true or false, got {text!r}")
    if isinstance(default, (int, float)) and value == text:
        for number in (int, float):  # Python has no literal for 007, inf or nan.
            with contextlib.suppress(ValueError):
                return number(text)
    return value


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The default of each parameter, or `None` where it has none. "**" stands for `**kwargs`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some built-in classes have no signature.
        return {}
    return {
        "**" if p.kind is p.VAR_KEYWORD else p.name: None if p.default is p.empty else p.default
        for p in parameters
    }


def split(
    kwargs: Mapping[str, Any], own: Iterable[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The env's keywords and the pool's options. The names in `own` are the env's in any case."""
    for_env, theirs = dict(kwargs), {*own}
    for name in {"env_kwargs", "vectorization_mode", "wrappers"} & for_env.keys() - theirs:
        raise ValueError(f"--set cannot give {name}: the command decides how the envs are run")
    options = dict(for_env.pop("vector_kwargs", None) or {})
    options |= {name: for_env.pop(name) for name in {*POOL_KEYWORDS} & for_env.keys() - theirs}
    return for_env, options
