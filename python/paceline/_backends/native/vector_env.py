"""`paceline.NativeVectorEnv`."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest
from paceline._vector.env import VectorEnv
from paceline._vector.options import PoolOptions


# skrl recognises a gymnasium env by its direct bases, so every pool names gymnasium's class again.
class NativeVectorEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """A pool of Rust envs on Rust threads. Make one with `paceline.make_vec`.

    Example:
        >>> paceline.make_vec("CartPole-v1", 8)
        NativeVectorEnv(CartPole-v1, num_envs=8, backend='native')
    """

    __module__ = "paceline"

    _backend: NativeBackend

    @property
    def env_fns(self) -> list[Callable[[], gymnasium.Env[Any, Any]]]:
        """A function that makes each env anew, if the envs are also Python objects (MuJoCo)."""
        if not self.capabilities.python_envs:
            raise AttributeError("the envs of this pool are not made by Python functions")
        envs = self._backend.envs
        specs = [request.full_spec() for request in envs.requests]
        return [functools.partial(gymnasium.make, specs[choice]) for choice in envs.choices]

    def _describe_envs(self) -> Any:
        envs = self._backend.envs
        requests = [request.stored() for request in envs.requests]
        return requests, envs.choices, self._backend.python_state()

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        requests = [EnvRequest.from_stored(stored) for stored in envs[0]]
        VectorEnv.__init__(self, NativeBackend(requests, envs[1], options))
        if len(envs) > 2 and envs[2] is not None:
            self._backend.load_python_state(envs[2])

    def _read_version_1(self, state: dict[str, Any]) -> dict[str, Any]:
        # Attributes were rows of numbers, in which a named value stood as its position.
        named = EnvRequest.from_stored(state["orders"][0]).config().named_values
        assigned = {
            name: [named[name][int(row[0])] for row in rows] if name in named else rows
            for name, rows in state["assigned"].items()
        }
        return {
            "num_envs": len(state["choices"]),
            "envs": (state["orders"], state["choices"]),
            # The start states include those of the reset pool.
            "options": {**state["options"], "reset_pool": 0},
            "start_states": state["reset_states"],
            "assigned": assigned,
            "own": {},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["version"] == 1:
            self.action_space.np_random.bit_generator.state = state["action_rng"]
