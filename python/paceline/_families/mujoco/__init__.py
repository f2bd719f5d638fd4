"""Gymnasium's MuJoCo tasks. Gymnasium compiles each model, and Rust steps it."""

import os
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.family import PINNED, NativeEnvConfig
from paceline._families.from_gymnasium import RegisteredFamily
from paceline._families.mujoco.tasks import TASKS, find_task
from paceline._vector import arguments


class Mujoco(RegisteredFamily):
    name = "mujoco"
    ids = TASKS
    python_fallback = True

    def serves(self, spec: EnvSpec) -> bool:
        return find_task(spec.entry_point) is not None

    def python_keywords(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        kwargs = dict(kwargs)
        if "frame_skip" in kwargs:  # Gymnasium would fail only in the first step.
            arguments.integer("frame_skip", kwargs["frame_skip"], 1, 2**31 - 1)
        if "xml_file" in kwargs:
            kwargs["xml_file"] = _model_path(kwargs["xml_file"])
        return kwargs

    def relocate(self, spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
        return self.pin(spec, kwargs)  # Early pickles hold only the path of their model.

    # These modules import MuJoCo, which is optional.

    def bases(self) -> Mapping[str, Any]:
        return {task.entry_point: _base for task in TASKS.values()}

    def pin(self, spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
        path = {**spec.kwargs, **kwargs}.get("xml_file")
        if path is None or PINNED in kwargs:
            return kwargs
        arguments.require("mujoco", spec.id, "'paceline[mujoco]'")
        from paceline._families.mujoco.config import pinned_model

        return {**kwargs, PINNED: pinned_model(spec, _model_path(path))}

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        arguments.require("mujoco", spec.id, "'paceline[mujoco]'")
        from paceline._families.mujoco.config import make_config

        return make_config(spec, self.python_keywords(kwargs))

    def backend_class(self) -> type:
        from paceline._families.mujoco.backend import MujocoBackend

        return MujocoBackend


def _base(name: str, fields: Any) -> Any:
    from paceline._families.mujoco.recognition import MujocoBase

    return MujocoBase(name, fields)


def _model_path(given: Any) -> str:
    """Gymnasium takes only text, and looks for a plain name only among its own models."""
    path = given if isinstance(given, str) else str(arguments.path("xml_file", given))
    own = os.path.join(os.path.dirname(gymnasium.__file__), "envs", "mujoco", "assets", path)
    as_given = isinstance(given, str) and (path.startswith((".", "~")) or os.path.exists(own))
    return path if as_given else os.path.abspath(path)


FAMILY = Mujoco()
