"""The workers of a pool, as the parent sees them: setting them up, calling them, and waiting."""

import bisect
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python import spaces
from paceline._backends.python.codecs import InProcessCodec
from paceline._backends.python.factories import Env, Factory
from paceline._backends.python.state import EnvStates
from paceline._backends.python.worker import Built, Request, Worker
from paceline._core import WaitFor
from paceline._vector.backend import Step
from paceline._vector.errors import Timeout, timed_out
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces, array_shape

#: Seconds between checks on the workers during a wait.
POLL = 0.02


class Executor:
    """Decides where the envs run. Worker `w` has the envs in `shares[w]`."""

    #: Why no call can succeed any more.
    broken: str | None = None

    def __init__(
        self,
        options: PoolOptions,
        workers: int,
        codec: Any,
        control: _core.ControlBlock | None = None,
        spin: float = 0.0,
    ):
        self.options, self.codec = options, codec
        #: What `set_attr` has set, for envs that replace these.
        self._attributes: dict[str, Sequence[Any]] = {}
        #: The payloads of start states by kind of env, or `None` while the reset pool is in use.
        self._start_states: dict[str, list[bytes]] | None = None
        self.bounds = [options.num_envs * worker // workers for worker in range(workers + 1)]
        self.shares = [range(*ends) for ends in itertools.pairwise(self.bounds)]
        self.pool = _core.PythonEnvPool(self.bounds, options.batch_size, control, codec, spin)
        #: The requests whose results are awaited.
        self._requests: Mapping[int, Request] = {}
        #: A wait was cut short, so an env may be hanging.
        self._wait_failed = False
        self._set_attr_numbers = itertools.count(1)

    def start(self) -> None:
        """Start the workers."""

    def local_envs(self) -> list[Env] | None:
        """The envs, if they are objects of this process."""
        return None

    def run_pending(self) -> None:
        """See that the jobs which have been submitted get done."""

    def check_usable(self) -> None:
        if self.broken:
            raise RuntimeError(self.broken)

    def check_workers(self) -> None:
        """Raise, or put right, whatever would make a wait endless."""

    def check_between_waits(self) -> None:
        try:
            self.check_workers()
        except BaseException:
            self._wait_failed = True
            raise

    def recover(self) -> None:
        """Free the workers of jobs that were given up, before a reset or restore."""

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:
        raise NotImplementedError

    def close_forgotten(self) -> None:
        """Close a pool that has been garbage collected, or is still open at exit."""

    def note(self, result: Step, named: bool) -> None:
        """Is shown each result of workers. `named` says that it has the envs' ids."""

    def make_outputs(self, layout: Any) -> tuple[_core.OutputPool, Any]:
        """The memory for observations, and what `Worker.attach` needs to find it."""
        outputs = _core.OutputPool(layout, self.options.num_envs, None)
        return outputs, outputs

    def build(self) -> list[Built]:
        self.start()
        return self.call_all("build", self.options)

    def attach(self, shapes: PoolSpaces, lend: bool) -> None:
        outputs, handle = self.make_outputs(spaces.layout(shapes.single_observation))
        action_shape = array_shape(shapes.single_action)
        self.pool.attach(
            outputs, EnvStates().helpers(), action_shape, lend, self.options.flat_infos
        )
        self.call_all("attach", handle, self.options, False)
        if self.options.reset_pool:
            self.call_all("fill_reset_pool", self.options.reset_pool)

    def wait(self, target: WaitFor, timeout: float | None = None, name: str = "") -> None:
        """`name` is the public method that gave the `timeout`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        seconds = POLL if timeout is None else min(max(timeout, 0.0), POLL)
        try:
            while not self.pool.wait(target, seconds):
                self.check_workers()
                if deadline is not None:
                    seconds = min(deadline - time.monotonic(), POLL)
                    if seconds <= 0:
                        raise timed_out(name, timeout)
        except BaseException:
            self._wait_failed = True
            raise

    def abandon_batch(self) -> None:
        """Give up a batch. Its envs may be hanging, even if the wait for them never began."""
        self._wait_failed = True
        self.pool.abandon()

    def start_calls(self, requests: Mapping[int, Request]) -> None:
        # An interrupt may have left the results of an earlier request uncollected.
        self.pool.abandon()
        self._requests = requests
        self.pool.call(sorted(requests.items()), True)
        self.run_pending()

    def finish_calls(self, timeout: float | None = None) -> list[Any]:
        try:
            self.wait(WaitFor.Calls, timeout, "call_wait")
            return self.pool.take_call_results()
        finally:
            self._requests = {}
            self.pool.abandon()

    def call_all(self, *request: Any) -> list[Any]:
        """Call a method of every `Worker`."""
        self.start_calls(dict.fromkeys(range(len(self.shares)), request))
        return self.finish_calls()

    def start_env_calls(
        self, method: str, envs: Sequence[int], arguments: Sequence[Any]
    ) -> Callable[[float | None], list[Any]]:
        """Call a method of the workers once for each of `envs`, with that env's argument.

        The function that this returns waits for the results, and takes a timeout.
        """
        owners = [bisect.bisect_right(self.bounds, env) - 1 for env in envs]
        requests: dict[int, Request] = {worker: ("each", method, []) for worker in owners}
        for worker, *call in zip(owners, envs, self.codec.for_each_env(arguments), strict=True):
            requests[worker][2].append(call)
        self.start_calls(requests)

        def finish(timeout: float | None) -> list[Any]:
            parts = map(iter, self.finish_calls(timeout))
            results = dict(zip(sorted(requests), parts, strict=True))
            return [next(results[worker]) for worker in owners]

        return finish

    def has_start_states(self) -> bool:
        return bool(self.options.reset_pool if self._start_states is None else self._start_states)

    def set_start_states(self, payloads: dict[str, list[bytes]]) -> None:
        # A state that cannot be unpickled is refused now, and not by some later autoreset.
        self.call_all("check_start_states", payloads)
        self.call_all("set_start_states", payloads)
        self._start_states = payloads

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        """Set the attribute in every env, or, if one refuses its value, in none."""
        workers, number = range(len(self.shares)), next(self._set_attr_numbers)
        requests = {w: self.set_attr_request(w, name, values, number) for w in workers}
        try:
            self.start_calls(requests)
            self.finish_calls()
        except BaseException as error:
            if isinstance(error, Exception) and not (self.broken or isinstance(error, Timeout)):
                self.call_all("undo_set_attr", number)
            else:  # Waiting might not end.
                self.pool.call([(worker, ("undo_set_attr", number)) for worker in workers], False)
                self.run_pending()
            raise
        self.call_all("keep_set_attr")
        self._attributes.pop(name, None)
        self._attributes[name] = list(values)

    def set_attr_request(
        self, worker: int, name: str, values: Sequence[Any], number: int = 0
    ) -> Request:
        own = values[self.bounds[worker] : self.bounds[worker + 1]]
        return "set_attr", name, self.codec.for_each_env(own), number


class InlineExecutor(Executor):
    """One worker, which runs in the caller's thread."""

    def __init__(self, factories: Sequence[Factory], options: PoolOptions):
        super().__init__(options, 1, InProcessCodec())
        self._worker = Worker(factories, self.shares[0], self.codec)

    def local_envs(self) -> list[Env]:
        return self._worker.envs

    def run_pending(self) -> None:
        self.pool.run_inline(self._worker.shard, self._worker)

    def check_workers(self) -> None:
        # An interrupt may have come between submitting a job and running it.
        self.run_pending()

    def close(self, timeout: float | None = None, terminate: bool = False) -> None:
        self.pool.close()
        self._worker.close()
