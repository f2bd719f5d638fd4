"""The Python side of a worker: it builds the envs, and serves every request but step and reset."""

import contextlib
import copy
import dataclasses
import functools
import secrets
import types
from collections.abc import Callable, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python import isolation, spaces, state, values
from paceline._backends.python.factories import ENV_BYTES, Env, Factory
from paceline._vector.arrays import detached
from paceline._vector.errors import add_env_index
from paceline._vector.infos import info_column
from paceline._vector.memory import check_fits
from paceline._vector.options import PoolOptions
from paceline._versions import get_wrapper_attr, has_wrapper_attr, set_wrapper_attr

#: The name of a method of `Worker`, and its arguments.
Request = tuple[Any, ...]

#: The Python functions that the Rust side calls.
HELPERS = types.SimpleNamespace(
    detached=detached,
    detached_view=values.detached_view,
    info_column=info_column,
    info_dict=values.info_dict,
    load_state=state.load,
    observation_bytes=values.observation_bytes,
    reward=values.reward,
    save_state=state.save,
)


@dataclasses.dataclass
class Built:
    """What a worker reports of its envs. Equal spaces are one object, and so travel once."""

    observation_spaces: list[Any]
    action_spaces: list[Any]
    kinds: list[str]
    metadata: dict[str, Any]
    render_mode: str | None
    #: What two envs of a worker process share, if they would not in processes of their own.
    shared: str | None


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
        factories: Sequence[Factory],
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
        helpers, generators = HELPERS, None
        if self._random is not None:
            generators = self._random.native
            helpers = copy.copy(HELPERS)
            helpers.save_state = functools.partial(state.save, global_random=self._random)
            helpers.load_state = functools.partial(state.load, global_random=self._random)
        self.shard = _core.Shard(self.envs, share.start, codec, helpers, permits, generators)
        self._kinds: list[str] = []
        self._added_attributes: set[tuple[int, str]] = set()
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
        factories = list(self._factories)
        if self._random is not None:
            self._random.seed(self._share)
        for local, factory in enumerate(factories):
            with self._running(local, timed=False):
                env = factory()
                if not hasattr(env, "step"):
                    raise TypeError(f"its function must return an env, got {env!r}")
                self.envs.append(env)
                self._kinds.append(state.kind(env))
                # Boxes that are merely close count as equal, which would blur their bounds.
                merge = options.observation_mode == "same"
                _append(observations, env.observation_space, merge)
                _append(actions, env.action_space, True)
                if self._random is not None and len(factories) > 1:
                    isolation.copy_class_spaces(env)
            if local == 0:
                row = spaces.row_bytes(env.observation_space)
                check_fits(options.num_envs, ENV_BYTES + 2 * row)
        shared = None
        if self._random is not None:
            shared = isolation.find_shared(self.envs, self._share.start, generators=True)
        metadata, render_mode = dict(self.envs[0].metadata), self.envs[0].render_mode
        return Built(observations, actions, self._kinds, metadata, render_mode, shared)

    def attach(self, outputs: Any, options: PoolOptions, restarted: bool) -> None:
        """`outputs` is the parent's `OutputPool`, or in a worker process its layout."""
        if self._outputs_fd is not None:
            outputs = _core.OutputPool(outputs, options.num_envs, self._outputs_fd)
        mode = options.autoreset_mode.value
        self.shard.attach(outputs, self._kinds, mode, options.record_episode_statistics, restarted)

    def fill_reset_pool(self, count: int) -> None:
        """Start from resets with the seeds from 0 up. Envs of one factory share them."""
        pools: dict[int, list[bytes]] = {}
        for local, (env, factory) in enumerate(zip(self.envs, self._factories, strict=True)):
            if id(factory) not in pools:
                state.warn_of_stale_starts(env)
                with self._running(local, timed=False):
                    first = state.save(env, (env.reset(seed=0), None))
                    check_fits(count, len(first), "reset_pool")
                    rest = [state.save(env, (env.reset(seed=s), None)) for s in range(1, count)]
                    pools[id(factory)] = [first, *rest]
                    # An env that is never given a seed must not be left with one of these.
                    env.reset(seed=secrets.randbits(31))
            self.shard.set_start_states(self._share[local], pools[id(factory)])

    def check_start_states(self, payloads: dict[str, list[bytes]]) -> None:
        for kind, example in dict(zip(self._kinds, self.envs, strict=True)).items():
            for payload in payloads.get(kind, ()):
                state.warn_of_stale_starts(example)
                state.unpickle(example, payload)

    def set_start_states(self, payloads: dict[str, list[bytes]]) -> None:
        for env, kind in zip(self._share, self._kinds, strict=True):
            self.shard.set_start_states(env, payloads.get(kind))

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
        return function(self.envs[local])

    def call(self, local: int, call: tuple[str, tuple[Any, ...], dict[str, Any]]) -> Any:
        name, args, kwargs = call
        value = get_wrapper_attr(self.envs[local], name)
        if not callable(value):
            return value
        with self._render_lock if name == "render" else contextlib.nullcontext():
            return value(*args, **kwargs)

    def set_attr(self, name: str, new_values: Sequence[Any], number: int) -> None:
        self._undo = (number, [])
        for local, (env, value) in enumerate(zip(self.envs, new_values, strict=True)):
            with self._running(local):
                self._undo[1].append(_undoer(env, name))
                # Gymnasium puts a new attribute on the outermost wrapper alone.
                if not has_wrapper_attr(env, name):
                    self._added_attributes.add((local, name))
                set_wrapper_attr(env, name, value)
                if (local, name) in self._added_attributes:
                    setattr(env.unwrapped, name, value)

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
    fields = [(vars(layer), dict(vars(layer))) for layer in state.layers(env)]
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
