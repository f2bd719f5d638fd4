"""What runs in an actor: one local backend, behind messages."""

import contextlib
import dataclasses
import pickle
import secrets
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from paceline import _core
from paceline._backends.ray import messages
from paceline._backends.ray.frames import wire_for
from paceline._vector import infos
from paceline._vector.backend import Backend, Capabilities, ResetRequest, Step
from paceline._vector.codec import PickleCodec
from paceline._vector.errors import about_env
from paceline._vector.infos import Ids
from paceline._vector.options import PoolOptions
from paceline._vector.results import Report
from paceline._vector.spaces import Space
from paceline._versions import AutoresetMode
from paceline.spaces._tree import leaves, map_leaves

_NO_ENVS = np.empty(0, np.intp)


@dataclasses.dataclass
class Setup:
    build: Callable[[PoolOptions], Backend]
    options: PoolOptions
    #: The id that the whole pool gives this shard's first env.
    first: int
    #: Whether this shard takes the place of one that was lost.
    replacement: bool = False
    attributes: dict[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    #: `None` until the caller has set or cleared start states.
    starts: list[bytes] | None = None


class Description(NamedTuple):
    observation_spaces: Sequence[Space]
    action_spaces: Sequence[Space]
    metadata: dict[str, Any]
    render_mode: str | None
    capabilities: Capabilities
    details: dict[str, Any]
    #: The kinds of snapshot that its envs take.
    kinds: set[str]


class Actor:
    """Answers each call with a value or an exception, so Ray's own errors are about the actor."""

    def __init__(self, setup: messages.Message):
        self._packed_setup = setup
        self._setup: Setup | None = None
        self._shard: Shard | None = None
        #: Answers that the driver may not have received, by the number of their request.
        self._answers: dict[int, messages.Message] = {}

    def serve(self, request: tuple[int, int, bytes, list[Any]]) -> messages.Message:
        number, oldest = request[:2]
        self._answers = {n: answer for n, answer in self._answers.items() if n >= oldest}
        if number not in self._answers:
            self._answers[number] = self._answer(request[2:])
        return self._answers[number]

    def _answer(self, message: messages.Message) -> messages.Message:
        try:
            self._setup = self._setup or messages.unpack(self._packed_setup)
            method, *arguments = messages.unpack(message)
            if method == "locate":
                return messages.pack((sys.modules["ray"].get_runtime_context().get_node_id(), None))
            if method == "configure":
                (self._setup,) = arguments
                return messages.pack((None, None))
            self._shard = self._shard or Shard(self._setup)
            result = getattr(self._shard, method)(*arguments), None
            # A native step gives only arrays, which the plain pickler packs several times faster.
            plain = method == "step" and self._shard.native
            return (pickle.dumps(result), []) if plain else messages.pack(result)
        except Exception as error:
            # The local backend counts its envs from 0.
            local = getattr(error, "env_index", None)
            env = self._setup.first + local if self._setup and isinstance(local, int) else None
            return messages.pack((None, PickleCodec(False).failure(error, env)))


class Shard:
    """Ids in arguments count from the shard's first env, and ids in reports from the pool's."""

    def __init__(self, setup: Setup):
        self._envs = envs = setup.build(setup.options)
        count, self._mode = setup.options.num_envs, setup.options.autoreset_mode
        self._first, self._dense = setup.first, envs.capabilities.dense_infos
        self.native = envs.name == "native"
        self._all = np.arange(count)
        self._space = envs.spaces.single_observation
        self._wires = [wire_for(leaf, count) for leaf in leaves(self._space, self._space)]
        #: Envs whose latest observation the driver has been sent.
        self._known = np.zeros(count, bool)
        #: Envs whose episode was lost with an actor: not yet reported, and reported but not reset.
        self._lost = np.full(count, setup.replacement)
        self._due = np.zeros(count, bool)
        #: The attribute's name and former values, under the number of the latest `set_attr`.
        self._undo: dict[int, tuple[str, Sequence[Any]]] = {}
        for name, values in setup.attributes.items():
            envs.set_attr(name, values)
        if setup.starts is not None:
            envs.set_start_states(setup.starts)
        if setup.replacement:
            envs.reset(envs.parse_reset(secrets.randbits(30), None))

    def describe(self) -> Description:
        envs = self._envs
        observations, actions = (envs.call(f"{n}_space", (), {}) for n in ("observation", "action"))
        facts = envs.metadata, envs.render_mode, envs.capabilities, dict(envs.details)
        return Description(observations, actions, *facts, set(envs.kinds()))

    def reset(self, request: ResetRequest, stream: bool) -> list[Report]:
        ids = self._all if request.mask is None else np.flatnonzero(request.mask)
        lost = ids[self._lost[ids]]
        self._known[ids] = self._lost[ids] = self._due[ids] = False
        if stream:
            self._envs.send_reset(request)
            report = self._receive()
        else:
            batch, *_, info = self._envs.reset(request)
            if request.mask is not None:
                batch = map_leaves(lambda _, part: _rows(part, ids), self._space, batch)
            report = self._quiet(ids, batch, self._columns(info, self._all, self.native))
            report = report._replace(bystanders=self._all + self._first)
        return [self._noting_restart(report, lost)]

    def step(self, ids: Ids, actions: Any) -> list[Report]:
        lost, due = self._lost[ids], self._due[ids]
        if not (lost.any() or due.any()):
            return [self._step(ids, actions)]
        reports = [self._cut_short(ids[lost])] if lost.any() else []
        if due.any():
            reports += self._fresh_start(ids[due])
        if len(rows := np.flatnonzero(~lost & ~due)):
            space = self._envs.spaces.single_action
            actions = map_leaves(lambda _, part: _rows(part, rows), space, actions)
            reports.append(self._step(ids[rows], actions))
        return reports

    def snapshot(self, ids: Ids) -> list[bytes]:
        if self._lost[ids].any():
            raise about_env(
                ResetNeeded, ids[self._lost[ids]][0], " was lost with its actor; reset it"
            )
        return [
            _core.with_snapshot_flags(snapshot, ended=True, game_open=False) if due else snapshot
            for snapshot, due in zip(self._envs.snapshot(ids.tolist()), self._due[ids], strict=True)
        ]

    def check_snapshots(self, ids: Ids, snapshots: list[bytes]) -> None:
        self._envs.check_snapshots(snapshots, ids.tolist())

    def restore(self, ids: Ids, snapshots: list[bytes]) -> list[Report]:
        """The restored rows, and then any results that the snapshots had yet to deliver."""
        self._known[ids] = self._lost[ids] = self._due[ids] = False
        batch, *_, info = self._envs.restore(snapshots, ids.tolist())
        report = self._quiet(ids, batch, self._columns(info, ids, True))
        flags = [_core.snapshot_flags(snapshot) for snapshot in snapshots]
        if self._mode is AutoresetMode.DISABLED:
            report.finished[:] = [ended for ended, _, _ in flags]
        return [report, self._receive()] if any(waiting for *_, waiting in flags) else [report]

    def check_starts(self, states: dict[int, bytes]) -> None:
        """Refuse what `set_starts` would, before any shard has changed."""
        env_of = {kind: env for env, kind in enumerate(self._envs.kinds())}
        for index, state in states.items():
            try:
                self._envs.check_snapshots([state], [env_of.get(_core.snapshot_kind(state), 0)])
            except ValueError as error:
                raise ValueError(f"state {index}{vars(error)['env_message']}") from None
            if _core.snapshot_flags(state)[0]:
                raise ValueError(
                    f"state {index}: its episode had ended, so nothing can start from it"
                )

    def set_starts(self, states: list[bytes]) -> None:
        self._envs.set_start_states(states)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        return self._envs.call(name, args, kwargs)

    def set_attr(self, number: int, name: str, values: Sequence[Any]) -> None:
        before = None
        with contextlib.suppress(Exception):
            before = name, self._envs.call("get_wrapper_attr", (name,), {})
        self._envs.set_attr(name, values)
        self._undo = {number: before} if before else {}

    def undo_set_attr(self, number: int) -> None:
        """Another shard has refused its values."""
        if number in self._undo:
            self._envs.set_attr(*self._undo[number])

    def apply(self, function: Callable[[Any], Any], ids: Ids) -> list[Any]:
        return self._envs.apply(function, ids.tolist())

    def env_entries(self) -> Any:
        return self._envs.env_entries()  # type: ignore[attr-defined]

    def close(self) -> None:
        self._envs.close(None, False)

    def _step(self, ids: Ids, actions: Any) -> Report:
        if np.array_equal(ids, self._all):
            return self._report(ids, self._envs.step(actions), self.native)
        self._envs.send(actions, ids.tolist())
        return self._receive()

    def _receive(self) -> Report:
        try:
            result = self._envs.recv()
        except Exception:
            # The driver gives up the whole message, so no result of it may stay behind.
            for _ in self._all:
                with contextlib.suppress(Exception):
                    self._envs.recv()
            raise
        return self._report(result[4]["env_id"].astype(np.intp), result, True)

    def _fresh_start(self, ids: Ids) -> list[Report]:
        return self.reset(
            ResetRequest([None] * len(self._all), np.isin(self._all, ids), None), stream=True
        )

    def _cut_short(self, ids: Ids) -> Report:
        """The truncation that ends lost episodes, on the last observations that the driver has."""
        mode = self._mode
        if mode is AutoresetMode.SAME_STEP:
            report = self._fresh_start(ids)[0]._replace(orphaned=True)
        else:
            self._lost[ids], self._due[ids] = False, True
            report = self._noting_restart(self._quiet(ids, None, {}), ids)
        report.truncated[:], report.finished[:] = True, mode is AutoresetMode.DISABLED
        return report

    def _noting_restart(self, report: Report, ids: Ids) -> Report:
        if len(ids):
            report.info["restarted"] = infos.Column(ids + self._first, np.ones(len(ids), bool))
        return report

    def _report(self, ids: Ids, result: Step, named: bool) -> Report:
        batch, reward, terminated, truncated, info = result
        report = self._quiet(ids, batch, self._columns(info, ids, named))
        if self._mode is AutoresetMode.DISABLED:
            ended = report.finished
            ended[:] = terminated | truncated
            if self._dense and ended.any():  # Under life_loss_info, a game goes on after a flag.
                ended[ended] = [_core.snapshot_flags(s)[0] for s in self.snapshot(ids[ended])]
        return report._replace(reward=reward, terminated=terminated, truncated=truncated)

    def _quiet(self, ids: Ids, batch: Any, info: infos.Columns) -> Report:
        """A report with no reward and no flag set."""
        packets = None
        if batch is not None:
            parts = zip(self._wires, leaves(self._space, batch), strict=True)
            packets = [wire.encode(ids, part, self._known[ids]) for wire, part in parts]
            self._known[ids] = True
        terminated, truncated, finished = np.zeros((3, len(ids)), bool)
        reward, envs = np.zeros(len(ids)), ids + self._first
        return Report(envs, packets, reward, terminated, truncated, finished, info, _NO_ENVS)

    def _columns(self, info: dict[str, Any], ids: Ids, named: bool) -> infos.Columns:
        """`named` says that any `env_id` is the local pool's, which the driver replaces."""
        if named:
            info = {key: value for key, value in info.items() if key not in ("env_id", "_env_id")}
        return infos.split(info, ids + self._first)


def _rows(batch: NDArray[Any] | Sequence[Any], rows: Ids) -> Any:
    return batch[rows] if isinstance(batch, np.ndarray) else tuple(batch[row] for row in rows)
