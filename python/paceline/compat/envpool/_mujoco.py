"""EnvPool's names for the keywords and infos of gymnasium's MuJoCo tasks."""

import dataclasses
import inspect
import math
import re
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from paceline._make.registry import list_envs
from paceline.compat.envpool._tasks import Box, Columns, Config, Info, Task

_X = "x_position x_velocity"
_XY = "x_position y_position distance_from_origin x_velocity y_velocity"
_MOVING = {"exclude_current_positions_from_observation": True, "forward_reward_weight": 1.0}
_HEALTHY = {"terminate_when_unhealthy": True, "healthy_reward": 1.0}
_VELOCITY = {"velocity_min": -10.0, "velocity_max": 10.0}


@dataclasses.dataclass
class _Robot:
    model: str
    frame_skip: int
    infos: str
    #: The keywords that gymnasium's env may have too, under the same name or one in `renamed`.
    #: A pair holds the defaults in v4 and in v5.
    offered: dict[str, Any]
    #: The keywords that only EnvPool has.
    fixed: dict[str, Any] = dataclasses.field(default_factory=dict)
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)


_FROM_V5, _UNTIL_V5 = (False, True), (True, False)
_HUMANOID = {"exclude_worldbody_observations": _FROM_V5, "exclude_root_actuator_forces": _FROM_V5}
_HUMANOID_COSTS = {"ctrl_cost_weight": 0.1, "contact_cost_weight": 5e-7, "contact_cost_max": 10.0}
_ARM_NAMES = {
    "ctrl_cost_weight": "reward_control_weight",
    "dist_cost_weight": "reward_dist_weight",
    "near_cost_weight": "reward_near_weight",
}


def _range(name: str, low: float, high: float) -> dict[str, float]:
    return {f"{name}_min": low, f"{name}_max": high}


# fmt: off
_ROBOTS = {
    "Ant": _Robot(
        "ant", 5, f"reward_forward reward_ctrl reward_contact reward_survive {_XY}",
        {**_MOVING, **_HEALTHY, **_range("healthy_z", 0.2, 1.0), "ctrl_cost_weight": 0.5,
         **_range("contact_force", -1.0, 1.0), "contact_cost_weight": 5e-4,
         "reset_noise_scale": 0.1, "use_contact_force": _FROM_V5},
        {"legacy_healthy_reward": _UNTIL_V5, "exclude_worldbody_contact_forces": _FROM_V5},
        {"use_contact_force": "use_contact_forces"},
    ),
    "HalfCheetah": _Robot(
        "half_cheetah", 5, f"reward_run reward_ctrl {_X}",
        {**_MOVING, "ctrl_cost_weight": 0.1, "reset_noise_scale": 0.1},
    ),
    "Hopper": _Robot(
        "hopper", 4, _X,
        {**_MOVING, **_HEALTHY, **_range("healthy_state", -100.0, 100.0), "healthy_z_min": 0.7,
         **_range("healthy_angle", -0.2, 0.2), "ctrl_cost_weight": 1e-3, "reset_noise_scale": 5e-3},
        {**_VELOCITY, "legacy_healthy_reward": _UNTIL_V5},
    ),
    "Walker2d": _Robot(
        "walker2d", 4, _X,
        {**_MOVING, **_HEALTHY, **_range("healthy_z", 0.8, 2.0), "ctrl_cost_weight": 1e-3,
         **_range("healthy_angle", -1.0, 1.0), "reset_noise_scale": 5e-3},
        {**_VELOCITY, "legacy_healthy_reward": _UNTIL_V5},
    ),
    "Humanoid": _Robot(
        "humanoid", 5, f"reward_linvel reward_quadctrl reward_alive reward_impact {_XY}",
        {**_MOVING, **_HEALTHY, **_HUMANOID_COSTS, **_range("healthy_z", 1.0, 2.0),
         "forward_reward_weight": 1.25, "healthy_reward": 5.0, "reset_noise_scale": 0.01},
        {**_HUMANOID, "legacy_healthy_reward": _UNTIL_V5, "use_contact_force": _FROM_V5},
    ),
    "HumanoidStandup": _Robot(
        "humanoidstandup", 5, "reward_linup reward_quadctrl reward_alive reward_impact",
        {"exclude_current_positions_from_observation": True, **_HUMANOID_COSTS,
         "reset_noise_scale": 0.01},
        {**_HUMANOID, "healthy_reward": 1.0, "forward_reward_weight": 1.0},
        {"contact_cost_weight": "impact_cost_weight", "contact_cost_range": "impact_cost_range"},
    ),
    "Swimmer": _Robot(
        "swimmer", 4, f"reward_fwd reward_ctrl {_XY}",
        {**_MOVING, "ctrl_cost_weight": 1e-4, "reset_noise_scale": 0.1},
    ),
    "InvertedPendulum": _Robot(
        "inverted_pendulum", 2, "", {"reset_noise_scale": 0.01},
        {**_range("healthy_z", -0.2, 0.2), "healthy_reward": 1.0,
         "reward_if_not_terminated": _FROM_V5},
    ),
    "InvertedDoublePendulum": _Robot(
        "inverted_double_pendulum", 5, "", {"healthy_reward": 10.0, "reset_noise_scale": 0.1},
        {**_range("observation", -10.0, 10.0), "healthy_z_max": 1.0, "constraint_obs_dim": (3, 1),
         "reward_if_not_terminated": _FROM_V5},
    ),
    "Pusher": _Robot(
        "pusher", 5, "reward_dist reward_ctrl reward_near",
        {"ctrl_cost_weight": 0.1, "dist_cost_weight": 1.0, "near_cost_weight": 0.5},
        {**_range("cylinder_x", -0.3, 0.0), **_range("cylinder_y", -0.2, 0.2),
         "cylinder_dist_min": 0.17, "reset_qvel_scale": 0.005, "reward_after_step": _FROM_V5,
         "weighted_reward_info": _FROM_V5},
        _ARM_NAMES,
    ),
    "Reacher": _Robot(
        "reacher", 2, "reward_dist reward_ctrl", {"ctrl_cost_weight": 1.0, "dist_cost_weight": 1.0},
        {"reset_qpos_scale": 0.1, "reset_qvel_scale": 0.005, "reset_goal_scale": 0.2,
         "reward_after_step": _FROM_V5, "obs_include_z_distance": _UNTIL_V5},
        _ARM_NAMES,
    ),
}
# fmt: on

