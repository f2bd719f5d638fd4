"""The settings of `ALEInterface`."""

import json
import numbers
from typing import Any

from paceline._families.atari import pipelines
from paceline._vector import arguments

_INT32 = -(2**31), 2**31 - 1

#: Each setting with its default, whose type is the setting's.
_OFFERED = {
    "random_seed": -1,
    "repeat_action_probability": 0.25,
    "max_num_frames_per_episode": 0,
    "truncate_on_loss_of_life": False,
}
#: These change `act` and the screens, which an env's own steps do not go through.
_WITHOUT_ENV = {
    "frame_skip": 1,
    "color_averaging": False,
    "reward_min": _INT32[0],
    "reward_max": _INT32[1],
}
#: These change nothing that `ALEInterface` returns.
_IGNORED = {
    "max_num_frames": 0,
    "restricted_action_set": False,
    "run_length_encoding": True,
    "send_rgb": False,
    "fragsize": 64,
    "volume": 100,
    "freq": 31400,
    "tiafreq": 31400,
    "clipvol": True,
    "rom_file": "",
}
#: These may only be set to their defaults.
_REFUSED = {
    "display_screen": False,
    "sound": False,
    "sound_obs": False,
    "record_screen_dir": "",
    "record_sound_filename": "",
    "system_random_seed": 4753849,
    "paddle_min": -1,
    "paddle_max": -1,
    "cpu": "low",
    "palette": "standard",
}
_DEFAULTS: dict[str, Any] = {**_OFFERED, **_WITHOUT_ENV, **_IGNORED, **_REFUSED}
SETTERS = {int: "setInt", float: "setFloat", bool: "setBool", str: "setString"}


def as_text(value: Any) -> Any:
    """Older versions of ale-py took bytes for strings, and programs still pass them."""
    return value.decode() if isinstance(value, bytes) else value


class Settings:
    def __init__(self, in_env: bool):
        self.values = dict(_DEFAULTS)
        self._in_env = in_env

    def get(self, key: Any, unknown: Any) -> Any:
        return self.values.get(as_text(key), unknown)

    def changed(self) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if value != _DEFAULTS[key]}

    def get_number(self, key: Any, unknown: Any) -> Any:
        value = self.get(key, unknown)
        return 0 if isinstance(value, str) else value

    def set(self, key: Any, value: Any, kind: type) -> None:
        key = as_text(key)
        if key not in _DEFAULTS:
            hint = arguments.suggestion(str(key), _DEFAULTS)
            raise RuntimeError(f"ALE has no setting {key!r}. {hint}")
        if type(_DEFAULTS[key]) is not kind:
            raise RuntimeError(f"{key} is set with {SETTERS[type(_DEFAULTS[key])]}")
        value = _checked(key, as_text(value), kind)
        if value != _DEFAULTS[key]:
            if key in _REFUSED:
                raise ValueError(
                    f"{key}={value!r} is not offered: paceline's emulator has no sound, display "
                    "or recorder, and one model of the console"
                )
            if key in _WITHOUT_ENV and self._in_env:
                raise ValueError(f"{key} is offered by ALEInterface(), but not by an env's `ale`")
        self.values[key] = value

    def for_engine(self) -> str:
        """The Rust engine's `LoadSettings`."""
        limit = self.values["max_num_frames_per_episode"]
        return json.dumps(
            {
                **{key: self.values[key] for key in (*_WITHOUT_ENV, "truncate_on_loss_of_life")},
                "frame_skip": max(1, self.values["frame_skip"]),
                "sticky": self.values["repeat_action_probability"],
                "max_frames": limit if limit > 0 else 2**64 - 1,
            }
        )


def _checked(key: str, value: Any, kind: type) -> Any:
    if kind is int:
        high = pipelines.MAX_FRAMES if key == "frame_skip" else _INT32[1]
        return arguments.integer(key, value, _INT32[0], high)
    if kind is float:
        return pipelines.as_ale_float(arguments.real(key, value))
    if kind is bool:
        return bool(value) if isinstance(value, numbers.Integral) else arguments.flag(key, value)
    if not isinstance(value, str):
        raise TypeError(f"{key} must be a string, got {value!r}")
    return value
