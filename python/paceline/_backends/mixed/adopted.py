"""A native backend that stands in for Python envs, and answers for their attributes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium

from paceline._backends.mixed import snapshots
from paceline._vector.backend import Backend, Capabilities, ResetRequest, Step
from paceline._vector.errors import about_env
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces


class AdoptedEnv(NamedTuple):
    """An env that a factory built, and that is never stepped."""

    env: Any
    #: The attributes and methods that its layers still answer truly.
    readable: set[str]
    #: The reset options that it looks at. Gymnasium's envs ignore others, where ours refuse them.
    reset_options: Sequence[str]
    #: The attributes that the caller has added since, which no layer looks at.
    added: set[str]


class AdoptedBackend(Backend):
    """`refresh` copies what `inner` has counted to the readable attributes of `envs`."""

    name = "native"
    #: What this backend adds to the kinds of `inner`'s snapshots.
    suffix = ""

    def __init__(
        self,
        inner: Backend,
        options: PoolOptions,
        envs: Sequence[AdoptedEnv],
        refresh: Callable[[], None],
    ):
        self.inner, self.envs, self._refresh = inner, envs, refresh
        self.options, self.capabilities = options, Capabilities(family=inner.capabilities.family)
        self.direct_step = inner.direct_step
        first = envs[0].env
        self.metadata, self.render_mode = dict(first.metadata), first.render_mode
        self.spaces = PoolSpaces(
            [adopted.env.observation_space for adopted in envs],
            [adopted.env.action_space for adopted in envs],
            self.options,
        )
        #: What has been read from `inner` during the present call.
        self._fetched: dict[str, Sequence[Any]] = {}
        self._closed = False

    def reset(self, request: ResetRequest) -> Step:
        return self.inner.reset(self._for_inner(request))

    def step(self, actions: Any) -> Step:
        return self.inner.step(actions)

    def send_reset(self, request: ResetRequest) -> None:
        self.inner.send_reset(self._for_inner(request))

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self.inner.send(actions, env_ids)

    def recv(self, timeout: float | None = None) -> Step:
        return self.inner.recv(timeout)

    def deliveries(self) -> int:
        return self.inner.deliveries()

    def redeliver(self, mark: int) -> None:
        self.inner.redeliver(mark)

    def started(self) -> list[int]:
        return self.inner.started()

    def kinds(self) -> list[str]:
        return [kind + self.suffix for kind in self.inner.kinds()]

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        return self.inner.snapshot(env_ids)

    def check_snapshots(self, given: list[bytes], env_ids: list[int]) -> None:
        inner = []
        for env, snapshot in zip(env_ids, given, strict=True):
            try:
                inner.append(self._open(snapshot).inner)
            except ValueError as error:
                raise about_env(ValueError, env, f": {error}") from None
        self.inner.check_snapshots(inner, env_ids)

    def restore(self, given: list[bytes], env_ids: list[int]) -> Step:
        if any(snapshot.startswith(snapshots.MAGIC) for snapshot in given):
            self.check_snapshots(given, env_ids)
        return self.inner.restore(given, env_ids)

    def set_start_states(self, given: list[bytes]) -> None:
        inner = []
        for index, snapshot in enumerate(given):
            try:
                inner.append(self._open(snapshot).inner)
            except ValueError as error:
                raise ValueError(f"state {index}: {error}") from None
        self.inner.set_start_states(inner)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        def call(env: Any) -> Any:
            value = env.get_wrapper_attr(name)
            return value(*args, **kwargs) if callable(value) else value

        return self.apply(call, list(range(len(self.envs))))

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        """`function` gets an `EnvView`."""
        self.flush()
        return [function(EnvView(self, env)) for env in env_ids]

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self.flush()
        self.assign(name, dict(enumerate(values)))

    def close(self, timeout: float | None, terminate: bool) -> None:
        self.inner.close(timeout, terminate)
        if not self._closed:
            self._closed = True
            for adopted in self.envs:
                adopted.env.close()

    def flush(self) -> None:
        """Bring the readable attributes up to date."""
        self._fetched = {}
        self._refresh()

    def fetch(self, name: str) -> Sequence[Any]:
        """An attribute of the native envs."""
        if name not in self._fetched:
            self._fetched[name] = self.inner.call(name, (), {})
        return self._fetched[name]

    def is_settable(self, name: str) -> bool:
        """Whether the attribute is one of a wrapper that runs in Python."""
        return False

    def assign(self, name: str, values: dict[int, Any]) -> None:
        """Set an attribute of some envs, in whatever holds it."""
        envs = [self.envs[env] for env in values]
        is_new = all(_is_callers(adopted, name) for adopted in envs)
        if is_new or self.is_settable(name):
            for adopted, value in zip(envs, values.values(), strict=True):
                adopted.env.set_wrapper_attr(name, value)
                adopted.added.update([name] if is_new else [])
            return
        try:
            if any(name in adopted.readable or _in_wrapper(adopted.env, name) for adopted in envs):
                raise AttributeError
            old = self.fetch(name) if len(values) < len(self.envs) else list(values)
            self.inner.set_attr(name, [values.get(env, kept) for env, kept in enumerate(old)])
        except AttributeError:
            raise _out_of_reach(name, "changed") from None
        self._fetched = {}

    def _open(self, snapshot: bytes) -> snapshots.Layered:
        opened = snapshots.Layered.open(snapshot)
        if opened.suffix != self.suffix:
            kind = snapshots.kind(snapshot)
            raise ValueError(f"the snapshot is of {kind}, and this env is {self.kinds()[0]}")
        return opened

    def _for_inner(self, request: ResetRequest) -> ResetRequest:
        known = self.envs[0].reset_options
        options = {key: value for key, value in (request.options or {}).items() if key in known}
        return request._replace(options=options or None)


class EnvView:
    """The attribute methods of a gymnasium env, for one that runs natively."""

    def __init__(self, backend: AdoptedBackend, index: int):
        self._backend, self._index = backend, index
        self._adopted = backend.envs[index]
        #: The factory's object. Its classes are true, and its state is not.
        self.built = self._adopted.env

    def has_wrapper_attr(self, name: str) -> bool:
        return self.built.has_wrapper_attr(name)

    def get_wrapper_attr(self, name: str) -> Any:
        if name in ("has_wrapper_attr", "get_wrapper_attr", "set_wrapper_attr"):
            return getattr(self, name)
        if name == "render":
            return functools.partial(self._fetch, name)
        value = self.built.get_wrapper_attr(name)
        if name in self._adopted.readable or name in self._adopted.added:
            return value
        try:
            if callable(value):
                raise AttributeError
            return self._fetch(name)
        except AttributeError:
            raise _out_of_reach(name, "read") from None

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if not (force or self.has_wrapper_attr(name)):
            return False
        self._backend.assign(name, {self._index: value})
        return True

    def shadow(self, name: str, value: Any) -> None:
        """`setattr` on the outermost layer, which the layers inside it do not see."""
        if hasattr(self.built, name) and not _is_callers(self._adopted, name):
            self.set_wrapper_attr(name, value)
        else:
            setattr(self.built, name, value)
            self._adopted.added.add(name)

    def _fetch(self, name: str) -> Any:
        return self._backend.fetch(name)[self._index]


def _is_callers(adopted: AdoptedEnv, name: str) -> bool:
    return name in adopted.added or not adopted.env.has_wrapper_attr(name)


def _in_wrapper(env: Any, name: str) -> bool:
    return isinstance(env, gymnasium.Wrapper) and (hasattr(env, name) or _in_wrapper(env.env, name))


def _out_of_reach(name: str, verb: str) -> AttributeError:
    return AttributeError(
        f"{name!r} cannot be {verb} in an env that runs natively. paceline.SyncVectorEnv runs the "
        "Python objects themselves."
    )
