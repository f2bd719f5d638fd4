"""The actors of a pool: starting them, sending messages, and what to do when one is lost."""

import contextlib
import dataclasses
import itertools
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from paceline._backends.ray.frames import Ids
from paceline._backends.ray.plans import Plan
from paceline._backends.ray.shard import Actor, Setup
from paceline._vector import arguments, pickling

DEFAULTS: dict[str, Any] = {
    "num_shards": None,
    "actor_options": None,
    "restart_workers": False,
    "start_timeout": 300.0,
    "step_timeout": None,
}
#: A record of every step would slow the steps, and crowd the user's own tasks out of Ray's log.
_ACTOR_OPTIONS = {"scheduling_strategy": "SPREAD", "enable_task_events": False}
#: Seconds that an actor gets to finish its work, before it is killed.
GRACE = 3.0
MAX_FRUITLESS_STARTS = 3

#: The name of a method of `Shard`, and its arguments.
Request = tuple[Any, ...]


@dataclasses.dataclass(eq=False)
class Flight:
    """A message that has not been answered."""

    shard: int
    message: bytes
    actor: Any = None
    reference: Any = None


class ActorGroup:
    def __init__(self, plan: Plan, given: dict[str, Any]):
        count = plan.options.num_envs
        shards = given["num_shards"]
        shards = None if shards is None else arguments.integer("num_shards", shards, 1, count)
        self._restart = arguments.flag("restart_workers", given["restart_workers"])
        self._timeouts = {name: _seconds(name, given) for name in ("start_timeout", "step_timeout")}
        own = given["actor_options"] or {}
        if not isinstance(own, Mapping):
            raise TypeError(f"actor_options must be a dict of options of Ray's actors, got {own!r}")
        for name in own.keys() & {"max_restarts", "max_task_retries", "max_concurrency"}:
            raise ValueError(f"with actor_options[{name!r}], a shard could lose its place")
        self._ray = ray = arguments.require("ray", "RayVectorEnv", "ray")
        if not ray.is_initialized():
            raise RuntimeError("RayVectorEnv runs on your Ray cluster: call ray.init() first")
        options = {"num_cpus": plan.cores, **_ACTOR_OPTIONS, **own}
        self._actor_class = ray.remote(Actor).options(**options)
        if shards is None:
            cores = ray.cluster_resources().get("CPU", 1)
            shards = min(count, max(1, int(cores // (options["num_cpus"] or plan.cores))))
        self.bounds = np.arange(shards + 1) * count // shards
        self.shares = [slice(*pair) for pair in itertools.pairwise(self.bounds.tolist())]
        self.setups = [Setup(plan.maker(s), s.start, plan.dense) for s in self.shares]
        #: Why the pool can no longer be used, if it cannot.
        self.broken = ""
        #: The bytes of all the messages so far, in both directions.
        self.traffic = 0
        #: How many of each shard's actors have been started since one last answered.
        self._fruitless = [0] * shards
        self._interrupted: list[Flight] = []
        self.actors = [self._start(shard) for shard in range(shards)]

    def describe(self, shard: int) -> str:
        first, last = self.shares[shard].start, self.shares[shard].stop - 1
        return f"env {first}" if first == last else f"envs {first} to {last}"

    def divide(self, ids: Ids) -> Iterator[tuple[int, Ids, Ids]]:
        """Each shard that has some of `ids`, their places in `ids`, and their ids in the shard."""
        order = np.argsort(ids, kind="stable")
        cuts = np.searchsorted(ids[order], self.bounds)
        for shard in np.flatnonzero(np.diff(cuts)).tolist():
            rows = order[cuts[shard] : cuts[shard + 1]]
            yield shard, rows, ids[rows] - self.bounds[shard]

    def check(self) -> None:
        # Any call into Ray would start a new cluster.
        if not self.broken and not self._ray.is_initialized():
            self.broken = "Ray has been shut down, and this vector env's actors with it"
        if self.broken:
            raise RuntimeError(self.broken)

    def pack(self, requests: Mapping[int, Request]) -> list[Flight]:
        """This comes before `post`, so that nothing is sent if anything cannot be pickled."""
        return [Flight(shard, pickling.dumps((r[0], r[1:]))) for shard, r in requests.items()]

    def post(self, flights: Sequence[Flight]) -> None:
        for flight in flights:
            flight.actor = self.actors[flight.shard]
            flight.reference = flight.actor.serve.remote(flight.message)
            self.traffic += len(flight.message)

    def next_answer(self, flights: Sequence[Flight]) -> tuple[Flight, Any, Exception | None]:
        """Wait for the oldest of `flights` that is answered, with a value or an exception."""
        ray = self._ray
        while True:
            starting = [flight for flight in flights if self._fruitless[flight.shard]]
            limit = "start_timeout" if starting else "step_timeout"
            references = [flight.reference for flight in flights]
            self._interrupted = list(flights)
            ready, _ = ray.wait(references, timeout=self._timeouts[limit])
            if not ready:
                raise self._overdue(starting or flights, limit)
            self._interrupted = []
            flight = flights[references.index(ready[0])]
            try:
                answer = ray.get(flight.reference)
            except ray.exceptions.RayError as error:
                if flight.actor is self.actors[flight.shard]:
                    self._mourn(flight.shard, error)
                self.post([flight])
                continue
            if flight.actor is self.actors[flight.shard]:
                self._fruitless[flight.shard] = 0
            self.traffic += len(answer)
            try:
                value, failure = pickle.loads(answer)
            except Exception as error:
                value, failure = None, error
            return flight, value, failure

    def finish(
        self, flights: Sequence[Flight], handle: Callable[[Any], Any] = lambda value: value
    ) -> list[Any]:
        """Send `flights`, and `handle` each answer as it comes. Raises the first shard's error."""
        self.post(flights)
        waiting, values, errors = list(flights), {}, {}
        while waiting:
            flight, value, error = self.next_answer(waiting)
            waiting.remove(flight)
            if error is None:
                values[flight] = handle(value)
            else:
                errors[flight.shard] = error
        if errors:
            raise errors[min(errors)]
        return [values[flight] for flight in flights]

    def ask(self, requests: Mapping[int, Request]) -> list[Any]:
        return self.finish(self.pack(requests))

    def ask_all(self, *request: Any) -> list[Any]:
        return self.ask(dict.fromkeys(range(len(self.shares)), request))

    def recover(self) -> None:
        """Replace the actors that still hang in a call that timed out or was interrupted."""
        flights = [f for f in self._interrupted if not self._fruitless[f.shard]]
        if flights:
            references = [flight.reference for flight in flights]
            late = self._ray.wait(references, num_returns=len(flights), timeout=GRACE)[1]
            for shard in sorted({flight.shard for flight in flights if flight.reference in late}):
                text = f"rebuilding {self.describe(shard)}, whose actor still hangs"
                warnings.warn(text, stacklevel=1)
                self._replace(shard)
        self._interrupted = []

    def close(self, timeout: float | None) -> None:
        actors, ray = self.actors, self._ray
        if not ray.is_initialized():
            return
        working = [shard for shard, starts in enumerate(self._fruitless) if not starts]
        flights = self.pack(dict.fromkeys(working, ("invoke", "close", (), {})))
        # Ray refuses the actors of a cluster that has been shut down in many ways.
        with contextlib.suppress(Exception):
            self.post(flights)
            references = [flight.reference for flight in flights]
            seconds = GRACE if timeout is None else timeout
            ray.wait(references, num_returns=len(references), timeout=seconds)
        for actor in actors:
            with contextlib.suppress(Exception):
                ray.kill(actor)

    def _start(self, shard: int) -> Any:
        self._fruitless[shard] += 1
        return self._actor_class.remote(pickling.dumps(self.setups[shard]))

    def _replace(self, shard: int) -> None:
        self._ray.kill(self.actors[shard])
        self.setups[shard].replacement = True
        self.actors[shard] = self._start(shard)

    def _mourn(self, shard: int, cause: Exception) -> None:
        news = f"the Ray actor of {self.describe(shard)} was lost"
        if self._fruitless[shard] and not self.setups[shard].replacement:
            self.broken = f"{news} while it was starting"
        elif not self._restart:
            self.broken = f"{news}. With restart_workers=True it would have been replaced."
        elif self._fruitless[shard] >= MAX_FRUITLESS_STARTS:
            self.broken = f"{news}, {MAX_FRUITLESS_STARTS} times running without a result"
        if self.broken:
            raise RuntimeError(self.broken) from cause
        self._replace(shard)

    def _overdue(self, flights: Sequence[Flight], limit: str) -> TimeoutError:
        names = ", ".join(self.describe(shard) for shard in sorted({f.shard for f in flights}))
        text = f"no answer came from {names} within {limit}={self._timeouts[limit]} seconds"
        if limit == "start_timeout":
            free = self._ray.available_resources().get("CPU", 0)
            text += f". An actor waits for its resources, and the cluster has {free:g} CPUs free."
        return TimeoutError(text)


def _seconds(name: str, given: dict[str, Any]) -> float | None:
    if given[name] is not None and arguments.real(name, given[name]) <= 0:
        raise ValueError(f"{name} must be more than 0 seconds, got {given[name]}")
    return None if given[name] is None else float(given[name])
