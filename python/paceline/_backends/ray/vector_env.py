"""`paceline.RayVectorEnv`."""

from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium

from paceline._backends.native.envs import EnvRequest
from paceline._backends.python import factories, stored_envs
from paceline._backends.python.factories import Factory
from paceline._backends.ray.actors import RAY_KEYWORDS
from paceline._backends.ray.backend import RayBackend
from paceline._backends.ray.sharding import NativeSharding, PythonSharding
from paceline._vector import arguments
from paceline._vector.env import VectorEnv
from paceline._vector.options import POOL_KEYWORDS, PoolOptions


# skrl recognises a gymnasium env by its direct bases, so every pool names gymnasium's class again.
class RayVectorEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """Runs shards of envs on the actors of a Ray cluster. Call `ray.init()` first.

    For native envs, use `paceline.make_vec(..., vectorization_mode="ray")`. It takes the arguments
    of `SyncVectorEnv`, and these.

    Args:
        num_shards: Pack the envs into this many actors. By default there are as many as the free
            CPUs hold, and each Python env that is not known code has a process of its own there.
        actor_options: Ray's options for each actor, such as `num_cpus` or `resources`.
        restart_workers: Rebuild the envs of an actor that is lost. They are reported as truncated,
            with `info["restarted"]`.
        start_timeout: Raise `TimeoutError` if an actor takes more seconds than this to start.
        step_timeout: Raise `TimeoutError` if no shard answers for this many seconds.
        num_threads: The threads of each shard of native envs. The default is one.
    """

    __module__ = "paceline"

    _backend: RayBackend

    def __init__(
        self,
        env_fns: Iterable[Factory],
        *,
        num_shards: int | None = None,
        actor_options: dict[str, Any] | None = None,
        restart_workers: bool = False,
        start_timeout: float | None = 300.0,
        step_timeout: float | None = None,
        **options: Any,
    ):
        given = locals().copy()
        arguments.check_keywords(options, (*POOL_KEYWORDS, *RAY_KEYWORDS), "RayVectorEnv")
        members = factories.as_sequence(env_fns)
        own = {name: given[name] for name in RAY_KEYWORDS}
        self._open(members, PoolOptions.parse(options, len(members)), own)

    @property
    def actors(self) -> tuple[Any, ...]:
        """The actor of each shard. Each owns a run of consecutive envs."""
        return tuple(self._backend.group.actors)

    def _open(self, members: Sequence[Any], options: PoolOptions, given: dict[str, Any]) -> None:
        kind = NativeSharding if isinstance(members[0], EnvRequest) else PythonSharding
        VectorEnv.__init__(self, RayBackend(kind(members, options, given), options, given))
        self.num_shards = len(self.actors)

    def _describe_envs(self) -> Any:
        backend = self._backend
        native = isinstance(backend.sharding, NativeSharding)
        return native, backend.sharding.stored(backend), backend.given

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        native, stored, given = envs
        if native:
            requests = [EnvRequest.from_stored(request) for request in stored[0]]
            self._open([requests[choice] for choice in stored[1]], options, given)
        else:
            self._open(stored_envs.factories_of(stored), options, given)
