"""The actors of a pool: starting them, sending requests, and what to do when one is lost."""

import collections
import contextlib
import dataclasses
import itertools
import math
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from paceline._backends.ray import messages, placement
from paceline._backends.ray.shard import Actor, Setup
from paceline._backends.ray.sharding import Sharding
from paceline._vector import arguments
from paceline._vector.errors import Timeout, timed_out
from paceline._vector.infos import Ids
from paceline._vector.options import PoolOptions

RAY_KEYWORDS = ("num_shards", "actor_options", "restart_workers", "start_timeout", "step_timeout")
#: Seconds that an actor gets to finish a call that was given up.
GRACE = 3.0
#: Seconds for which an actor may be out of reach, before it counts as lost.
PATIENCE = 60.0
#: An actor that is lost this many times running, without one answer, is not started again.
MAX_FAILED_STARTS = 3

#: The name of a method of `Shard`, and its arguments.
Call = tuple[Any, ...]


class Deadline:
    """The end of the `timeout` that the caller gave to a public method."""

    def __init__(self, method: str, timeout: float | None):
        self._method, self._timeout = method, timeout
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    def seconds_left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if not self.seconds_left():
            raise timed_out(self._method, self._timeout)


NEVER = Deadline("", None)


@dataclasses.dataclass(eq=False)
class Request:
    """A call that has not been answered."""

    shard: int
    number: int
    message: messages.Message
    actor: Any = None
    reference: Any = None
    #: When its actor was first found to be out of reach.
    unreachable_since: float | None = None


