"""Putting our emulator under ale-py's envs."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from paceline._accelerate import trap
from paceline._accelerate.base import Fields, NotKnownError, NotNowError
from paceline._families.atari.ale_interface import ALEInterface
from paceline._families.atari.ale_stand_in import PLAYED, stand_in_class
from paceline._imports import when_imported


@contextlib.contextmanager
def in_place() -> Iterator[None]:
    """An env that is made in this context is born on our emulator, so no state has to be moved."""
    with contextlib.ExitStack() as stack:

        def replace(module: Any) -> None:
            ours = stand_in_class(sys.modules["ale_py"])
            if (
                ours
                and getattr(module, "ALEInterface", None) is ours._original
                and _is_unpatched(ours._original)
            ):
                stack.callback(setattr, module, "ALEInterface", ours._original)
                module.ALEInterface = ours

        # The env of ale-py 0.7 has a name of its own for the class.
        for name in ("ale_py", "gym.envs.atari.environment"):
            stack.callback(when_imported(name, replace))
        yield


def take_over(fields: Fields) -> None:
    """Make sure that our emulator plays an env's game, or raise `NotKnownError`."""
    if not isinstance(fields.take("ale"), ALEInterface):
        ale_py = sys.modules["ale_py"]
        kind = stand_in_class(ale_py)
        if kind is None:
            raise NotKnownError(f"is of ale-py {ale_py.__version__}, which we have not compared")
        if type(fields.values["ale"]) is not kind._original or not _is_unpatched(kind._original):
            raise NotKnownError("has a replaced or patched ALEInterface")
        if trap.is_held_elsewhere(fields.layer, "ale"):
            raise NotNowError("has an ALEInterface of ale-py's that the program holds")
        fields.values["ale"] = kind._around(fields.values["ale"], _first_settings(fields))
    if why := getattr(fields.values["ale"], "_why_not", None):
        raise (NotNowError if why == PLAYED else NotKnownError)(f"stays on ale-py: {why}")


def _first_settings(fields: Fields) -> dict[str, Any]:
    """The settings with which the env's constructor loaded its ROM."""
    own = fields.values
    given = inspect.signature(fields.layer.__class__).bind_partial(
        *own.get("_ezpickle_args", ()), **own.get("_ezpickle_kwargs", {})
    )
    given.apply_defaults()
    return {
        "repeat_action_probability": given.arguments.get("repeat_action_probability"),
        "max_num_frames_per_episode": given.arguments.get("max_num_frames_per_episode") or 0,
    }


def _is_unpatched(kind: Any) -> bool:
    methods = [value for name, value in vars(kind).items() if not name.startswith("__")]
    homes = {type(getattr(method, "__func__", method)).__module__ for method in methods}
    return homes <= {"nanobind", "builtins"} and not any(map(inspect.isfunction, methods))
