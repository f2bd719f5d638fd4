"""What tells the five classic control envs apart."""

import math
from dataclasses import dataclass, field
from typing import Any

from paceline._versions import BEFORE_1_0, NUMPY_1

IDS = (
    "Acrobot-v1",
    "CartPole-v0",
    "CartPole-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
    "Pendulum-v1",
)

NAMED_VALUES = {
    "book_or_nips": ("book", "nips"),
    "kinematics_integrator": ("euler", "semi-implicit euler"),
}


@dataclass(frozen=True, kw_only=True)
class System:
    #: Snapshots carry this name.
    name: str
    engine: str
    #: The constructor's keywords, with their defaults.
    keywords: dict[str, Any] = field(default_factory=dict)
    #: The two reset options, with their defaults.
    reset_options: dict[str, float]
    #: The attributes of gymnasium's env that the Rust env starts from.
    parameters: tuple[str, ...]
    #: The attributes that a picture depends on, besides `state`.
    drawn: tuple[str, ...]
    #: Whether the installed libraries round as the Rust env's `advance_older` does.
    older: bool = False


_PACKAGE = "gymnasium.envs.classic_control"
_VALLEY = ("min_position", "max_position", "goal_position")

#: By entry point.
SYSTEMS = {
    f"{_PACKAGE}.acrobot:AcrobotEnv": System(
        name="Acrobot",
        engine="acrobot",
        reset_options={"low": -0.1, "high": 0.1},
        parameters=(
            *(f"LINK_{name}_{link}" for name in ("LENGTH", "MASS", "COM_POS") for link in (1, 2)),
            *("LINK_MOI", "MAX_VEL_1", "MAX_VEL_2", "dt", "torque_noise_max", "book_or_nips"),
        ),
        drawn=("LINK_LENGTH_1", "LINK_LENGTH_2"),
    ),
    f"{_PACKAGE}.cartpole:CartPoleEnv": System(
        name="CartPole",
        engine="cartpole",
        keywords={} if BEFORE_1_0 else {"sutton_barto_reward": False},
        older=BEFORE_1_0,
        reset_options={"low": -0.05, "high": 0.05},
        parameters=(
            *("gravity", "masscart", "masspole", "total_mass", "length", "polemass_length"),
            *("force_mag", "tau", "kinematics_integrator", "_sutton_barto_reward"),
            *("theta_threshold_radians", "x_threshold"),
        ),
        drawn=("length", "x_threshold"),
    ),
    f"{_PACKAGE}.continuous_mountain_car:Continuous_MountainCarEnv": System(
        name="MountainCarContinuous",
        engine="mountain_car_continuous",
        older=NUMPY_1,
        keywords={"goal_velocity": 0},
        reset_options={"low": -0.6, "high": -0.4},
        parameters=(*_VALLEY, "max_speed", "goal_velocity", "min_action", "max_action", "power"),
        drawn=_VALLEY,
    ),
    f"{_PACKAGE}.mountain_car:MountainCarEnv": System(
        name="MountainCar",
        engine="mountain_car",
        keywords={"goal_velocity": 0},
        reset_options={"low": -0.6, "high": -0.4},
        parameters=(*_VALLEY, "max_speed", "goal_velocity", "force", "gravity"),
        drawn=_VALLEY,
    ),
    f"{_PACKAGE}.pendulum:PendulumEnv": System(
        name="Pendulum",
        engine="pendulum",
        older=NUMPY_1,
        keywords={"g": 10.0},
        reset_options={"x_init": math.pi, "y_init": 1.0},
        parameters=("max_speed", "max_torque", "dt", "g", "m", "l"),
        drawn=("last_u",),
    ),
}
