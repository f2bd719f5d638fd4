"""The tasks that the Rust side implements, and reading their numbers from gymnasium's envs."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline._backends.native.family import NotNativeError

#: The Rust side's settings. Gymnasium's attribute for one has its name after an underscore.
_SETTINGS = """contact_cost_range contact_cost_weight contact_force_range ctrl_cost_weight
    forward_reward_weight healthy_angle_range healthy_reward healthy_state_range healthy_z_range
    main_body reset_noise_scale reward_dist_weight reward_near_weight
    terminate_when_unhealthy""".split()  # noqa: SIM905
_ATTRIBUTES = {name: name for name in ("frame_skip", "init_qpos", "init_qvel")}
_ATTRIBUTES |= {name: f"_{name}" for name in _SETTINGS}
#: The robots that call a setting otherwise.
_RENAMED = {
    "HumanoidStandup": {
        "contact_cost_weight": "_impact_cost_weight",
        "contact_cost_range": "_impact_cost_range",
    },
    "Pusher": {"ctrl_cost_weight": "_reward_control_weight"},
    "Reacher": {"ctrl_cost_weight": "_reward_control_weight"},
}
_PARTS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
_MAX_FRAME_SKIP = 1_000_000


@dataclasses.dataclass(frozen=True)
class Task:
    robot: str
    version: int
    #: The module of gymnasium's env, without its version.
    module: str
    #: The settings for which gymnasium's env has a number in its code, and no attribute.
    constants: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: The bodies whose positions the task reads.
    bodies: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.robot}-v{self.version}"

    @property
    def entry_point(self) -> str:
        return f"gymnasium.envs.mujoco.{self.module}_v{self.version}:{self.robot}Env"

    def attributes(self, fields: Mapping[str, Any]) -> dict[str, str]:
        """The attribute that holds each setting, in an env whose `vars` are `fields`."""
        pairs = (_ATTRIBUTES | _RENAMED.get(self.robot, {})).items()
        return {s: name for s, name in pairs if name in fields and s not in self.constants}

    def switches(self) -> dict[str, str]:
        """The attribute behind each of the Rust side's options that shape the observation."""
        options = {"exclude_position": "_exclude_current_positions_from_observation"}
        if self.version == 5:
            return options | {f"include_{p}": f"_include_{p}_in_observation" for p in _PARTS}
        return options | (
            {"include_cfrc_ext": "_use_contact_forces"} if self.robot == "Ant" else {}
        )

    def observed(self, fields: Mapping[str, Any]) -> dict[str, bool]:
        options = dict.fromkeys(["exclude_position", *(f"include_{p}" for p in _PARTS)], True)
        for option, name in self.switches().items():
            value = fields.get(name, True)
            # The humanoids test their switches with `is True`.
            is_strict = self.robot != "Ant" and option != "exclude_position"
            options[option] = value is True if is_strict else bool(value)
        return options


def _both(robot: str, module: str, v4: Mapping[str, Any] = {}, **v5: Any) -> list[Task]:
    """A task's two versions. Version 4 has the constants of version 5, and those in `v4`."""
    bodies = v5.pop("bodies", ())
    return [Task(robot, 5, module, v5, bodies), Task(robot, 4, module, {**v5, **v4}, bodies)]


_ALL = [
    *_both("Ant", "ant", {"forward_reward_weight": 1.0, "main_body": "torso"}),
    *_both("HalfCheetah", "half_cheetah"),
    *_both("Hopper", "hopper"),
    *_both("Humanoid", "humanoid"),
    *_both(
        "HumanoidStandup",
        "humanoidstandup",
        {
            "ctrl_cost_weight": 0.1,
            "contact_cost_weight": 5e-7,
            "contact_cost_range": (-math.inf, 10.0),
            "reset_noise_scale": 0.01,
        },
    ),
    *_both(
        "InvertedDoublePendulum",
        "inverted_double_pendulum",
        {"healthy_reward": 10, "reset_noise_scale": 0.1},
        terminate_when_unhealthy=True,
    ),
    *_both(
        "InvertedPendulum",
        "inverted_pendulum",
        {"reset_noise_scale": 0.01},
        healthy_reward=1,
        terminate_when_unhealthy=True,
    ),
    # Gymnasium refuses Pusher-v4 since MuJoCo 3.
    Task("Pusher", 5, "pusher", bodies=("tips_arm", "object", "goal")),
    *_both(
        "Reacher",
        "reacher",
        # Version 4 has no weight, so the cost keeps the action's dtype under any numpy.
        {"ctrl_cost_weight": np.float32(1), "reward_dist_weight": 1},
        bodies=("fingertip", "target"),
    ),
    *_both("Swimmer", "swimmer"),
    *_both("Walker2d", "walker2d"),
]
TASKS = {task.id: task for task in _ALL}
_BY_ENTRY_POINT = {task.entry_point: task for task in _ALL}


def find_task(entry_point: Any) -> Task | None:
    """The task of a spec's entry point, which is a class or its name."""
    if isinstance(entry_point, type):
        entry_point = f"{entry_point.__module__}:{entry_point.__qualname__}"
    return _BY_ENTRY_POINT.get(entry_point) if isinstance(entry_point, str) else None


def encode(setting: str, value: Any, model: Any) -> list[float]:
    """A setting as the Rust side holds it. A value that only gymnasium can use is refused."""
    try:
        encoded = _encode(setting, value, model)
    except (IndexError, KeyError, OverflowError, TypeError, ValueError):
        encoded = None
    if encoded is None or any(map(math.isnan, encoded)):
        raise NotNativeError(f"it cannot take {setting}={value!r:.200}")
    return encoded


def _encode(setting: str, value: Any, model: Any) -> list[float] | None:
    if setting == "terminate_when_unhealthy":
        return [float(bool(value))]
    if setting == "main_body":
        return [float(model.body(value).id)]
    if setting == "frame_skip":
        usable = isinstance(value, numbers.Integral) and 1 <= int(value) <= _MAX_FRAME_SKIP
        return [float(value)] if usable else None

    array = np.asarray(value)
    sizes = {"init_qpos": (model.nq,), "init_qvel": (model.nv,)}
    shape = (2,) if setting.endswith("_range") else sizes.get(setting, ())
    if array.shape != shape or array.dtype.kind not in "biuf":
        return None
    encoded = array.astype(np.float64).ravel().tolist()
    if setting == "reset_noise_scale" and not 0 <= 2 * encoded[0] < math.inf:
        return None
    # The type of these two decides that of an info.
    if setting == "ctrl_cost_weight":
        encoded.append(float((value * np.float32(1)).dtype == np.float32))
    if setting == "healthy_reward":
        if array.itemsize < 8:
            return None
        encoded.append(float(array.dtype.kind != "f"))
    return encoded


def decode(setting: str, encoded: list[float]) -> Any:
    """A value that `encode` turns into `encoded`."""
    if setting in ("init_qpos", "init_qvel"):
        return np.array(encoded)
    if setting.endswith("_range"):
        return tuple(encoded)
    if setting == "terminate_when_unhealthy":
        return bool(encoded[0])
    if setting in ("frame_skip", "main_body") or (setting == "healthy_reward" and encoded[1]):
        return int(encoded[0])
    if setting == "ctrl_cost_weight" and not encoded[1]:
        return np.float64(encoded[0])
    return encoded[0]
