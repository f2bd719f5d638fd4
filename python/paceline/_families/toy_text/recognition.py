"""Gymnasium's toy text envs as base envs."""

import functools
import json
import pickle
import sys
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from paceline import _core
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError, is_integer
from paceline._families.from_gymnasium import GymnasiumConfig

_PACKAGE = "gymnasium.envs.toy_text"
FROZEN_LAKE, TAXI = f"{_PACKAGE}.frozen_lake:FrozenLakeEnv", f"{_PACKAGE}.taxi:TaxiEnv"
_SUITS, _FACES = "CDHS", "JQK"


class _ToyBase(Base):
    draws = "steps"
    steps_alone = True
    engine: str

    def _read(self, actions: int, **engine_config: Any) -> None:
        self.fields.check("render_mode", lambda mode: mode != "human")
        self.fields.check_actions(lambda space: space == Discrete(actions))
        parts = getattr(self.observations, "spaces", [self.observations])
        if not all(type(part) is Discrete and part.dtype == np.int64 for part in parts):
            raise NotKnownError(f"has another observation space than its own, {self.observations}")
        self._engine_config = engine_config

    def config(self) -> GymnasiumConfig:
        return GymnasiumConfig(
            engine=self.engine,
            engine_config={**self._engine_config, "max_steps": self.max_steps},
            observation_space=self.observations,
            action_space=self.env.action_space,
            state_bytes=256,
        )


class TableBase(_ToyBase):
    """The native env is a copy of this instance's own table, so it follows any edit of that."""

    engine = "table"
    steps_to_pay_off = 500

    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        # These can be changed in place, so reading one has to be trapped too.
        names = ["P", "initial_state_distrib", *(["desc", "locs"] if name == TAXI else [])]
        fields.add_state(*names, "s", "lastaction")
        given = {name: fields.take(name) for name in names}
        if name == TAXI:
            fields.add_state("fickle_step", "taxi_orientation")
            is_fickle = "fickle_passenger" in fields.values and fields.flag("fickle_passenger")
            is_settable = "fickle_probability" in fields.values  # From gymnasium 1.3 on.
            chance = fields.number("fickle_probability") if is_settable else 0.3
            given["fickleness"] = chance if is_fickle else None
        try:
            self._pickled = pickle.dumps(given)
            table, self._reward_types = _table(self.env.__class__, name, self._pickled)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise NotKnownError(f"has a table that is not plain numbers ({error})") from None
        self._read(len(table["outcomes"][0]), **table)
        self._resets = 0

    def settings(self) -> Hashable:
        return self._engine_config["kind"], self._pickled, self.max_steps

    def pool_key(self) -> Hashable:
        return self.name, int(self.env.action_space.n)

    def push(self, slot: _core.NativeSlot) -> None:
        own, table = self.fields.values, self._engine_config["outcomes"]
        state, action = own.get("s", -1), own.get("lastaction")
        action = -1 if action is None else action
        if not (is_integer(state, 0, len(table) - 1) and is_integer(action, -1, len(table[0]) - 1)):
            raise NotNowError(f"has s={state!r:.30} and lastaction={action!r:.30}")
        if _references(own["P"]) != _references({0: {0: []}}):
            raise NotNowError("has a part of P that the program holds")
        super().push(slot)
        slot.set("state", [float(state), float(action), float(own.get("fickle_step", 0)), 0.0])

    def pull(self, slot: _core.NativeSlot) -> None:
        super().pull(slot)
        own = self.fields.values
        state, action, fickle, resets = map(int, slot.get("state"))
        own.update(s=state, lastaction=None if action < 0 else action)
        if "fickle_step" in own:
            own["fickle_step"] = bool(fickle)
        if self.name == TAXI and resets != self._resets:
            own["taxi_orientation"], self._resets = 0, resets

    def typed_reward(self, reward: float) -> Any:
        return self._reward_types[reward](reward)

    def finish(self, result: Any) -> Any:
        return int(result[0]), *result[1:]


