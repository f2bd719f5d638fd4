"""Where each env of a pool stands, and the results on their way to `recv`."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded

from paceline._backends.ray.actors import ActorGroup, Flight, Request
from paceline._backends.ray.frames import Ids
from paceline._backends.ray.results import Report, Results


class Traffic:
    """An env counts as started once its report is in, so a failed call leaves none in doubt."""

    def __init__(self, fleet: ActorGroup, results: Results, count: int):
        self._fleet, self._results = fleet, results
        self.started = np.zeros(count, bool)
        #: Envs that were sent, and that `recv` has not returned.
        self.pending = np.zeros(count, bool)
        self._flights: dict[Flight, Ids] = {}
        self._ready: collections.deque[int] = collections.deque()
        self._failure: Exception | None = None

    def check_idle(self, ids: Ids) -> None:
        if len(busy := ids[self.pending[ids]]):
            raise AlreadyPendingCallError(
                f"env {busy[0]} has a result waiting; call recv() until it arrives. "
                "No env was moved.",
                "send",
            )

    def check_started(self, ids: Ids) -> None:
        if len(fresh := ids[~self.started[ids]]):
            raise ResetNeeded(f"env {fresh[0]} needs reset() first. No env was moved.")

    def check_steppable(self, ids: Ids) -> None:
        self.check_idle(ids)
        self.check_started(ids)
        if len(over := ids[self._results.finished[ids]]):
            raise AssertionError(
                f"env {over[0]} has finished its episode and autoreset is disabled; reset it with "
                "options={'reset_mask': ...}. No env was stepped."
            )

    def run(self, requests: Mapping[int, Request], ids: Ids) -> None:
        """Move `ids`, and wait for their reports."""
        flights = self._fleet.pack(requests)
        self.started[ids] = False
        self._fleet.finish(flights, self._accept)
        self.started[ids] = True

    def launch(self, requests: Mapping[int, Request], ids: Ids) -> None:
        """Move `ids` in the background."""
        flights = self._fleet.pack(requests)
        own = {shard: ids[rows] for shard, rows, _ in self._fleet.divide(ids)}
        self.started[ids] = False
        self._fleet.post(flights)
        self._flights |= {flight: own[flight.shard] for flight in flights}
        self.pending[ids] = True

    def restore(self, requests: Mapping[int, Request], ids: Ids) -> list[Report]:
        """As `run`. Returns the results that the snapshots had yet to deliver, for `queue`."""
        flights = self._fleet.pack(requests)
        self.started[ids] = self.pending[ids] = False
        self._ready = collections.deque(env for env in self._ready if self.pending[env])
        answers = self._fleet.finish(flights)
        self._accept([answer[0] for answer in answers])
        self.started[ids] = True
        return [report for answer in answers for report in answer[1:]]

    def queue(self, reports: Sequence[Report]) -> None:
        self._accept(reports)
        for report in reports:
            self._ready.extend(report.ids.tolist())
            self.started[report.ids] = self.pending[report.ids] = True

    def settle(self) -> None:
        """Wait for every env that was sent."""
        while self._flights:
            self._land()

    def deliver(self, size: int) -> Ids:
        """The `size` envs that have been ready longest. If that is all, those that were sent."""
        self._raise_failure()
        lockstep, sent = size == len(self.pending), int(self.pending.sum())
        wanted = sent if lockstep and sent else size
        if sent < wanted:
            text = f"recv() waits for {wanted} envs, but {sent} have been sent an action or a reset"
            raise NoAsyncCallError(text, "send")
        while len(self._ready) < wanted:
            self._land()
            self._raise_failure()
        ids = np.array([self._ready.popleft() for _ in range(wanted)], np.intp)
        self.pending[ids] = False
        return np.sort(ids) if lockstep else ids

    def clear(self) -> None:
        """Drop every result that is waiting or on its way."""
        self._flights, self._failure = {}, None
        self._ready.clear()
        self.pending[:] = False

    def _land(self) -> None:
        flight, reports, error = self._fleet.next_answer(list(self._flights))
        self.pending[self._flights.pop(flight)] = False
        if error is None:
            self.queue(reports)
        elif self._failure is None:
            self._failure = error

    def _accept(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._results.accept(report)

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
