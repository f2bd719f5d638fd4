"""Random numbers for a batch of resets, in which each env's depend on its own seed alone.

A generator object per env would need a Python loop, so each number is instead a hash of the
episode's seed and a counter. The hash is SplitMix64's output function.
"""

import hashlib
import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Words = NDArray[np.uint64]
Shape = int | tuple[int, ...]

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
#: Seeds stay below this, so that they fit int64.
_SEED_LIMIT = 2**63


def _mix(words: Words) -> Words:
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _fit(seed: int) -> int:
    if seed < _SEED_LIMIT:
        return seed
    return int.from_bytes(hashlib.sha256(hex(seed).encode()).digest(), "little") % _SEED_LIMIT


class EpisodeSeeds:
    """Each env's sequence of seeds. The first is the one that the caller gave."""

    def __init__(self, num_envs: int):
        self.roots = np.random.default_rng(secrets.randbits(128)).integers(
            _SEED_LIMIT, size=num_envs, dtype=np.uint64
        )
        self.episodes = np.zeros(num_envs, np.uint64)

    def restart(self, seeds: Sequence[int | None], mask: NDArray[np.bool_]) -> None:
        given = {env: _fit(s) for env, s in enumerate(seeds) if s is not None and mask[env]}
        self.roots[list(given)], self.episodes[list(given)] = list(given.values()), 0

    def draw(self, ids: NDArray[np.int64]) -> Words:
        roots, episodes = self.roots[ids], self.episodes[ids]
        self.episodes[ids] += np.uint64(1)
        later = _mix(_mix(~roots) + episodes * _GOLDEN_GAMMA) >> np.uint64(1)
        return np.where(episodes == 0, roots, later)


class ResetRandom:
    """Draws with a row for each env that is being reset, as arrays of the simulator's kind."""

    def __init__(self, seeds: Words, convert: Callable[[Any, DTypeLike], Any]):
        #: Each row's seed for this episode, as numpy int64, for engines that take seeds.
        self.seeds = seeds.astype(np.int64)
        self._keys, self._drawn, self._convert = _mix(seeds)[:, None], 0, convert

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, shape: Shape = (), dtype: DTypeLike = np.float32
    ) -> Any:
        return self._convert(low + np.subtract(high, low) * self._unit(shape), dtype)

    def normal(
        self, mean: Any = 0.0, std: Any = 1.0, shape: Shape = (), dtype: DTypeLike = np.float32
    ) -> Any:
        radius = np.sqrt(-2 * np.log1p(-self._unit(shape)))
        return self._convert(mean + std * radius * np.cos(math.tau * self._unit(shape)), dtype)

    def integers(self, low: int, high: int, shape: Shape = ()) -> Any:
        """Integers from `low` up to, but not including, `high`."""
        if not 0 < high - low <= 2**53:
            raise ValueError(f"high must be from 1 to 2**53 above low, got {low} and {high}")
        return self._convert(low + (self._unit(shape) * (high - low)).astype(np.int64), np.int64)

    def _unit(self, shape: Shape) -> NDArray[np.float64]:
        sides = tuple(np.atleast_1d(shape).tolist())
        first, self._drawn = self._drawn + 1, self._drawn + math.prod(sides)
        counters = np.arange(first, self._drawn + 1, dtype=np.uint64)
        words = _mix(self._keys + counters * _GOLDEN_GAMMA)
        return ((words >> np.uint64(11)) * 2.0**-53).reshape(len(words), *sides)
