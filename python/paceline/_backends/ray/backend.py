"""The driver's side of a pool whose shards run on Ray actors."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from paceline import _core
from paceline._backends.ray.actors import NEVER, ActorGroup, Call, Deadline, Request
from paceline._backends.ray.frames import wire_for
from paceline._backends.ray.sharding import Sharding
from paceline._vector.backend import Backend, Finish, ResetRequest, Step
from paceline._vector.infos import Ids
from paceline._vector.options import PoolOptions
from paceline._vector.results import Report, Results
from paceline._vector.spaces import PoolSpaces


class RayBackend(Backend):
    """An env counts as started once its report is in, so a failed call leaves none in doubt."""

    name = "ray"

    def __init__(self, sharding: Sharding, options: PoolOptions, given: dict[str, Any]):
        self.sharding, self.options, self.given = sharding, options, given
        self.group = group = ActorGroup(sharding, options, given)
        try:
            if options.thread_affinity_offset >= 0:
                group.pin_apart()
            shards = group.ask_all("describe")
            observations = [space for shard in shards for space in shard.observation_spaces]
            actions = [space for shard in shards for space in shard.action_spaces]
            self.spaces = PoolSpaces(observations, actions, options, sharding.mixed)
        except BaseException:
            group.close(None)
            raise
        first = shards[0]
        self.metadata, self.render_mode = first.metadata, first.render_mode
        life_loss = any(shard.capabilities.signals_life_loss for shard in shards)
        self.capabilities = dataclasses.replace(first.capabilities, signals_life_loss=life_loss)
        self.details = {"num_shards": len(shards), **first.details}
        self._kinds = [shard.kinds for shard in shards]
        count, dense = options.num_envs, self.capabilities.dense_infos
        self._all = np.arange(count)
        self._results = Results(self.spaces.single_observation, count, dense, wire_for)
        self._tracker = _core.PendingTracker(count, options.batch_size)
        #: What has been sent for `recv`, with the envs of each.
        self._requests: dict[Request, Ids] = {}
        self._failure: Exception | None = None
        self._set_attr_numbers = itertools.count()

    def parse_reset(self, seed: Any, options: Any) -> ResetRequest:
        started = np.flatnonzero(self._tracker.started() | self._tracker.pending())
        return self.sharding.parse_reset(seed, options, set(started.tolist()))

    def reset(self, request: ResetRequest) -> Step:
        return self.start_reset(request)(None)

    def start_reset(self, request: ResetRequest) -> Finish[Step]:
        return self._start("reset_wait", *self._reset_calls(request, stream=False))

    def step(self, actions: Any) -> Step:
        return self.start_step(actions)(None)

    def start_step(self, actions: Any) -> Finish[Step]:
        return self._start("step_wait", self._step_calls(actions, self._all), self._all)

    def send_reset(self, request: ResetRequest) -> None:
        self._submit(*self._reset_calls(request, stream=True))

    def send(self, actions: Any, env_ids: list[int]) -> None:
        ids = np.array(env_ids, np.intp)
        self._submit(self._step_calls(actions, ids), ids)

    def recv(self, timeout: float | None = None) -> Step:
        self.group.check()
        deadline = Deadline("step_wait", timeout)
        while self._failure is None and self._tracker.missing():
            self._complete_one(deadline)
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        return self._results.take(self._tracker.deliver(), named=True)

    def deliveries(self) -> int:
        return self._tracker.deliveries()

    def redeliver(self, mark: int) -> None:
        self._tracker.redeliver(mark)

    def started(self) -> list[int]:
        self._settle()
        return np.flatnonzero(self._tracker.started()).tolist()

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        self._settle()
        self._tracker.check_started(env_ids)
        found = self._for_each(env_ids, lambda own: ("snapshot", own))
        # A shard hands each result over at once, so only the driver knows which await a `recv`.
        return [
            _core.with_snapshot_flags(snapshot, undelivered=True) if waiting else snapshot
            for snapshot, waiting in zip(found, self._tracker.pending(env_ids), strict=True)
        ]

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        ids, group = np.array(env_ids, np.intp), self.group
        parts = {s: (own, [snapshots[r] for r in rows]) for s, rows, own in group.divide(ids)}
        group.recover()
        self._settle()
        group.ask({shard: ("check_snapshots", *part) for shard, part in parts.items()})
        requests = group.pack({shard: ("restore", *part) for shard, part in parts.items()})
        self._tracker.fail(ids)
        answers = group.finish(requests)
        self._accept([answer[0] for answer in answers])
        self._tracker.set_started(ids, self._results.finished[ids])
        result = self._results.take(ids, named=True)
        waiting = [report for answer in answers for report in answer[1:]]
        for report in waiting:
            self._tracker.submit(report.ids)
        self._queue(waiting)
        return result

    def set_start_states(self, snapshots: list[bytes]) -> None:
        # In a mixed pool, a state may suit the envs of only some shards. One that suits none goes
        # to the first, which says what is wrong with it.
        shares: list[dict[int, bytes]] = [{} for _ in self._kinds]
        for index, state in enumerate(snapshots):
            try:
                kind = _core.snapshot_kind(state)
            except ValueError as error:
                raise ValueError(f"state {index}: {error}") from None
            for shard in [s for s, kinds in enumerate(self._kinds) if kind in kinds] or [0]:
                shares[shard][index] = state
        self.group.ask({shard: ("check_starts", own) for shard, own in enumerate(shares)})
        states = [list(own.values()) for own in shares]
        self.group.ask({shard: ("set_starts", own) for shard, own in enumerate(states)})
        for setup, own in zip(self.group.setups, states, strict=True):
            setup.starts = own

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        return self.start_call(name, args, kwargs)(None)

    def start_call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Finish[Sequence[Any]]:
        group = self.group
        requests = group.pack(dict.fromkeys(range(len(group.shares)), ("call", name, args, kwargs)))
        group.post(requests)

        def finish(timeout: float | None) -> list[Any]:
            parts = group.collect(requests, deadline=Deadline("call_wait", timeout))
            return [value for part in parts for value in part]

        return finish

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        parts = [list(values[share]) for share in self.group.shares]
        number = next(self._set_attr_numbers)
        requests = self.group.pack({s: ("set_attr", number, name, p) for s, p in enumerate(parts)})
        try:
            self.group.finish(requests)
        except Exception:
            self.group.ask_all("undo_set_attr", number)
            raise
        for setup, part in zip(self.group.setups, parts, strict=True):
            setup.attributes.pop(name, None)  # They are set again in the order of the last changes.
            setup.attributes[name] = part

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        return self._for_each(env_ids, lambda own: ("apply", function, own))

    def close(self, timeout: float | None, terminate: bool) -> None:
        self.group.close(0 if terminate else timeout)

    def _for_each(self, env_ids: list[int], call: Callable[[Ids], Call]) -> list[Any]:
        """A value for each of `env_ids`, from the call that each shard gets for its own."""
        parts = list(self.group.divide(np.array(env_ids, np.intp)))
        answers = self.group.ask({shard: call(own) for shard, _, own in parts})
        found: dict[int, Any] = {}
        for (_, rows, _), answer in zip(parts, answers, strict=True):
            found.update(zip(rows.tolist(), answer, strict=True))
        return [found[row] for row in range(len(env_ids))]

    def _step_calls(self, actions: Any, ids: Ids) -> dict[int, Call]:
        self.group.check()
        self._tracker.check_steppable(ids)
        pick = self.sharding.check_actions(self.spaces.single_action, actions, ids)
        return {shard: ("step", own, pick(rows)) for shard, rows, own in self.group.divide(ids)}

    def _reset_calls(self, request: ResetRequest, stream: bool) -> tuple[dict[int, Call], Ids]:
        seeds, mask, options = request
        ids = self._all if mask is None else np.flatnonzero(mask)
        if mask is None:
            self.group.recover()
            self._requests, self._failure = {}, None
            self._tracker.clear()
        else:
            self._tracker.check_idle(ids if stream else self._all)
        if mask is not None and not stream:
            self._tracker.check_started(np.flatnonzero(~mask))
        if mask is None or not stream:
            self._results.forget_infos()
        calls: dict[int, Call] = {}
        for shard, share in enumerate(self.group.shares):
            own = None if mask is None else mask[share]
            # Dense infos cover the envs that are left alone too.
            if own is None or own.any() or (self.capabilities.dense_infos and not stream):
                calls[shard] = "reset", ResetRequest(seeds[share], own, options), stream
        return calls, ids

    def _start(self, method: str, calls: Mapping[int, Call], ids: Ids) -> Finish[Step]:
        """Move `ids` as a batch. The function that this returns waits for their reports."""
        requests = self.group.pack(calls)
        self._tracker.fail(ids)
        self.group.post(requests)

        def finish(timeout: float | None) -> Step:
            self.group.collect(requests, self._accept, Deadline(method, timeout))
            self._tracker.set_started(ids, self._results.finished[ids])
            return self._results.take(self._all, named=False)

        return finish

    def _submit(self, calls: Mapping[int, Call], ids: Ids) -> None:
        """Move `ids` in the background."""
        requests = self.group.pack(calls)
        own = {shard: ids[rows] for shard, rows, _ in self.group.divide(ids)}
        self._tracker.fail(ids)
        self.group.post(requests)
        self._requests |= {request: own[request.shard] for request in requests}
        self._tracker.submit(ids)

    def _settle(self) -> None:
        self.group.check()
        while self._requests:
            self._complete_one()

    def _complete_one(self, deadline: Deadline = NEVER) -> None:
        request, reports, error = self.group.next_answer(list(self._requests), deadline)
        if error is None:
            self._queue(reports)
        else:
            self._tracker.fail(self._requests[request])
            self._failure = self._failure or error
        del self._requests[request]

    def _queue(self, reports: Sequence[Report]) -> None:
        self._accept(reports)
        for report in reports:
            self._tracker.complete(report.ids, report.finished)

    def _accept(self, reports: Sequence[Report]) -> None:
        for report in reports:
            self._results.accept(report)
