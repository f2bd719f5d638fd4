"""Remembers each env's last observation, on which its episode ends if its worker dies."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from paceline._vector.backend import Step
from paceline._vector.spaces import Space
from paceline.spaces import unbatch


class LastObservations:
    def __init__(self, space: Space):
        self._space = space
        self._last: dict[int, Any] = {}
        #: The envs that have been replaced, and have not reported it yet.
        self._replaced: set[int] = set()

    def replace(self, envs: Sequence[int]) -> dict[int, Any]:
        """Returns the observations that the envs' replacements are to be given."""
        self._replaced.update(envs)
        return {env: self._last[env] for env in envs if env in self._last}

    def note(self, result: Step, named: bool) -> dict[int, Any]:
        """Returns, as `replace` does, those from a worker that has since been replaced."""
        ids = result[4]["env_id"] if named else np.arange(len(result[1]))
        # The caller may write into the batch.
        rows = unbatch(self._space, copy.deepcopy(result[0]))
        self._last.update(zip(ids.tolist(), rows, strict=True))
        if "restarted" in result[4]:
            self._replaced.difference_update(ids[result[4]["_restarted"]].tolist())
        return {env: self._last[env] for env in self._replaced.intersection(ids.tolist())}
