"""A native pool of `make_vec` that builds its envs' Python objects once a program needs them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline import _core
from paceline._accelerate.recognise import recognise
from paceline._backends.mixed.build import giving
from paceline._backends.native.backend import COMMON_ATTRIBUTES, NativeBackend
from paceline._backends.native.envs import EnvRequest
from paceline._backends.python import factories
from paceline._backends.python.stored_envs import factories_of
from paceline._families.handed_over import HandedOver
from paceline._stored.native_snapshots import as_python, is_python
from paceline._vector.backend import Backend, ResetRequest, Step
from paceline._vector.options import PoolOptions
from paceline._versions import get_wrapper_attr

#: The methods that change no env.
_READERS = ("render", "get_wrapper_attr", "has_wrapper_attr")


class OnDemandBackend(NativeBackend):
    """To read a plain value or to draw, a Python env is put into the state of each native one.

    For anything that may change an env, the pool is handed over. That changes this object's class,
    so the call is then made again.
    """

    def __init__(
        self, requests: Sequence[EnvRequest], choices: Sequence[int], options: PoolOptions
    ):
        super().__init__(requests, choices, options)
        self._gate = _core.Gate()
        self._gate.open(self.pool, _core.Watch([], []))
        self.direct_step = self._gate.step
        self._seeds: list[int | None] = [None] * len(choices)
        specs = [(own.spec, own.kwargs) for own in requests]
        self._factories = factories.from_specs([specs[choice] for choice in choices], ())
        self._mirrors: list[Any] = []
        self._chains: dict[int, Any] = {}

    def _reset_arguments(self, request: ResetRequest) -> Any:
        arguments = super()._reset_arguments(request)
        pairs = zip(self._seeds, arguments[0], strict=True)
        self._seeds = [old if new is None else new for old, new in pairs]
        return arguments

    def python_state(self) -> Any:
        return self._seeds

    def load_python_state(self, state: Any) -> None:
        if isinstance(state, dict):
            HandedOver.replace(self, factories_of(state["envs"]))
            self._gate.shut()
        else:
            self._seeds = state

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        if name in COMMON_ATTRIBUTES:
            return super().call(name, args, kwargs)
        values = [get_wrapper_attr(env, name) for env in self._mirrored()]
        if name in _READERS:
            values = [method(*args, **kwargs) for method in values]
        if name == "render" or all(map(_gives_no_access, values)):
            return values
        return self._hand_over().call(name, args, kwargs)

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._hand_over().set_attr(name, values)

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        return self._hand_over().apply(function, env_ids)

    # A Python env's snapshot may hold any change that a program made to that env.

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        if not any(map(is_python, snapshots)):
            return super().check_snapshots(snapshots, env_ids)
        self._hand_over(
            lambda new: new.check_snapshots(as_python(new, snapshots, env_ids), env_ids)
        )

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        if not any(map(is_python, snapshots)):
            return super().restore(snapshots, env_ids)
        self.check_snapshots(snapshots, env_ids)
        return self.restore(snapshots, env_ids)

    def set_start_states(self, snapshots: list[bytes]) -> None:
        if not any(map(is_python, snapshots)):
            return super().set_start_states(snapshots)
        self._hand_over(lambda new: new.set_start_states(as_python(new, snapshots, None)))

    def _mirrored(self) -> list[Any]:
        """A Python env in the present state of each native one."""
        self._mirrors = self._mirrors or [make() for make in self._factories]
        for index in self.started():
            env = self._mirrors[index]
            if index not in self._chains:
                env.reset()
                self._chains[index] = recognise(env, trusting=True).chain
            self._chains[index].pull(_core.NativeSlot(self.pool, index))
            if self._seeds[index] is not None:
                env.unwrapped._np_random_seed = self._seeds[index]
        return self._mirrors

    def _hand_over(self, check: Callable[[Backend], None] | None = None) -> Backend:
        """Returns this object, which is then a `HandedOver`."""
        self._mirrors, self._chains = [], {}  # Reading these may have changed them.
        envs, self._mirrors, self._chains = self._mirrored(), [], {}
        HandedOver.replace(self, giving(envs, self._factories), check)
        self._gate.shut()
        return self


def _gives_no_access(value: Any) -> bool:
    """Whether a program that has this value still cannot change the env."""
    if type(value) is tuple:
        return all(map(_gives_no_access, value))
    return value is None or isinstance(value, (int, float, str, np.generic, EnvSpec))
