"""Saving and loading the simulation inside gymnasium's MuJoCo envs, in place.

The model's parameters are saved with the data, since domain randomisation changes them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paceline._backends.python.layers import fields_of, is_view_into
from paceline._backends.python.objects import EpisodeCode
from paceline._stored import env_parts
from paceline._stored.env_parts import Fields


def save(env: Any) -> tuple[Fields, ...]:
    return tuple(map(env_parts.struct_fields, (env.model, env.model.opt, env.data)))


def load(env: Any, saved: tuple[Fields, ...], with_parameters: bool) -> None:
    model, options, data = saved
    env_parts.check_model(env.model, model)
    if with_parameters:
        env_parts.set_struct_fields(env.model, model)
        env_parts.set_struct_fields(env.model.opt, options)
    env_parts.load_data(env.model, data, env.data)


def episodes_change_model(chain: Sequence[Any], code: EpisodeCode) -> bool:
    """Whether the user's own `step` or `reset` can get at the model's parameters."""
    model = chain[-1].model
    names = {"model", "opt", *env_parts.property_names(type(model))}  # type: ignore[arg-type]
    held = [value for layer in chain for name, value in fields_of(layer).items() if name != "model"]
    return bool(names & code.mentioned) or any(
        is_view_into(value, model) or type(value).__name__.startswith(("_MjModel", "MjOption"))
        for value in held
    )


def use_model(env: Any, model: Any) -> None:
    """Give the env this model, unless its own differs only in what `load` sets."""
    import mujoco

    parameters = env_parts.struct_fields(model)
    for name in env_parts.property_names(type(model)):  # type: ignore[arg-type]
        ours, theirs = getattr(env.model, name), getattr(model, name)
        if isinstance(ours, np.ndarray) and (
            ours.shape != theirs.shape or not (name in parameters or np.array_equal(ours, theirs))
        ):
            break
    else:
        return
    renderer = env.mujoco_renderer
    drew_own_model = getattr(renderer, "model", None) is env.model
    env.model, env.data = model, mujoco.MjData(model)
    if drew_own_model:
        renderer.close()
        vars(renderer).update(model=env.model, data=env.data, viewer=None, _viewers={})
