"""A native env that takes the steps of one of gymnasium's, from a reset on.

A Box2D world can be neither read nor set in full, so it cannot be handed over in mid-episode. The
env is therefore given a subclass for good, whose `reset` and `step` are native. Its Python
attributes are brought up to date when they are read. A program that gets hold of a body may change
it unseen, so from then until the next reset, gymnasium's own code runs.
"""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from paceline._accelerate import code, trap
from paceline._accelerate.base import Fields, NotKnownError
from paceline._accelerate.chain import copy_generator, lend_generator
from paceline._families.box2d import replay
from paceline._families.box2d.systems import LANDER, WALKER, System, has_plain_world
from paceline._stored import env_parts, versions

_CHANGED_WORLD = "the env's Box2D world is changed, or held by the program"


def stand_in_of(env: Any) -> "StandIn":
    """The env's stand-in. The first call gives it one."""
    if not hasattr(type(env), "_own_class"):
        system = LANDER if "gravity" in trap.attributes_of(env) else WALKER
        trap.settle(env, _native_class(env.__class__, system), StandIn(system))
    return env._attributes.companion


def load_copy(env: Any, fields: dict[str, Any], episode: dict[str, Any]) -> None:
    """Complete an empty object with what `fields_and_episode` gave."""
    system = LANDER if "gravity" in fields else WALKER
    vars(env).update(vars(system.unpatched_class()), **fields)
    own = stand_in_of(env)
    if episode:
        own.set_state(env, episode, as_start=False)


class _Episode(dict[str, Any]):
    """A saved episode. Unpickling it readies the env to load it."""

    env: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return env_parts.load_box2d_episode, (self.env, dict(self))


