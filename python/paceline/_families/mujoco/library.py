"""The C functions that the Rust side calls, found in the libraries that Python has loaded."""

import ctypes
import functools
import operator
import os
from typing import Any

import mujoco
import numpy as np

from paceline import _core
from paceline._backends.native.family import NotNativeError
from paceline._versions import numpy_has_system_sines

_FUNCTIONS = [
    "step",
    "forward",
    "resetData",
    "rnePostConstraint",
    "makeData",
    "copyData",
    "copyModel",
    "deleteData",
    "deleteModel",
]
#: The two ways in which MuJoCo's releases give a thread its own error and warning handlers.
_HANDLERS = [
    {"log": "_mjPRIVATE_setTlsLogHandler"},
    {"error": "_mjPRIVATE__set_tls_error_fn", "warning": "_mjPRIVATE__set_tls_warning_fn"},
]
_CALLBACKS = {
    name.removeprefix("get_"): getter
    for name, getter in vars(mujoco).items()
    if name.startswith("get_mjcb_")
}
#: Gets the functions that gymnasium's tasks call.
_called = operator.attrgetter("mj_step", "mj_forward", "mj_resetData", "mj_rnePostConstraint")
_UNPATCHED = _called(mujoco._functions)


def _address(library: ctypes.CDLL, name: str) -> int:
    try:
        return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    except AttributeError:
        raise NotNativeError(f"{os.path.basename(library._name)} does not export {name}") from None


def check_can_run(robot: str) -> None:
    """Refuse a robot that the installed libraries would give other data for."""
    single = getattr(mujoco, "MJTNUM_BYTES", 8) != 8
    if single or not mujoco.__version__.startswith(("2.3.", "3.", "4.")):
        raise NotNativeError(
            f"it needs MuJoCo 2.3 to 4 in double precision, not {mujoco.__version__}"
        )
    functions()
    if robot in ("InvertedDoublePendulum", "Reacher") and not numpy_has_system_sines():
        raise NotNativeError("this numpy's sin and cos round differently from the system's")


@functools.cache
def _library() -> ctypes.CDLL:
    # A lookup in an extension module goes on into the library that it is linked to, wherever the
    # package keeps that. Windows instead finds a loaded library by its name.
    return ctypes.CDLL("mujoco.dll" if os.name == "nt" else mujoco._functions.__file__)


@functools.cache
def functions() -> dict[str, Any]:
    library = _library()
    handlers = next((h for h in _HANDLERS if hasattr(library, min(h.values()))), _HANDLERS[0])
    return {
        **{name: _address(library, f"mj_{name}") for name in _FUNCTIONS},
        "clock": _address(library, "mjcb_time"),
        "handlers": {role: _address(library, name) for role, name in handlers.items()},
    }


@functools.cache
def standard_normal() -> int:
    return _address(ctypes.CDLL(np.random._generator.__file__), "random_standard_normal")


@functools.cache
def _callback_pointers() -> Any:
    """The stretch of the library's memory that holds its callbacks."""
    addresses = [_address(_library(), name) for name in _CALLBACKS]
    size = max(addresses) - min(addresses) + ctypes.sizeof(ctypes.c_void_p)
    return (ctypes.c_char * size).from_address(min(addresses))


@functools.lru_cache(1)
def _first_callback(pointers: bytes) -> str | None:
    return next((name for name, getter in _CALLBACKS.items() if getter() is not None), None)


def interference() -> str | None:
    """Why MuJoCo would now run Python code, which a pool's threads cannot. Every step asks."""
    if callback := _first_callback(_callback_pointers().raw):
        return f"MuJoCo's callback {callback} is set"
    return None if _called(mujoco) == _UNPATCHED else "a function of the mujoco package is patched"


def report_warnings() -> None:
    """Hand the warnings of the worker threads to MuJoCo's log, or to the user's handler."""
    for text in _core.take_mujoco_warnings():
        handler = mujoco.get_mju_user_warning()
        # Under ctypes, an exception of a Python handler would end the process.
        if handler is not None and not isinstance(handler, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            handler(text)
        else:
            _library().mju_warning(text.replace("%", "%%").encode())
