"""Tells the user when envs that run one after another are slow enough to gain from more cores."""

import logging
import statistics

from paceline import _core

#: The seconds of one env's step from which workers clearly pay.
_COSTLY = 1e-4
_STEPS = 20


class CostHint:
    """Is shown how long a pool's first steps took. `keyword` is the one that gives it workers."""

    def __init__(self, keyword: str, num_envs: int):
        self._keyword, self._num_envs = keyword, num_envs
        self._seconds: list[float] = []

    def observe(self, seconds: float) -> bool:
        """Returns whether it has seen enough."""
        self._seconds.append(seconds / self._num_envs)
        if len(self._seconds) < _STEPS:
            return False
        typical = statistics.median(self._seconds)
        if typical > _COSTLY and min(self._num_envs, _core.available_cores()) > 1:
            logging.getLogger("paceline").warning(
                "These Python envs take %.1f ms a step each, one after another. If they share "
                "nothing with your program, %s would spread them over the cores.",
                typical * 1e3,
                self._keyword,
            )
        return True
