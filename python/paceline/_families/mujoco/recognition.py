"""Gymnasium's MuJoCo envs as base envs. Native code steps their own model and data in place."""

import copy
import json
import math
import struct
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline import _core
from paceline._accelerate import code
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError, is_integer
from paceline._backends.native.family import NativeEnvConfig, families
from paceline._families.mujoco import blueprint, library, shared_settings
from paceline._families.mujoco.tasks import Task, decode, encode, find_task
from paceline._vector.backend import Step

#: The attribute in which a task notes where it has put its target or its object.
_PLACES = {"Reacher": "goal", "Pusher": "cylinder_pos"}
#: The env that is native in each `MjData`, by the data's id.
_stepped: "weakref.WeakValueDictionary[int, MujocoBase]" = weakref.WeakValueDictionary()


class Outputs(NamedTuple):
    """What a step of gymnasium's env returns."""

    shape: tuple[int, ...]
    info_types: dict[str, type]


_outputs: dict[Hashable, Outputs] = {}


def _can_step() -> bool:
    return shared_settings.are_unchanged() and library.interference() is None


def _report_warnings(*_: Any) -> None:
    library.report_warnings()


class MujocoBase(Base):
    steps_alone = True
    steps_to_pay_off = 8
    steps_in_place = True
    can_step = staticmethod(_can_step)
    finish_batch = staticmethod(_report_warnings)

    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        task = find_task(name)
        assert task is not None
        self.task: Task = task
        # These references keep the memory allocated that the native env points to.
        self.model = fields.check("model", lambda model: isinstance(model, mujoco.MjModel))
        self.data = fields.check("data", lambda data: isinstance(data, mujoco.MjData))
        fields.check("render_mode", lambda mode: mode != "human")
        self.attributes = task.attributes(fields.values)
        fields.watched.update(self.attributes.values(), task.switches().values())
        if task.robot in _PLACES:
            fields.add_state(_PLACES[task.robot], "goal_pos", other_holders=math.inf)
        self._place = [0.0, 0.0]
        self._shared = shared_settings.split_off(fields, self.attributes.values())
        self.reward_type = np.float64
        if task.robot == "InvertedPendulum":
            self.reward_type = int if task.version == 5 else float
        try:
            library.check_can_run(task.robot)
            self._observed = task.observed(fields.values)
            self._bodies = tuple(self.model.body(name).id for name in task.bodies)
            self._arrays = blueprint.array_fields(self.model, self.data)
            values = {setting: fields.values[name] for setting, name in self.attributes.items()}
            self._types = tuple(map(type, values.values()))
            values |= task.constants
            self.numbers = {s: encode(s, value, self.model) for s, value in values.items()}
        except (KeyError, ValueError) as error:
            raise NotKnownError(f"cannot run natively: {error}") from None

    def pool_key(self) -> Hashable:
        return self.name, self.observations.shape, self.model.nu, self.model.ntendon

    def settings(self) -> Hashable:
        return *self._observed.values(), self._bodies, self._arrays, self.observations.shape

    def config(self) -> NativeEnvConfig:
        return NativeEnvConfig(
            engine="mujoco",
            engine_config=self.engine_config(
                self.task.id, blueprint.borrowing_config(self._arrays)
            ),
            observation_space=self.observations,
            action_space=self.env.action_space,
            state_bytes=0,
        )

    def engine_config(self, kind: str, layout: dict[str, Any]) -> dict[str, Any]:
        """The Rust side's `Config`."""
        task, outputs = self.task, self.outputs()
        settings = {**self.numbers, "max_episode_steps": [float(self.max_steps or math.inf)]}
        return {
            "kind": kind,
            "task": {
                "robot": task.robot,
                "v5": task.version == 5,
                "bodies": self._bodies,
                "standard_normal": library.standard_normal(),
                **self._observed,
            },
            "blueprint": layout,
            "observation_len": outputs.shape[0],
            # JSON has no infinities, so the numbers go as their bits.
            "settings": {s: np.array(row).view(np.uint64).tolist() for s, row in settings.items()},
            "infos": list(outputs.info_types),
            "pool_infos": list(outputs.info_types),
        }

    def outputs(self) -> Outputs:
        """Raises a `NotKnownError` if the model does not suit the task."""
        key = self.name, self.settings(), tuple(self.attributes), self._types
        outputs = _outputs.get(key) or self._run_without_physics()
        if code.identify(self.env.__class__).name:  # A patched class may still load a snapshot.
            _outputs[key] = outputs
        if outputs.shape != self.observations.shape:
            raise NotKnownError("has observations that do not fit its observation space")
        if not self.model.nu or self.env.action_space.shape != (self.model.nu,):
            raise NotKnownError("has actuators that do not fit its action space")
        return outputs

    def _run_without_physics(self) -> Outputs:
        twin: Any = object.__new__(self.env.__class__)
        vars(twin).update({k: v for k, v in self.fields.values.items() if not callable(v)})
        twin._np_random = None
        twin.init_qpos = copy.copy(twin.init_qpos)  # Pusher writes to it.
        twin.do_simulation = twin.set_state = lambda *arguments: None
        try:
            twin.reset_model()
            observation, *_, info = twin.step(np.zeros(self.model.nu))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise NotKnownError(f"has a model that does not suit the task: {error}") from None
        return Outputs(observation.shape, {k: type(v) for k, v in info.items()})

    def push(self, slot: _core.NativeSlot) -> None:
        self.check_can_step()
        super().push(slot)
        self.lend(slot, slot.progress()[0])
        slot.set("observe", True)

    def check_can_step(self) -> None:
        if reason := library.interference():
            raise NotNowError(f"cannot run natively while {reason}")
        if self.model.nplugin:
            raise NotKnownError("has a model with plugins")
        other = _stepped.get(id(self.data))
        if other is not None and other.env is not self.env:
            raise NotKnownError("shares its data with another env")
        self._info_types = self.outputs().info_types

    def elapsed_steps(self) -> int | None:
        """What the time limits have counted, if there are any and they have begun."""
        first, *others = [limit.values["_elapsed_steps"] for limit in self._limits] or [None]
        if others or not (first is None or is_integer(first, 0, 2**61)):
            raise NotKnownError("has time limits that native code cannot count")
        return None if first is None else int(first)

    def lend(self, slot: _core.NativeSlot, steps: int) -> None:
        """Have the native env go on in these objects, with these settings."""
        slot.set("step_in", self._addresses())
        for setting, numbers in self.numbers.items():
            slot.set(setting, numbers)
        slot.set("max_episode_steps", float(self.max_steps or math.inf))
        slot.set("elapsed_steps", steps)
        place = self.fields.values.get(_PLACES.get(self.task.robot, ""))
        if isinstance(place, np.ndarray) and place.shape == (2,):
            self._place = place.tolist()
        slot.set("place", self._place)

    def armed(self, slot: _core.NativeSlot, wake: Callable[[], None]) -> None:
        _stepped[id(self.data)] = self
        shared_settings.watch(self, self._shared, wake)

    def pull(self, slot: _core.NativeSlot) -> None:
        for limit in self._limits:
            limit.values["_elapsed_steps"] = slot.get("elapsed_steps")
        values, place = self.fields.values, slot.get("place")
        if self.task.robot in _PLACES and place.tolist() != self._place:
            values[_PLACES[self.task.robot]] = place
            if self.task.robot == "Pusher":
                values["goal_pos"], values["init_qpos"][-4:] = np.array([0, 0]), [*place, 0, 0]
        self.release()

    def release(self) -> None:
        _stepped.pop(id(self.data), None)
        shared_settings.forget(self)

    def copy_from(self, slot: _core.NativeSlot) -> None:
        """Take the model and the data of a native env that has had its own."""
        slot.set("copy_into", self._addresses())

    def take_settings(self, slot: _core.NativeSlot) -> None:
        """A snapshot may have changed them."""
        for setting, name in self.attributes.items():
            if (numbers := slot.get(setting).tolist()) != self.numbers[setting]:
                self.fields.values[name] = decode(setting, numbers)

    def restore(self, pool: _core.NativePool, snapshot: bytes) -> Step:
        """A snapshot holds only the changes to a model, so this compiles the env's file again."""
        task, values, spec = self.task, self.fields.values, self.env.spec
        keywords = {n[1:]: values[n] for n in task.switches().values() if n in values}
        if task.version == 5 or task.robot == "Ant":
            keywords["xml_file"] = self.env.fullpath
        made_with = spec.kwargs if spec and families()["mujoco"].serves(spec) else {}
        try:
            config: Any = families()["mujoco"].config(
                EnvSpec(task.id, task.entry_point), made_with | keywords
            )
        except OSError as error:
            raise ValueError(f"the snapshot needs the file of this env's model: {error}") from None
        self._compiled = config  # The pool reads its model.
        config.blueprint.check_fits(self.model, self.data)
        pool.replace(0, json.dumps(config.engine_config))
        result, slot = super().restore(pool, config.upgraded(snapshot)), _core.NativeSlot(pool, 0)
        self.copy_from(slot)
        self.take_settings(slot)
        return result

    def start_info(self, info: dict[str, Any]) -> dict[str, Any]:
        return self.env._get_reset_info()

    def _addresses(self) -> bytes:
        return struct.pack("PP", self.model._address, self.data._address)

    def finish(self, result: Any) -> Any:
        library.report_warnings()
        info = result[-1]
        for key, value in info.items():
            if type(value) in (float, int):
                info[key] = self._info_types[key](value)
        return result
