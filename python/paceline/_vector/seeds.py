"""Seeding a pool as Procgen's official package does: env `i` takes the `i`-th draw from a seed.

Envs are seeded one by one, in any process, so the pool's seed and the env's index travel in one
large integer. The Rust env recognises it by a mark, and makes the draw.
"""

from typing import Any

import numpy as np

from paceline._vector import arguments

_MARK = int.from_bytes(b"draw no.", "little")


def first_draw(seed: int) -> int:
    """The seed of env 0. That of env `i` is larger by `i`."""
    return seed << 96 | _MARK << 32


def drawn_seeds(seed: Any, num_envs: int) -> list[int | None]:
    """One seed for each env: draws from an integer, or the entries of a sequence."""
    first, *rest = arguments.seeds(seed, num_envs)
    if first is None or np.ndim(seed):
        return [first, *rest]
    # A plain seed means its own first draw, and it also seeds the pool's `np_random`.
    return [first, *(first_draw(first) + env for env in range(1, num_envs))]
