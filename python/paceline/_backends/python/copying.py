"""True copies of Python envs. No factory or constructor runs, and no file is harmed."""

import contextlib
import copyreg
import io
import operator
import pickle
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from paceline._backends.python import layers
from paceline._stored import env_parts, pickling, versions

#: Those whose layers may have gained fields since they were saved.
GROWING_LIBRARIES = {"gymnasium", "ale_py", "stable_baselines3"}
NEW_OBJECT = vars(copyreg)["__newobj__"]


def dumps_envs(envs: Sequence[Any]) -> bytes:
    """Pickle envs, reset or not, with whatever they share with each other.

    Raises:
        TypeError: If that would not give the same envs.
    """
    chains = [layers.current_layers(env) for env in envs]
    file = io.BytesIO()
    try:
        EnvPickler(file, [chain[-1] for chain in chains]).dump(
            (versions.ENV_COPIES.version, _libraries(chains), list(envs))
        )
    except Exception as error:
        names = " and ".join(dict.fromkeys(type(chain[-1]).__name__ for chain in chains))
        raise TypeError(f"cannot copy {names}: {error}") from error
    return file.getvalue()


def loads_envs(pickled: bytes, *, moved: bool = False) -> list[Any]:
    """The envs that `dumps_envs` pickled. If they are `moved`, their originals never ran."""
    version, libraries, envs = pickle.loads(pickled)
    versions.ENV_COPIES.check(version)
    chains = [layers.layers(env) for env in envs]
    upgraded = {name for name, now in _libraries(chains).items() if now != libraries.get(name)}
    for layer in (layer for chain in chains for layer in reversed(chain)):
        if type(layer).__module__.partition(".")[0] in upgraded:
            _add_new_fields(layer)
        if not moved:
            layers.KeepVideos.install(layer)
    return envs


def succeeds(dump: Callable[..., bytes], *arguments: Any) -> bool:
    """Only trying tells whether something can be pickled, and the refusal may be any exception."""
    try:
        dump(*arguments)
    except Exception:
        return False
    return True


def _libraries(chains: list[list[Any]]) -> dict[str, Any]:
    """The versions of the known libraries that these layers come from."""
    used = {type(layer).__module__.partition(".")[0] for chain in chains for layer in chain}
    return {name: sys.modules[name].__version__ for name in used & GROWING_LIBRARIES}


def _add_new_fields(layer: Any) -> None:
    """Give a layer whatever fields its library's constructor has gained since it was pickled."""
    own = layers.fields_of(layer)
    with contextlib.suppress(Exception):
        if isinstance(layer, gymnasium.Wrapper):
            new = layer.__class__(layer.env, **own.get("_saved_kwargs", {}))
        else:
            new = layer.__class__(**layer.spec.kwargs)
        own.update({name: value for name, value in vars(new).items() if name not in own})


def has_own_pickle(layer: Any) -> bool:
    """Whether the layer's class says how to pickle it. `EzPickle` only says how to make another."""
    hooks = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__slots__")
    classes = [base for base in layer.__class__.__mro__ if base not in (object, EzPickle)]
    return any(vars(base).get(hook) for base in classes for hook in hooks)


def _rebuilds(value: Any) -> bool:
    return isinstance(value, EzPickle) and type(value).__getstate__ is EzPickle.__getstate__


def refuse_rebuilder(value: Any) -> None:
    """An `EzPickle` may keep its state outside Python, unless it is one that is known not to."""
    if _rebuilds(value) and not (layers.is_mujoco(value) or layers.is_atari(value)):
        raise TypeError(f"{type(value).__name__} is an EzPickle, whose pickle only rebuilds it")


class EnvPickler(pickling.Pickler):
    """Also pickles what the envs of gymnasium, ale-py and Stable-Baselines3 hold."""

    def __init__(self, file: io.BytesIO, base_envs: Sequence[Any]):
        super().__init__(file)
        simulated = [env for env in base_envs if layers.is_mujoco(env)]
        self._structs = [struct for env in simulated for struct in (env.model, env.data)]
        self._xml_files = {id(env.model): env.fullpath for env in simulated}
        self._models = {id(env.data): env.model for env in simulated}

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "_fields_and_episode"):
            fields, episode = value._fields_and_episode()
            state = layers.without_drawing_aids(value, fields), episode
            return NEW_OBJECT, (value.__class__,), state, None, None, env_parts.load_box2d
        refuse_rebuilder(value)
        if isinstance(value, gymnasium.Env):
            fields = layers.without_drawing_aids(value, layers.fields_of(value))
            if _rebuilds(value) or not has_own_pickle(value):
                kept = {n: v for n, v in fields.items() if not isinstance(v, layers.KeepVideos)}
                return _from_fields(value, kept)
        elif isinstance(value, np.ndarray):
            return self._reduce_view(value) if value.base is not None else NotImplemented
        elif str(type(value).__module__).startswith("mujoco."):
            return self._reduce_mujoco(value)
        elif type(value).__name__ == "MujocoRenderer":
            return _from_fields(value, {**vars(value), "_viewers": {}, "viewer": None})
        elif layers.is_log(value):
            return env_parts.reduce_log(value)
        elif layers.is_results_writer(value):
            log = env_parts.reduce_log(value.file_handler, header_lines=2)[1]
            return env_parts.load_results_writer, (type(value), log, value.logger.fieldnames)
        elif _is_ale_pys_emulator(value):
            raise TypeError(
                "ale-py's emulator cannot save its screen or its sticky action. "
                "paceline.vectorize runs the same env on one that can"
            )
        return super().reducer_override(value)

    def _reduce_mujoco(self, value: Any) -> Any:
        name = type(value).__name__
        if name == "MjModel":
            return env_parts.reduce_model(value, self._xml_files.get(id(value)))
        if name == "MjData":
            model = self._models.get(id(value)) or value.model
            return env_parts.load_data, (model, env_parts.struct_fields(value))
        # What `model.opt` and `data.body("torso")` return are views as well.
        named = re.fullmatch(r"_Mj(?:Model|Data)(\w+)Views", name)
        parts = [getattr(value, part) for part in env_parts.property_names(type(value))]  # type: ignore[arg-type]
        for struct in self._structs:
            if named and any(layers.is_view_into(part, struct) for part in parts):
                return operator.methodcaller(named[1].lower(), value.id), (struct,)
            if value is getattr(struct, "opt", None):
                return getattr, (struct, "opt")
        return NotImplemented

    def _reduce_view(self, view: Any) -> Any:
        for struct in (struct for struct in self._structs if layers.is_view_into(view, struct)):
            for name in env_parts.property_names(type(struct)):  # type: ignore[arg-type]
                whole = getattr(struct, name)
                if isinstance(whole, np.ndarray) and np.may_share_memory(view, whole):
                    place = view.shape, view.dtype, view.ctypes.data - whole.ctypes.data
                    return env_parts.load_view, (struct, name, *place, view.strides)
        return NotImplemented


def _from_fields(value: Any, fields: dict[str, Any]) -> tuple[Any, ...]:
    return NEW_OBJECT, (value.__class__,), fields, None, None, env_parts.load_fields


def _is_ale_pys_emulator(value: Any) -> bool:
    """Ours has the same module where it stands in for that one."""
    is_named_so = type(value).__module__ == "ale_py._ale_py" and hasattr(value, "cloneState")
    return is_named_so and not hasattr(value, "_load_from")
