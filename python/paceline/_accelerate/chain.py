"""The known layers of one env, from its base env outwards, and moving their state to and fro."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from paceline import _core
from paceline._accelerate import code, trap
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError
from paceline._accelerate.stages import Stage


class StagedWrapper(NamedTuple):
    """A wrapper that a stage runs, on the batches of a native pool."""

    kind: type[Stage]
    #: The arguments of `kind`. They are equal for all envs of a batch.
    arguments: tuple[Hashable, ...]
    wrapper: Any


class Chain:
    """With `alone`, the env is to step by itself, so no wrapper can run on batches."""

    def __init__(self, base: Base, alone: bool, trusting: bool):
        self.base, self.alone, self.trusting = base, alone, trusting
        self.family = ""
        #: The layers, innermost first, and the other objects that are trapped with them.
        self.fields: list[Fields] = []
        self.helpers: list[Fields] = []
        self.identities: list[code.Identity] = []
        self.stages: list[StagedWrapper] = []
        #: What runs before the state is pushed. It may raise `NotKnownError`.
        self.before_push: list[Callable[[], Any]] = []
        # What the outermost layer so far returns and takes.
        self.shape: tuple[int, ...] = base.observations.shape
        self.dtype = base.observations.dtype
        self.actions = base.env.action_space
        self.reward_type = base.reward_type
        #: The dtype that observations really have, or `None` if a user's function decides it.
        self.true_dtype = self.dtype
        #: The info keys that statistics are written under.
        self.keys: list[str] = []
        #: Whether one of those reports arrays, as gymnasium 0.29's wrapper does.
        self.reports_arrays = False
        #: Whether observations are gymnasium 0.29's `LazyFrames`, and not arrays.
        self.has_lazy_frames = False

    def has_stage_for(self, *changes: str) -> bool:
        return any(stage.kind.changes in changes for stage in self.stages)

    def absorb(self, wrapper: str, fields: Fields, unchanged: str, **arguments: Any) -> bool:
        """Give a wrapper to the base env, unless a stage changes one of `unchanged`."""
        if self.has_stage_for(*unchanged.split()):
            return False
        return self.base.absorb(wrapper, fields, **arguments)

    def control(self, wrapper: str, fields: Fields, **arguments: Any) -> None:
        """A wrapper that decides when its env steps or resets, which only the base can run."""
        if self.stages:
            raise NotKnownError(f"is outside {self.stages[-1].wrapper.__class__.__name__}")
        if not self.base.absorb(wrapper, fields, **arguments):
            raise NotKnownError(
                "is not native on this env, in this order, or with this build of OpenCV"
            )

    def add(self, kind: type[Stage], fields: Fields, *arguments: Hashable) -> None:
        if self.alone:
            raise NotKnownError("is native only in a pool")
        fields.add_state(*kind.state)
        self.stages.append(StagedWrapper(kind, arguments, fields.layer))

    def require_arrays(self) -> None:
        if self.has_lazy_frames:
            raise NotKnownError("is not known outside FrameStack")
        if not _is_box(self.base.observations):
            raise NotKnownError(f"is not known on {self.base.observations}")

    def check_spaces(self, layer: Any) -> None:
        """Wrappers and pools allocate by the spaces, so those must describe the data."""
        space, actions, own = layer.observation_space, layer.action_space, self.base.observations
        fits = _is_box(space) and (space.shape, space.dtype) == (self.shape, self.dtype)
        if not (fits if _is_box(own) else space is own):
            raise NotKnownError(f"has another observation space than its own, {space}")
        if actions is self.actions:
            return
        alike = type(actions) is type(self.actions) and actions.shape == self.actions.shape
        if not alike or (isinstance(actions, Discrete) and actions != self.actions):
            raise NotKnownError(f"has another action space than its own, {actions}")

    def pool_key(self) -> Hashable:
        stages: tuple[Any, ...] = tuple((own.kind, own.arguments) for own in self.stages)
        return self.base.pool_key(), stages

    def watch(self) -> _core.Watch:
        found = self.base.relies_on.items()
        others = [code.attribute(owner, name, getattr(owner, name)) for name, owner in found]
        return _shared_watch(frozenset([*self.identities, *others]))

    def push(self, slot: _core.NativeSlot) -> None:
        """Give the state to a native env of the base's config, or raise `NotKnownError`."""
        if self._lends_generator():
            self.base.fields.add_state("_np_random")
        for fields in (*self.fields, *self.helpers):
            fields.check_not_held()
        for check in self.before_push:
            check()
        self.base.push(slot)
        if self._lends_generator() and not self.push_generator(slot):
            raise NotNowError("has no generator of numpy's default kind")

    def arm(self, slot: _core.NativeSlot, wake: Callable[[], None]) -> None:
        for fields in (*self.fields, *self.helpers):
            trap.arm(fields.layer, wake, frozenset(fields.state), frozenset(fields.watched))
        self.base.armed(slot, wake)

    def pull(self, slot: _core.NativeSlot) -> None:
        """Bring the state back. If this is interrupted, it can be called again."""
        self.base.pull(slot)
        if self._lends_generator():
            self.pull_generator(slot)

    def disarm(self) -> None:
        for fields in (*self.fields, *self.helpers):
            trap.disarm(fields.layer)

    def _lends_generator(self) -> bool:
        """Otherwise Python keeps it, for the user's wrappers, and lends it for each reset."""
        return self.base.draws == "steps" or (self.base.draws == "resets" and not self.alone)

    def push_generator(self, slot: _core.NativeSlot) -> bool:
        return lend_generator(self.base.fields.values.get("_np_random"), slot)

    def pull_generator(self, slot: _core.NativeSlot) -> None:
        copy_generator(slot, self.base.fields.values["_np_random"].bit_generator)


def _is_box(space: Any) -> bool:
    """Gym has a class of its own."""
    return type(space).__name__ == "Box"


def lend_generator(generator: Any, slot: _core.NativeSlot) -> bool:
    """Give the native env a generator's state, if it is of numpy's default kind."""
    if type(generator) is not np.random.Generator:
        return False
    state = generator.bit_generator.state
    if state["bit_generator"] != "PCG64":
        return False
    spare = state["uinteger"] if state["has_uint32"] else None
    slot.set_generator(state["state"]["state"], state["state"]["inc"], spare)
    return True


def copy_generator(slot: _core.NativeSlot, bits: np.random.BitGenerator) -> None:
    parts = slot.generator()
    assert parts is not None
    bits.state = generator_state(*parts)


def generator_state(state: int, increment: int, spare: int | None) -> dict[str, Any]:
    return {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": increment},
        "has_uint32": int(spare is not None),
        "uinteger": spare or 0,
    }


@functools.lru_cache(64)
def _shared_watch(identities: frozenset[code.Identity]) -> _core.Watch:
    return code.watch_of(identities)
