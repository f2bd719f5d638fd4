"""The protocol between `VectorEnv` and the code that runs the envs."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from paceline._vector import arguments
from paceline._vector.infos import pop_env_ids
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces

T = TypeVar("T")

#: Observations, rewards, terminations, truncations and info.
Step = tuple[Any, Any, Any, Any, dict[str, Any]]
#: Finishes a call that has been started. It takes a timeout in seconds, or `None`.
Finish = Callable[[float | None], T]


@dataclasses.dataclass(frozen=True)
class Capabilities:
    """What a vector env can do, and how its data differs from that of gymnasium's."""

    #: It has `async_reset`, `send` and `recv`.
    send_recv: bool = True
    #: It has `snapshot`, `restore` and `set_reset_states`.
    snapshots: bool = True
    #: Each env is a Python object, which `apply` reaches.
    python_envs: bool = False
    #: The native family of its envs, if they have one.
    family: str | None = None
    #: Infos are laid out as in `AtariVectorEnv`: `env_id` is always there, `final_obs` is one
    #: array, and a masked reset reports every env.
    dense_infos: bool = False
    #: `terminated` can be raised for a lost life, with no reset to follow.
    signals_life_loss: bool = False


class ResetRequest(NamedTuple):
    """The checked arguments of a reset."""

    seeds: list[int | None]
    #: The envs to reset, or `None` for all.
    mask: NDArray[np.bool_] | None
    #: The caller's options, without the mask.
    options: dict[str, Any] | None


def parse_reset(seed: Any, options: Any, num_envs: int) -> ResetRequest:
    mask, rest = arguments.split_reset_mask(options, num_envs)
    return ResetRequest(arguments.seeds(seed, num_envs), mask, rest)


class LockstepBackend(abc.ABC):
    """Runs the envs of a pool, all together.

    `VectorEnv` makes one call at a time, and has checked env ids, counts and types. A backend
    checks the rest (actions, snapshots, whether each env may move) before it moves any env.
    """

    #: The value of `envs.backend`, and what the pool's repr shows besides.
    name: str
    details: Mapping[str, Any] = {}
    options: PoolOptions
    spaces: PoolSpaces
    capabilities: Capabilities
    metadata: dict[str, Any]
    render_mode: str | None
    #: A `step` in native code that guards itself against threads, forks and a closed pool, and so
    #: can skip the front end. It returns `None`, having done nothing, for unusual actions.
    direct_step: Callable[[Any], Step | None] | None = None

    def has_own_start_states(self) -> bool:
        """Whether the envs were built with start states."""
        return bool(self.options.reset_pool)

    def parse_reset(self, seed: Any, options: Any) -> ResetRequest:
        return parse_reset(seed, options, self.options.num_envs)

    @abc.abstractmethod
    def reset(self, request: ResetRequest) -> Step:
        """Reset, and return a row for every env. A full reset discards waiting results."""

    @abc.abstractmethod
    def step(self, actions: Any) -> Step:
        """Step every env."""

    @abc.abstractmethod
    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        """Each env's attribute, or the result of calling it. `render` is one of them."""

    @abc.abstractmethod
    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        """Set the attribute in every env, or, if a value is refused, in none."""

    @abc.abstractmethod
    def close(self, timeout: float | None, terminate: bool) -> None: ...

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        """The result of `function` on each of these Python envs, which may repeat."""
        raise TypeError(f"the envs of a {self.name} pool are not Python objects")

    # The halves of gymnasium's `reset_async`, `step_async` and `call_async`. A backend overrides
    # those that it can leave running in the background.

    def start_reset(self, request: ResetRequest) -> Finish[Step]:
        return _finished(self.reset(request))

    def start_step(self, actions: Any) -> Finish[Step]:
        return _finished(self.step(actions))

    def start_call(self, name: str, args: Any, kwargs: Any) -> Finish[Sequence[Any]]:
        return _finished(self.call(name, args, kwargs))


def _finished(result: T) -> Finish[T]:
    return lambda timeout: result


class Backend(LockstepBackend):
    """Its envs can also move one by one, and be saved."""

    @abc.abstractmethod
    def send_reset(self, request: ResetRequest) -> None:
        """As `reset`, but `recv` delivers the rows."""

    @abc.abstractmethod
    def send(self, actions: Any, env_ids: list[int]) -> None: ...

    @abc.abstractmethod
    def recv(self, timeout: float | None = None) -> Step:
        """The `batch_size` results that have waited longest, with `info["env_id"]`."""

    @abc.abstractmethod
    def deliveries(self) -> int:
        """A mark for `redeliver`."""

    @abc.abstractmethod
    def redeliver(self, mark: int) -> None:
        """Put the results that `recv` has taken since `mark` back at the head of the queue."""

    @abc.abstractmethod
    def started(self) -> list[int]:
        """The envs that have been reset and have not failed since. It waits for those sent."""

    @abc.abstractmethod
    def snapshot(self, env_ids: list[int]) -> list[bytes]: ...

    @abc.abstractmethod
    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        """Load one snapshot into each env, and return their rows with `info["env_id"]`."""

    @abc.abstractmethod
    def set_start_states(self, snapshots: list[bytes]) -> None:
        """Replace the start states, `reset_pool`'s included. An empty list clears them."""

    def kinds(self) -> list[str]:
        """The kind of snapshot that each env takes. Only a part of a larger pool needs this."""
        raise NotImplementedError

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        """Raise what `restore` would, and touch no env. Only a part of a larger pool needs this."""
        raise NotImplementedError

    def start_step(self, actions: Any) -> Finish[Step]:
        self.send(actions, list(range(self.options.num_envs)))

        def finish(timeout: float | None) -> Step:
            result = self.recv(timeout)
            if not self.capabilities.dense_infos:
                pop_env_ids(result[4])
            return result

        return finish
