"""The specs of dm_env's interface."""

import collections
import functools
from typing import TYPE_CHECKING, Any

from dm_env import specs

if TYPE_CHECKING:
    from paceline.compat.envpool._spec import ArraySpec, EnvSpec

players = collections.namedtuple("players", ["env_id"])


@functools.cache
def state_type(*infos: str) -> Any:
    return collections.namedtuple("State", ["env_id", "players", "obs", *infos])


def array_spec(name: str, spec: "ArraySpec") -> Any:
    shape = [size for size in spec.shape if size != -1]
    if not shape and spec.dtype.kind == "i" and spec.minimum == 0:
        return specs.DiscreteArray(spec.maximum + 1, spec.dtype, name)
    return specs.BoundedArray(shape, spec.dtype, spec.minimum, spec.maximum, name)


def observation_spec(spec: "EnvSpec") -> Any:
    arrays = spec.state_array_spec
    env_id = array_spec("env_id", arrays["info:env_id"])
    infos = {name: array_spec(name, arrays[f"info:{name}"]) for name in spec._task.infos}
    return state_type(*infos)(env_id, players(env_id), array_spec("obs", arrays["obs"]), **infos)
