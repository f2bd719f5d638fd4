"""A threaded native pool that wholly known envs join and leave, one by one, with their state."""

import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from paceline import _core
from paceline._accelerate.base import NotKnownError, NotNowError
from paceline._accelerate.chain import Chain
from paceline._accelerate.sequence import StageSequence
from paceline._backends.native.envs import build_pool, check_memory
from paceline._vector import actions as action_checks
from paceline._vector import infos
from paceline._vector.backend import Step
from paceline._vector.options import PoolOptions
from paceline._versions import AutoresetMode
from paceline.wrappers._batch import Ids, Mask


class NativeGroup:
    """It has a slot for each of `chains`, whose `pool_key` is the same. At first all are empty.

    Its calls take the slots that they are for, or `None` for all, and give a row for each.
    """

    def __init__(self, chains: Sequence[Chain], options: PoolOptions):
        model, count = chains[0], len(chains)
        self.key, self.options = model.pool_key(), options
        self._settings: list[Hashable] = [chain.base.settings() for chain in chains]
        bases = dict(zip(self._settings, (chain.base for chain in chains), strict=True))
        configs = [base.config() for base in bases.values()]
        check_memory(configs, count)
        configs[0].share_pool(configs)
        numbers = {settings: number for number, settings in enumerate(bases)}
        self.pool = build_pool(configs, [numbers[own] for own in self._settings], options)
        self._slots = [_core.NativeSlot(self.pool, slot) for slot in range(count)]
        self._action_spaces = [configs[numbers[own]].action_space for own in self._settings]
        #: The chain of the env in each slot, and its base.
        self.chains: list[Any] = [None] * count
        self._bases: list[Any] = [None] * count
        same_step = options.autoreset_mode is AutoresetMode.SAME_STEP
        self._stages = StageSequence(model, count, same_step) if model.stages else None
        self._all = self._stages.everyone if self._stages else np.arange(count)
        self._can_step = type(model.base).can_step
        self._finish_batch = type(model.base).finish_batch
        #: Whether `pool.step` gives all that `step` does.
        self.is_bare = not (self._stages or self._can_step or self._finish_batch)
        self.steps_in_place = model.base.steps_in_place
        self._watches: dict[int, _core.Watch] = {}

    def join(self, slot: int, chain: Chain, header: bytes | None, wake: Callable[[], None]) -> None:
        """Take over an env, or raise `NotKnownError`. When it is touched, `wake` has to `leave`.

        `header` says where the env stood in a pool of Python envs.
        """
        if chain.pool_key() != self.key:
            raise NotKnownError("has layers that differ from the other envs'")
        if (settings := chain.base.settings()) != self._settings[slot]:
            config = chain.base.config()
            try:
                self.pool.replace(slot, json.dumps(config.engine_config))
            except ValueError as error:
                raise NotKnownError(str(error)) from None
            self._settings[slot], self._action_spaces[slot] = settings, config.action_space
        native = self._slots[slot]
        if header is not None:
            native.set_header(header)
        counted, ended, _ = native.progress()
        if ended and header is not None:
            raise NotNowError("has ended its episode")
        chain.push(native)
        steps = native.progress()[0]
        if self.options.record_episode_statistics and steps != counted:
            raise NotNowError("has a time limit that did not begin with the pool's episode")
        if self._stages:
            self._stages.join(slot, chain, steps)
        self.chains[slot], self._bases[slot] = chain, chain.base
        self._watches.setdefault(id(watch := chain.watch()), watch)
        chain.arm(native, wake)

    def leave(self, slot: int) -> None:
        """Give the env its state back. It must have no result pending."""
        chain = self.chains[slot]
        if self._stages:
            self._stages.leave(slot)
        chain.pull(self._slots[slot])
        chain.disarm()
        self.chains[slot] = self._bases[slot] = None
        if self._stages:
            self._stages.forget(slot)

    def latest(self, slot: int) -> tuple[bytes | None, Step]:
        """The header of an env that is about to leave, and its latest result as a batch of one."""
        header = self._slots[slot].header(self._stages.rewards[slot] if self._stages else None)
        result, rows = self._named(self.pool.rows([slot]))
        return header, self._stages.repeat(result, rows) if self._stages else result

    def has_ended(self, slot: int) -> bool:
        return self._slots[slot].progress()[1]

    def is_followed(self) -> bool:
        """Whether the code that the envs were recognised by is in place. If not, all must leave."""
        unchanged = all(map(_core.Watch.is_unchanged, self._watches.values()))
        if unchanged and (self._can_step is None or self._can_step()):
            return True
        self._watches = {}
        return False

    def only_watch(self) -> _core.Watch | None:
        return next(iter(self._watches.values())) if len(self._watches) == 1 else None

    def check(self, actions: Any, slots: list[int]) -> Any:
        """Raise what a step would, or return the actions that `step_checked` and `send` take."""
        if self._stages:
            actions = self._stages.act(actions, np.array(slots, np.int64))
        if not self.pool.check_step(actions, slots):
            actions = action_checks.to_array(actions, self._action_spaces, slots)
            self.pool.check_step(actions, slots)
        return actions

    def step(self, actions: Any) -> Step:
        """Step every slot."""
        if self._stages:
            actions = self._stages.act(actions, self._all)
        result = self.pool.step(actions) or self.pool.step(
            action_checks.to_array(actions, self._action_spaces, self._all.tolist())
        )
        assert result is not None
        if self._finish_batch:
            self._finish_batch(result, self._bases)
        return self._stages.after_step(result, self._all) if self._stages else result

    def step_checked(self, actions: Any, slots: list[int]) -> Step:
        result, rows = self._named(self.pool.step_subset(actions, slots))
        return self._stages.after_step(result, rows) if self._stages else result

    def take(self, everything: bool) -> tuple[list[int], Step]:
        """After `pool.send` and `pool.wait`: the slots that are done, and their results."""
        if everything and not (ready := self.pool.take_ready()):
            raise RuntimeError("no env of this pool has a result waiting")
        result, rows = self._named(self.pool.rows(ready) if everything else self.pool.recv())
        return rows.tolist(), self._stages.after_step(result, rows) if self._stages else result

    def reset(self, chosen: Mask, slots: list[int]) -> Step:
        """Reset those of `slots` that are `chosen`, with no seed and no options."""
        result, rows = self._named(self.pool.reset_subset(chosen.tolist(), slots))
        return self._stages.after_reset(result, rows, chosen) if self._stages else result

    def _named(self, result: Any) -> tuple[Step, Ids]:
        """Take the slots' numbers out of a native result, and let their bases complete it."""
        rows = infos.pop_env_ids(result[4]).astype(np.int64)
        if self._finish_batch:
            self._finish_batch(result, [self._bases[slot] for slot in rows.tolist()])
        return result, rows
