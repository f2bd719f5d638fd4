"""The Python objects of a `make_vec` pool's envs, which are made when code first asks for them.

From then on the native env steps in their model and data, and the rest is trapped as it is under
`vectorize`. An env that has been touched is awake until its changes are pushed.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.error import AlreadyPendingCallError

from paceline import _core
from paceline._accelerate import trap
from paceline._accelerate.base import NotKnownError
from paceline._accelerate.recognise import recognise
from paceline._families.mujoco.config import MujocoConfig
from paceline._families.mujoco.recognition import MujocoBase

#: The attributes by which gymnasium's wrappers know that their env has been reset.
_RESET_FLAGS = ("_has_reset", "checked_reset", "checked_step", "checked_data_reuse")


class PythonObjects:
    def __init__(self, pool: _core.NativePool, configs: list[MujocoConfig]):
        self._pool, self.configs = pool, configs
        self.envs: dict[int, Any] = {}
        #: The last seed of each env, until its object has been told.
        self.seeds: list[int | None] = [None] * len(configs)
        self._slots: dict[int, _core.NativeSlot] = {}
        #: What each env was last recognised as. It keeps the native env's memory allocated.
        self._chains: dict[int, Any] = {}
        self._awake: set[int] = set()
        #: The native envs whose generator the program holds. It is copied around each call.
        self._held_generators: set[int] = set()
        self._watches = {config.watch for config in configs}

    def get(self, env_ids: Iterable[int]) -> list[Any]:
        """Waits for the envs that were sent."""
        self._pool.wait(True)
        return [self.envs.get(index) or self._make(index) for index in env_ids]

    def _make(self, index: int) -> Any:
        env, slot = self.configs[index].make_env(), _core.NativeSlot(self._pool, index)
        chain: Any = recognise(env, trusting=True).chain
        self._chains[index], self._slots[index] = chain, slot
        chain.base.copy_from(slot)
        self._pull(index)
        self._awake.add(index)
        return self.envs.setdefault(index, env)

    def has_generator(self, index: int) -> bool:
        chain = self._chains.get(index)
        return chain is not None and chain.base.fields.values.get("_np_random") is not None

    def is_followed(self) -> bool:
        return all(watch.is_unchanged() for watch in self._watches) and MujocoBase.can_step()

    def push_changes(self) -> None:
        """Make the native envs equal to the objects, or raise `NotKnownError`."""
        if not self.is_followed():
            everyone = range(len(self.configs))
            self.get(everyone)
            self.wake_all(everyone)
            self._watches = set()
        if self._awake or self._held_generators:
            self._pool.wait(True)
            for index in self._held_generators:
                self._chains[index].push_generator(self._slots[index])
            for index in sorted(self._awake):
                self._push(index)

    def _push(self, index: int) -> None:
        chain: Any
        chain, reason, _ = recognise(self.envs[index])
        if chain is None or reason is not None:
            raise NotKnownError(f"in env {index}, {reason}")
        base, slot, before = chain.base, self._slots[index], self._chains[index].base
        try:
            base.check_can_step()
            if (base.name, base.settings(), chain.stages) != (before.name, before.settings(), []):
                raise NotKnownError(
                    "has another model, observation or wrapper than it was made with"
                )
            if base.model is not before.model or base.data is not before.data:
                self._check_fits(index, base)
            for fields in chain.fields:
                fields.check_not_held()
            steps = base.elapsed_steps()
            has_generator = base.fields.values.get("_np_random") is not None
            if has_generator and not chain.push_generator(slot):
                raise NotKnownError("has no generator of numpy's default kind")
        except NotKnownError as error:
            raise NotKnownError(f"in env {index}, {base.env.__class__.__name__} {error}") from None
        if has_generator and trap.is_held_elsewhere(base.env, "_np_random"):
            self._held_generators.add(index)
        base.fields.add_state("_np_random")
        self._chains[index] = chain
        base.lend(slot, slot.get("elapsed_steps") if steps is None else steps)
        self._watches.add(chain.watch())
        chain.arm(slot, functools.partial(self._wake, index))
        self._awake.remove(index)

    def _check_fits(self, index: int, base: MujocoBase) -> None:
        """Snapshots are laid out for the model that was compiled, and loading one writes to it."""
        try:
            self.configs[index].blueprint.check_fits(base.model, base.data)
        except ValueError as error:
            raise NotKnownError(f"cannot run natively: {error}") from None
        others = [own.base for env, own in self._chains.items() if env != index]
        if any(other.model is base.model or other.data is base.data for other in others):
            raise NotKnownError("shares its model or data with another env")

    def note_reset(self, seeds: dict[int, int | None]) -> None:
        """These envs have had their first reset, or one with a seed."""
        for index, seed in seeds.items():
            self.seeds[index] = seed
            if index in self.envs:
                self._mark_reset(index)
        self.wake_all(self._held_generators.intersection(seeds))  # A seed replaces the generator.

    def _mark_reset(self, index: int) -> None:
        """Set the attributes that a reset changes and that are not trapped."""
        base, *wrappers = (fields.values for fields in self._chains[index].fields)
        if self.seeds[index] is not None:
            base["_np_random_seed"] = self.seeds[index]
        for values in wrappers:
            values.update({name: True for name in _RESET_FLAGS if name in values})

    def pull_held_generators(self) -> None:
        for index in self._held_generators:
            self._chains[index].pull_generator(self._slots[index])

    def wake_all(self, env_ids: Iterable[int]) -> None:
        for index in env_ids:
            if index in self.envs and index not in self._awake:
                self._wake(index)

    def _wake(self, index: int) -> None:
        try:
            self._pull(index)
        except AlreadyPendingCallError:
            self._pool.wait(True)
            self._pull(index)
        self._chains[index].disarm()
        self._held_generators.discard(index)
        self._awake.add(index)

    def _pull(self, index: int) -> None:
        chain, slot = self._chains[index], self._slots[index]
        values, seed = chain.base.fields.values, self.seeds[index]
        chain.base.take_settings(slot)
        if slot.header() is None:  # It needs a reset.
            chain.base.release()
            return
        if seed is not None or values.get("_np_random") is None:
            values["_np_random"] = np.random.default_rng(0)
        chain.pull(slot)
        self._mark_reset(index)
        self.seeds[index] = None
