"""The workers of a pool, as the parent sees them: setting them up, asking them, and waiting."""

import bisect
import dataclasses
import itertools
import multiprocessing
import time
from collections.abc import Mapping, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python.codecs import InProcessCodec
from paceline._backends.python.factories import Factory
from paceline._backends.python.worker import Built, Request, Worker
from paceline._core import Goal
from paceline._vector.options import PoolOptions

#: Seconds between looks at the workers during a wait.
POLL = 0.02


class Timeout(multiprocessing.TimeoutError, TimeoutError):
    """Gymnasium raises the first of these, and most code catches the second."""


@dataclasses.dataclass
class Settings:
    """What has been done to the envs since they were built, for their successors."""

    attributes: dict[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    #: The payloads of start states by kind of env, or `None` while the reset pool is in use.
    starts: dict[str, list[bytes]] | None = None


class Executor:
    """What all backends share. Worker `w` has the envs in `shares[w]`."""

    #: Why no call can succeed any more.
    broken: str | None = None

    def __init__(self, options: PoolOptions, workers: int):
        self.options, self.settings = options, Settings()
        self.bounds = [options.num_envs * worker // workers for worker in range(workers + 1)]
        self.shares = [range(*ends) for ends in itertools.pairwise(self.bounds)]
        self.pool: _core.PythonEnvPool
        self._requests: Mapping[int, Request] = {}
        #: A wait was cut short, so an env may be hanging.
        self._disturbed = False

    def start(self) -> None:
        """Start the workers."""

    def run_pending(self) -> None:
        """See that the jobs which have been posted get done."""

    def watch(self) -> None:
        """Raise, or put right, whatever would make a wait endless."""

    def check(self) -> None:
        """As `watch`, outside a wait."""
        try:
            self.watch()
        except BaseException:
            self._disturbed = True
            raise

    def recover(self) -> None:
        """Free the workers of jobs that were given up, before a reset or restore."""

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:
        raise NotImplementedError

    def make_sheets(self, layout: Any) -> tuple[_core.Sheets, Any]:
        """The memory for observations, and what `Worker.attach` needs to find it."""
        sheets = _core.Sheets(layout, self.options.num_envs, None)
        return sheets, sheets

    def build(self) -> list[Built]:
        self.start()
        return self.ask_all("build", self.options)

    def attach(self, layout: Any, action_shape: tuple[int, ...] | None, lend: bool) -> None:
        sheets, handle = self.make_sheets(layout)
        self.pool.attach(sheets, action_shape, self.options.batch_size, lend)
        self.ask_all("attach", handle, self.options, False)
        if self.options.reset_pool:
            self.ask_all("fill_reset_pool", self.options.reset_pool)

    def wait(self, goal: Goal, timeout: float | None = None, name: str = "") -> None:
        """Wait for `goal`. `name` is the public method that gave the `timeout`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        seconds = POLL if timeout is None else min(max(timeout, 0.0), POLL)
        try:
            while not self.pool.wait(goal, seconds):
                self.watch()
                if deadline is not None:
                    seconds = min(deadline - time.monotonic(), POLL)
                    if seconds <= 0:
                        raise Timeout(
                            f"The call to `{name}` has timed out after {timeout} second(s)."
                        )
        except BaseException:
            self._disturbed = True
            raise

    def post(self, requests: Mapping[int, Request]) -> None:
        # An interrupt may have left the replies to an earlier request uncollected.
        self.pool.abandon()
        self._requests = requests
        self.pool.request(sorted(requests.items()), True)
        self.run_pending()

    def post_all(self, *request: Any) -> None:
        self.post(dict.fromkeys(range(len(self.shares)), request))

    def replies(self, timeout: float | None = None, name: str = "") -> list[Any]:
        try:
            self.wait(Goal.Replies, timeout, name)
            return self.pool.take_replies()
        finally:
            self._requests = {}
            self.pool.abandon()

    def ask(self, requests: Mapping[int, Request]) -> list[Any]:
        self.post(requests)
        return self.replies()

    def ask_all(self, *request: Any) -> list[Any]:
        self.post_all(*request)
        return self.replies()

    def ask_envs(self, method: str, envs: Sequence[int], arguments: Sequence[Any]) -> list[Any]:
        """Call a method of the hosts once for each of `envs`, with that env's argument."""
        owners = [bisect.bisect_right(self.bounds, env) - 1 for env in envs]
        requests: dict[int, Request] = {worker: ("each", method, []) for worker in owners}
        for worker, env, argument in zip(owners, envs, arguments, strict=True):
            requests[worker][2].append((env, argument))
        replies = dict(zip(sorted(requests), map(iter, self.ask(requests)), strict=True))
        return [next(replies[worker]) for worker in owners]

    def has_start_states(self) -> bool:
        starts = self.settings.starts
        return bool(self.options.reset_pool if starts is None else starts)

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self.ask({w: self.attr_request(w, name, values) for w in range(len(self.shares))})
        self.settings.attributes.pop(name, None)
        self.settings.attributes[name] = list(values)

    def attr_request(self, worker: int, name: str, values: Sequence[Any]) -> Request:
        return "set_attr", name, values[self.bounds[worker] : self.bounds[worker + 1]]

    def set_starts(self, payloads: dict[str, list[bytes]]) -> None:
        self.ask_all("set_starts", payloads)
        self.settings.starts = payloads


class InlineExecutor(Executor):
    """One worker, which is the caller."""

    def __init__(self, factories: Sequence[Factory], options: PoolOptions):
        super().__init__(options, 1)
        codec = InProcessCodec()
        self.pool = _core.PythonEnvPool(self.bounds, None, codec, 0.0)
        self.host = Worker(factories, 0, codec)

    def run_pending(self) -> None:
        self.pool.run(self.host.shard, self.host)

    def watch(self) -> None:
        # An interrupt may have come between posting a job and running it.
        self.run_pending()

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:
        self.pool.close()
        self.host.close()
