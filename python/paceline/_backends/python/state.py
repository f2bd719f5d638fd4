"""Saving and loading the state of one Python env, layer by layer and in place.

A layer is the base env or one of its wrappers. One that has `get_state` and `set_state` saves
itself, and the base env under it. Any other is pickled. Wrappers are saved either way, so that time
limits and frame stacks resume too.

A payload is the pickle of a tuple. In version 1 it holds each layer's form and state, and then the
views: the env's latest observation and info, and the final ones of a same-step autoreset. Version 2
adds a dict, with the key "version" and any of "physics", "global_random" and "restarted". Version 3
adds "changed", the fields whose contents had changed; "model", if a MuJoCo env builds its own;
"global_seeds"; "torch_random"; and "raw_view", which is the view under a normaliser.
"""

import io
import pickle
import time
import types
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from paceline._backends.python import copying, normalizers, objects, physics, values
from paceline._backends.python.factories import Env
from paceline._backends.python.isolation import GlobalRandom
from paceline._backends.python.layers import (
    KeepVideos,
    current_layers,
    fields_of,
    is_atari,
    is_equipment,
    is_mujoco,
    layers,
    saves_itself,
    without_drawing_aids,
)
from paceline._backends.python.settings import Settings
from paceline._imports import is_instance
from paceline._stored import env_parts, pickling, versions
from paceline._vector.arrays import detached
from paceline._vector.infos import info_column
from paceline._versions import BEFORE_1_0

_MUJOCO_OBJECTS = ("model", "data", "mujoco_renderer")
#: What gymnasium's wrappers, and SB3's `Monitor`, gather over many episodes.
_LASTING = {
    "NormalizeObservation": {"obs_rms", "_update_running_mean"},
    "NormalizeReward": {"return_rms", "discounted_reward", "_update_running_mean"},
    "RecordEpisodeStatistics": {"episode_count", "time_queue", "return_queue", "length_queue"},
    "Monitor": {"episode_returns", "episode_lengths", "episode_times", "total_steps", "t_start"},
    "RecordVideo": {"episode_id", "step_id", "recording", "recorded_frames", "_video_name"},
}


