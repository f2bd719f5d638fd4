"""Gymnasium's toy text envs: Taxi, FrozenLake, CliffWalking and Blackjack."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

from gymnasium.envs.registration import EnvSpec

from paceline._families.from_gymnasium import GymnasiumFamily
from paceline._families.toy_text.recognition import BASES, FROZEN_LAKE
from paceline._vector import arguments


class ToyText(GymnasiumFamily):
    def keywords_of_each(
        self, spec: EnvSpec, kwargs: dict[str, Any], count: int
    ) -> Sequence[dict[str, Any]]:
        given = {**spec.kwargs, **kwargs}
        is_random = given.get("desc") is None and given.get("map_name", "4x4") is None
        if spec.entry_point != FROZEN_LAKE or not is_random:
            return [kwargs]
        from gymnasium.envs.toy_text.frozen_lake import generate_random_map

        return [{**kwargs, "desc": generate_random_map()} for _ in range(count)]

    def make_env(self, create: Any, keywords: dict[str, Any]) -> Any:
        if "desc" in inspect.signature(create).parameters:
            _check_lake(keywords, sys.modules[create.__module__].MAPS)
        return create(**keywords)


def _check_lake(keywords: dict[str, Any], maps: dict[str, Any]) -> None:
    rows, rewards = keywords["desc"], keywords.get("reward_schedule", (1, 0, 0))
    if rows is None:
        arguments.choice("map_name", keywords["map_name"], [*maps, None])
    elif isinstance(rows, str) or len({len(row) for row in rows} - {0}) != 1:
        raise ValueError(f"desc must be a list of rows of one length, got {rows!r:.200}")
    if not hasattr(rewards, "__len__") or len(rewards) < 3:
        raise ValueError(f"reward_schedule must be three numbers, got {rewards!r}")
    for reward in rewards:
        arguments.real("each of reward_schedule", reward)


FAMILY = ToyText("toy_text", BASES)
