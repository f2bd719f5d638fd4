"""Gymnasium's space utilities, for a whole batch at a time.

Wherever a function takes a `space` and a batch, `space` is that of a single env.
"""

from gymnasium.vector.utils import batch_space

from paceline._versions import batch_differing_spaces
from paceline.spaces._batching import batch, unbatch, unbatch_space
from paceline.spaces._flat import flatten_batch, unflatten_batch

__all__ = [
    "batch",
    "batch_differing_spaces",
    "batch_space",
    "flatten_batch",
    "unbatch",
    "unbatch_space",
    "unflatten_batch",
]
