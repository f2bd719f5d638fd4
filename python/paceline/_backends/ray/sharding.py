"""What the Ray backend needs to know of its envs, which some other backend runs in each shard."""

import abc
from collections.abc import Callable, Container
from typing import Any

from paceline._vector.backend import Backend, ResetRequest, parse_reset
from paceline._vector.infos import Ids
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import Space

#: Gives the actions of some rows of a batch, as a shard's backend takes them.
Picker = Callable[[Ids], Any]


class Sharding(abc.ABC):
    """The driver checks a whole call before it sends any part, so that a refusal moves no env."""

    num_envs: int
    #: Whether the envs' spaces may differ.
    mixed: bool
    #: The cores that a shard uses.
    cores = 1

    @abc.abstractmethod
    def builder(self, share: slice) -> Callable[[PoolOptions], Backend]:
        """A function that builds the backend of a shard, and can be pickled."""

    @abc.abstractmethod
    def stored(self, backend: Any) -> Any:
        """The envs, for the pickle of the pool whose `RayBackend` this is."""

    @abc.abstractmethod
    def check_actions(self, space: Space, actions: Any, ids: Ids) -> Picker: ...

    def parse_reset(self, seed: Any, options: Any, started: Container[int]) -> ResetRequest:
        return parse_reset(seed, options, self.num_envs)
