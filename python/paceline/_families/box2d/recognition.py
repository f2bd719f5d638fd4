"""The two envs as base envs. Their state goes between their stand-in and a pool's native env."""

from collections.abc import Hashable
from typing import Any

from paceline import _core
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError
from paceline._families.box2d.stand_in import rounds_as_we_do, stand_in_of
from paceline._families.box2d.systems import LANDER, WALKER, System
from paceline._families.from_gymnasium import GymnasiumConfig


class _Box2DBase(Base):
    system: System
    steps_alone = steps_itself = True

    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        if not rounds_as_we_do():
            raise NotKnownError("runs on a build of Box2D that rounds otherwise than the usual")
        self._stand_in = stand_in_of(self.env)
        self._settings = self.system.read(fields)
        # The stand-in sees to what a program holds.
        fields.add_state(*self.system.bodies, *self.system.results, other_holders=float("inf"))

    def pool_key(self) -> Hashable:
        return self.name, self.env.action_space.shape

    def settings(self) -> Hashable:
        return *self._settings.values(), self.max_steps

    def config(self) -> GymnasiumConfig:
        return self.system.config(self.env, self._settings, self.max_steps)

    def push(self, slot: _core.NativeSlot) -> None:
        if not self._stand_in.is_native:
            raise NotNowError("has a Box2D world that the program has used since the last reset")
        super().push(slot)
        slot.set("state", self._stand_in.save())
        self._slot = slot

    def pull(self, slot: _core.NativeSlot) -> None:
        super().pull(slot)
        self._stand_in.load(self.env, self._settings, slot.get("state").tobytes())

    def typed_reward(self, reward: float) -> Any:
        return self.system.typed_reward(reward, self._slot)


class LanderBase(_Box2DBase):
    system, can_step, draws = LANDER, LANDER.has_usual_globals, "steps"


class WalkerBase(_Box2DBase):
    system, can_step = WALKER, WALKER.has_usual_globals