def _references(table: dict[Any, dict[Any, Any]]) -> set[int]:
    """How many references there are to the rows of a table, and to their lists."""
    parts = [*table.values(), *(own for row in table.values() for own in row.values())]
    return set(map(sys.getrefcount, parts))


@functools.lru_cache(64)
def _table(kind: type, name: str, pickled: bytes) -> tuple[dict[str, Any], dict[float, type]]:
    """The native env's config, and the type that each reward has in Python."""
    env: Any = object.__new__(kind)
    vars(env).update(pickle.loads(pickled))
    starts, actions = np.asarray(env.initial_state_distrib), range(len(env.P[0]))
    states, reward_types = range(len(starts)), dict[float, type]()

    def outcome(state: int, probability: Any, after: Any, reward: Any, ended: Any) -> list[Any]:
        if type(probability) not in (int, float) or not is_integer(after, 0, len(states) - 1):
            raise ValueError(f"{probability!r} of {after!r}")
        # An episode that has ended has outcomes of an int 0, whatever the other rewards are.
        is_over = ended and after == state and reward in reward_types
        if reward_types.setdefault(float(reward), type(reward)) is not type(reward) and not is_over:
            raise ValueError(f"a reward of {reward} in two types")
        return [probability, int(after), float(reward), bool(ended)]

    outcomes = [[[outcome(s, *own) for own in env.P[s][a]] for a in actions] for s in states]
    if starts.dtype != np.float64 or not actions or not all(map(all, outcomes)):
        raise ValueError("a part is missing")
    table = {"starts": starts.tolist(), "outcomes": outcomes, "taxi": None}
    if name == TAXI:
        if (len(states), len(env.locs)) != (500, 4):
            raise ValueError("another size")
        masks = [env.action_mask(state).tolist() for state in states]
        table["taxi"] = {"action_masks": masks, "fickleness": env.fickleness}
    digest = zlib.crc32(json.dumps(table, allow_nan=False).encode())
    label = name.partition(":")[2].removesuffix("Env")
    return {"kind": f"{label} with the table {digest:08x}", **table}, reward_types


class BlackjackBase(_ToyBase):
    engine = "blackjack"

    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        # A digest is kept until a name is bound anew, so it misses a change in place.
        if self.env.__class__.step.__globals__["deck"] != [*range(1, 10), 10, 10, 10, 10]:
            raise NotKnownError("has another deck")
        self._read(2, natural=fields.flag("natural"), sab=fields.flag("sab"))
        fields.add_state("dealer", "player", "dealer_top_card_suit", "dealer_top_card_value_str")

    def settings(self) -> Hashable:
        return *self._engine_config.values(), self.max_steps

    def push(self, slot: _core.NativeSlot) -> None:
        own = self.fields.values
        dealer, player = own.get("dealer"), own.get("player")
        for hand in (dealer, player):
            if not (type(hand) is list and hand and all(is_integer(card, 1, 10) for card in hand)):
                raise NotNowError(f"has the hand {hand!r:.60}")
        super().push(slot)
        suit = _SUITS.find(str(own.get("dealer_top_card_suit")))
        face = _FACES.find(str(own.get("dealer_top_card_value_str")))
        slot.set("state", bytes([max(suit, 0), max(face, 0), *own["dealer"], 0, *own["player"]]))

    def pull(self, slot: _core.NativeSlot) -> None:
        super().pull(slot)
        suit, face, *cards = slot.get("state").tolist()
        top_card = {1: "A", 10: np.str_(_FACES[face])}.get(cards[0], str(cards[0]))
        self.fields.values.update(
            dealer=cards[: cards.index(0)],
            player=cards[cards.index(0) + 1 :],
            dealer_top_card_suit=np.str_(_SUITS[suit]),
            dealer_top_card_value_str=top_card,
        )

    def finish(self, result: Any) -> Any:
        return tuple(result[0].tolist()), *result[1:]


BASES: dict[str, type[Base]] = {
    f"{_PACKAGE}.blackjack:BlackjackEnv": BlackjackBase,
    f"{_PACKAGE}.cliffwalking:CliffWalkingEnv": TableBase,
    FROZEN_LAKE: TableBase,
    TAXI: TableBase,
}
