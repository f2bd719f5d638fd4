"""The reference and the peers of Procgen."""

import argparse
import functools
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline._families.procgen import options, reference
from paceline._tools.bench.contenders import Contender, envpool_contenders
from paceline._tools.family import FamilyTools
from paceline._versions import AutoresetMode
from paceline._versions.references import sync_pool


class ProcgenTools(FamilyTools):
    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        given = options.parse(spec, kwargs)
        if given.direct_seeds:
            raise ValueError("the official engine takes no direct_seeds; verify without it")

        def make(index: int) -> gymnasium.Env[Any, Any]:
            env = reference.ReferenceEnv(given, index)
            return gymnasium.wrappers.TimeLimit(env, given.max_steps) if given.max_steps else env

        factories = [functools.partial(make, index) for index in range(num_envs)]
        return sync_pool(factories, autoreset_mode)

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        given = options.parse(spec, kwargs)
        return envpool_contenders(
            f"{given.game.title()}{given.mode.title()}-v0",
            channel_first=False,
            num_levels=given.numbers["num_levels"],
            start_level=given.numbers["start_level"],
            **given.flags,
        )

    def add_commands(self, commands: "argparse._SubParsersAction[Any]") -> None:
        from paceline._families.procgen import install

        install.add_command(commands)
