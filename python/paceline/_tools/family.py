"""What `paceline verify` and `paceline bench` need to know of a native family."""

import argparse
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline._backends.native.family import Family
from paceline._tools.bench.contenders import Contender, envpool_contenders
from paceline._versions import AutoresetMode
from paceline._versions.references import sync_pool


class FamilyTools:
    """A family's reference, its peers and its own subcommands.

    Unless a subclass says otherwise, the reference is gymnasium's own envs, and EnvPool is a peer.
    """

    #: EnvPool's ids, where they differ from gymnasium's.
    envpool_ids: Mapping[str, str] = {}

    def __init__(self, family: Family, tolerance: float = 0.0):
        self.family = family
        #: The largest difference from the reference that `paceline verify` allows in a float.
        self.tolerance = tolerance

    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        """The vector env whose data ours must equal."""
        make = functools.partial(gymnasium.make, spec, **kwargs)
        envs = sync_pool([make] * num_envs, autoreset_mode)
        envs.metadata = dict(envs.metadata)
        return envs

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        """The libraries to race against."""

        def own(num_envs: int, cores: int) -> Any:
            return gymnasium.make_vec(spec, num_envs, **kwargs)

        name = "gymnasium numpy" if spec.vector_entry_point else "gymnasium sync"
        # EnvPool has none of these envs' keywords, so with any it would do other work.
        task = self.envpool_ids.get(spec.id, spec.id)
        return [Contender(name, own), *([] if kwargs else envpool_contenders(task))]

    def why_different(self, spec: EnvSpec, kwargs: dict[str, Any]) -> str | None:
        """How the installed reference is seen to differ from the build whose data we give."""
        return None

    def verified_ids(self) -> list[str]:
        """The ids that `paceline verify --all` covers."""
        return list(self.family.specs())

    def add_commands(self, commands: "argparse._SubParsersAction[Any]") -> None:
        """Add subcommands to `paceline`. Each sets `run` to a function of the parsed arguments."""
