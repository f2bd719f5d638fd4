"""Saving and loading the state of one Python env, layer by layer and in place.

A layer is the base env or one of its wrappers. One that has `get_state` and `set_state` saves
itself, and the base env under it. Any other is pickled. Wrappers are saved either way, so that time
limits and frame stacks resume too.

A payload is the pickle of a tuple. In version 1 it holds each layer's form and state, and then the
views: the env's latest observation and info, and the final ones of a same-step autoreset. Version 2
adds a dict, with the key "version" and any of "physics", "global_random" and "restarted".
"""

import enum
import hashlib
import inspect
import io
import pickle
import random
import time
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics, TimeLimit

from paceline._backends.python import copying, physics
from paceline._backends.python.factories import Env
from paceline._backends.python.layers import (
    KeepVideos,
    current_layers,
    is_atari,
    is_drawing_aid,
    is_log,
    is_mujoco,
    is_results_writer,
    saves_itself,
)
from paceline._backends.python.layers import layers as layers
from paceline._vector import pickling

PAYLOAD_VERSION = 2

#: Fields that say how a layer was set up, and not where it is.
_SETTINGS = frozenset(
    ["spec", "render_mode", "_cached_spec", "_saved_kwargs", "_max_episode_steps"]
)
#: The same for a MuJoCo env. Its simulation is saved apart from its fields.
_MUJOCO_SETTINGS = frozenset(
    [
        "camera_id",
        "camera_name",
        "fullpath",
        "height",
        "width",
        "_ezpickle_args",
        "_ezpickle_kwargs",
    ]
)
_MUJOCO_OBJECTS = ("model", "data", "mujoco_renderer")
#: What gymnasium's wrappers, and SB3's `Monitor`, gather over many episodes.
_LASTING = {
    "NormalizeObservation": {"obs_rms", "_update_running_mean"},
    "NormalizeReward": {"return_rms", "discounted_reward", "_update_running_mean"},
    "RecordEpisodeStatistics": {"episode_count", "time_queue", "return_queue", "length_queue"},
    "Monitor": {"episode_returns", "episode_lengths", "episode_times", "total_steps", "t_start"},
    "RecordVideo": {"episode_id", "step_id", "recording", "recorded_frames", "_video_name"},
}


def kind(env: Env) -> str:
    """Names the env, its plain keywords and its wrappers. It is part of the stored format."""
    *wrappers, base = layers(env)
    spec = getattr(base, "spec", None)
    name = base.__class__.__name__
    if isinstance(spec, gymnasium.envs.registration.EnvSpec):
        given = getattr(base, "_keywords_in_snapshots", None) or spec.kwargs
        texts = {key: _text(value) for key, value in given.items() if key != "render_mode"}
        keywords = [f"{key}={text}" for key, text in sorted(texts.items()) if text is not None]
        name = f"{spec.id}({', '.join(keywords)})"
    return " in ".join([f"Python {name}", *(layer.__class__.__name__ for layer in wrappers[::-1])])