class EnvStates:
    """Saves and loads the envs of one worker. Only a worker process has a `global_random`."""

    def __init__(self, global_random: GlobalRandom | None = None):
        self._random = global_random
        #: By the id of a base env. A `Settings` keeps its env alive.
        self._settings: dict[int, Settings] = {}

    def settings(self, env: Env) -> Settings:
        """What is known of the env's fields. The first call should come before its first reset."""
        key = id(layers(env)[-1])
        if key not in self._settings:
            self._settings[key] = Settings(env, in_worker=self._random is not None)
        return self._settings[key]

    def as_program(self, env: Env, call: Callable[[], Any], thoroughly: bool = False) -> Any:
        """What the call changes in the env is a setting, which start states must leave alone.

        Only if it is done `thoroughly` does that hold for the contents of large containers too.
        """
        settings = self.settings(env)
        if thoroughly:
            settings.update(current_layers(env))
        result = settings.run(call, by_program=True)
        if thoroughly:
            settings.update(current_layers(env), by_program=True)
        return result

    def _writes_of(self, env: Env) -> Any:
        """In a worker process, every write but those of `as_program` is an episode's."""
        return self.settings(env).writes if self._random is None else None

    def helpers(self) -> Any:
        """The Python functions that the Rust side calls."""
        return types.SimpleNamespace(
            detached=detached,
            detached_view=values.detached_view,
            info_column=info_column,
            info_dict=values.info_dict,
            load_state=self.load,
            observation_bytes=values.observation_bytes,
            omits_none=BEFORE_1_0,
            reward=values.reward,
            save_state=self.save,
            seed_env=normalizers.reset_unseen,
            writes_of=self._writes_of,
        )

    def save(self, env: Env, views: Any, restarted: bool = False, raw_view: Any = None) -> bytes:
        """The payload of a snapshot. `load` returns its `views` and `restarted`."""
        chain, settings = current_layers(env), self.settings(env)
        settings.update(chain)
        base = chain[-1]
        extras = {"restarted": restarted, "raw_view": raw_view}
        if self._random is not None:
            extras |= self._random.get_states()
        if is_mujoco(base):
            extras["physics"] = physics.save(base)
            if "model" in settings.code.assigned or "setattr" in settings.code.mentioned:
                extras["model"] = env_parts.reduce_model(base.model, base.fullpath)[1]
        extras = {name: value for name, value in extras.items() if value}
        extras |= {"version": versions.PYTHON_SNAPSHOT.version, "changed": settings.changed}
        try:
            return dumps(chain, ([_state(layer, chain) for layer in chain], views, extras))
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"cannot take a snapshot of {type(base).__name__}: {error}. Give the env, or a "
                "wrapper around it, the methods get_state() and set_state(state)."
            ) from error

    def fresh_start(self, env: Env, seed: int) -> bytes:
        """Reset the env, and save it as a start state. No normaliser gets to see that."""
        chain = current_layers(env)
        depth = normalizers.depth_of_innermost(chain)
        inner = env if depth is None else chain[depth].env
        view = self.settings(env).run(lambda: inner.reset(seed=seed), by_program=False)
        return self.save(env, (view, None), raw_view=depth is not None and view)

    def check_start(self, env: Env, payload: bytes) -> None:
        """Raise what a reset from this start state would."""
        chain = current_layers(env)
        _raw_view(chain, *_unpickle(chain, payload))

    def load(
        self, envs: list[Env], index: int, payload: bytes, as_start: bool, fresh: bool
    ) -> tuple[Any, bool]:
        """Put `envs[index]` into a saved state, and return the `views` and `restarted` of `save`.

        Args:
            as_start: The state begins a new episode. The env keeps its settings and generators.
            fresh: The env has never been reset, which its `set_state` may not be ready for. A
                MuJoCo env may make views into its simulation there, and those are not saved.
        """
        chain, settings = current_layers(envs[index]), self.settings(envs[index])
        self_saving = [depth for depth, layer in enumerate(chain) if saves_itself(layer)]
        # The copy of an env is fresh to its pool, but has a generator if its original was reset.
        lacks_views = is_mujoco(chain[-1]) and fields_of(chain[-1]).get("_np_random") is None
        if fresh and (self_saving or lacks_views):
            # Wrappers further out may have been given an episode, and would end its video.
            settings.run(chain[0 if lacks_views else self_saving[0]].reset, by_program=False)
            chain = current_layers(envs[index])
        states, views, extras = _unpickle(chain, payload)
        if "model" in extras:
            physics.use_model(chain[-1], env_parts.load_model(*extras["model"]))
            states, views, extras = _unpickle(chain, payload)
        if "physics" in extras:
            env_parts.check_model(chain[-1].model, extras["physics"][0])
        cut, raw_view = _raw_view(chain, states, views, extras) if as_start else (-1, None)
        settings.update(chain)
        kept = [_generators(layer) if as_start else {} for layer in chain]
        for depth in reversed(range(len(chain))):
            layer, (form, state) = chain[depth], states[depth]
            if form == "own" and as_start and hasattr(type(layer), "_start_from"):
                layer._start_from(state[0])  # A native env keeps its generators out of our reach.
            elif form == "own":
                layer.set_state(state[0])
            elif form == "fields" and depth > cut:
                _set_fields(chain, depth, state, settings, extras.get("changed"), as_start)
            elif form == "setstate":
                layer.__setstate__(state)
            elif form == "whole":
                chain[depth] = pickle.loads(state)
                if depth:
                    chain[depth - 1].env = chain[depth]
                else:
                    envs[index] = chain[depth]
                self._settings[id(chain[depth])] = self._settings.pop(id(layer))
                layer.close()
            if not as_start and form in ("own", "generators"):
                kept[depth] = state[1] if form == "own" else state
        if "physics" in extras:
            parameters = not as_start or physics.episodes_change_model(chain, settings.code)
            physics.load(chain[-1], extras["physics"], parameters)
        if self._random is not None and not as_start:
            self._random.set_states(extras)
        for layer, generators in zip(chain, kept, strict=True):
            _set_generators(layer, generators)
            (_begin_episode if as_start else KeepVideos.install)(layer)
        settings.changed |= extras.get("changed", set())
        settings.accept(chain)
        if as_start and is_atari(chain[-1]):
            _begin_atari_info((raw_view or views[0])[1], chain[-1].ale)
        if raw_view is not None:
            views = normalizers.reset_around(chain, cut, raw_view), None
        return views, "restarted" in extras


