"""Gymnasium's LunarLander and BipedalWalker."""

from typing import Any

from paceline._families.box2d.recognition import LanderBase, WalkerBase
from paceline._families.box2d.systems import LANDER, WALKER
from paceline._families.from_gymnasium import GymnasiumFamily


class Box2D(GymnasiumFamily):
    def make_env(self, create: Any, keywords: dict[str, Any]) -> Any:
        if not -12 < keywords.get("gravity", -10) < 0:
            raise ValueError(f"gravity must be between -12 and 0, got {keywords['gravity']}")
        return create(**keywords)


FAMILY = Box2D("box2d", {LANDER.name: LanderBase, WALKER.name: WalkerBase})
