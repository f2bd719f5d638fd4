"""The Python side of a worker: it builds the envs, and serves every request but step and reset."""

import contextlib
import dataclasses
import functools
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python import copying, isolation, spaces, stored_envs
from paceline._backends.python.factories import ENV_BYTES, Env, Factory
from paceline._backends.python.kinds import kind
from paceline._backends.python.layers import fields_of, layers
from paceline._backends.python.state import EnvStates
from paceline._vector.errors import add_env_index
from paceline._vector.memory import check_fits
from paceline._vector.options import PoolOptions
from paceline._versions import get_wrapper_attr, has_wrapper_attr, set_wrapper_attr

#: The name of a method of `Worker`, and its arguments.
Request = tuple[Any, ...]


@dataclasses.dataclass
class Built:
    """What a worker reports of its envs. Equal spaces are one object, and so travel once."""

    observation_spaces: list[Any]
    action_spaces: list[Any]
    kinds: list[str]
    metadata: dict[str, Any]
    render_mode: str | None


@dataclasses.dataclass
class _Running:
    """Shows the parent that an env is running, and names the env in what it raises.

    A generator would have a finalizer, and Python drops a Ctrl-C that lands in one.
    """

    env: int
    set_running: Callable[[int | None], None]

    def __enter__(self) -> None:
        self.set_running(self.env)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.set_running(None)
        if error is not None:
            add_env_index(error, self.env)