def _raw_view(chain: list[Any], states: Any, views: Any, extras: Any) -> tuple[int, Any]:
    """The depth of a normaliser that is to see a start's observation again, and what it sees."""
    depth = normalizers.depth_of_innermost(chain)
    if depth is None or "raw_view" in extras:
        return -1 if depth is None else depth, extras.get("raw_view")
    live, saved = vars(chain[depth]), states[depth][1]
    if states[depth][0] != "fields" or (
        not live.get("_update_running_mean", True)
        and objects.fingerprint(live["obs_rms"]) == objects.fingerprint(saved["obs_rms"])
    ):
        return -1, None
    try:
        return depth, normalizers.recover_view(chain, depth, saved, views[0])
    except ValueError:
        if extras["version"] >= 3:
            raise
        return -1, None  # A pickled pool that holds this state has to open.


def _state(layer: Any, chain: list[Any]) -> tuple[str, Any]:
    if saves_itself(layer):
        return "own", (layer.get_state(), _generators(layer))
    if layer is not chain[-1]:
        return "fields", _fields(layer, fields_of(layer))
    if any(map(saves_itself, chain)):
        return "generators", _generators(layer)
    if is_mujoco(layer) or is_atari(layer):
        return "fields", _fields(layer, fields_of(layer))
    copying.refuse_rebuilder(layer)
    make, arguments, *rest = layer.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    state, items = rest[0] if rest else None, rest[1:]
    if make is not copying.NEW_OBJECT or len(arguments) > 1 or any(items):
        return "whole", pickling.dumps(layer)
    if hasattr(layer, "__setstate__"):
        return "setstate", state
    fields, slots = state if isinstance(state, tuple) else (state, None)
    return "fields", _fields(layer, {**(fields or {}), **(slots or {})})


def _fields(layer: Any, fields: dict[str, Any]) -> dict[str, Any]:
    base, own = layers(layer)[-1], without_drawing_aids(layer, fields)
    own = {name: value for name, value in own.items() if not isinstance(value, KeepVideos)}
    return {name: None if is_equipment(layer, name, base) else own[name] for name in own}


def _live_objects(chain: Sequence[Any]) -> dict[int | str, Any]:
    """The objects that a payload refers to, and does not hold: those of the env that loads it."""
    live: dict[int | str, Any] = dict(enumerate(chain))
    if is_mujoco(chain[-1]):
        live |= {name: getattr(chain[-1], name, None) for name in _MUJOCO_OBJECTS}
    return live


class _Saver(copying.EnvPickler):
    def __init__(self, file: io.BytesIO, chain: Sequence[Any]):
        super().__init__(file, chain[-1:])
        live = _live_objects(chain).items()
        self._keys = {id(value): key for key, value in live if value is not None}

    def persistent_id(self, value: Any) -> int | str | None:
        return self._keys.get(id(value))


class _Loader(pickle.Unpickler):
    def __init__(self, payload: bytes, chain: Sequence[Any]):
        super().__init__(io.BytesIO(payload))
        self._live = _live_objects(chain)

    def persistent_load(self, key: int | str) -> Any:
        return self._live[key]

    def find_class(self, module: str, name: str) -> Any:
        # Version 1 referred to a layer by calling this with its depth.
        if (module, name) == ("paceline._python_envs.state", "live_layer"):
            return self._live.__getitem__
        return super().find_class(module, name)


