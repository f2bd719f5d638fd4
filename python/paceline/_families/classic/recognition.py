"""Gymnasium's classic control envs as base envs."""

import dataclasses
import functools
import types
from collections.abc import Hashable

import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline import _core
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.classic.config import make_config
from paceline._families.classic.systems import NAMED_VALUES, SYSTEMS
from paceline._vector.backend import Step
from paceline._versions import BEFORE_1_0, numpy_has_system_sines

#: The Rust env's attribute that has `state`, and then a number for `last_u` or for its precision.
WHOLE_STATE = "_whole_state"


@functools.cache
def _default_config(entry_point: str) -> NativeEnvConfig:
    return make_config(EnvSpec(SYSTEMS[entry_point].name, entry_point), {})


class ParametersBase(Base):
    """Its native env is that of `_config`, with other `_parameters`."""

    _config: NativeEnvConfig
    _parameters: dict[str, float]

    def settings(self) -> Hashable:
        return *self._parameters.values(), self.max_steps

    def config(self) -> NativeEnvConfig:
        own = {"max_steps": self.max_steps, "parameters": self._parameters}
        return dataclasses.replace(self._config, engine_config=self._config.engine_config | own)


class ClassicBase(ParametersBase):
    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        self._system, self._config = SYSTEMS[name].name, _default_config(name)
        if not numpy_has_system_sines():
            raise NotKnownError("uses a numpy whose sin and cos differ from the system's")
        usual = self._config.action_space
        fields.check_actions(lambda own: own.shape == usual.shape and (own.shape or own == usual))
        self.observations = self._config.observation_space
        self.reward_type = np.float64 if self._system == "Pendulum" else float
        self.shares_observations = self._system == "MountainCarContinuous"
        self.rounds_lists_otherwise = self._system == "MountainCarContinuous"
        self.steps_alone = not self.shares_observations
        self._parameters = {key: _parameter(fields, key) for key in SYSTEMS[name].parameters}
        if self._system == "Acrobot":
            if not _core.HAS_NUMPY_SINES or repr(self.env.AVAIL_TORQUE) != "[-1.0, 0.0, 1]":
                raise NotKnownError("has other sines than numpy's, or other torques than its own")
            fields.add_state("AVAIL_TORQUE")
            self.draws = "steps" if self._parameters["torque_noise_max"] > 0 else "resets"
        fields.check("render_mode", lambda mode: mode != "human")
        # A pool keeps the latest observation, which for one of the envs is its state.
        fields.add_state("state", other_holders=int(self.shares_observations))
        fields.add_state(*{"steps_beyond_terminated", "last_u"} & fields.values.keys())

    def push(self, slot: _core.NativeSlot) -> None:
        own = self.fields.values
        state = own.get("state")
        # MountainCar's step leaves a tuple. With float32 actions, that would round otherwise.
        if type(state) is tuple and not self.env.action_space.shape:
            state = np.array(state) if all(isinstance(x, (int, float)) for x in state) else None
        may_be_single = self.shares_observations or self._system == "Acrobot"
        dtypes = (np.float64, np.float32) if may_be_single else (np.float64,)
        shape = (4,) if self._system in ("CartPole", "Acrobot") else (2,)
        if type(state) is not np.ndarray or state.shape != shape or state.dtype not in dtypes:
            raise NotNowError(f"has state={state!r:.60}")
        if own.get("steps_beyond_terminated") is not None or not np.isfinite(state).all():
            raise NotNowError("has ended its episode")
        super().push(slot)
        extras = {
            "Pendulum": [np.nan if own.get("last_u") is None else own["last_u"]],
            "MountainCarContinuous": [state.dtype == np.float32],
        }
        slot.set(WHOLE_STATE, [*state.tolist(), *map(float, extras.get(self._system, ()))])
        self._pushed = slot.get(WHOLE_STATE).tobytes()

    def pull(self, slot: _core.NativeSlot) -> None:
        super().pull(slot)
        own, numbers = self.fields.values, slot.get(WHOLE_STATE)
        steps, _, terminated = slot.progress()
        if numbers.tobytes() == self._pushed and not terminated:
            return
        if self._system == "CartPole":
            state = tuple(numbers) if steps and BEFORE_1_0 else numbers.copy()
            own.update(state=state, steps_beyond_terminated=0 if terminated else None)
        elif self._system == "Acrobot":
            own["state"] = numbers.astype(np.float64 if steps else np.float32)
        elif self._system == "MountainCar":
            own["state"] = tuple(numbers) if steps else numbers.copy()
        elif self._system == "Pendulum":
            # The torque has the precision of the action.
            precision = np.float64 if slot.get("_had_doubles") else np.float32
            own["last_u"] = None if np.isnan(numbers[2]) else precision(numbers[2])
            own["state"] = numbers[:2].copy()
        else:
            own["state"] = numbers[:2].astype(np.float32 if numbers[2] else np.float64)

    def restore(self, pool: _core.NativePool, snapshot: bytes) -> Step:
        result = pool.restore([snapshot], [0])
        for name, before in self._parameters.items():
            if (value := pool.get(name)[0]) != before:
                names = NAMED_VALUES.get(name)
                self.fields.values[name] = names[int(value)] if names else value
        return result


def _parameter(fields: Fields, name: str) -> float:
    # Acrobot's are those of its class, and so a part of its digest, until they are assigned.
    if name not in fields.values and hasattr(fields.layer, name):
        fields.watched.add(name)
        fields = Fields(types.SimpleNamespace(**{name: getattr(fields.layer, name)}))
    if names := NAMED_VALUES.get(name):
        return float(names.index(fields.check(name, lambda v: type(v) is str and v in names)))
    return 0.0 if BEFORE_1_0 and name == "_sutton_barto_reward" else float(fields.number(name))
