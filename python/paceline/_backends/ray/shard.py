"""What runs in an actor: one local pool, behind messages that are plain bytes."""

import contextlib
import dataclasses
import pickle
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from paceline._backends.native.backend import NativeVectorEnv
from paceline._backends.python.codecs import PickleCodec
from paceline._backends.ray import flags, infos
from paceline._backends.ray.frames import Ids, wire_for
from paceline._backends.ray.plans import Inspector, Mask
from paceline._backends.ray.results import Report
from paceline._vector import pickling
from paceline._vector.interface import Step
from paceline.spaces._tree import leaves, map_leaves

_NOBODY = np.empty(0, np.intp)
_ENV_NAME = re.compile(r"(?:(?<=^env )|(?<=^Raised by env ))\d+")


@dataclasses.dataclass
class Setup:
    make: Callable[[], Any]
    #: The id that the whole pool gives this shard's first env.
    first: int
    dense: bool
    #: Whether this shard takes the place of one that was lost.
    replacement: bool = False
    attributes: dict[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    #: `None` until the caller has set or cleared start states.
    starts: list[bytes] | None = None


class Actor:
    """Answers each message with a value or an exception, so Ray's own errors only mean a loss."""

    def __init__(self, setup: bytes):
        self._setup, self._first = setup, 0
        self._shard: Shard | None = None

    def serve(self, message: bytes) -> bytes:
        try:
            if self._shard is None:
                setup = pickle.loads(self._setup)
                self._first = setup.first
                self._shard = Shard(setup)
            method, arguments = pickle.loads(message)
            # A native step gives only arrays, which the plain pickler packs several times faster.
            plain = method == "step" and self._shard.native
            dumps: Any = pickle.dumps if plain else pickling.dumps
            return dumps((getattr(self._shard, method)(*arguments), None))
        except Exception as error:
            self._renumber(error)
            return pickling.dumps((None, PickleCodec(False).failure(error, None)))

    def _renumber(self, error: Exception) -> None:
        """The local pool counts its envs from 0."""

        def shift(text: Any) -> Any:
            if not isinstance(text, str):
                return text
            return _ENV_NAME.sub(lambda number: str(int(number[0]) + self._first), text)

        with contextlib.suppress(Exception):
            error.args = tuple(map(shift, error.args[:1])) + error.args[1:]
            if notes := getattr(error, "__notes__", None):
                notes[:] = map(shift, notes)


class Shard:
    """Ids in arguments count from the shard's first env, and ids in reports from the pool's."""

    def __init__(self, setup: Setup):
        self._envs = envs = setup.make()
        self._first, self._dense = setup.first, setup.dense
        self.native = isinstance(envs, NativeVectorEnv)
        self._all = np.arange(envs.num_envs)
        self._space = envs.single_observation_space
        self._wires = [wire_for(leaf, envs.num_envs) for leaf in leaves(self._space, self._space)]
        self._inspector = Inspector(envs)
        #: Envs whose latest observation the driver has been sent.
        self._known = np.zeros(envs.num_envs, bool)
        #: Envs whose episode was lost with an actor: not yet reported, and reported but not reset.
        self._lost = np.full(envs.num_envs, setup.replacement)
        self._due = np.zeros(envs.num_envs, bool)
        for name, values in setup.attributes.items():
            envs.set_attr(name, values)
        if setup.starts is not None:
            self.set_starts(setup.starts)
        if setup.replacement:
            envs.reset(seed=secrets.randbits(30))

    def describe(self) -> tuple[Any, ...]:
        envs = self._envs
        spaces = envs.get_attr("observation_space"), envs.get_attr("action_space")
        return *spaces, envs.metadata, envs.render_mode

    def reset(
        self, seeds: list[int | None], mask: Mask | None, options: Any, stream: bool
    ) -> list[Report]:
        ids = self._all if mask is None else np.flatnonzero(mask)
        if mask is not None:
            options = {**(options or {}), "reset_mask": mask}
        lost = ids[self._lost[ids]]
        self._known[ids] = self._lost[ids] = self._due[ids] = False
        if stream:
            self._envs.async_reset(seeds, options)
            report = self._receive()
        else:
            batch, info = self._envs.reset(seed=seeds, options=options)
            if mask is not None:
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
            space = self._envs.single_action_space
            actions = map_leaves(lambda _, part: _rows(part, rows), space, actions)
            reports.append(self._step(ids[rows], actions))
        return reports

    def snapshot(self, ids: Ids) -> list[bytes]:
        if self._lost[ids].any():
            raise ResetNeeded(f"env {ids[self._lost[ids]][0]} was lost with its actor; reset it")
        snapshots: list[bytes] = self._envs.snapshot(ids)
        for row in np.flatnonzero(self._due[ids]).tolist():
            ended = flags.write(snapshots[row], flags.ENDED, True)
            snapshots[row] = flags.write(ended, flags.GAME_OPEN, False)
        return snapshots

    def check_snapshots(self, ids: Ids, snapshots: list[bytes]) -> None:
        for env, snapshot in zip(ids.tolist(), snapshots, strict=True):
            if objection := self._inspector.objection(snapshot, env, as_start=False):
                raise ValueError(f"env {env}: {objection}")

    def restore(self, ids: Ids, snapshots: list[bytes]) -> list[Report]:
        """The restored rows, and then any results that the snapshots had yet to deliver."""
        self._known[ids] = self._lost[ids] = self._due[ids] = False
        batch, info = self._envs.restore(snapshots, ids)
        report = self._quiet(ids, batch, self._columns(info, ids, True))
        if self._envs.autoreset_mode is AutoresetMode.DISABLED:
            report.finished[:] = [flags.read(snapshot, flags.ENDED) for snapshot in snapshots]
        if any(flags.read(snapshot, flags.UNDELIVERED) for snapshot in snapshots):
            return [report, self._receive()]
        return [report]

    def judge_starts(self, states: list[bytes]) -> list[list[str | None]]:
        """For each state, what each kind of env in this shard has against it."""
        samples = self._inspector.samples()
        return [[self._inspector.objection(s, env, True) for env in samples] for s in states]

    def set_starts(self, states: list[bytes]) -> None:
        self._envs.set_reset_states(states or None)

    def invoke(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return getattr(self._envs, method)(*args, **kwargs)

    def _step(self, ids: Ids, actions: Any) -> Report:
        if np.array_equal(ids, self._all):
            return self._report(ids, self._envs.step(actions), self.native)
        self._envs.send(actions, ids)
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
        return self.reset([None] * len(self._all), np.isin(self._all, ids), None, stream=True)

    def _cut_short(self, ids: Ids) -> Report:
        """The truncation that ends lost episodes, on the last observations that the driver has."""
        mode = self._envs.autoreset_mode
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
        if self._envs.autoreset_mode is AutoresetMode.DISABLED:
            ended = report.finished
            ended[:] = terminated | truncated
            if self._dense and ended.any():  # Under life_loss_info, a game goes on after a flag.
                ended[ended] = [flags.read(s, flags.ENDED) for s in self._envs.snapshot(ids[ended])]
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
        return Report(envs, packets, reward, terminated, truncated, finished, info, _NOBODY)

    def _columns(self, info: dict[str, Any], ids: Ids, named: bool) -> infos.Columns:
        """`named` says that any `env_id` is the local pool's, which the driver replaces."""
        if named:
            info = {key: value for key, value in info.items() if key not in ("env_id", "_env_id")}
        return infos.split(info, ids + self._first)


def _rows(batch: NDArray[Any] | Sequence[Any], rows: Ids) -> Any:
    return batch[rows] if isinstance(batch, np.ndarray) else tuple(batch[row] for row in rows)
