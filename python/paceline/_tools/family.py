"""What `paceline verify` and `paceline bench` need to know of a native family."""

import abc
import argparse
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline._backends.native.family import Family
from paceline._tools.bench.contenders import Contender
from paceline._versions import AutoresetMode


class FamilyTools(abc.ABC):
    """A family's reference, its peers and its own subcommands."""

    family: Family
    #: The largest difference from the reference that `paceline verify` allows in a float.
    tolerance: float = 0.0

    @abc.abstractmethod
    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        """The vector env whose data ours must equal."""

    @abc.abstractmethod
    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        """The libraries to race against."""

    def verified_ids(self) -> list[str]:
        """The ids that `paceline verify --all` covers."""
        return list(self.family.specs())

    def add_commands(self, commands: "argparse._SubParsersAction[Any]") -> None:  # noqa: B027
        """Add subcommands to `paceline`. Each sets `run` to a function of the parsed arguments."""
