"""A gymnasium env whose model and data the Rust side steps in place.

Those two are shared memory. The rest (settings, generator, step count) is copied to the env before
Python code sees it, and back afterwards.
"""

import operator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from paceline._backends.native.family import NotNativeError
from paceline._families.mujoco import rules
from paceline._families.mujoco.config import RENDER_MODES, MujocoConfig
from paceline._families.mujoco.tasks import decode, encode

#: Values for the Rust env's `set`, by name.
Updates = dict[str, list[float]]


class LiveEnv:
    def __init__(self, env: gymnasium.Env[Any, Any], config: MujocoConfig, blank: bool):
        """A `blank` env takes the Rust env's model and data. Any other gives its own."""
        self.env, self.config, self._blank = env, config, blank
        self.base: Any = env.unwrapped
        self.layers: list[Any] = [env]
        while self.layers[-1] is not self.base:
            self.layers.append(self.layers[-1].env)
        inside_out = self.layers[::-1]
        self._limit = next((layer for layer in inside_out if isinstance(layer, TimeLimit)), None)
        self._rule_names = rules.rule_names(type(self.base))
        #: The model and data that the Rust env uses. This reference keeps them allocated.
        self.objects: tuple[Any, ...] = ()
        #: What the Rust env was last known to hold.
        self._known: Updates = {**config.settings, "elapsed_steps": [0.0]}
        self._fields, self._class = [vars(layer) for layer in self.layers], type(self.base)
        #: The settings that can change in place.
        self._mutable: list[Any] = []
        # The env as it was when the Rust env last agreed with it.
        self._seen_fields: list[dict[str, Any]] = []
        self._seen_contents: list[Any] = []
        self._seen_generator: Any = None

    def updates(self) -> Updates:
        """What Python code has changed. A change that the Rust env cannot follow is refused."""
        base, config = self.base, self.config
        replaced = self._rule_names & vars(base).keys()
        replaced |= {n for layer in self.layers for n in ("step", "reset") if n in vars(layer)}
        if replaced or type(base) is not self._class:
            raise NotNativeError(f"it cannot run another {min(replaced, default='class')}")
        if config.task.observed(base) != config.observed:
            raise NotNativeError("it cannot change the parts of its observation")
        if base.render_mode not in RENDER_MODES:
            raise NotNativeError(f"render_mode={base.render_mode!r} draws on every step")

        updates = {}
        if [*map(id, self.objects)] != [id(base.model), id(base.data)]:
            config.blueprint.check_fits(base.model, base.data)
            addresses = [*_words(base.model._address), *_words(base.data._address)]
            updates["objects"] = [float(self._blank), *addresses]
        attributes = config.setting_attributes.items()
        now = {
            setting: encode(setting, getattr(base, name), base.model)
            for setting, name in attributes
        }
        if self._limit is not None:
            now["max_episode_steps"] = encode(
                "max_episode_steps", self._limit._max_episode_steps, base.model
            )
            now["elapsed_steps"] = encode(
                "elapsed_steps", self._limit._elapsed_steps or 0, base.model
            )
        if base._np_random is not None:
            now["np_random"] = _encode_generator(base._np_random)
        return updates | {name: row for name, row in now.items() if row != self._known.get(name)}

    def note_sent(self, updates: Updates) -> None:
        self._known |= updates
        if "objects" in updates:
            self.objects, self._blank = (self.base.model, self.base.data), False
        values = (getattr(self.base, name) for name in self.config.setting_attributes.values())
        self._mutable = [value for value in values if isinstance(value, (list, np.ndarray))]
        self._seen_fields = [dict(fields) for fields in self._fields]
        self._seen_contents, self._seen_generator = self._contents(), self._generator()

    def has_other_values(self) -> bool:
        """A test that is quick enough for every step, since code may have kept hold of the env."""
        try:
            return self._fields != self._seen_fields or self._contents() != self._seen_contents
        except Exception:  # An attribute has been replaced by one, like an array, that has no `!=`.
            return True

    def may_have_changed(self) -> bool:
        """Also notices a draw from the generator, and an equal value of another type."""
        if self.has_other_values() or self._generator() != self._seen_generator:
            return True
        pairs = zip(self._fields, self._seen_fields, strict=True)
        same = all(all(map(operator.is_, now.values(), seen.values())) for now, seen in pairs)
        return not same or type(self.base) is not self._class

    def _contents(self) -> list[Any]:
        return [v.copy() if isinstance(v, list) else v.tobytes() for v in self._mutable]

    def _generator(self) -> Any:
        bits = getattr(self.base._np_random, "bit_generator", None)
        return type(bits) is np.random.PCG64 and bits.state

    def take_progress(self, progress: list[float], seed: int | None) -> None:
        """Copy in the Rust env's "progress". `seed` is the last that the env was reset with."""
        base = self.base
        words, spare, steps, place = progress[:8], progress[8], progress[9], progress[10:]
        if base._np_random is None:
            base.np_random = np.random.default_rng(0)
        if seed is not None:
            base._np_random_seed = seed
        base._np_random.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": _join(words[:4]), "inc": _join(words[4:])},
            "has_uint32": int(spare >= 0),
            "uinteger": int(max(spare, 0)),
        }
        if self._limit is not None:
            vars(self._limit)["_elapsed_steps"] = int(steps)
        for layer in self.layers:
            if isinstance(layer, OrderEnforcing):
                layer._has_reset = True
            elif isinstance(layer, PassiveEnvChecker):  # It would miss the reset's data.
                vars(layer).update(checked_reset=True, checked_step=True, checked_data_reuse=True)
        if self.config.task.robot == "Reacher":
            base.goal = np.array(place)
        elif self.config.task.robot == "Pusher":
            base.cylinder_pos, base.goal_pos = np.array(place), np.array([0, 0])
        self.note_sent({"np_random": progress[:9], "elapsed_steps": [steps]})

    def take_settings(self, settings: Updates) -> None:
        """Copy in the Rust env's settings, which a snapshot may have changed."""
        for setting, name in self.config.setting_attributes.items():
            if settings[setting] != self._known[setting]:
                setattr(self.base, name, decode(setting, settings[setting]))
                self._known[setting] = settings[setting]


def _encode_generator(generator: Any) -> list[float]:
    if type(generator) is not np.random.Generator or (
        type(generator.bit_generator) is not np.random.PCG64
    ):
        raise NotNativeError(f"its np_random has to be a Generator of PCG64, not {generator!r}")
    state = generator.bit_generator.state
    spare = state["uinteger"] if state["has_uint32"] else -1
    return [*_words(state["state"]["state"]), *_words(state["state"]["inc"]), float(spare)]


def _words(number: int) -> list[float]:
    """Attributes travel as floats, so a wide integer is cut into 32-bit words, lowest first."""
    return [float(number >> shift & 0xFFFFFFFF) for shift in range(0, 128, 32)]


def _join(words: list[float]) -> int:
    return sum(int(word) << 32 * index for index, word in enumerate(words))
