"""Handing over a `make_vec` pool whose envs native code could not follow."""

import functools
import logging
from typing import Any

from paceline._backends.python import copying
from paceline._backends.python.factories import MixedFactories
from paceline._families.handed_over import HandedOver


class _NotFollowed(HandedOver):
    _python_envs: list[Any]
    _reason: str

    def steps_without_python(self) -> bool:
        raise RuntimeError(f"xla() needs native envs, and these are not: {self._reason}")

    def python_state(self) -> Any:
        return {"objects": copying.dumps_envs(self._python_envs)}


def hand_over(backend: Any, envs: list[Any], reason: str) -> None:
    """`envs` are in the states of the backend's envs."""
    factories = MixedFactories(functools.partial(envs.__getitem__, i) for i in range(len(envs)))
    _NotFollowed.replace(backend, factories)
    vars(backend).update(_python_envs=envs, _reason=reason)
    logging.getLogger("paceline").warning("This pool goes on with Python envs: %s.", reason)
