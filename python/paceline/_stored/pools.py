"""The pickle of a pool, whatever its backend.

In version 1 each class had a layout of its own. Version 3 differs from 2 in how `envs` holds Python
envs, which `stored_envs.factories_of` sees to.
"""

import dataclasses
import pickle
from typing import Any

from paceline._stored import pickling, versions

#: The fields that may hold the user's classes and functions, and so are pickled by value.
_SETTINGS = ("envs", "options", "spec", "assigned", "own")


@dataclasses.dataclass(kw_only=True)
class StoredPool:
    num_envs: int
    #: What the pool's class needs to make the envs again, in values that name no private class.
    envs: Any
    #: The keywords of `PoolOptions`.
    options: dict[str, Any]
    #: The fields of an `EnvSpec`, or `None`.
    spec: Any
    #: What `set_attr` has set, in the order of the last changes.
    assigned: dict[str, list[Any]]
    #: Attributes of the pool object itself.
    own: dict[str, Any]
    start_states: list[bytes] | None
    #: The envs that have been reset, and a snapshot of each.
    started: list[int]
    snapshots: list[bytes]
    #: The envs that `recv` returned last.
    received: list[int] | None

    def dump(self) -> dict[str, Any]:
        rest = dict(vars(self))
        settings = pickling.dumps({name: rest.pop(name) for name in _SETTINGS})
        return {"version": versions.POOL.version, "settings": settings, **rest}

    @classmethod
    def load(cls, state: dict[str, Any]) -> "StoredPool":
        versions.POOL.check(state["version"])
        if state["version"] > 1:
            state = state | pickle.loads(state["settings"])
        elif "orders" in state:
            state = state | _native_version_1(state)
        else:
            state = state | (_python_version_1 if "recipe" in state else _ray_version_1)(state)
            state["own"] = {"action_space": pickle.loads(state["action_space"])}
        return cls(**{field.name: state[field.name] for field in dataclasses.fields(cls)})


# Version 1 had the options of every pool among the keywords of its class.
_POOL_KEYWORDS = (
    *("autoreset_mode", "batch_size", "copy", "num_threads", "observation_mode"),
    *("record_episode_statistics", "reset_pool", "thread_affinity_offset"),
)
# It had a native env's attributes as rows of numbers, in which these stood as their positions.
_NAMED_VALUES = {
    "book_or_nips": ("book", "nips"),
    "kinematics_integrator": ("euler", "semi-implicit euler"),
}


def _native_version_1(state: dict[str, Any]) -> dict[str, Any]:
    assigned = dict(state["assigned"])
    for name in assigned.keys() & _NAMED_VALUES:
        assigned[name] = [_NAMED_VALUES[name][int(row[0])] for row in assigned[name]]
    return {
        "num_envs": len(state["choices"]),
        "envs": (state["orders"], state["choices"]),
        # The start states include those of the reset pool.
        "options": {**state["options"], "reset_pool": 0},
        "start_states": state["reset_states"],
        "assigned": assigned,
        "own": {},
    }


def _python_version_1(state: dict[str, Any]) -> dict[str, Any]:
    env_fns, keywords, assigned, spec = pickle.loads(state["recipe"])
    return {
        "num_envs": len(env_fns),
        "options": _pop_options(keywords),
        "envs": ((env_fns, state["mixed"]), keywords, state["starts"]),
        "spec": spec and vars(spec),
        "assigned": assigned,
        "start_states": None,
    }


def _ray_version_1(state: dict[str, Any]) -> dict[str, Any]:
    keywords, assigned, spec = pickle.loads(state["settings"])
    native = not isinstance(state["members"], bytes)
    members = state["members"] if native else pickle.loads(state["members"])
    return {
        "num_envs": len(members[1] if native else members[0]),
        "options": _pop_options(keywords),
        "envs": (native, members, keywords),
        "spec": spec,
        "assigned": assigned,
        "start_states": state["starts"],
    }


def _pop_options(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: keywords.pop(name) for name in _POOL_KEYWORDS if name in keywords}
