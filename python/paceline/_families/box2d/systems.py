"""What tells the two envs apart, and what their native twins take for granted."""

import dataclasses
import functools
import importlib
import importlib.util
from types import ModuleType
from typing import Any

import numpy as np

from paceline import _core
from paceline._accelerate import trap
from paceline._accelerate.base import Fields, NotKnownError
from paceline._families.from_gymnasium import GymnasiumConfig

#: The releases of pybox2d that hold Box2D 2.3.0. Later ones give other bits.
_VERSIONS = ("2.3.8", "2.3.10")


@dataclasses.dataclass(frozen=True, kw_only=True)
class System:
    #: The entry point.
    name: str
    engine: str
    flags: tuple[str, ...]
    numbers: tuple[str, ...] = ()
    #: The attributes that lead to Box2D's objects, and the others that a step or a reset writes.
    bodies: tuple[str, ...]
    results: tuple[str, ...]

    @functools.cached_property
    def module(self) -> ModuleType:
        return importlib.import_module(self.name.partition(":")[0])

    @functools.cached_property
    def unpatched(self) -> Any:
        """A second copy of gymnasium's module, which nothing that a program does has reached."""
        assert self.module.__spec__ is not None and self.module.__spec__.loader is not None
        copy = importlib.util.module_from_spec(self.module.__spec__)
        self.module.__spec__.loader.exec_module(copy)
        return copy

    @property
    def unpatched_class(self) -> Any:
        return getattr(self.unpatched, self.name.partition(":")[2])

    @functools.cached_property
    def _usual_globals(self) -> list[Any]:
        return _global_objects(self.unpatched)

    def has_usual_globals(self) -> bool:
        """Whether the module's objects are unchanged. A class's digest sees only their names."""
        return _global_objects(self.module) == self._usual_globals

    def read(self, fields: Fields) -> dict[str, Any]:
        """An env's settings. This raises `NotKnownError` unless the native env is that env."""
        env = fields.layer
        if env.__class__.reset.__globals__ is not vars(self.module) or not self.has_usual_globals():
            raise NotKnownError("has bodies or a ContactDetector that are not gymnasium's")
        if self.module.Box2D.__version__ not in _VERSIONS:
            raise NotKnownError(f"runs on Box2D {self.module.Box2D.__version__}")
        if self is WALKER and np.__version__.startswith("1."):
            raise NotKnownError("computes in another precision under numpy 1")
        fields.check("render_mode", lambda mode: mode != "human")
        settings: dict[str, Any] = {name: fields.flag(name) for name in self.flags}
        for name in self.numbers:
            # numpy's float32 would change the precision of the wind.
            number = fields.check(name, lambda v: isinstance(v, (int, float)) and abs(v) < 1e6)
            settings[name] = float(number)
        shape = (4,) if self is WALKER else (2,) if settings["continuous"] else ()
        fields.check_actions(lambda space: space.shape == shape and (shape or space.n == 4))
        return settings

    def config(self, env: Any, settings: dict[str, Any], max_steps: int | None) -> GymnasiumConfig:
        return GymnasiumConfig(
            engine=self.engine,
            engine_config={"max_steps": max_steps, "settings": settings},
            observation_space=env.observation_space,
            action_space=env.action_space,
            state_bytes=48_000 if self is WALKER else 8_000,
        )

    def typed_reward(self, reward: float, slot: _core.NativeSlot) -> Any:
        """An episode ends with an `int`, and the walker's costs have the action's dtype."""
        if abs(reward) == 100 and slot.progress()[2]:
            return int(reward)
        return (np.float32 if self is WALKER and slot.get("had_float32") else np.float64)(reward)


def _material(fixture: Any) -> tuple[Any, ...]:
    masks = fixture.filter.categoryBits, fixture.filter.maskBits, fixture.filter.groupIndex
    return fixture.density, fixture.friction, fixture.restitution, fixture.isSensor, *masks


def _global_objects(module: Any) -> list[Any]:
    methods = vars(module.ContactDetector).items()
    found: list[Any] = [{name: own.__code__ for name, own in methods if hasattr(own, "__code__")}]
    for name in ("HULL_FD", "LEG_FD", "LOWER_FD"):
        if (fixture := getattr(module, name, None)) is not None:
            found.append((_material(fixture), getattr(fixture.shape, "vertices", None)))
    return [*found, [*getattr(module, "LANDER_POLY", ())]]


def has_plain_world(env: Any) -> bool:
    """Whether the walker's world, which outlasts its episodes, is as gymnasium's code leaves it."""
    if any(trap.is_held_elsewhere(env, name) for name in ("world", "fd_edge", "fd_polygon")):
        return False
    own, new = trap.attributes_of(env), vars(WALKER.unpatched_class())

    def describe(values: dict[str, Any]) -> list[Any]:
        world = values["world"]
        options = "warmStarting continuousPhysics subStepping autoClearForces contactFilter"
        found = [
            *world.gravity,
            world.GetAllowSleeping(),
            *(getattr(world, n) for n in options.split()),
        ]
        return [*found, *(_material(values[name]) for name in ("fd_edge", "fd_polygon"))]

    bodies = len(own["terrain"]) + 5 if own["terrain"] else 0
    return own["world"].bodyCount == bodies and describe(own) == describe(new)


LANDER = System(
    name="gymnasium.envs.box2d.lunar_lander:LunarLander",
    engine="lunar_lander",
    flags=("continuous", "enable_wind"),
    numbers=("gravity", "wind_power", "turbulence_power"),
    bodies=("world", "moon", "lander", "legs", "particles", "drawlist"),
    results=(
        *("game_over", "prev_shaping", "wind_idx", "torque_idx", "sky_polys"),
        *("helipad_x1", "helipad_x2", "helipad_y"),
    ),
)
WALKER = System(
    name="gymnasium.envs.box2d.bipedal_walker:BipedalWalker",
    engine="bipedal_walker",
    flags=("hardcore",),
    bodies=(
        *("world", "terrain", "hull", "legs", "joints", "drawlist", "lidar"),
        *("fd_edge", "fd_polygon"),
    ),
    results=(
        *("game_over", "prev_shaping", "scroll", "lidar_render"),
        *("terrain_x", "terrain_y", "terrain_poly", "cloud_poly"),
    ),
)