#: gymnasium's v5 names for EnvPool's infos.
_INFO_ALIASES = {
    "reward_run": ("reward_forward",),
    "reward_fwd": ("reward_forward",),
    "reward_linvel": ("reward_forward",),
    "reward_quadctrl": ("reward_ctrl",),
    "reward_alive": ("reward_survive",),
    "reward_impact": ("reward_contact",),
}
_THRESHOLDS = {
    "Ant": 6000.0,
    "HalfCheetah": 4800.0,
    "Hopper": 6000.0,
    "Swimmer": 360.0,
    "InvertedPendulum": 950.0,
    "InvertedDoublePendulum": 9100.0,
    "Pusher": 0.0,
    "Reacher": -3.75,
}


class _Mujoco(Task):
    def keywords(self, config: Config) -> dict[str, Any]:
        creator = load_env_creator(gymnasium.spec(self.env_id).entry_point)  # type: ignore[arg-type]
        accepted = inspect.signature(creator).parameters
        lacking = (name for name, own in self.offered.items() if own not in accepted)
        self.refuse_changes(config, "base_path", *lacking)
        keywords = super().keywords(config)
        for name, own in self.offered.items():
            if own in keywords and own.endswith("_range"):
                low, high = (f"{name[:-4]}_{end}" for end in ("min", "max"))
                keywords[own] = config.get(low, -math.inf), config.get(high, math.inf)
        return keywords

    def columns(self, xp: Any, config: Config, obs: Any, rewards: Any, info: Columns) -> Columns:
        if self.env_id.startswith("HumanoidStandup"):
            return {**info, "reward_alive": xp.full(len(obs), config["healthy_reward"])}
        if self.env_id == "Ant-v4" and config["use_contact_force"] and "reward_ctrl" in info:
            # Gymnasium reports the cost of contacts under the name of the cost of control.
            contact, gains = info["reward_ctrl"], info["reward_forward"] + info["reward_survive"]
            return {**info, "reward_contact": contact, "reward_ctrl": rewards - gains - contact}
        return info

    def render_keywords(self, render: Config) -> dict[str, Any]:
        keywords = {name: render[f"render_{name}"] for name in ("width", "height")}
        keywords = {name: size for name, size in keywords.items() if size}
        if render["render_camera_id"] != -1:
            keywords["camera_id"] = render["render_camera_id"]
        return {**keywords, "render_mode": render["render_mode"]}

    def spaces(self, config: Config, observations: Box, actions: Any) -> tuple[Box, Any]:
        # Through text, so that a float32 0.4 becomes 0.4 and not 0.4000000059604645.
        low, high = (bound.astype(str).astype(np.float64) for bound in (actions.low, actions.high))
        return observations, Box(low, high, dtype=np.float64)


def _task(env_id: str) -> Task:
    spec = gymnasium.spec(env_id)
    robot, v5 = _ROBOTS[spec.name], spec.version == 5
    suffix = "_v5" if v5 and spec.name in ("Walker2d", "Pusher") else ""
    defaults = {
        "max_episode_steps": spec.max_episode_steps,
        **({"reward_threshold": _THRESHOLDS[spec.name]} if spec.name in _THRESHOLDS else {}),
        "frame_skip": robot.frame_skip,
        "frame_stack": 1,
        "post_constraint": v5,
        "xml_file": f"{robot.model}{suffix}.xml",
        "gymnasium_v5_render_camera": v5,
        **robot.offered,
        **robot.fixed,
    }
    defaults = {
        key: value[v5] if type(value) is tuple else value for key, value in defaults.items()
    }
    names = {key: re.sub("_(min|max)$", "_range", key) for key in robot.offered}
    offered = {key: robot.renamed.get(name, name) for key, name in names.items()}
    offered.update(frame_skip="frame_skip", xml_file="xml_file")
    infos = {
        name: Info(np.float64, (), _INFO_ALIASES.get(name, ())) for name in robot.infos.split()
    }
    return _Mujoco(env_id, defaults, infos, offered)


def tasks() -> dict[str, Task]:
    return {env_id: _task(env_id) for env_id in list_envs("mujoco") if env_id in gymnasium.registry}
