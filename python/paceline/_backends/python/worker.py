"""The Python side of a worker: it builds the envs, and serves every request but step and reset."""

import dataclasses
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from paceline import _core
from paceline._backends.python import spaces, state
from paceline._backends.python.factories import ENV_BYTES, Env, Factory
from paceline._vector.errors import add_env_index
from paceline._vector.memory import check_fits
from paceline._vector.options import PoolOptions

#: The name of a method of `Worker`, and its arguments.
Request = tuple[Any, ...]


@dataclasses.dataclass
class Built:
    """What a worker reports of its envs. Equal spaces are one object, and so travel once."""

    observation_spaces: list[spaces.Space]
    action_spaces: list[spaces.Space]
    kinds: list[str]
    metadata: dict[str, Any]
    render_mode: str | None


@dataclasses.dataclass
class _Running:
    """Marks an env as running, and names it in what it raises.

    A generator would have a finalizer, and Python drops a Ctrl-C that lands in one.
    """

    env: int
    mark: Callable[[int | None], None]

    def __enter__(self) -> None:
        self.mark(self.env)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.mark(None)
        if error is not None:
            add_env_index(error, self.env)


class Worker:
    """The envs from `first` on.

    Args:
        mark: Tells the parent which env is running, if any.
        sheets_fd: The file that observations go to, in a worker process.
    """

    def __init__(
        self,
        factories: Sequence[Factory],
        first: int,
        codec: Any,
        *,
        mark: Callable[[int | None], None] = lambda env: None,
        permits: Any = None,
        sheets_fd: int | None = None,
    ):
        self.envs: list[Env] = []
        self.shard = _core.Shard(self.envs, first, codec, permits)
        self._factories, self._first, self._mark = factories, first, mark
        self._sheets_fd = sheets_fd
        self._kinds: list[str] = []
        self._added_attributes: set[tuple[int, str]] = set()

    def __call__(self, request: Request) -> Any:
        return getattr(self, request[0])(*request[1:])

    def _running(self, local: int, *, timed: bool = True) -> _Running:
        """Building may take as long as it likes, so it is not `timed`."""
        return _Running(self._first + local, self._mark if timed else lambda env: None)

    def build(self, options: PoolOptions) -> Built:
        observations: list[spaces.Space] = []
        actions: list[spaces.Space] = []
        for local, factory in enumerate(self._factories):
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
            if local == 0:
                row = spaces.row_bytes(env.observation_space)
                check_fits(options.num_envs, ENV_BYTES + 2 * row)
        metadata, render_mode = dict(self.envs[0].metadata), self.envs[0].render_mode
        return Built(observations, actions, self._kinds, metadata, render_mode)

    def attach(self, sheets: Any, options: PoolOptions, replaced: bool) -> None:
        """`sheets` is the parent's object, or in a worker process their layout."""
        if self._sheets_fd is not None:
            sheets = _core.Sheets(sheets, options.num_envs, self._sheets_fd)
        mode = options.autoreset_mode.value
        self.shard.attach(sheets, self._kinds, mode, options.record_episode_statistics, replaced)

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
            self.shard.set_starts(self._first + local, pools[id(factory)])

    def set_starts(self, payloads: dict[str, list[bytes]]) -> None:
        # A state that cannot be unpickled is refused now, and not by some later autoreset.
        for kind, example in dict(zip(self._kinds, self.envs, strict=True)).items():
            for payload in payloads.get(kind, ()):
                state.warn_of_stale_starts(example)
                state.unpickle(example, payload)
        for env, kind in enumerate(self._kinds, self._first):
            self.shard.set_starts(env, payloads.get(kind))

    def each(self, method: str, calls: list[tuple[int, Any]]) -> list[Any]:
        results = []
        for env, argument in calls:
            with self._running(env - self._first):
                results.append(getattr(self, method)(env, argument))
        return results

    def snapshot(self, env: int, undelivered: bool) -> bytes:
        return self.shard.snapshot(env, undelivered)

    def apply(self, env: int, function: Callable[[Env], Any]) -> Any:
        return function(self.envs[env - self._first])

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        results = []
        for local, env in enumerate(self.envs):
            with self._running(local):
                value = env.get_wrapper_attr(name)
                results.append(value(*args, **kwargs) if callable(value) else value)
        return results

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        for local, (env, value) in enumerate(zip(self.envs, values, strict=True)):
            with self._running(local):
                # Gymnasium puts a new attribute on the outermost wrapper alone.
                if not env.has_wrapper_attr(name):
                    self._added_attributes.add((local, name))
                env.set_wrapper_attr(name, value)
                if (local, name) in self._added_attributes:
                    setattr(env.unwrapped, name, value)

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


def _append(known: list[spaces.Space], space: spaces.Space, merge: bool) -> None:
    same = merge and known and (space is known[-1] or space == known[-1])
    known.append(known[-1] if same else space)
