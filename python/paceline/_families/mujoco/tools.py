"""The reference and the peers of MuJoCo."""

import functools
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._tools.bench.contenders import Contender, envpool_contenders, python_contenders
from paceline._tools.family import FamilyTools


class MujocoTools(FamilyTools):
    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        others = python_contenders(functools.partial(gymnasium.make, spec, **kwargs))
        own = [peer for peer in others if peer.name.startswith("gymnasium")]
        # EnvPool's keywords are its own, so with any it would do other work.
        return [*own, *([] if kwargs else envpool_contenders(spec.id))]
