"""The backend of `vectorize`, when some of the envs are wholly known."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from paceline import _core
from paceline._accelerate import code
from paceline._accelerate.chain import Chain
from paceline._accelerate.group import NativeGroup
from paceline._backends.mixed.placement import Placement, Share
from paceline._backends.python.backend import PythonBackend
from paceline._vector import infos
from paceline._vector.actions import check_shape, split_actions, to_array
from paceline._vector.backend import Backend, Capabilities, ResetRequest, Step
from paceline._vector.errors import action_outside, add_env_index, timed_out
from paceline._vector.options import PoolOptions
from paceline._vector.results import Report, Results, joined
from paceline._vector.signals import uninterrupted
from paceline._vector.spaces import PoolSpaces
from paceline._versions import AutoresetMode

#: Where some envs run: in a native group, or with `None` in the Python backend.
Part = NativeGroup | None

#: As of 30 CartPoles, or 3 Atari games.
_LEAST_GAIN = 0.3


class MixedBackend(Backend):
    """`python` is a lockstep backend of all the envs in this process, and can do everything.

    Native groups take over the plain steps and resets of the envs that have one of `chains`.

    Args:
        isolated: The envs stand for those of other processes, so values go in and out as copies.
    """

    def __init__(
        self, python: PythonBackend, chains: dict[int, Chain], options: PoolOptions, isolated: bool
    ):
        self.python, self.options, self._closed = python, options, False
        envs = python.executor.local_envs() or []
        observations = [env.observation_space for env in envs]
        actions = [env.action_space for env in envs]
        self.spaces = PoolSpaces(observations, actions, options, python.spaces.mixed)
        self.metadata, self.render_mode = python.metadata, python.render_mode
        count = options.num_envs
        self.name = "native" if len(chains) == count else "mixed"
        families = {chain.family for chain in chains.values()}
        family = families.pop() if len(families) == 1 and len(chains) == count else None
        self.capabilities = Capabilities(python_envs=True, family=family)
        # Two backends and one batch of their results cost as much as many steps of a cheap env.
        gains = ((4 if own.stages else 1) / own.base.steps_to_pay_off for own in chains.values())
        chains = chains if len(chains) == count or sum(gains) >= _LEAST_GAIN else {}
        self.placement = place = Placement(python, chains, options, self._before_leaving)
        #: The group that has a slot for every env, if there is one.
        self._only = next((own for own, ids in place.ids.items() if len(ids) == count), None)
        if self._only and self._only.is_bare:
            self.direct_step = place.gate.step
        self._copy: Callable[[Any], Any] = copy.deepcopy if isolated else lambda value: value
        self._minds_lists = any(own.base.rounds_lists_otherwise for own in chains.values())
        kinds = {fields.layer.__class__ for own in chains.values() for fields in own.fields}
        #: The classes that workers would have copies of, and what each was known as.
        self._copied = {kind: code.identify(kind).name for kind in kinds if isolated}
        self._all = list(range(count))
        self._stops = options.autoreset_mode is AutoresetMode.DISABLED
        #: It knows what is pending. For the rest, each part knows its own envs best.
        self._tracker = _core.PendingTracker(count, options.batch_size)
        self._results = Results(self.spaces.single_observation, count, dense=False)
        #: The envs that each busy part has been sent, the longest busy first.
        self._sent: dict[Part, set[int]] = {}
        #: The batch that `recv` passed on as it came, in case it has to be delivered again.
        self._passed_on: tuple[list[int], Step] | None = None
        #: After `send_reset`, the envs go native together, so that the first steps are not slower.
        self._has_reset_all = False

    def has_own_start_states(self) -> bool:
        return self.python.has_own_start_states()

    # Steps.

    def step(self, actions: Any) -> Step:
        place, only = self.placement, self._only
        with place.lock:
            if place.is_steady:
                place.follow_patches()
            if only and place.is_steady and not self._would_round_otherwise(actions):
                place.steps += 1
                return only.step(actions)
            self._prepare_step(self._all, actions)
            if only and not place.in_python:
                result = only.step(actions)
                if only.is_bare and (watch := only.only_watch()):
                    place.gate.open(only.pool, watch)
                place.unmoved.clear()
                place.is_steady = not place.in_python
                return result
            return self._step_in_parts(self._listed(actions, self._all))

    def _step_in_parts(self, actions: Any) -> Step:
        place, done = self.placement, []
        turns = place.turns()
        if len(place.in_python) == len(self._all):
            return self._noted(self._all, self.python.step(actions))
        for turn, checked in [(turn, self._checked(turn, actions)) for turn in turns]:
            if place.turns() is turns:
                done.append((turn.envs, self._step_share(turn, checked)))
                continue
            # An earlier env has touched another, which has left its group.
            for share in place.share_out(turn.envs):
                own = self._checked(share._replace(rows=np.array(share.envs)), actions)
                done.append((share.envs, self._step_share(share, own)))
        return joined(done, self.spaces.single_observation, len(self._all))

    def _step_share(self, share: Share, actions: Any) -> Step:
        if share.group is None:
            self.placement.settle_in()
            self.python.send(actions, share.envs)
            return self._noted(share.envs, self._from_python())
        self.placement.unmoved.difference_update(share.envs)
        return self._in(share.group, share.group.step_checked, actions, share.slots)

    def _from_python(self) -> Step:
        result = self.python.recv()
        infos.pop_env_ids(result[4])
        return result

    def send(self, actions: Any, env_ids: list[int]) -> None:
        place = self.placement
        with place.lock:
            self._prepare_step(env_ids, actions)
            shares, actions = place.share_out(env_ids), self._listed(actions, env_ids)
            for share, checked in [(share, self._checked(share, actions)) for share in shares]:
                if share.group is None:
                    self.python.send(checked, share.envs)
                else:
                    place.unmoved.difference_update(share.envs)
                    share.group.pool.send(checked, share.slots)
                self._submit(share.group, share.envs)
                if share.group is not None and share.group.steps_in_place:
                    share.group.pool.wait(True)

    def _prepare_step(self, envs: list[int], actions: Any) -> None:
        place = self.placement
        place.shut_gate()
        self._refuse_late_patches()
        place.follow_patches()
        place.steps += 1
        self._passed_on = None
        if place.failed:
            self._tracker.fail(list(place.failed))
        self._tracker.check_steppable(envs)
        if self._would_round_otherwise(actions):
            place.leave_all(env for env in envs if env in place.slots)
        elif place.in_python and not self.has_own_start_states():
            place.join_due(sorted(place.in_python.intersection(envs, place.slots)))
        place.settle_in()

    def _refuse_late_patches(self) -> None:
        for kind, name in self._copied.items():
            if code.identify(kind).name != name:
                raise RuntimeError(
                    f"{kind.__name__} was patched after this pool was made. Gymnasium's workers "
                    "would not see that, but these envs run in this process and would. Undo the "
                    "patch, or use paceline.AsyncVectorEnv. No env was moved."
                )

    def _would_round_otherwise(self, actions: Any) -> bool:
        """Native envs compute with actions as float32 or float64 arrays."""
        first = actions[0] if isinstance(actions, (list, tuple)) and actions else actions
        if isinstance(first, np.ndarray):
            return first.dtype.char == "e"
        return self._minds_lists and isinstance(first, (list, tuple))

    def _listed(self, actions: Any, envs: list[int]) -> Any:
        """The actions as an array or a list, with a row for each of `envs`."""
        space = self.spaces.single_action
        if not isinstance(space, Discrete):
            if type(actions) is not np.ndarray:
                return split_actions(space, actions, len(envs))
            check_shape(actions.shape, (len(envs), *(space.shape or ())))
            return actions
        is_array = type(actions) is np.ndarray
        if not (is_array and actions.dtype.kind == "i" and actions.shape == (len(envs),)):
            actions = to_array(actions, [space] * len(self._all), envs)
        # A known env refuses these wherever it happens to be.
        allowed, listed = range(space.start, space.start + space.n), actions.tolist()
        if listed and (min(listed) not in allowed or max(listed) not in allowed):
            row = next(row for row, action in enumerate(listed) if action not in allowed)
            raise action_outside(envs[row], listed[row], space)
        return actions

    def _checked(self, share: Share, actions: Any) -> Any:
        """A share's actions. No part may move before all are known to be good."""
        rows = share.rows
        own = actions[rows] if type(actions) is np.ndarray else [actions[row] for row in rows]
        return self._in(share.group, share.group.check, own, share.slots) if share.group else own

    def _noted(self, envs: list[int], result: Step) -> Step:
        """Note which Python envs need a reset, so that no group moves before that is refused."""
        if self._stops:
            self._tracker.set_started(envs, result[2] | result[3])
        return result

    # Results that are pending.

    def recv(self, timeout: float | None = None) -> Step:
        with self.placement.lock:
            self._passed_on = None
            while self._tracker.missing():
                self._collect(next(iter(self._sent)), may_pass_on=True, timeout=timeout)
            if self._has_reset_all and not (self._sent or self.has_own_start_states()):
                self._has_reset_all = False
                self.placement.join_due(sorted(self.placement.in_python))
            envs = self._tracker.deliver()
            if self._passed_on is None:
                return self._results.take(envs, named=True)
            *columns, info = self._passed_on[1]
            ids = {"env_id": envs.astype(np.int32), "_env_id": np.ones(len(envs), bool)}
            return *columns, info | ids  # type: ignore[return-value]

    def deliveries(self) -> int:
        return self._tracker.deliveries()

    def redeliver(self, mark: int) -> None:
        if self._passed_on is not None:
            self._accept(*self._passed_on)
        self._tracker.redeliver(mark)

    def _submit(self, part: Part, envs: list[int]) -> None:
        self._tracker.submit(envs)
        if envs:
            self._sent.setdefault(part, set()).update(envs)

    def _collect(self, part: Part, may_pass_on: bool = False, timeout: float | None = None) -> None:
        """Take some of a busy part's results. An interrupt loses none."""
        sent = self._sent[part]
        # Only a group of all the envs has the pool's batch size, and can give its quickest first.
        everything = not may_pass_on or part is None or len(sent) < part.options.batch_size

        def take() -> None:
            if part is None:
                envs, result = sorted(sent), self._from_python()
            else:
                slots, result = part.take(everything)
                envs = self.placement.ids[part][slots].tolist()
            if may_pass_on and len(envs) == self._tracker.missing() == self._tracker.wanted():
                self._passed_on = envs, result
            else:
                self._accept(envs, result)
            self._tracker.complete(envs, (result[2] | result[3]) & (self._stops and part is None))
            self._drop_sent(part, envs)

        try:
            if part is not None and not self._in(part, part.pool.wait, everything, timeout):
                raise timed_out("step_wait", timeout)
            self._in(part, uninterrupted, take)
        except Exception as error:
            # The part still holds the results of its other envs.
            if (env := getattr(error, "env_index", None)) in sent:
                self._tracker.fail([env])
                self._drop_sent(part, [env])
            raise

    def _drop_sent(self, part: Part, envs: list[int]) -> None:
        self._sent[part].difference_update(envs)
        if not self._sent[part]:
            del self._sent[part]

    def _accept(self, envs: list[int], result: Step) -> None:
        observations, reward, terminated, truncated, info = result
        ids, outcome = np.array(envs), (reward, terminated, truncated, terminated | truncated)
        packets = self._results.packets(observations)
        self._results.accept(Report(ids, packets, *outcome, infos.split(info, ids), ids[:0]))

    def _settle(self, parts: Sequence[Part] | None = None, quietly: bool = False) -> None:
        """`quietly` is for callers that can do nothing about a failure. The env needs a reset."""
        self.placement.shut_gate()
        for part in list(self._sent) if parts is None else parts:
            while part in self._sent:
                try:
                    self._collect(part)
                except Exception as error:
                    if not (quietly and hasattr(error, "env_index")):
                        raise

    def _before_leaving(self, group: NativeGroup, env: int) -> None:
        if env in self._sent.get(group, ()):
            self._settle([group], quietly=True)
        if self._stops and group.has_ended(self.placement.slots[env][1]):
            self._tracker.set_started([env], [True])

    # Resets.

    def reset(self, request: ResetRequest) -> Step:
        with self.placement.lock:
            if request.mask is not None:
                self._tracker.check_idle(self._all)
                self._tracker.fail(list(self.placement.failed))
                self._tracker.check_started(np.flatnonzero(~request.mask))
            chosen = self._prepare_reset(request)
            parts = self._reset_parts(request, chosen, self._all)
            self._tracker.set_started(np.flatnonzero(chosen))
            if request.mask is None and not self.has_own_start_states():
                self.placement.join_due(sorted(self.placement.in_python))
            return joined(parts, self.spaces.single_observation, len(self._all))

    def send_reset(self, request: ResetRequest) -> None:
        with self.placement.lock:
            envs = np.flatnonzero(self._prepare_reset(request)).tolist()
            self.placement.leave_all(set(envs) - self.placement.in_python)
            self.placement.settle_in()
            self.python.send_reset(request)
            self._submit(None, envs)
            self._has_reset_all = request.mask is None

    def _prepare_reset(self, request: ResetRequest) -> Any:
        """Returns the mask of the envs to reset."""
        self._refuse_late_patches()
        if request.mask is not None:
            self._tracker.check_idle(np.flatnonzero(request.mask))
        self._settle(quietly=True)
        if request.mask is None:
            self._tracker.clear()
        self._passed_on = None
        return np.ones(len(self._all), bool) if request.mask is None else request.mask

    def _reset_parts(self, request: ResetRequest, chosen: Any, envs: list[int]) -> list[Any]:
        """A reset with a seed or options is left to the Python objects."""
        place, parts = self.placement, []
        place.follow_patches()
        if request.options or any(seed is not None for seed in request.seeds):
            asked = (env for env in envs if request.options or request.seeds[env] is not None)
            place.leave_all(env for env in asked if chosen[env] and env not in place.in_python)
        place.leave_all(place.unmoved)
        place.settle_in()
        for group, own, _, slots in place.share_out(envs):
            if group is not None:
                parts.append((own, self._in(group, group.reset, chosen[own], slots)))
            elif len(own) == len(envs):
                parts.append((own, self.python.reset(request)))
            else:
                mask = np.zeros(len(envs), bool)
                mask[own] = chosen[own]
                result = self.python.reset(request._replace(mask=mask))
                parts.append((own, self._rows_of(result, own)))
        place.failed.difference_update(np.flatnonzero(chosen).tolist())
        return parts

    def _rows_of(self, result: Step, envs: list[int]) -> Step:
        self._accept(self._all, result)
        return self._results.take(np.array(envs), named=False)

    # The rest is done by the Python objects. Touching one brings its state back.

    @contextlib.contextmanager
    def _in_python(self, envs: Sequence[int] = ()) -> Iterator[None]:
        """Wait for what was sent, and give the Python backend the lifecycles of `envs`."""
        with self.placement.lock:
            self._settle()
            self.placement.leave_all(env for env in envs if env in self.placement.slots)
            self.placement.settle_in()
            yield

    def kinds(self) -> list[str]:
        return self.python.kinds()

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        self.python.check_snapshots(snapshots, env_ids)

    def started(self) -> list[int]:
        with self._in_python(self._all):
            return [env for env in self.python.started() if env not in self.placement.failed]

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        with self._in_python(env_ids):
            self._tracker.fail(list(self.placement.failed))
            self._tracker.check_started(env_ids)
            pairs = zip(self.python.snapshot(env_ids), self._tracker.pending(env_ids), strict=True)
            return [
                _core.with_snapshot_flags(own, undelivered=True) if pending else own
                for own, pending in pairs
            ]

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        with self.placement.lock:
            self._settle(quietly=True)
            self.python.check_snapshots(snapshots, env_ids)
        return self._load(snapshots, env_ids, lambda: self.python.restore(snapshots, env_ids))

    def take_over(self, env_ids: list[int], headers: list[bytes], views: list[Any]) -> Step:
        return self._load(headers, env_ids, lambda: self.python.take_over(env_ids, headers, views))

    def _load(self, snapshots: list[bytes], env_ids: list[int], load: Callable[[], Step]) -> Step:
        with self._in_python(env_ids):
            result = load()
            flags = np.array([_core.snapshot_flags(own) for own in snapshots], bool)
            ended, _, undelivered = flags.reshape(-1, 3).T
            self.placement.failed.difference_update(env_ids)
            self._tracker.discard(env_ids)
            self._tracker.set_started(env_ids, ended & self._stops)
            self._submit(None, list(itertools.compress(env_ids, undelivered)))
            self._settle()
            return result

    def set_start_states(self, snapshots: list[bytes]) -> None:
        with self._in_python(self._all):
            self.python.set_start_states(snapshots)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        with self._in_python():
            return [self._copy(own) for own in self.python.call(name, *self._copy((args, kwargs)))]

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        with self._in_python():
            self.python.set_attr(name, [self._copy(value) for value in values])

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        with self._in_python():
            return [self._copy(own) for own in self.python.apply(function, env_ids)]

    def replace_envs(self, envs: list[Any]) -> None:
        old = self.placement.envs
        with self._in_python([env for env in self._all if envs[env] is not old[env]]):
            old[:] = envs

    def store_envs(self) -> Any:
        with self._in_python(self._all):
            return self.python.store_envs()

    def close(self, timeout: float | None, terminate: bool) -> None:
        if not (self._closed or self.placement.is_inherited()):
            self.release()
            self._closed = True
            self.python.close(timeout, terminate)

    def release(self) -> None:
        """For a pool that the program has dropped. It may still hold the envs, which go on."""
        if not self.placement.is_inherited():
            self.placement.close(lambda: self._settle(quietly=True))

    def _in(self, part: Part, call: Callable[..., Any], *arguments: Any) -> Any:
        """Make a part's error name its env by the pool's id."""
        try:
            return call(*arguments)
        except Exception as error:
            if part is not None and (slot := getattr(error, "env_index", None)) is not None:
                add_env_index(error, int(self.placement.ids[part][slot]))
            raise
