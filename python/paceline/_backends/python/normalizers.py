"""Start states of an env that normalises its own observations.

The saved observation was scaled by the statistics of its time. So only the layers under the
normaliser are loaded, and the others are reset around the observation that those had given.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from paceline._backends.python import objects
from paceline._backends.python.layers import current_layers
from paceline._imports import is_instance

View = tuple[Any, dict[str, Any]]


def depth_of_innermost(chain: Sequence[Any]) -> int | None:
    normalizers = [_is_wrapper(layer, "NormalizeObservation") for layer in chain]
    return max((depth for depth, found in enumerate(normalizers) if found), default=None)


def _is_wrapper(layer: Any, name: str) -> bool:
    return is_instance(layer, "gymnasium.wrappers", name)


def recover_view(chain: Sequence[Any], depth: int, saved: dict[str, Any], view: View) -> View:
    """What the normaliser at `depth`, whose fields were `saved`, was given when it led to `view`.

    Raises:
        ValueError: If a layer around the normaliser hides that.
    """
    observation = view[0]
    for layer in chain[:depth]:
        own = [
            vars(base) for base in type(layer).__mro__ if not objects.is_library(base.__module__)
        ]
        if _is_wrapper(layer, "FrameStackObservation"):
            observation = observation[-1]
        elif _is_wrapper(layer, "FlattenObservation"):
            observation = np.reshape(observation, layer.env.observation_space.shape)
        elif any("step" in members or "reset" in members for members in own) or (
            isinstance(layer, gymnasium.ObservationWrapper)
            and (hasattr(layer, "obs_rms") or not _leaves_alone(layer, observation))
        ):
            raise ValueError(
                f"NormalizeObservation scaled its observation by old statistics, and the "
                f"{type(layer).__name__} around it keeps that from being undone. Use reset_pool, "
                "or paceline.wrappers.NormalizeObservation on the vector env"
            )
    moments = saved["obs_rms"]
    raw = observation * np.sqrt(moments.var + saved["epsilon"]) + moments.mean
    dtype = chain[depth].env.observation_space.dtype
    return (raw if dtype.kind == "f" else np.rint(raw)).astype(dtype), view[1]


def _leaves_alone(layer: Any, observation: Any) -> bool:
    try:
        return np.array_equal(layer.observation(observation), observation)
    except (TypeError, ValueError, IndexError):
        return False


def reset_unseen(env: Any, **keywords: Any) -> Any:
    """A reset that only seeds the env, and so must leave no trace in its statistics."""
    counting = [
        vars(layer)
        for layer in current_layers(env)
        if _is_wrapper(layer, "NormalizeObservation") and vars(layer).get("_update_running_mean")
    ]
    for fields in counting:
        fields["_update_running_mean"] = False
    try:
        return env.reset(**keywords)
    finally:
        for fields in counting:
            fields["_update_running_mean"] = True


def reset_around(chain: Sequence[Any], depth: int, view: View) -> View:
    """Reset the normaliser and the layers outside it, as if the inner ones had returned `view`."""
    fields = vars(chain[depth])
    inner = fields["env"]
    fields["env"] = gymnasium.Wrapper(inner)
    vars(fields["env"])["reset"] = lambda **keywords: view
    try:
        return chain[0].reset()
    finally:
        fields["env"] = inner
