"""The reference and the peers of MuJoCo."""

import functools
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._families.classic.tools import ClassicTools
from paceline._families.mujoco import FAMILY
from paceline._tools.bench.contenders import Contender, envpool_contenders, python_contenders


class MujocoTools(ClassicTools):
    """As for classic control, the reference is gymnasium's `SyncVectorEnv`."""

    family = FAMILY  # type: ignore[assignment]
    tolerance = 1e-9

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        others = python_contenders(functools.partial(gymnasium.make, spec, **kwargs))
        own = [peer for peer in others if peer.name.startswith("gymnasium")]
        # EnvPool's keywords are its own, so with any it would do other work.
        return [*own, *([] if kwargs else envpool_contenders(spec.id))]
