"""Putting gymnasium's env into a native env's state, by playing its episode again.

There is no other way, since Box2D's contacts and impulses cannot be set from Python.
"""

import struct
from typing import Any

import numpy as np

from paceline._accelerate.chain import generator_state

# The tags of `rust/box2d/src/history.rs`. A lower one is a discrete action.
_DTYPES: dict[int, np.dtype[Any]] = {253: np.dtype("<f4"), 254: np.dtype("<f8")}
_GENERATOR = 255
#: No episode has more fixtures.
_IDS = 256


def play(env: Any, history: bytes, start: int) -> Any:
    """Play `history` from an offset, which is 0 to begin with a reset. Returns the observation.

    This replaces the env's generator.
    """
    at, observation, width = start, None, sum(env.action_space.shape)
    while at < len(history):
        tag, at = history[at], at + 1
        if tag == _GENERATOR:
            state, increment, has_spare, spare = struct.unpack_from("<16s16sII", history, at)
            numbers = (int.from_bytes(number, "little") for number in (state, increment))
            env._np_random.bit_generator.state = generator_state(
                *numbers, spare if has_spare else None
            )  # type: ignore[call-arg]
            observation = env.reset()[0] if at == 1 else observation
            at += 40
        elif tag in _DTYPES:
            action = np.frombuffer(history, _DTYPES[tag], width, at)
            observation, at = env.step(action)[0], at + action.nbytes
        else:
            observation = env.step(tag)[0]
    return observation


def order_ids(world: Any, wanted: bytes | None = None) -> bytes:
    """The rank of each id that an empty world would give out next. Then it gives `wanted`, if any.

    Contacts are solved in the order of their fixtures' ids, which are taken from a stack of freed
    ones. Python cannot see an id, but one body that covers many lists its contacts in that order.
    """
    from Box2D import b2CircleShape, b2FixtureDef

    holder, circle = world.CreateStaticBody(), b2FixtureDef(shape=b2CircleShape(radius=1))
    fixtures = []
    for index in range(_IDS):
        circle.friction = index  # A label.
        fixtures.append(holder.CreateFixture(circle))
    circle.friction = 0
    cover = world.CreateDynamicBody(fixtures=circle)
    world.contactManager.FindNewContacts()
    ascending = [int(own.fixtureA.friction + own.fixtureB.friction) for own in world.contacts]
    ranks = bytes(np.argsort(ascending).tolist())
    world.DestroyBody(cover)
    for rank in reversed(wanted or ranks):
        holder.DestroyFixture(fixtures[ascending[rank]])
    world.DestroyBody(holder)
    return ranks
