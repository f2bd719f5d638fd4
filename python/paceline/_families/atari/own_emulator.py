"""Putting our emulator under ale-py's envs."""

import contextlib
import functools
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

        def replace_in_gym(module: Any) -> None:
            """ale-py 0.7's env has imported the class by name."""
            ours = stand_in_class(sys.modules["ale_py"])
            if ours is not None and module.ALEInterface in (ours, ours._original):
                stack.callback(setattr, module, "ALEInterface", ours._original)
                module.ALEInterface = sys.modules["ale_py"].ALEInterface

        stack.callback(when_imported("ale_py", replace))
        stack.callback(when_imported("gym.envs.atari.environment", replace_in_gym))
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
    _set_variant(ours, state.getCurrentMode(), state.getDifficulty())
    was_seeded = "_np_random_seed" in fields.values
    if was_seeded or ours.getFrameNumber() != theirs.getFrameNumber() or _was_reset(theirs):
        raise NotNowError("has been played on ale-py's own emulator")
    fields.values["ale"] = ours


def _was_reset(theirs: Any) -> bool:
    """A reset leaves the frame number at 0, and before gymnasium 1.0 no trace in the env."""
    state = theirs.cloneState()
    variant = state.getCurrentMode(), state.getDifficulty()
    return not state.equals(_first_state(type(theirs), theirs.getString("rom_file"), *variant))


@functools.lru_cache(16)
def _first_state(kind: Any, rom: str, mode: int, difficulty: int) -> Any:
    ale = kind()
    ale.loadROM(rom)
    _set_variant(ale, mode, difficulty)
    return ale.cloneState()


def _set_variant(ale: Any, mode: int, difficulty: int) -> None:
    """Some games refuse the very difficulty that they are loaded with."""
    loaded = ale.cloneState()
    if loaded.getCurrentMode() != mode:
        ale.setMode(mode)
    if loaded.getDifficulty() != difficulty:
        ale.setDifficulty(difficulty)


def _is_unpatched(kind: Any) -> bool:
    methods = [value for name, value in vars(kind).items() if not name.startswith("__")]
    homes = {type(getattr(method, "__func__", method)).__module__ for method in methods}
    return homes <= {"nanobind", "builtins"} and not any(map(inspect.isfunction, methods))
