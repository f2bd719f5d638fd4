"""Putting our emulator under ale-py's envs."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from paceline._accelerate import trap
from paceline._accelerate.base import Fields, NotKnownError, NotNowError
from paceline._families.atari.ale_interface import ALEInterface
from paceline._families.atari.ale_stand_in import stand_in_class
from paceline._imports import when_imported

_SETTINGS = {
    "Int": ("random_seed", "max_num_frames_per_episode"),
    "Float": ("repeat_action_probability",),
}


@contextlib.contextmanager
def in_place() -> Iterator[None]:
    """An env that is made in this context is born on our emulator, so no state has to be moved."""
    with contextlib.ExitStack() as stack:

        def replace(ale_py: Any) -> None:
            ours = stand_in_class(ale_py)
            if ours is not None and _is_unpatched(ale_py.ALEInterface):
                stack.callback(setattr, ale_py, "ALEInterface", ale_py.ALEInterface)
                ale_py.ALEInterface = ours

        stack.callback(when_imported("ale_py", replace))
        yield


def take_over(fields: Fields) -> None:
    """Make sure that an env's `ale` is ours, or raise `NotKnownError`."""
    if isinstance(fields.take("ale"), ALEInterface):
        return
    ale_py = sys.modules["ale_py"]
    kind = stand_in_class(ale_py)
    if kind is None:
        raise NotKnownError(f"is of ale-py {ale_py.__version__}, whose games we have not compared")
    if not _is_unpatched(type(fields.values["ale"])):
        raise NotKnownError("has a replaced or patched ALEInterface")
    if trap.is_held_elsewhere(fields.layer, "ale"):
        raise NotNowError("has an ALEInterface of ale-py's that the program holds")
    theirs, ours = fields.values["ale"], kind()
    for suffix, names in _SETTINGS.items():
        for name in names:
            getattr(ours, f"set{suffix}")(name, getattr(theirs, f"get{suffix}")(name))
    ours.loadROM(theirs.getString("rom_file"))
    state = theirs.cloneState()
    ours.setMode(state.getCurrentMode())
    ours.setDifficulty(state.getDifficulty())
    was_seeded = "_np_random_seed" in fields.values
    if was_seeded or ours.getFrameNumber() != theirs.getFrameNumber():
        raise NotNowError("has been played on ale-py's own emulator")
    fields.values["ale"] = ours


def _is_unpatched(kind: Any) -> bool:
    methods = [value for name, value in vars(kind).items() if not name.startswith("__")]
    homes = {type(getattr(method, "__func__", method)).__module__ for method in methods}
    return homes <= {"nanobind", "builtins"} and not any(map(inspect.isfunction, methods))
