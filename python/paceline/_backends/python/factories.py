"""The functions that make a pool's Python envs."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._stored import pickling
from paceline._vector import arguments
from paceline._vector.memory import check_fits
from paceline._vector.options import PoolOptions

Env: TypeAlias = gymnasium.Env[Any, Any]
Factory: TypeAlias = Callable[[], Env]

#: Less than any env takes, with its slot and its wrappers.
ENV_BYTES = 2048

_MAKE_KEYWORDS = ("max_episode_steps", "disable_env_checker")


class MixedFactories(list[Factory]):
    """The factories of a mixed pool, whose spaces may differ as long as their shapes agree."""


def like(model: Sequence[Factory], others: Iterable[Factory]) -> list[Factory]:
    """A list of `others`, which is that of a mixed pool if `model` is."""
    return MixedFactories(others) if isinstance(model, MixedFactories) else list(others)


def as_sequence(factories: Iterable[Factory]) -> Sequence[Factory]:
    return factories if isinstance(factories, Sequence) else list(factories)


def check_factories(factories: Sequence[Factory], options: PoolOptions) -> None:
    check_fits(len(factories), ENV_BYTES)
    check_fits(options.reset_pool, ENV_BYTES, "reset_pool")
    for index, factory in enumerate(factories):
        if not callable(factory):
            raise TypeError(f"env_fns[{index}] must be a function that makes an env: {factory}")


def from_specs(
    envs: Sequence[tuple[EnvSpec, dict[str, Any]]], wrappers: Sequence[Callable[[Env], Env]]
) -> list[Factory]:
    """A factory for each spec and its keywords. Envs made alike get one, and share a reset pool."""
    distinct: dict[Any, Factory] = {}
    factories = []
    for spec, keywords in envs:
        if spec.entry_point is None:
            raise gymnasium.error.Error(f"{spec.id} has no entry point to make a Python env from")
        key = (id(spec), *((name, id(value)) for name, value in keywords.items()))
        if key not in distinct:
            distinct[key] = functools.partial(make_env, spec, keywords, wrappers)
        factories.append(distinct[key])
    return MixedFactories(factories) if len(distinct) > 1 else factories


def make_env(
    spec: EnvSpec, keywords: dict[str, Any], wrappers: Sequence[Callable[[Env], Env]]
) -> Env:
    # The spec of a vector env keeps the keywords of `make` itself among those of the env.
    own = {k: v for k, v in spec.kwargs.items() if k in _MAKE_KEYWORDS}
    spec = dataclasses.replace(spec, kwargs={k: v for k, v in spec.kwargs.items() if k not in own})
    try:
        env = gymnasium.make(spec, **{**own, **keywords})
    except TypeError as error:
        named, takes_any = env_keywords(spec)
        if takes_any:
            raise
        try:
            arguments.check_keywords(keywords, [*named, *_MAKE_KEYWORDS], spec.id)
        except TypeError as clearer:
            raise clearer from error
        raise
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def env_keywords(spec: EnvSpec) -> tuple[list[str], bool]:
    """The keywords that an env's constructor names, and whether it may take others too.

    A class is taken to hand its `**kwargs` on to its bases.
    """
    creator: Any = spec.entry_point
    creator = creator if callable(creator) else load_env_creator(creator)
    bases = creator.__mro__[:-1] if isinstance(creator, type) else ()
    named: list[str] = []
    for function in [vars(b)["__init__"] for b in bases if "__init__" in vars(b)] or [creator]:
        parameters = inspect.signature(function).parameters.values()
        named += [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            return [name for name in named if name != "self"], False
    return [name for name in named if name != "self"], True


def plain(factory: Any) -> Any:
    """A factory for a pickle, where one of `from_specs` is a tuple of plain values."""
    if getattr(factory, "func", None) is not make_env:
        return factory
    return pickling.spec_fields(factory.args[0]), *factory.args[1:]


def from_plain(stored: Any) -> Factory:
    if callable(stored):
        return stored
    return functools.partial(make_env, pickling.spec_from(stored[0]), *stored[1:])