def _text(value: Any) -> str | None:
    """A keyword's value, if it is data that reads the same in every process."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, np.ndarray):
        text = _text(value.tolist())
        return text and f"array {hashlib.sha256(text.encode()).hexdigest()[:16]}"
    if isinstance(value, dict):
        parts = [_text(pair) for pair in sorted(value.items(), key=lambda pair: str(pair[0]))]
        return f"{{{', '.join(filter(None, parts))}}}"
    if type(value) in (list, tuple):
        parts = [_text(item) for item in value]
        brackets = "[{}]" if type(value) is list else "({},)" if len(value) == 1 else "({})"
        return None if None in parts else brackets.format(", ".join(map(str, parts)))
    return repr(value) if value is None or type(value) in (bool, int, float, str) else None


def warn_of_stale_starts(env: Env) -> None:
    if any(isinstance(layer, NormalizeObservation) for layer in layers(env)):
        warnings.warn(
            "each episode's first observation will be normalised by the old statistics of its "
            "start state. paceline.wrappers.NormalizeObservation on the vector env avoids that.",
            stacklevel=1,
        )


def save(env: Env, views: Any, restarted: bool = False, global_random: Any = None) -> bytes:
    """The payload of a snapshot.

    Args:
        views: What `load` is to return, with `restarted`.
        global_random: The `GlobalRandom` of a worker process.
    """
    chain = current_layers(env)
    extras = {
        "version": PAYLOAD_VERSION,
        "physics": is_mujoco(chain[-1]) and physics.save(chain[-1]),
        "global_random": global_random and global_random.get_state(),
        "restarted": restarted,
    }
    file = io.BytesIO()
    try:
        states = [_state(layer, chain) for layer in chain]
        _Saver(file, chain).dump((states, views, {k: v for k, v in extras.items() if v}))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"cannot take a snapshot of {type(chain[-1]).__name__}: {error}. Give the env, or a "
            "wrapper around it, the methods get_state() and set_state(state)."
        ) from error
    return file.getvalue()


def _state(layer: Any, chain: list[Any]) -> tuple[str, Any]:
    if saves_itself(layer):
        return "own", (layer.get_state(), _generators(layer))
    if layer is not chain[-1]:
        return "fields", _fields(layer, vars(layer))
    if any(map(saves_itself, chain)):
        return "generators", _generators(layer)
    if is_mujoco(layer) or is_atari(layer):
        return "fields", _fields(layer, vars(layer))
    copying.refuse_rebuilder(layer)
    make, arguments, *rest = layer.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    state, items = rest[0] if rest else None, rest[1:]
    if make is not copying.NEW_OBJECT or len(arguments) > 1 or any(items):
        return "whole", pickling.dumps(layer)
    if hasattr(layer, "__setstate__"):
        return "setstate", state
    fields, slots = state if isinstance(state, tuple) else (state, None)
    return "fields", _fields(layer, {**(fields or {}), **(slots or {})})


def _is_setting(layer: Any, name: str) -> bool:
    """Whether a field is left out of a snapshot, and keeps its value through a restore."""
    value = vars(layer).get(name)
    base = getattr(layer, "unwrapped", layer)
    if is_mujoco(base) and physics.is_live(value, base):
        return True
    if is_log(value) or is_results_writer(value) or isinstance(value, KeepVideos):
        return True
    if isinstance(layer, gymnasium.Wrapper):
        return name == "env" or name in _SETTINGS
    if name in _MUJOCO_SETTINGS and is_mujoco(layer):
        return True
    return name in ("spec", "render_mode") or is_drawing_aid(layer, value)


def _fields(layer: Any, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: None if _is_setting(layer, name) else value for name, value in fields.items()}


def _live_objects(chain: list[Any]) -> dict[int | str, Any]:
    """The objects that a payload refers to, and does not hold: those of the env that loads it."""
    objects: dict[int | str, Any] = dict(enumerate(chain))
    if is_mujoco(chain[-1]):
        objects |= {name: getattr(chain[-1], name, None) for name in _MUJOCO_OBJECTS}
    return objects


class _Saver(copying.EnvPickler):
    def __init__(self, file: io.BytesIO, chain: list[Any]):
        super().__init__(file, chain[-1:])
        live = _live_objects(chain).items()
        self._keys = {id(value): key for key, value in live if value is not None}

    def persistent_id(self, value: Any) -> int | str | None:
        return self._keys.get(id(value))


class _Loader(pickle.Unpickler):
    def __init__(self, payload: bytes, chain: list[Any]):
        super().__init__(io.BytesIO(payload))
        self._live = _live_objects(chain)

    def persistent_load(self, key: int | str) -> Any:
        return self._live[key]

    def find_class(self, module: str, name: str) -> Any:
        # Version 1 referred to a layer by calling this with its depth.
        if (module, name) == ("paceline._python_envs.state", "live_layer"):
            return self._live.__getitem__
        return super().find_class(module, name)


def unpickle(env: Env, payload: bytes) -> tuple[list[tuple[str, Any]], Any, dict[str, Any]]:
    states, views, *rest = _Loader(payload, layers(env)).load()
    extras = rest[0] if rest else {"version": 1}
    pickling.check_version("snapshot", extras["version"], PAYLOAD_VERSION)
    return states, views, extras


def load(
    envs: list[Env],
    index: int,
    payload: bytes,
    as_start: bool,
    fresh: bool,
    global_random: Any = None,
) -> tuple[Any, bool]:
    """Put `envs[index]` into a saved state, and return the `views` and `restarted` of `save`.

    Args:
        as_start: The state begins a new episode, and the env keeps its own generators.
        fresh: The env has never been reset, which its `set_state` may not be ready for. A MuJoCo
            env may make views into its simulation there, and those are not saved.
    """
    chain = current_layers(envs[index])
    states, views, extras = unpickle(envs[index], payload)
    if fresh and ("physics" in extras or any(map(saves_itself, chain))):
        envs[index].reset()
    kept = [_generators(layer) for layer in chain] if as_start else [{} for _ in chain]
    for depth in reversed(range(len(chain))):
        layer, (form, state) = chain[depth], states[depth]
        if form == "own" and as_start and hasattr(type(layer), "_start_from"):
            layer._start_from(state[0])  # A native env keeps its generators out of our reach.
        elif form == "own":
            layer.set_state(state[0])
        elif form == "fields":
            _set_fields(layer, state, as_start)
        elif form == "setstate":
            layer.__setstate__(state)
        elif form == "whole":
            chain[depth] = pickle.loads(state)
            if depth:
                chain[depth - 1].env = chain[depth]
            else:
                envs[index] = chain[depth]
            layer.close()
        if not as_start and form in ("own", "generators"):
            kept[depth] = state[1] if form == "own" else state
    if "physics" in extras:
        physics.load(chain[-1], extras["physics"])
    if global_random and "global_random" in extras and not as_start:
        global_random.set_state(extras["global_random"])
    for layer, generators in zip(chain, kept, strict=True):
        _set_generators(layer, generators)
        if as_start:
            _begin_episode(layer)
    return views, "restarted" in extras


def _set_fields(layer: Any, fields: dict[str, Any], as_start: bool) -> None:
    own = vars(layer)
    live = {name: value for name, value in own.items() if _is_setting(layer, name)}
    if as_start:
        # A space has a generator of its own.
        live |= {name: value for name, value in own.items() if isinstance(value, gymnasium.Space)}
    if as_start and isinstance(layer, gymnasium.Wrapper):
        lasting = {name for base in type(layer).__mro__ for name in _LASTING.get(base.__name__, ())}
        live |= {n: value for n, value in own.items() if n in lasting or inspect.isfunction(value)}
    slots = {slot for base in type(layer).__mro__ for slot in vars(base).get("__slots__", ())}
    own.clear()
    own.update({name: value for name, value in fields.items() if name not in slots}, **live)
    for name in slots & fields.keys():
        setattr(layer, name, fields[name])


def _generators(layer: Any) -> dict[str, tuple[Any, Any]]:
    """The layer's random generators by name, each with its present state."""
    found: dict[str, tuple[Any, Any]] = {}
    if not isinstance(layer, gymnasium.Wrapper):
        found = {n: (getattr(layer, n, None), None) for n in ("_np_random", "_np_random_seed")}
    for name, value in vars(layer).items():
        if isinstance(value, np.random.Generator):
            found[name] = value, value.bit_generator.state
        elif isinstance(value, np.random.RandomState):
            found[name] = value, value.get_state(legacy=False)
        elif type(value) is random.Random:
            found[name] = value, value.getstate()
    return found


def _set_generators(layer: Any, generators: dict[str, tuple[Any, Any]]) -> None:
    """Sets states in place where it can, because the env's helpers may share a generator."""
    for name, (value, state) in generators.items():
        if state is None or type(getattr(layer, name, None)) is not type(value):
            setattr(layer, name, value)
        target = getattr(layer, name)
        if isinstance(target, np.random.Generator):
            target.bit_generator.state = state
        elif isinstance(target, np.random.RandomState):
            target.set_state(state)
        elif isinstance(target, random.Random):
            target.setstate(state)


def _begin_episode(layer: Any) -> None:
    if isinstance(layer, TimeLimit):
        vars(layer)["_elapsed_steps"] = 0
    elif isinstance(layer, RecordEpisodeStatistics):
        layer.episode_returns, layer.episode_lengths = 0.0, 0
        layer.episode_start_time = time.perf_counter()
