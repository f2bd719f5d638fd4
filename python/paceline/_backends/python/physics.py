"""Saving and loading the simulation inside gymnasium's MuJoCo envs, in place.

MuJoCo's own state vector is not enough. Ant and Humanoid begin a step by reading body positions
that the last step derived, so the derived arrays are saved too. So are the model's parameters,
which domain randomisation changes. Pickles of the model and the data would run to megabytes.
"""

import functools
import sys
from typing import Any

import numpy as np

#: Large arrays that a step never changes, or computes afresh.
_SKIPPED = ("tex_", "mesh_", "skin_", "bvh_", "oct_", "efc_", "iefc_")
#: Parameters that are integers. The other integers are indices, which must never be overwritten.
_INTEGERS = ("geom_contype", "geom_conaffinity")

Fields = dict[str, Any]


def env_class() -> Any:
    """Gymnasium's `MujocoEnv`, if anything has imported it."""
    return getattr(sys.modules.get("gymnasium.envs.mujoco.mujoco_env"), "MujocoEnv", None)


def is_mujoco(layer: Any) -> bool:
    return isinstance(layer, env_class() or ())


def is_live(value: Any, env: Any) -> bool:
    """Whether a value is one of MuJoCo's objects, or a view into the env's model or data."""
    if not isinstance(value, np.ndarray):
        return type(value).__module__.partition(".")[0] == "mujoco"
    while isinstance(value, np.ndarray):
        value = value.base
    return value is not None and any(value is a.base for a in (env.model.qpos0, env.data.qpos))


def save(env: Any) -> tuple[Fields, Fields, Fields]:
    return _fields(env.model), _fields(env.model.opt), _fields(env.data)


def load(env: Any, saved: tuple[Fields, Fields, Fields]) -> None:
    import mujoco

    model, options, data = saved
    if len(data["qpos"]) != env.data.qpos.nbytes:
        raise ValueError("the snapshot is of another MuJoCo model")
    _set_fields(env.model, model)
    _set_fields(env.model.opt, options)
    _set_fields(env.data, data)
    # This rebuilds the list of contacts, and overwrites the derived arrays on the way.
    mujoco.mj_forward(env.model, env.data)
    _set_fields(env.data, data)


@functools.cache
def _names(struct: type) -> list[str]:
    names = (name for name in dir(struct) if not name.startswith(("_", *_SKIPPED)))
    return [name for name in names if isinstance(getattr(struct, name), property)]


def _fields(struct: Any) -> Fields:
    """The struct's floats and flags by name, with arrays as bytes."""
    fields: Fields = {}
    for name in _names(type(struct)):  # type: ignore[arg-type]
        value = getattr(struct, name)
        if isinstance(value, np.ndarray):
            if value.size and (value.dtype.char in "df?B" or name in _INTEGERS):
                fields[name] = value.tobytes()
        elif isinstance(value, float) or (name.endswith("ableflags") and isinstance(value, int)):
            fields[name] = value
    return fields


def _set_fields(struct: Any, fields: Fields) -> None:
    """Leaves out what this version of MuJoCo lacks, and arrays whose size depends on contacts."""
    for name, value in fields.items():
        target = getattr(struct, name, None)
        if isinstance(target, np.ndarray):
            if isinstance(value, bytes) and target.nbytes == len(value):
                target.data.cast("B")[:] = value
        elif isinstance(target, (int, float)) and target != value:
            setattr(struct, name, value)
