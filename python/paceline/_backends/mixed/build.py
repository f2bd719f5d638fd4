"""From the user's factories to a backend. Their envs live where the user's code says."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from paceline._accelerate import cut
from paceline._accelerate.chain import Chain
from paceline._accelerate.recognise import whole_chain
from paceline._accelerate.trap import layers_of
from paceline._backends.mixed.backend import MixedBackend
from paceline._backends.native.family import families
from paceline._backends.python.apart import probe
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.factories import Factory, check_factories, like
from paceline._backends.python.stored_envs import InPlaceOf
from paceline._vector.backend import Backend
from paceline._vector.errors import add_env_index
from paceline._vector.options import PoolOptions

#: The keywords that ask for workers, whatever the mode is.
_WANT_WORKERS = ("context", "max_concurrency", "num_workers", "restart_workers", "step_timeout")
#: Envs step in their order. If native and Python ones alternate more often, groups do not pay.
_MOST_RUNS = 8


def build_backend(
    factories: Sequence[Factory], options: PoolOptions, workers: dict[str, Any], mode: str | None
) -> tuple[Backend, list[Any] | None]:
    """The backend, and its envs if they are the program's own objects."""
    check_factories(factories, options)
    wants_workers = mode == "async" or any(workers.get(name) for name in _WANT_WORKERS)
    threads = workers if workers.get("threads") else None
    isolated = wants_workers and workers.get("num_workers") != 0 and not threads
    if isolated:
        wrapped = [InPlaceOf(own, functools.partial(make_accelerated, own)) for own in factories]
        found = probe(wrapped, options, workers, functools.partial(_is_whole, options))
        if isinstance(found, PythonBackend):
            return found, None
        factories = found
    envs = build_envs(factories)
    try:
        if mode is None and _share_a_base(envs):
            raise ValueError(
                'several functions return the same env. With vectorization_mode="async" each gets '
                'a copy of it, and with "sync" they all step the one object, as in gymnasium.'
            )
        for env in envs:
            cut.attach(env)
        grouped = len(_chains_for_groups(envs, options))
    except BaseException:
        _close(envs)
        raise
    built = giving(envs, factories)
    if not grouped or (threads and grouped < len(envs)):
        python = PythonBackend(built, options, threads)
        if mode is None and not threads:
            python.hint_if_costly('vectorization_mode="async"')
        return python, None if isolated else python.executor.local_envs()
    # This notes which of the envs' objects the program holds, so no chain may hold them meanwhile.
    python = PythonBackend(built, options.for_part(options.num_envs))
    with python.closing_on_error():
        backend = MixedBackend(python, _chains_for_groups(envs, options), options, isolated)
    return backend, None if isolated else _Envs(backend.placement.envs, backend.replace_envs)


def giving(envs: list[Any], factories: Sequence[Factory]) -> list[Factory]:
    """Functions that give the envs which `factories` have made, and stand for those in a pickle."""
    getters = (functools.partial(envs.__getitem__, index) for index in range(len(envs)))
    return like(factories, map(InPlaceOf, factories, getters))


def _chains_for_groups(envs: list[Any], options: PoolOptions) -> dict[int, Chain]:
    if _share_a_base(envs) or isinstance(options.observation_mode, tuple):
        return {}
    found = [whole_chain(env, options) for env in envs]
    if len(list(itertools.groupby(isinstance(chain, str) for chain in found))) > _MOST_RUNS:
        return {}
    return {env: chain for env, chain in enumerate(found) if not isinstance(chain, str)}


def _share_a_base(envs: list[Any]) -> bool:
    return len({id(layers_of(env)[-1]) for env in envs}) < len(envs)


def _is_whole(options: PoolOptions, env: Any) -> bool:
    return not isinstance(whole_chain(env, options), str)


class _Envs(list[Any]):
    """A pool's envs. As in gymnasium, the program may put another in the place of one."""

    def __init__(self, envs: list[Any], replace: Callable[[list[Any]], None]):
        super().__init__(envs)
        self._replace = replace

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        self._replace(self)

    def reverse(self) -> None:
        self[:] = self[::-1]

    def sort(self, **keywords: Any) -> None:  # type: ignore[override]
        self[:] = sorted(self, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


@contextlib.contextmanager
def building() -> Iterator[None]:
    """The context in which the user's factories run."""
    with contextlib.ExitStack() as stack:
        for family in families().values():
            stack.enter_context(family.while_building())
        yield


def make_accelerated(factory: Factory) -> Any:
    with building():
        env = factory()
    cut.attach(env)
    return env


def build_envs(factories: Sequence[Factory]) -> list[Any]:
    """Call each factory once. If one fails, the envs before it are closed."""
    envs: list[Any] = []
    try:
        with building():
            for factory in factories:
                envs.append(factory())
                if not hasattr(envs[-1], "step"):
                    raise TypeError(f"its function must return an env, got {envs.pop()!r}")
    except BaseException as error:
        add_env_index(error, len(envs))
        _close(envs)
        raise
    return envs


def _close(envs: Sequence[Any]) -> None:
    for env in envs:
        with contextlib.suppress(Exception):
            env.close()
