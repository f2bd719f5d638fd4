"""Saving and loading the simulation inside gymnasium's MuJoCo envs, in place.

The model's parameters are saved with the data, since domain randomisation changes them.
"""

from typing import Any

from paceline._backends.python.layers import is_view_into
from paceline._stored import env_parts
from paceline._stored.env_parts import Fields


def is_live(value: Any, env: Any) -> bool:
    """Whether a value is one of MuJoCo's objects, or a view into the env's model or data."""
    is_view = is_view_into(value, env.model) or is_view_into(value, env.data)
    return is_view or type(value).__module__.partition(".")[0] == "mujoco"


def save(env: Any) -> tuple[Fields, ...]:
    return tuple(map(env_parts.struct_fields, (env.model, env.model.opt, env.data)))


def load(env: Any, saved: tuple[Fields, ...]) -> None:
    model, options, data = saved
    env_parts.check_model(env.model, model)
    env_parts.set_struct_fields(env.model, model)
    env_parts.set_struct_fields(env.model.opt, options)
    env_parts.load_data(env.model, data, env.data)
