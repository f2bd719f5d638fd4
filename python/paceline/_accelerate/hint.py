"""Tells the user of a Python pool when `vectorize` would run its Atari envs natively."""

import logging
from typing import Any

from paceline._backends.python.vector_envs import OBSERVERS
from paceline._vector.env import VectorEnv

_LOGGER = logging.getLogger("paceline")


def install() -> None:
    OBSERVERS.append(_suggest_vectorize)


def _suggest_vectorize(envs: VectorEnv, kinds: list[str]) -> None:
    # The last env is looked at, since the first is the one that records video.
    may_be_atari = "game=" in kinds[-1] or "AtariEnv" in kinds[-1]
    if may_be_atari and VectorEnv.apply(envs, _is_known, [len(kinds) - 1])[0]:
        _LOGGER.warning(
            "These Atari envs run in Python. paceline.vectorize(env_fns) would run them natively, "
            "with the same data, many times faster."
        )


def _is_known(env: Any) -> bool:
    from paceline._accelerate import code, known
    from paceline._accelerate.chain import NotKnownError

    try:
        known.recognise(env, code.Recogniser())
    except NotKnownError:
        return False
    return True