class ActorGroup:
    def __init__(self, sharding: Sharding, options: PoolOptions, given: dict[str, Any]):
        count, shards = options.num_envs, given["num_shards"]
        shards = None if shards is None else arguments.integer("num_shards", shards, 1, count)
        self._restart = arguments.flag("restart_workers", given["restart_workers"])
        self._timeouts = {n: arguments.seconds(n, given[n]) for n in RAY_KEYWORDS if "timeout" in n}
        own = placement.check_actor_options(given["actor_options"])
        self._ray = ray = arguments.require("ray", "RayVectorEnv", "ray")
        if not ray.is_initialized():
            raise RuntimeError("RayVectorEnv runs on your Ray cluster: call ray.init() first")
        self._actor_options, shards = placement.place(ray, own, sharding.cores, shards, count)
        self._actor_class = ray.remote(Actor)
        self.bounds = np.arange(shards + 1) * count // shards
        self.shares = [slice(*pair) for pair in itertools.pairwise(self.bounds.tolist())]
        threaded = dataclasses.replace(options, num_threads=sharding.cores)
        self.setups = [
            Setup(sharding.builder(s), threaded.for_part(s.stop - s.start), s.start)
            for s in self.shares
        ]
        #: Why the pool can no longer be used, if it cannot.
        self.broken = ""
        #: The bytes of all the messages so far, in both directions.
        self.traffic = 0
        #: How many of each shard's actors have been started since one last answered.
        self._silent_starts = [0] * shards
        self._numbers = itertools.count()
        self._unanswered = [weakref.WeakSet[Request]() for _ in range(shards)]
        self._interrupted: list[Request] = []
        self.actors = [self._start(shard) for shard in range(shards)]

    def pin_apart(self) -> None:
        """Give the shards of each node different cores. This comes before their envs are built."""
        neighbours: collections.Counter[str] = collections.Counter()
        for setup, node in zip(self.setups, self.ask_all("locate"), strict=True):
            offset = setup.options.thread_affinity_offset + neighbours[node]
            setup.options = dataclasses.replace(setup.options, thread_affinity_offset=offset)
            neighbours[node] += setup.options.num_threads
        self.ask({shard: ("configure", setup) for shard, setup in enumerate(self.setups)})
        self._silent_starts = [1] * len(self.setups)  # Building is still to come.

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

    def pack(self, calls: Mapping[int, Call]) -> list[Request]:
        """This comes before `post`, so that nothing is sent if anything cannot be pickled."""
        self.check()
        return [Request(s, next(self._numbers), messages.pack(call)) for s, call in calls.items()]

    def post(self, requests: Sequence[Request]) -> None:
        for request in requests:
            unanswered = self._unanswered[request.shard]
            unanswered.add(request)
            oldest = min(other.number for other in unanswered)
            request.actor = actor = self.actors[request.shard]
            request.reference = actor.serve.remote((request.number, oldest, *request.message))
            self.traffic += len(request.message[0])

    def next_answer(
        self, requests: Sequence[Request], deadline: Deadline = NEVER
    ) -> tuple[Request, Any, Exception | None]:
        """Wait for the oldest of `requests` that is answered, with a value or an exception."""
        self.check()
        while True:
            request = self._wait(requests, deadline)
            try:
                answer = self._ray.get(request.reference)
            except self._ray.exceptions.RayError as error:
                self._retry(request, error)
                continue
            if request.actor is self.actors[request.shard]:
                self._silent_starts[request.shard] = 0
            self._unanswered[request.shard].discard(request)
            self.traffic += len(answer[0])
            try:
                value, failure = messages.unpack(answer)
            except Exception as error:
                value, failure = None, error
            return request, value, failure

    def finish(self, requests: Sequence[Request]) -> list[Any]:
        self.post(requests)
        return self.collect(requests)

    def collect(
        self,
        requests: Sequence[Request],
        handle: Callable[[Any], Any] = lambda value: value,
        deadline: Deadline = NEVER,
    ) -> list[Any]:
        """`handle` each answer to `requests` as it comes. Raises the first shard's error."""
        waiting, values, errors = list(requests), {}, {}
        while waiting:
            request, value, error = self.next_answer(waiting, deadline)
            waiting.remove(request)
            if error is None:
                values[request] = handle(value)
            else:
                errors[request.shard] = error
        if errors:
            raise errors[min(errors)]
        return [values[request] for request in requests]

    def ask(self, calls: Mapping[int, Call]) -> list[Any]:
        return self.finish(self.pack(calls))

    def ask_all(self, *call: Any) -> list[Any]:
        return self.ask(dict.fromkeys(range(len(self.shares)), call))

    def recover(self) -> None:
        """Replace the actors that still hang in a call that timed out or was interrupted.

        New envs would lack whatever was done to the old ones, so the user has to allow them.
        """
        self.check()
        requests = [r for r in self._interrupted if not self._silent_starts[r.shard]]
        if requests and self._restart:
            references = [request.reference for request in requests]
            late = self._ray.wait(references, num_returns=len(requests), timeout=GRACE)[1]
            for shard in sorted({r.shard for r in requests if r.reference in late}):
                text = f"rebuilding {self.describe(shard)}, whose actor still hangs"
                warnings.warn(text, stacklevel=1)
                self._replace(shard)
            self._interrupted = []

    def close(self, timeout: float | None) -> None:
        ray = self._ray
        if not ray.is_initialized():
            return
        working = [shard for shard, starts in enumerate(self._silent_starts) if not starts]
        requests = [Request(s, next(self._numbers), messages.pack(("close",))) for s in working]
        # Ray refuses the actors of a cluster that has been shut down in many ways.
        with contextlib.suppress(Exception):
            deadline = Deadline(
                "close", self._timeouts["step_timeout"] if timeout is None else timeout
            )
            given_up = {request.reference: request.shard for request in self._interrupted}
            self.post(requests)
            grace = min(GRACE, deadline.seconds_left())
            late = ray.wait([*given_up], num_returns=len(given_up), timeout=grace)[1]
            # An env that does not hang may take as long as it likes to close.
            closing = [r.reference for r in requests if r.shard not in map(given_up.get, late)]
            while closing:
                closing = ray.wait(closing, timeout=min(deadline.seconds_left(), GRACE))[1]
                deadline.check()
        for actor in self.actors:
            with contextlib.suppress(Exception):
                ray.kill(actor)

    def _wait(self, requests: Sequence[Request], deadline: Deadline) -> Request:
        starting = [request for request in requests if self._silent_starts[request.shard]]
        limit = "start_timeout" if starting else "step_timeout"
        references = [request.reference for request in requests]
        self._interrupted = list(requests)
        seconds = self._timeouts[limit]
        # In slices, so that time during which the whole job was suspended counts as one of them.
        for _ in itertools.count() if seconds is None else range(10):
            longest = min(deadline.seconds_left(), seconds / 10 if seconds else PATIENCE)
            if ready := self._ray.wait(references, timeout=longest)[0]:
                self._interrupted = []
                return requests[references.index(ready[0])]
            deadline.check()
        raise self._overdue(starting or requests, limit)

    def _retry(self, request: Request, error: Exception) -> None:
        """Send a request again. An actor that has run it already only repeats its answer."""
        exceptions, now = self._ray.exceptions, time.monotonic()
        if request.actor is self.actors[request.shard]:
            request.unreachable_since = request.unreachable_since or now
            may_pass = (exceptions.ActorUnavailableError, exceptions.ObjectLostError)
            if isinstance(error, may_pass) and now - request.unreachable_since < PATIENCE:
                time.sleep(0.1)
            else:
                self._handle_loss(request.shard, error)
        self.post([request])

    def _start(self, shard: int) -> Any:
        self._silent_starts[shard] += 1
        options = dict(self._actor_options)
        if options.get("name") and len(self.shares) > 1:
            options["name"] += f"-{shard}"
        return self._actor_class.options(**options).remote(messages.pack(self.setups[shard]))

    def _replace(self, shard: int) -> None:
        self._ray.kill(self.actors[shard])
        self.setups[shard].replacement = True
        self.actors[shard] = self._start(shard)

    def _handle_loss(self, shard: int, cause: Exception) -> None:
        news = f"the Ray actor of {self.describe(shard)} was lost"
        if self._silent_starts[shard] and not self.setups[shard].replacement:
            self.broken = f"{news} while it was starting"
        elif not self._restart:
            self.broken = f"{news}. With restart_workers=True it would have been replaced."
        elif self._silent_starts[shard] >= MAX_FAILED_STARTS:
            self.broken = f"{news}, {MAX_FAILED_STARTS} times running without a result"
        if self.broken:
            raise RuntimeError(self.broken) from cause
        self._replace(shard)

    def _overdue(self, requests: Sequence[Request], limit: str) -> Timeout:
        names = ", ".join(self.describe(shard) for shard in sorted({r.shard for r in requests}))
        text = f"no answer came from {names} within {limit}={self._timeouts[limit]} seconds"
        if limit == "start_timeout":
            free = self._ray.available_resources().get("CPU", 0)
            text += f". An actor waits for its resources, and the cluster has {free:g} CPUs free."
        return Timeout(text)
