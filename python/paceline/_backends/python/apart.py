"""Builds each env in a process of its own, and lets envs share workers only if nothing can tell.

That is so if they are wholly the code of known libraries. Each factory still runs once, in its own
process, and its env is then copied out of there.
"""

import functools
import io
import itertools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from paceline._backends.python import copying, factories, objects
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.factories import Env, Factory
from paceline._backends.python.layers import current_layers
from paceline._backends.python.options import WorkerOptions
from paceline._backends.python.stored_envs import factories_of
from paceline._vector.options import PoolOptions

#: How many envs are built at once, to find out whether they are known.
_WAVE = 128
#: What the known libraries' envs are built on, besides those libraries.
_FOUNDATIONS = ("Box2D", "_Box2D", "cloudpickle", "cv2", "packaging", "typing_extensions")


def build_apart(
    env_fns: Sequence[Factory],
    options: PoolOptions,
    workers: dict[str, Any],
    is_known: Callable[[Env], bool],
) -> PythonBackend | list[Env]:
    """The backend that runs the envs where they were built, in a process each unless `workers` has
    a number. If `is_known` holds for all and they can be copied, they are brought here instead."""
    found = probe(env_fns, options, workers, is_known)
    return found if isinstance(found, PythonBackend) else [factory() for factory in found]


def build_in_workers(
    env_fns: Sequence[Factory], options: PoolOptions, workers: dict[str, Any]
) -> PythonBackend:
    """The backend of an `AsyncVectorEnv`."""
    factories.check_factories(env_fns, options)
    parsed = WorkerOptions.parse(workers, options)
    distinct = {id(factory): factory for factory in env_fns}.values()
    if parsed.workers > parsed.packed and not all(map(makes_known_env, distinct)):
        found = probe(env_fns, options, workers, is_library_env)
        if isinstance(found, PythonBackend):
            return found
        env_fns = found
    return PythonBackend(env_fns, options, {**workers, "num_workers": parsed.packed})


def probe(
    env_fns: Sequence[Factory],
    options: PoolOptions,
    workers: dict[str, Any],
    is_known: Callable[[Env], bool],
) -> PythonBackend | list[Factory]:
    """As `build_apart`, but it gives functions that make the copies."""
    if WorkerOptions.parse(workers, options).workers <= _WAVE:
        backend = PythonBackend(env_fns, options, workers, attach=False)
        if (copies := _export(backend, is_known)) is not None:
            return factories.like(env_fns, copies)
        with backend.closing_on_error():
            backend.attach()
        return backend
    # Thousands of known envs must not need as many processes. The first wave is one env, which,
    # as in gymnasium, is built twice if it is not known.
    made = list(env_fns)
    for ends in itertools.pairwise([0, *range(1, len(made), _WAVE), len(made)]):
        wave, unattached = slice(*ends), options.for_part(ends[1] - ends[0])
        backend = PythonBackend(made[wave], unattached, workers, attach=False)
        if (copies := _export(backend, is_known)) is None:
            backend.close(None, False)
            return PythonBackend(factories.like(env_fns, made), options, workers)
        made[wave] = copies
    return factories.like(env_fns, made)


def _export(backend: PythonBackend, is_known: Callable[[Env], bool]) -> list[Factory] | None:
    """Copies of the backend's envs, if all are known. Its workers have then been ended."""
    with backend.closing_on_error():
        envs = list(range(backend.options.num_envs))
        reports = backend.apply(functools.partial(_report, is_known), envs)
        # A factory may have changed a class, or a module, in its own process alone.
        digest = functools.cache(_digest)
        if not all(found and all(digest(c) == found[c] for c in found) for found in reports):
            return None
        parts = backend.executor.call_all("export")
        if None in parts:
            return None
        backend.executor.call_all("release")
    backend.close(None, False)
    return factories_of({"entries": [entry for part in parts for entry in part], "mixed": False})


def _report(is_known: Callable[[Env], bool], env: Env) -> dict[type, Any] | None:
    if not is_known(env):
        return None
    return {layer.__class__: _digest(layer.__class__) for layer in current_layers(env)}


def _namespaces(cls: type) -> list[Any]:
    """The attributes of a class and of its bases, and the globals of their modules."""
    bases = [base for base in cls.__mro__ if base.__module__ not in sys.stdlib_module_names]
    return [
        vars(owner) for base in bases for owner in (base, sys.modules.get(base.__module__, base))
    ]


def _digest(cls: type) -> str:
    """The constants that the class's code can read, and where its functions come from."""
    entries = [
        (name, _origin(value) if callable(value) else objects.fingerprint(value))
        for namespace in _namespaces(cls)
        for name, value in namespace.items()
        if not name.startswith("__") and name != "metadata"
        if type(value) in (types.FunctionType, bool, int, float, str, list, tuple, dict)
    ]
    return repr(entries)


def _origin(value: Any) -> str:
    """The module whose code a function, class or object runs."""
    if isinstance(value, (types.MethodType, staticmethod, classmethod)):
        return _origin(value.__func__)
    if isinstance(value, (property, functools.partial)):
        return _origin(value.fget if isinstance(value, property) else value.func)
    if hasattr(type(value), "__globals__"):  # A function, which may be Cython's.
        return str(value.__globals__.get("__name__"))
    return (value if isinstance(value, type) else type(value)).__module__


def _is_library_code(value: Any) -> bool:
    origin = _origin(value)
    return objects.is_library(origin) or origin.partition(".")[0] in _FOUNDATIONS


class _Inspector(copying.EnvPickler):
    """Pickles only what the known libraries have made, with classes that nobody has patched."""

    def reducer_override(self, value: Any) -> Any:
        members = [value]
        if isinstance(value, type) and issubclass(value, gymnasium.Env):
            members += [member for namespace in _namespaces(value) for member in namespace.values()]
        if not all(map(_is_library_code, members)):
            raise TypeError("it holds the user's code")
        return super().reducer_override(value)


def _holds_only_library_code(value: Any, base_envs: Sequence[Any] = ()) -> bool:
    mujoco = sys.modules.get("mujoco")
    hooks = [name for name in dir(mujoco) if name.startswith("get_mjcb_")]
    try:
        _Inspector(io.BytesIO(), base_envs).dump(value)
    except Exception:
        return False
    return not any(getattr(mujoco, name)() for name in hooks)


def is_library_env(env: Env) -> bool:
    """Whether an env has no function, class or object of the user's, and no window."""
    return env.render_mode != "human" and _holds_only_library_code(env, current_layers(env)[-1:])


def makes_known_env(factory: Any) -> bool:
    """Whether a factory is that of `make_vec` for a known library's id, with no wrappers."""
    if getattr(factory, "func", None) is not factories.make_env:
        return False
    spec, keywords, wrappers = factory.args
    has_window = {**spec.kwargs, **keywords}.get("render_mode") == "human"
    if wrappers or spec.additional_wrappers or has_window:
        return False
    creator = spec.entry_point
    if isinstance(creator, str):
        creator = objects.is_library(creator.partition(":")[0]) and load_env_creator(creator)
    return isinstance(creator, type) and _holds_only_library_code((creator, spec.kwargs, keywords))
