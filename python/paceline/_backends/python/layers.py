"""The layers of a Python env, which are its wrappers and the base env, and what they hold."""

import io
import os
from typing import Any

import numpy as np

from paceline._accelerate import trap
from paceline._imports import is_instance
from paceline._versions import ATARI_ENTRY_POINTS

#: Fields that say how a layer was set up or is watched, and not where it is.
_OF_ANY_LAYER = {"spec", "render_mode"}
_OF_WRAPPERS = {"env", "_cached_spec", "_saved_kwargs", "_max_episode_steps"}
_OF_MUJOCO = {"camera_id", "camera_name", "fullpath", "height", "width", "mujoco_renderer"}
_OF_EZPICKLE = {"_ezpickle_args", "_ezpickle_kwargs"}


def layers(env: Any) -> list[Any]:
    """The layers that are saved. Those that `paceline.make` adds keep their state in their env."""
    return [layer for layer in trap.layers_of(env) if not hasattr(layer.__class__, "_saved_by_env")]


def current_layers(env: Any) -> list[Any]:
    """The layers, with their own classes and with any state that native code held for them."""
    chain = layers(env)
    for layer in chain:
        trap.wake(layer)
    return chain


def fields_of(layer: Any) -> dict[str, Any]:
    """`vars`, for code that leaves a Box2D world alone. `vars` would end its native episode."""
    trap.wake(layer)
    return trap.attributes_of(layer)


def is_mujoco(layer: Any) -> bool:
    return is_instance(layer, "gymnasium.envs.mujoco.mujoco_env", "MujocoEnv")


def is_atari(layer: Any) -> bool:
    return any(is_instance(layer, *name.split(":")) for name in ATARI_ENTRY_POINTS)


def is_results_writer(value: Any) -> bool:
    return is_instance(value, "stable_baselines3.common.monitor", "ResultsWriter")


def is_log(value: Any) -> bool:
    """Whether a value is a text file on disk that was opened for writing."""
    if not isinstance(value, io.TextIOWrapper) or "r" in getattr(value, "mode", "r"):
        return False
    return isinstance(value.name, str) and not value.name.startswith("<")


def saves_itself(layer: Any) -> bool:
    set_state = getattr(type(layer), "set_state", None)
    # MujocoEnv has a method of that name, which takes positions and velocities.
    if set_state is None or getattr(set_state, "__qualname__", "") == "MujocoEnv.set_state":
        return False
    return hasattr(type(layer), "get_state")


def is_view_into(value: Any, struct: Any) -> bool:
    """Whether a value is an array in the memory of a MuJoCo model or data."""
    if not isinstance(value, np.ndarray):
        return False
    while isinstance(value, np.ndarray):
        value = value.base
    positions = struct.qpos0 if hasattr(struct, "qpos0") else struct.qpos
    return value is not None and value is positions.base


def is_equipment(layer: Any, name: str, base: Any) -> bool:
    """Whether a field is left out of a snapshot, and keeps its value through a restore."""
    value = fields_of(layer).get(name)
    if name in _OF_ANY_LAYER or name in (_OF_EZPICKLE if layer is base else _OF_WRAPPERS):
        return True
    if layer is base and name in _OF_MUJOCO and is_mujoco(base):
        return True
    if value is None or type(value) in (bool, int, float, str, dict, tuple):
        return False
    if is_mujoco(base) and (
        type(value).__module__.partition(".")[0] == "mujoco"
        or is_view_into(value, base.model)
        or is_view_into(value, base.data)
    ):
        return True
    writes = is_log(value) or is_results_writer(value) or isinstance(value, KeepVideos)
    return writes or is_drawing_aid(layer, value)


def is_drawing_aid(layer: Any, value: Any) -> bool:
    """Gymnasium's envs make their surfaces and clocks when they first render."""
    sample = value[0] if type(value) is list and value else value
    return type(sample).__module__.startswith("pygame") and any(
        base.__module__.startswith("gymnasium.") and base.__module__ != "gymnasium.core"
        for base in type(layer).__mro__
        if "render" in vars(base) or "_render_frame" in vars(base)
    )


def without_drawing_aids(layer: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as they were before the layer first rendered: `None`, or not there at all."""
    aids = {name for name, value in fields.items() if is_drawing_aid(layer, value)}
    if not aids:
        return fields
    constructors = (
        getattr(vars(base).get("__init__"), "__code__", None) for base in type(layer).__mro__
    )
    declared = {name for code in constructors if code for name in code.co_names}
    return {n: None if n in aids else v for n, v in fields.items() if n not in aids - declared}


class KeepVideos:
    """`RecordVideo.stop_recording`, for a wrapper that may repeat episodes which have a video."""

    def __init__(self, wrapper: Any):
        self._wrapper = wrapper

    @classmethod
    def install(cls, layer: Any) -> None:
        if is_instance(layer, "gymnasium.wrappers.rendering", "RecordVideo"):
            fields_of(layer).setdefault("stop_recording", cls(layer))

    def __call__(self) -> None:
        wrapper, name, number = self._wrapper, self._wrapper._video_name, 1
        while os.path.exists(os.path.join(wrapper.video_folder, f"{wrapper._video_name}.mp4")):
            number += 1
            wrapper._video_name = f"{name}-take-{number}"
        type(wrapper).stop_recording(wrapper)
