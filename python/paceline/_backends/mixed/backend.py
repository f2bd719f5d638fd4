"""A pool whose envs run on several backends."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from paceline import _core
from paceline._backends.mixed import snapshots
from paceline._vector import infos
from paceline._vector.actions import to_array
from paceline._vector.backend import Backend, Capabilities, ResetRequest, Step
from paceline._vector.errors import about_env, add_env_index
from paceline._vector.infos import Ids
from paceline._vector.options import PoolOptions
from paceline._vector.results import Report, Results
from paceline._vector.spaces import PoolSpaces
from paceline._versions import AutoresetMode


class Part(NamedTuple):
    #: A lockstep backend, whose `recv` returns all that it has been sent.
    backend: Backend
    #: The pool's id of each of its envs, in rising order.
    ids: Ids


class MixedBackend(Backend):
    """The envs observe arrays, and take arrays or indices.

    Parts are set to work in the order given, so one that runs in the calling thread belongs last.
    """

    def __init__(self, parts: Sequence[Part], options: PoolOptions, spaces: PoolSpaces):
        self.parts, self.options, self.spaces = parts, options, spaces
        names = {part.backend.name for part in parts}
        families = {part.backend.capabilities.family for part in parts}
        self.name = names.pop() if len(names) == 1 else "mixed"
        self.capabilities = Capabilities(family=families.pop() if len(families) == 1 else None)
        count = options.num_envs
        self._all = np.arange(count)
        self._part_of, self._local = np.zeros(count, np.intp), np.zeros(count, np.intp)
        for index, part in enumerate(parts):
            self._part_of[part.ids], self._local[part.ids] = index, np.arange(len(part.ids))
        first = parts[self._part_of[0]].backend
        self.metadata, self.render_mode = first.metadata, first.render_mode
        self._tracker = _core.PendingTracker(count, options.batch_size)
        self._results = Results(spaces.single_observation, count, dense=False)
        #: The envs that each busy part has been sent, the longest busy first.
        self._sent: dict[int, set[int]] = {}
        self._stops = options.autoreset_mode is AutoresetMode.DISABLED

    def reset(self, request: ResetRequest) -> Step:
        self._prepare_reset(request)
        if request.mask is not None:
            self._tracker.check_idle(self._all[~request.mask])
            self._tracker.check_started(self._all[~request.mask])
        for part in self.parts:
            own = _for_part(request, part)
            chosen = part.ids if own.mask is None else part.ids[own.mask]
            with self._about(part):
                self._accept(part.ids, part.backend.reset(own))
            self._tracker.discard(chosen)
            self._tracker.set_started(chosen)
        return self._results.take(self._all, named=False)

    def step(self, actions: Any) -> Step:
        self._tracker.check_steppable(self._all)
        if len(self.parts) == 1:
            result = self.parts[0].backend.step(actions)
            if self._stops:
                self._tracker.set_started(self._all, result[2] | result[3])
            return result
        checked = self._checked(actions, self._all.tolist())
        try:
            self._send(checked, self._all)
            self._settle()
        except Exception:
            self._settle_quietly()
            self._tracker.clear()
            raise
        self._tracker.clear()
        return self._results.take(self._all, named=False)

    def send_reset(self, request: ResetRequest) -> None:
        self._prepare_reset(request)
        for index, part in enumerate(self.parts):
            own = _for_part(request, part)
            if len(chosen := part.ids if own.mask is None else part.ids[own.mask]):
                with self._about(part):
                    part.backend.send_reset(own)
                self._submit(index, chosen)

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self._tracker.check_steppable(env_ids)
        self._send(self._checked(actions, env_ids), np.array(env_ids, np.intp))

    def recv(self, timeout: float | None = None) -> Step:
        while self._tracker.missing():
            self._collect(timeout)
        return self._results.take(self._tracker.deliver(), named=True)

    def deliveries(self) -> int:
        return self._tracker.deliveries()

    def redeliver(self, mark: int) -> None:
        self._tracker.redeliver(mark)

    def started(self) -> list[int]:
        self._settle()
        return sorted(int(p.ids[env]) for p in self.parts for env in p.backend.started())

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        self._settle()
        saved = self._gather(env_ids, lambda backend, own: backend.snapshot(own))
        pending = self._tracker.pending(env_ids)
        return [
            snapshots.as_undelivered(snapshot) if undelivered else snapshot
            for snapshot, undelivered in zip(saved, pending, strict=True)
        ]

    def restore(self, given: list[bytes], env_ids: list[int]) -> Step:
        shares = self._shares(np.array(env_ids, np.intp))
        for _, part, own, rows in shares:
            with self._about(part):
                part.backend.check_snapshots([given[row] for row in rows], own)
        self._settle_quietly()
        ended, undelivered = np.array([snapshots.flags(s) for s in given], bool).reshape(-1, 2).T
        ids = np.array(env_ids, np.intp)
        for index, part, own, rows in shares:
            with self._about(part):
                self._accept(ids[rows], part.backend.restore([given[row] for row in rows], own))
            self._tracker.discard(ids[rows])
            self._tracker.set_started(ids[rows], ended[rows] & self._stops)
            self._submit(index, ids[rows][undelivered[rows]])
        result = self._results.take(ids, named=True)
        self._settle()
        return result

    def set_start_states(self, given: list[bytes]) -> None:
        """Each part gets the states that are of its envs' kinds."""
        self._settle()
        kinds = [set(part.backend.kinds()) for part in self.parts]
        shares: list[list[bytes]] = [[] for _ in self.parts]
        for index, snapshot in enumerate(given):
            try:
                kind = snapshots.kind(snapshot)
                if not any(kind in own for own in kinds):
                    known = " or ".join(sorted(set.union(*kinds)))
                    raise ValueError(f"the snapshot is of {kind}, and the envs are {known}")
                if snapshots.flags(snapshot)[0]:
                    raise ValueError("its episode had ended, so nothing can start from it")
            except ValueError as error:
                raise ValueError(f"state {index}: {error}") from None
            for own, share in zip(kinds, shares, strict=True):
                share.extend([snapshot] if kind in own else [])
        for part, share in zip(self.parts, shares, strict=True):
            with self._about(part):
                part.backend.set_start_states(share)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        self._settle()
        return self._gather(self._all.tolist(), lambda backend, _: backend.call(name, args, kwargs))

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        self._settle()
        return self._gather(env_ids, lambda backend, own: backend.apply(function, own))

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._settle()
        # Native parts come first, and are the ones that refuse.
        for part in self.parts:
            with self._about(part):
                part.backend.set_attr(name, [values[env] for env in part.ids])

    def close(self, timeout: float | None, terminate: bool) -> None:
        with contextlib.ExitStack() as stack:
            for part in self.parts:
                stack.callback(part.backend.close, timeout, terminate)

    def _checked(self, actions: Any, env_ids: list[int]) -> Any:
        """The actions as an array. No part may move before the others' actions are known good."""
        space = self.spaces.single_action
        if len(self.parts) == 1:
            return actions
        array = to_array(actions, [space] * len(self._all), env_ids)
        if isinstance(space, Discrete):
            for row in np.flatnonzero((array < 0) | (array >= space.n)).tolist():
                text = f": action {array[row]} is outside {space}. No env was stepped."
                raise about_env(ValueError, env_ids[row], text)
        return array

    def _send(self, actions: Any, ids: Ids) -> None:
        if len(self.parts) == 1:
            self.parts[0].backend.send(actions, ids.tolist())
            self._submit(0, ids)
            return
        for index, part, own, rows in self._shares(ids):
            with self._about(part):
                part.backend.send(actions[rows], own)
            self._submit(index, ids[rows])

    def _submit(self, index: int, ids: Ids) -> None:
        self._tracker.submit(ids)
        if len(ids):
            self._sent.setdefault(index, set()).update(ids.tolist())

    def _collect(self, timeout: float | None = None) -> None:
        """Take the results of the part that has been busy longest."""
        index, sent = next(iter(self._sent.items()))
        part = self.parts[index]
        try:
            with self._about(part):
                result = part.backend.recv(timeout)
        except Exception as error:
            if not isinstance(error, TimeoutError):
                # The part still holds the others' results, unless it has failed as a whole.
                env = getattr(error, "env_index", None)
                lost = {env} if env in sent else set(sent)
                self._tracker.fail(sorted(lost))
                sent -= lost
                if not sent:
                    del self._sent[index]
            raise
        info = result[4]
        ids = part.ids[info.pop("env_id")]
        info.pop("_env_id", None)
        self._accept(ids, result)
        self._tracker.complete(ids, (result[2] | result[3]) & self._stops)
        del self._sent[index]

    def _settle(self) -> None:
        while self._sent:
            self._collect()

    def _settle_quietly(self) -> None:
        """An env that fails here is marked as needing a reset, which is report enough."""
        while self._sent:
            try:
                self._collect()
            except TimeoutError:
                # The part frees its workers in the reset or restore that follows.
                self._tracker.fail(sorted(self._sent.pop(next(iter(self._sent)))))
            except Exception:
                continue

    def _prepare_reset(self, request: ResetRequest) -> None:
        if request.mask is None:
            self._settle_quietly()
        else:
            self._tracker.check_idle(self._all[request.mask])

    def _accept(self, ids: Ids, result: Step) -> None:
        observations, reward, terminated, truncated, info = result
        columns = infos.split(info, ids)
        columns.pop("env_id", None)
        outcome = reward, terminated, truncated, terminated | truncated
        self._results.accept(Report(ids, [observations], *outcome, columns, ids[:0]))

    def _shares(self, ids: Ids) -> list[tuple[int, Part, list[int], Ids]]:
        """Each part that has some of `ids`: its index, its ids for them, and their rows."""
        owners, shares = self._part_of[ids], []
        for index, part in enumerate(self.parts):
            if len(rows := (owners == index).nonzero()[0]):
                shares.append((index, part, self._local[ids[rows]].tolist(), rows))
        return shares

    def _gather(self, env_ids: list[int], ask: Callable[[Backend, list[int]], Any]) -> Any:
        answers: list[Any] = [None] * len(env_ids)
        for _, part, own, rows in self._shares(np.array(env_ids, np.intp)):
            with self._about(part):
                for row, answer in zip(rows.tolist(), ask(part.backend, own), strict=True):
                    answers[row] = answer
        return answers

    @contextlib.contextmanager
    def _about(self, part: Part) -> Iterator[None]:
        """Make an error name its env by the pool's id."""
        try:
            yield
        except Exception as error:
            if (env := getattr(error, "env_index", None)) is not None:
                add_env_index(error, int(part.ids[env]))
            raise


def _for_part(request: ResetRequest, part: Part) -> ResetRequest:
    seeds, mask, options = request
    own = [seeds[env] for env in part.ids]
    return ResetRequest(own, None if mask is None else mask[part.ids], options)
