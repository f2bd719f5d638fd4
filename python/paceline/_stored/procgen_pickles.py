"""The first pickles of `ProcgenGym3Env`, which have no version and name private classes."""

import os
from typing import Any


class _Record:
    """Takes whatever the pickle gives it."""

    def __new__(cls, *fields: Any) -> "_Record":
        return super().__new__(cls)


def find(module: str, name: str) -> type:
    if name not in ("_Discrete", "_Outputs", "_OwnGames", "_TensorType"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _Record


def read_version_1(state: dict[str, Any]) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """The constructor's keywords, the pool, and the attributes that a program has added."""
    pool, keywords = state["_games"]._pool, dict(state["options"])
    if not os.path.isdir(keywords.get("resource_root") or ""):
        keywords.pop("resource_root", None)
    keywords.update(num=state["num"], env_name=pool.spec.id.split("-")[1])
    ours = ("_games", "num", "options", "combos", "ob_space", "ac_space")
    return keywords, pool, {name: value for name, value in state.items() if name not in ours}
