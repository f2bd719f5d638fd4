"""One env whose known layers take one native step, under whatever else wraps them."""

import dataclasses
import threading
from collections.abc import Callable, Hashable
from typing import Any

from paceline._accelerate import images, trap
from paceline._accelerate.base import Base, NotKnownError
from paceline._accelerate.chain import Chain
from paceline._accelerate.recognise import outermost_known, recognise
from paceline._accelerate.trap import layers_of

_LONGEST_WAIT = 1023
#: Held while state moves, because another thread may read an env and so bring its state back.
_MOVING = threading.RLock()


@dataclasses.dataclass
class Backoff:
    """When to try going native again. An env that is touched on every step is faster in Python."""

    delay: int = 0
    remaining: int = 0

    def is_due(self) -> bool:
        """Counts a step in Python."""
        self.remaining -= 1
        return self.remaining < 0

    def failed(self) -> None:
        self.delay = self.remaining = min(2 * self.delay + 1, _LONGEST_WAIT)

    def came_back(self, base: Base, native_steps: int) -> None:
        if native_steps < base.steps_to_pay_off:
            self.failed()
        else:
            self.delay = self.remaining = 0


def attach(env: Any) -> None:
    """Make `env` as native as it can be by itself, from its next step on."""
    entry = outermost_known(env)
    is_free = entry is not None and not trap.is_dict_held_elsewhere(entry)
    if is_free and not isinstance(trap.hook_of(entry), Cut):
        for layer in layers_of(entry)[1:]:
            if trap.hook_of(layer) is not None:
                trap.set_hook(layer, None)
        # An env that can never step alone is spared the cost of a hook.
        alone = recognise(entry, alone=True).chain
        if recognise(entry).chain is None or (alone is not None and not alone.base.steps_itself):
            trap.set_hook(entry, Cut(entry))
    for layer in layers_of(env):
        if layer is entry:
            break
        images.speed_up(layer)


class Cut:
    """The hook of `entry`, the outermost of an env's known layers.

    While the env is native, this is also the hook of `_top`, the outermost layer that is. That may
    be further in, since a layer's settings can keep it in Python.
    """

    def __init__(self, entry: Any):
        self._entry, self._backoff = entry, Backoff()
        self._top: Any = None
        self._settings: Hashable = None
        self._step: Callable[[Any], Any]
        #: The native steps since the state was pushed.
        self._steps = 0

    def step(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if self._top is None and self._backoff.is_due():
            with _MOVING:
                self._go_native()
        if layer is self._top and len(args) == 1 and not kwargs and self._is_followed():
            chain = self._chain
            base = chain.base
            result = self._step(args[0]) or self._step(base.plain_action(args[0]))
            if result is not None:
                self._steps += 1
                result = base.finish(result)
                if base.typed_reward is not None:
                    return result[0], base.typed_reward(result[1]), *result[2:]
                if chain.reward_type is float:
                    return result
                return result[0], chain.reward_type(result[1]), *result[2:]
        trap.wake(layer)
        return trap.own_method(layer, "step")(layer, *args, **kwargs)

    def reset(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        is_plain = not args and all(value is None for value in kwargs.values())
        if layer is self._top and is_plain and kwargs.keys() <= {"seed", "options"}:
            with _MOVING:
                is_native = layer is self._top and self._is_followed()
                if is_native and (result := self._reset_natively()) is not None:
                    return result
        elif self._top is not None and self._may_reach_further:
            self._wake()
        trap.wake(layer)
        return trap.own_method(layer, "reset")(layer, *args, **kwargs)

    def _is_followed(self) -> bool:
        return self._watch.is_unchanged() and (self._can_step is None or self._can_step())

    def _reset_natively(self) -> Any:
        chain, slot = self._chain, self._slot
        borrows = chain.base.draws == "resets"
        if borrows and not chain.push_generator(slot):
            return None
        try:
            result = slot.reset()
        except ValueError:
            if chain.base.resets_need_python:
                return None
            raise
        if borrows:
            chain.pull_generator(slot)
        return chain.base.finish(result)

    def _go_native(self) -> None:
        chain, _, self._may_reach_further = recognise(self._entry, alone=True)
        try:
            if chain is None:
                raise NotKnownError
            if (settings := (chain.base.pool_key(), chain.base.settings())) != self._settings:
                self._slot = chain.base.config().build_slot()
                self._settings = settings
            chain.push(self._slot)
        except NotKnownError:
            self._backoff.failed()
            return
        self._chain: Chain = chain
        self._watch, self._can_step = chain.watch(), type(chain.base).can_step
        top = chain.fields[-1].layer
        trap.set_hook(top, self)
        self._top, self._steps, self._step = top, 0, self._slot.step
        chain.arm(self._slot, self._wake)

    def _wake(self) -> None:
        with _MOVING:
            # Another thread may be about to step, and must take the way through Python.
            self._step = lambda action: None
            chain, top = self._chain, self._top
            if top is None:
                return
            chain.pull(self._slot)
            chain.disarm()
            self._top = None
            if top is not self._entry:
                trap.set_hook(top, None)
            self._backoff.came_back(chain.base, self._steps)
