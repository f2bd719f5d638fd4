"""The reference and the peers of classic control."""

import functools
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline._families.classic import FAMILY
from paceline._tools.bench.contenders import Contender, envpool_contenders
from paceline._tools.family import FamilyTools
from paceline._versions import AutoresetMode


class ClassicTools(FamilyTools):
    family = FAMILY
    tolerance = 1e-5

    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        make = functools.partial(gymnasium.make, spec, **kwargs)
        envs = gymnasium.vector.SyncVectorEnv([make] * num_envs, autoreset_mode=autoreset_mode)
        envs.metadata = dict(envs.metadata)
        return envs

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        def own(num_envs: int, cores: int) -> Any:
            return gymnasium.make_vec(spec, num_envs, **kwargs)

        name = "gymnasium numpy" if spec.vector_entry_point else "gymnasium sync"
        # EnvPool has none of these envs' keywords, so with any it would do other work.
        return [Contender(name, own), *([] if kwargs else envpool_contenders(spec.id))]