class Worker:
    """Owns the envs whose indices are in `share`.

    Args:
        set_running: Tells the parent which env is running, if any.
        permits: A semaphore that limits how many envs of the pool run at once.
        render_lock: Held while an env renders, if other workers share this process.
        outputs_fd: The file that observations go to. It is given in a worker process only.
    """

    def __init__(
        self,
        factories: Iterable[Factory],
        share: range,
        codec: Any,
        *,
        set_running: Callable[[int | None], None] = lambda env: None,
        permits: Any = None,
        render_lock: Any = None,
        outputs_fd: int | None = None,
    ):
        self.envs: list[Env] = []
        self._factories, self._share, self._set_running = factories, share, set_running
        self._outputs_fd = outputs_fd
        self._render_lock = render_lock or contextlib.nullcontext()
        self._random = None if outputs_fd is None else isolation.GlobalRandom(len(share))
        self._states = EnvStates(self._random)
        generators = None if self._random is None else self._random.native
        functions = self._states.helpers()
        self.shard = _core.Shard(self.envs, share.start, codec, functions, permits, generators)
        self._kinds: list[str] = []
        #: What a pickled pool had kept for each env.
        self._entries: list[stored_envs.Entry] = []
        self._reset_pools: list[list[bytes]] = []
        self._has_start_states = False
        #: The number of the latest `set_attr`, and how to take it back in each env that it reached.
        self._undo: tuple[int, list[Callable[[], None]]] = (0, [])

    def __call__(self, request: Request) -> Any:
        return getattr(self, request[0])(*request[1:])

    def _running(self, local: int, *, timed: bool = True) -> _Running:
        """Building may take as long as it likes, so it is not `timed`."""
        if self._random is not None:
            self._random.native.switch_to(local)
        return _Running(self._share[local], self._set_running if timed else lambda env: None)

    def build(self, options: PoolOptions) -> Built:
        observations: list[Any] = []
        actions: list[Any] = []
        # Unpickling the factories imports modules, which may seed the global generators.
        self._factories = factories = list(self._factories)
        seeds = None if self._random is None else self._random.draw_seeds()
        for local, factory in enumerate(factories):
            with self._running(local, timed=False):
                if self._random is not None and seeds is not None:
                    self._random.seed(seeds, self._share[local])
                env = factory()
                if not hasattr(env, "step"):
                    raise TypeError(f"its function must return an env, got {env!r}")
                self.envs.append(env)
                self._kinds.append(kind(env))
                # Boxes that are merely close count as equal, which would blur their bounds.
                merge = options.observation_mode == "same"
                _append(observations, env.observation_space, merge)
                _append(actions, env.action_space, True)
                if self._random is not None and len(factories) > 1:
                    isolation.copy_class_spaces(env)
                self._entries.append(stored_envs.entry_of(factory))
                self._states.settings(env).given.update(self._entries[-1].get("given", {}))
                if self._random is not None:
                    self._random.set_states(self._entries[-1].get("random", {}))
            if local == 0:
                row = spaces.row_bytes(env.observation_space)
                check_fits(options.num_envs, ENV_BYTES + 2 * row)
        metadata, render_mode = dict(self.envs[0].metadata), self.envs[0].render_mode
        return Built(observations, actions, self._kinds, metadata, render_mode)

    def attach(self, outputs: Any, options: PoolOptions, restarted: bool) -> None:
        """`outputs` is the parent's `OutputPool`, or in a worker process its layout."""
        if self._outputs_fd is not None:
            outputs = _core.OutputPool(outputs, options.num_envs, self._outputs_fd)
        mode = options.autoreset_mode.value
        self.shard.attach(outputs, self._kinds, mode, options.record_episode_statistics, restarted)

    def fill_reset_pool(self, count: int) -> None:
        """Start from resets with the seeds from 0 up. Envs that were built alike share them."""
        made: dict[Any, tuple[Any, list[bytes]]] = {}
        each = zip(self.envs, self._entries, self._factories, strict=True)
        for local, (env, entry, factory) in enumerate(each):
            settings = self._states.settings(env)
            origin = entry.get("moved") or id(entry.get("factory", stored_envs.original(factory)))
            like, starts = made.get((origin, self._kinds[local]), (None, []))
            if "start_states" in entry:
                starts = entry["start_states"]
            elif like is None or not like.is_alike(settings):
                with self._running(local, timed=False):
                    starts = [self._states.fresh_start(env, 0)]
                    check_fits(count, len(starts[0]), "reset_pool")
                    starts += [self._states.fresh_start(env, seed) for seed in range(1, count)]
                    # An env that is never given a seed must not be left with one of these.
                    self._states.fresh_start(env, secrets.randbits(31))
                made[origin, self._kinds[local]] = settings, starts
            self._reset_pools.append(starts)
            self.shard.set_start_states(self._share[local], starts)
        self._has_start_states = True

    def check_start_states(self, payloads: dict[str, list[bytes]]) -> None:
        for name, example in dict(zip(self._kinds, self.envs, strict=True)).items():
            for payload in payloads.get(name, ()):
                self._states.check_start(example, payload)

    def set_start_states(self, payloads: dict[str, list[bytes]]) -> None:
        for env, name in zip(self._share, self._kinds, strict=True):
            self.shard.set_start_states(env, payloads.get(name))
        self._has_start_states = bool(payloads)

    def inherit(self, observations: dict[int, Any]) -> None:
        """Give replacement envs the last observations of the envs that died."""
        for env, observation in observations.items():
            with self._running(env - self._share.start):
                self.shard.inherit(env, observation)

    def store(self) -> list[stored_envs.Entry]:
        given = [dict(self._states.settings(env).given) for env in self.envs]
        entries = stored_envs.entries_of(self.envs, given)
        for local, entry in enumerate(entries):
            if self._reset_pools:
                entry["start_states"] = self._reset_pools[local]
            if self._random is not None:
                self._random.native.switch_to(local)
                entry["random"] = self._random.get_states()
        return entries

    def export(self) -> list[stored_envs.Entry] | None:
        """Copies of the envs, which have not run yet, if all can be copied."""
        try:
            pickled = copying.dumps_envs(self.envs)
        except TypeError:
            return None
        return [
            {**entry, "copy": (pickled, place), "moved": not entry or entry.get("moved", False)}
            for place, entry in enumerate(self._entries)
        ]

    def release(self) -> None:
        """Let go of the envs without closing them, since their copies go on."""
        self.envs.clear()

    def each(self, method: str, calls: list[tuple[int, Any]]) -> list[Any]:
        """Call one of the next methods for each env and argument."""
        results = []
        for env, argument in calls:
            with self._running(env - self._share.start):
                results.append(getattr(self, method)(env - self._share.start, argument))
        return results

    def snapshot(self, local: int, undelivered: bool) -> bytes:
        return self.shard.snapshot(self._share[local], undelivered)

    def header(self, local: int, undelivered: bool) -> bytes:
        return self.shard.header(self._share[local], undelivered)

    def apply(self, local: int, function: Callable[[Env], Any]) -> Any:
        return self._as_program(self.envs[local], lambda: function(self.envs[local]))

    def call(self, local: int, call: tuple[str, tuple[Any, ...], dict[str, Any]]) -> Any:
        name, args, kwargs = call
        value = get_wrapper_attr(self.envs[local], name)
        if not callable(value):
            return value
        with self._render_lock if name == "render" else contextlib.nullcontext():
            return self._as_program(self.envs[local], lambda: value(*args, **kwargs))

    def _as_program(self, env: Env, call: Callable[[], Any]) -> Any:
        return self._states.as_program(env, call, thoroughly=self._has_start_states)

    def set_attr(self, name: str, new_values: Sequence[Any], number: int) -> None:
        self._undo = (number, [])
        for local, (env, value) in enumerate(zip(self.envs, new_values, strict=True)):
            with self._running(local):
                self._undo[1].append(_undoer(env, name))
                # Gymnasium puts a new attribute on the outermost wrapper alone.
                given = self._states.settings(env).given
                given[name] = given.get(name) or not has_wrapper_attr(env, name)
                self._states.as_program(env, functools.partial(set_wrapper_attr, env, name, value))
                if given[name]:
                    setattr(env.unwrapped, name, value)

    def keep_set_attr(self) -> None:
        """Let go of the old values, since an env cannot go native while they are held."""
        self._undo = (0, [])

    def undo_set_attr(self, number: int) -> None:
        """Take back that `set_attr`, if it got as far as this worker."""
        for local, undo in enumerate(self._undo[1] if self._undo[0] == number else ()):
            with self._running(local):
                undo()

    def close(self) -> None:
        """Close every env, even if one of them raises."""
        failures = []
        for local, env in enumerate(self.envs):
            try:
                with self._running(local):
                    env.close()
            except Exception as error:
                failures.append(error)
        if failures:
            raise failures[0]


def _undoer(env: Env, name: str) -> Callable[[], None]:
    """A function that gives the attribute its present value back."""
    fields = [(own, dict(own)) for own in map(fields_of, layers(env))]
    old = []
    with contextlib.suppress(Exception):
        old.append(get_wrapper_attr(env, name))

    def undo() -> None:
        # A property may keep its value outside the env, or set other attributes as well.
        with contextlib.suppress(Exception):
            set_wrapper_attr(env, name, *old)
        for present, before in fields:
            present.clear()
            present.update(before)

    return undo


def _append(known: list[Any], space: Any, merge: bool) -> None:
    same = merge and known and (space is known[-1] or space == known[-1])
    known.append(known[-1] if same else space)