class StandIn:
    def __init__(self, system: System):
        self._system, self._settings = system, dict[str, Any]()
        self._slot: Any = None
        #: Whether the episode is the native env's. Otherwise it is in the Python attributes alone.
        self.is_native = False
        #: Whether gymnasium's own code is using the attributes.
        self.is_busy = False
        #: The ids and the history that the attributes have been through, and the generator then.
        self._played: tuple[bytes, bytes, np.random.Generator] | None = None

    def _use(self, env: Any, settings: dict[str, Any]) -> None:
        if settings != self._settings:
            self._played, self._slot = None, self._system.config(env, settings, None).build_slot()
            self._settings = settings
            self._slot.go_on_from(0)  # Or its first reset would draw a seed.

    def _is_known(self, env: Any) -> bool:
        identity = code.identify(env.__class__)
        own = trap.attributes_of(env)
        is_patched = any(callable(own.get(name)) for name in identity.running)
        return identity.name == self._system.name and not is_patched

    def reset(self, env: Any, *, seed: Any = None, options: Any = None) -> Any:
        """`None` if gymnasium's code has to do it."""
        try:
            settings = self._system.read(Fields(env))
        except NotKnownError:
            return None
        if not (self._is_known(env) and rounds_as_we_do()):
            return None
        # Only a world that a program may have used has to be looked at.
        is_unknown = self._system is WALKER and not self.is_native
        if is_unknown and not has_plain_world(env):
            return None
        self._use(env, settings)
        gymnasium.Env.reset(env, seed=seed)
        if not lend_generator(env.np_random, self._slot):
            return None
        if is_unknown:
            self._slot.set("next_ids", self._replaying(env, _free_ids))
        self.is_native, self._played = True, None
        result = self._slot.reset()
        copy_generator(self._slot, env.np_random.bit_generator)
        return result

    def step(self, env: Any, action: Any) -> Any:
        """`None` if gymnasium's code has to do it."""
        slot, draws = self._slot, self._system is LANDER
        if not self._is_known(env) or (draws and not lend_generator(env.np_random, slot)):
            return None
        slot.go_on_from(0)  # An episode that has ended can be stepped on.
        result = slot.step(action) or slot.step(_plain(action))
        if result is None:
            return None
        if draws:
            copy_generator(slot, env.np_random.bit_generator)
        return result[0], self._system.typed_reward(result[1], slot), *result[2:]

    def save(self) -> bytes:
        return self._slot.get("state").tobytes()

    def load(self, env: Any, settings: dict[str, Any], state: bytes) -> None:
        self._use(env, settings)
        self._slot.set("state", state)
        self.is_native = True

    def get_state(self, env: Any) -> dict[str, Any]:
        if not self.is_native:
            raise TypeError(
                "its episode runs in Box2D, whose state cannot be read. That is so until the next "
                "reset once a program has used its world or its bodies, or changed its settings"
            )
        episode = _Episode(
            version=versions.BOX2D_EPISODE.version, settings=self._settings, state=self.save()
        )
        episode.env = env
        return episode

    def fields_and_episode(self, env: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """What a true copy needs. Its world is a new one."""
        own, system = trap.attributes_of(env), self._system
        is_new = not self.is_native and "legs" not in own
        if is_new and system is WALKER and not has_plain_world(env):
            raise TypeError(_CHANGED_WORLD)
        fields = {name: own[name] for name in own if name not in system.bodies + system.results}
        return fields, {} if is_new else dict(self.get_state(env))

    def set_state(self, env: Any, state: dict[str, Any], as_start: bool) -> None:
        versions.BOX2D_EPISODE.check(state["version"])
        own, settings = trap.attributes_of(env), state["settings"]
        differing = {name: value for name, value in settings.items() if own[name] != value}
        if differing and (as_start or "continuous" in differing):
            raise ValueError(f"the snapshot is of an env with {differing}")
        if self._system is WALKER and not (self.is_native or has_plain_world(env)):
            raise ValueError(_CHANGED_WORLD)
        self.load(env, settings, state["state"])
        own.update(differing)

    def update_attributes(self, env: Any) -> None:
        if not self.is_native or self.is_busy:
            return
        ids, history = (self._slot.get(name).tobytes() for name in ("ids", "history"))
        played, self._played = self._played, None
        if played is None or played[0] != ids or not history.startswith(played[1]):
            played = ids, b"", np.random.default_rng(0)

        def play(twin: Any) -> Any:
            if self._system is WALKER and not played[1]:
                _free_ids(twin, ids)
            generator, twin._np_random = twin._np_random, played[2]
            try:
                return replay.play(twin, history, len(played[1]))
            finally:
                twin._np_random = generator

        seen = self._replaying(env, play)
        if seen is not None and not np.array_equal(seen, self._slot.get("observation").view("f4")):
            raise RuntimeError("Box2D does not give the episode that paceline gave")
        self._played = ids, history, played[2]

    def _replaying(self, env: Any, work: Callable[[Any], Any]) -> Any:
        """A patch must not change the past, so this is gymnasium's code as it was installed."""
        twin, self._played = object.__new__(self._system.unpatched_class), None
        twin.__dict__ = trap.attributes_of(env)
        self.is_busy = True
        try:
            return work(twin)
        finally:
            self.is_busy = False
            if (listener := twin.world.contactListener) is not None:
                listener.env = env

    def hand_over(self, env: Any) -> None:
        """Leave the rest of the episode to gymnasium's code."""
        if self.is_native and not self.is_busy:
            self.update_attributes(env)
            self.is_native, self._played = False, None


def _free_ids(walker: Any, wanted: bytes | None = None) -> bytes:
    walker._destroy()
    return replay.order_ids(walker.world, wanted)


def _plain(action: Any) -> Any:
    """An action in a form that the native env takes, if gymnasium's treats the two alike."""
    is_uniform = type(action) in (list, tuple) and len(set(map(type, action)) - {int}) <= 1
    array = np.asarray(action) if is_uniform or type(action) is np.ndarray else None
    if array is None or array.dtype.kind != "i":
        return array
    return array.astype(np.float64) if array.ndim else int(array)


@functools.cache
def rounds_as_we_do() -> bool:
    """A Box2D that was compiled to fuse multiplications with additions does not."""
    env = LANDER.unpatched_class()
    settings = {name: getattr(env, name) for name in (*LANDER.flags, *LANDER.numbers)}
    slot = LANDER.config(env, settings, None).build_slot()
    lend_generator(np.random.default_rng(0), slot)
    slot.go_on_from(0)
    pairs = [(env.reset(seed=0), slot.reset()), *((env.step(1), slot.step(1)) for _ in range(20))]
    return all(np.array_equal(theirs[0], ours[0]) for theirs, ours in pairs)  # type: ignore[index]


@functools.lru_cache(64)
def _native_class(original: Any, system: System) -> type:
    watched = {*system.flags, *system.numbers, *system.bodies, *system.results, "render_mode"}

    def stand_in(env: Any) -> StandIn:
        trap.wake(env)
        return env._attributes.companion

    def reset(env: Any, *args: Any, **kwargs: Any) -> Any:
        own, is_usual = stand_in(env), not args and kwargs.keys() <= {"seed", "options"}
        if result := is_usual and own.reset(env, **kwargs):
            return result
        own.hand_over(env)
        return original.reset(env, *args, **kwargs)

    def step(env: Any, action: Any) -> Any:
        own = stand_in(env)
        if result := own.is_native and own.step(env, action):
            return result
        own.hand_over(env)
        return original.step(env, action)

    def render(env: Any) -> Any:
        own = stand_in(env)
        own.update_attributes(env)
        own.is_busy = original.render.__code__ == system.unpatched_class.render.__code__
        try:
            return original.render(env)
        finally:
            own.is_busy = False

    def write(env: Any, name: str, value: Any) -> None:
        if name in watched or callable(value):
            stand_in(env).hand_over(env)
        if name in (*system.bodies, *system.results):
            env._attributes[name] = value
        else:
            original.__setattr__(env, name, value)

    def attribute(name: str) -> property:
        before = StandIn.hand_over if name in system.bodies else StandIn.update_attributes

        def read(env: Any) -> Any:
            if env._attributes.companion.is_native:
                before(env._attributes.companion, env)
            if name not in env._attributes:
                raise AttributeError(f"{original.__name__!r} object has no attribute {name!r}")
            return env._attributes[name]

        return property(read)

    def all_attributes(env: Any) -> dict[str, Any]:
        stand_in(env).hand_over(env)
        return env._attributes

    members = {name: attribute(name) for name in (*system.bodies, *system.results)}
    methods = {
        **{
            f.__name__: functools.wraps(getattr(original, f.__name__))(f)
            for f in (reset, step, render)
        },
        "get_state": lambda env: stand_in(env).get_state(env),
        "_fields_and_episode": lambda env: stand_in(env).fields_and_episode(env),
        "set_state": lambda env, state: stand_in(env).set_state(env, state, as_start=False),
        "_start_from": lambda env, state: stand_in(env).set_state(env, state, as_start=True),
        "__setattr__": write,
    }
    return trap.lasting_class(
        original, {**members, **methods, "__dict__": property(all_attributes)}
    )
