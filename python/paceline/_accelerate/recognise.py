"""Reading an env layer by layer, as far as its code is known."""

import functools
import warnings
from typing import Any, NamedTuple

from paceline._accelerate import code, old_wrappers, trap
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError
from paceline._accelerate.chain import Chain
from paceline._accelerate.trap import layers_of
from paceline._accelerate.wrappers import WRAPPERS, Entry
from paceline._backends.native.family import families
from paceline._vector.options import PoolOptions

#: A write to one of these changes what every layer is made of.
_STRUCTURE = ("env", "_action_space", "_observation_space", "action_space", "observation_space")


class Recognition(NamedTuple):
    #: The layers that are known, if the base env is.
    chain: Chain | None
    #: Why the next layer is not, or `None` if all are.
    reason: str | None = None
    #: Whether that reason passes by itself.
    for_now: bool = False


@functools.cache
def known_bases() -> dict[str, type[Base]]:
    return {name: base for family in families().values() for name, base in family.bases().items()}


@functools.cache
def known_wrappers() -> dict[str, Entry]:
    own = (old_wrappers.WRAPPERS, *(family.wrappers() for family in families().values()))
    return {**WRAPPERS, **{name: entry for entries in own for name, entry in entries.items()}}


def recognise(env: Any, alone: bool = False, trusting: bool = False) -> Recognition:
    """This brings the env's state back to Python first.

    Args:
        alone: Stop at the first wrapper that would have to run on batches.
        trusting: Go by the names of the classes, which is enough to load a state but not to step.
    """
    layers = layers_of(env)[::-1]
    for layer in layers:
        trap.wake(layer)
    chain = None
    for depth, layer in enumerate(layers):
        try:
            chain = _read(layer, chain, alone, trusting)
        except NotKnownError as error:
            # The layer may have been half taken in, so those inside it are read again.
            inner = recognise(layers[depth - 1], alone, trusting).chain if depth else None
            reason = f"{layer.__class__.__name__} {error}"
            return Recognition(inner, reason, isinstance(error, NotNowError))
    return Recognition(chain)


def whole_chain(env: Any, options: PoolOptions) -> Chain | str:
    """The env's chain if it can be a row of a native pool, and otherwise the reason why not."""
    chain, reason, _ = recognise(env)
    if chain is None or reason is not None:
        return str(reason)
    changes_rewards = chain.has_stage_for("reward")
    if options.record_episode_statistics and (changes_rewards or "episode" in chain.keys):
        return "record_episode_statistics would not count what the wrappers give"
    return chain


def outermost_known(env: Any) -> Any:
    """The last layer of the unbroken run of known classes that starts at the base env."""
    known = None
    for layer in layers_of(env)[::-1]:
        table = known_bases() if known is None else known_wrappers()
        if code.identify(layer.__class__).name not in table:
            warn_if_a_version_is_the_cause(layer.__class__)
            break
        known = layer
    return known


def _read(layer: Any, chain: Chain | None, alone: bool, trusting: bool) -> Chain:
    kind, fields = layer.__class__, Fields(layer)
    identity = code.identify(kind)
    name = identity.name or (code.known_name(kind) if trusting else None)
    if name is None or name not in (known_bases() if chain is None else known_wrappers()):
        raise NotKnownError(_why_not(kind))
    # Class attributes that are only defaults, such as `_np_random`, are read like any field.
    methods = {name for name in identity.running if hasattr(getattr(kind, name), "__get__")}
    for method in methods & fields.values.keys():
        if not (trusting or isinstance(getattr(kind, method), property)):
            raise NotKnownError(f"has a patched method, {method}")
    fields.watched.update(methods, _STRUCTURE)
    if chain is None:
        chain = Chain(known_bases()[name](name, fields), alone, trusting)
        chain.family = next(own.name for own in families().values() if name in own.bases())
        if alone and not chain.base.steps_alone:
            raise NotKnownError("is native only in a pool")
    else:
        known_wrappers()[name](fields, chain)
    chain.check_spaces(layer)
    chain.fields.append(fields)
    chain.identities.append(identity)
    return chain


def _why_not(kind: type) -> str:
    known = {name.partition(":")[2] for name in (*known_bases(), *known_wrappers())}
    if kind.__name__ in known:
        return "is edited, patched or of an unknown version"
    parents = (base.__name__ for base in kind.__mro__ if base.__name__ in known - {"Wrapper"})
    return next((f"is a subclass of {parent}" for parent in parents), "is not known")


@functools.lru_cache(256)
def warn_if_a_version_is_the_cause(kind: type) -> None:
    name = f"{kind.__module__}:{kind.__name__}"
    if name in (*known_bases(), *known_wrappers()) and not code.is_patched(kind):
        warnings.warn(
            f"paceline does not know this version of {kind.__module__}.{kind.__name__}, so it runs "
            "in Python: the data is the same, but comes slower. A later paceline may know it.",
            stacklevel=1,
        )