def dumps(chain: Sequence[Any], value: Any) -> bytes:
    """A pickle that refers to the layers and their simulation, and does not hold them."""
    file = io.BytesIO()
    _Saver(file, chain).dump(value)
    return file.getvalue()


def loads(chain: Sequence[Any], pickled: bytes) -> Any:
    return _Loader(pickled, chain).load()


def _unpickle(chain: list[Any], payload: bytes) -> tuple[Any, Any, dict[str, Any]]:
    states, views, *rest = loads(chain, payload)
    extras = rest[0] if rest else {"version": 1}
    versions.PYTHON_SNAPSHOT.check(extras["version"])
    return states, views, extras


def _set_fields(
    chain: list[Any], depth: int, saved: Any, settings: Settings, changed: Any, as_start: bool
) -> None:
    layer = chain[depth]
    own = fields_of(layer)
    kept = {name for name in own if is_equipment(layer, name, chain[-1])}
    if type(layer).__module__.partition(".")[0] in copying.GROWING_LIBRARIES:
        kept |= {name for name in own.keys() - saved.keys() if settings.built(depth, name)}
    if as_start:
        # A space has a generator of its own.
        kept |= {name for name, value in own.items() if isinstance(value, gymnasium.Space)}
        kept |= {name for base in type(layer).__mro__ for name in _LASTING.get(base.__name__, ())}
    fields = {name: value for name, value in saved.items() if name not in kept}
    fields = settings.merge(depth, fields, changed, as_start)
    fields |= {name: own[name] for name in kept & own.keys()}
    slots = {slot for base in type(layer).__mro__ for slot in vars(base).get("__slots__", ())}
    own.clear()
    own.update({name: value for name, value in fields.items() if name not in slots})
    for name in slots & fields.keys():
        setattr(layer, name, fields[name])


def _generators(layer: Any) -> dict[str, tuple[Any, Any]]:
    """The layer's random generators by name, each with its present state."""
    found: dict[str, tuple[Any, Any]] = {}
    if not isinstance(layer, gymnasium.Wrapper):
        found = {n: (getattr(layer, n, None), None) for n in ("_np_random", "_np_random_seed")}
    for name, value in fields_of(layer).items():
        if isinstance(value, objects.GENERATORS) and type(value).__name__ != "SystemRandom":
            found[name] = value, objects.generator_state(value)
    return found


def _set_generators(layer: Any, generators: dict[str, tuple[Any, Any]]) -> None:
    """Sets states in place where it can, because the env's helpers may share a generator."""
    for name, (value, state) in generators.items():
        if state is None or type(getattr(layer, name, None)) is not type(value):
            setattr(layer, name, value)
        if state is not None:
            objects.set_generator_state(getattr(layer, name), state)


def _begin_atari_info(info: dict[str, Any], ale: Any) -> None:
    info.pop("seeds", None)
    if "episode_frame_number" in info:
        info["episode_frame_number"] = ale.getEpisodeFrameNumber()


def _begin_episode(layer: Any) -> None:
    if isinstance(layer, gymnasium.wrappers.TimeLimit):
        fields_of(layer)["_elapsed_steps"] = 0
    elif isinstance(layer, gymnasium.wrappers.RecordEpisodeStatistics):
        for name in ("episode_returns", "episode_lengths"):
            setattr(layer, name, abs(getattr(layer, name) * 0))
        layer.episode_start_time = now = time.perf_counter()
        if "episode_start_times" in fields_of(layer):  # Before gymnasium 1.0
            fields_of(layer)["episode_start_times"][:] = now
    elif is_instance(layer, "stable_baselines3.common.monitor", "Monitor"):
        layer.rewards = []
