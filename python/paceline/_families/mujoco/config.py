"""From an id and its keywords to the config of a native MuJoCo env."""

import contextlib
import copy
import dataclasses
import inspect
import os
from collections.abc import Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import mujoco_env
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._backends.native.family import NativeEnvConfig, NotNativeError, with_defaults
from paceline._families.mujoco import identity, library, rules
from paceline._families.mujoco.blueprint import Blueprint
from paceline._families.mujoco.tasks import Task, encode, find_task
from paceline._vector import arguments

#: Modes in which `step` draws nothing.
RENDER_MODES = (None, "rgb_array", "depth_array", "rgbd_tuple")
#: What MuJoCo's solver touches of the arena, roughly.
_ARENA_BYTES = 64 << 10


@dataclasses.dataclass(kw_only=True)
class MujocoConfig(NativeEnvConfig):
    task: Task
    #: The kind that early releases wrote in this env's snapshots.
    early_kind: str
    blueprint: Blueprint
    #: What `gymnasium.make` gave, with placeholders for its model and its data.
    template: gymnasium.Env[Any, Any]
    #: The attribute of gymnasium's env that holds each setting.
    setting_attributes: dict[str, str]
    #: The initial value of each setting.
    settings: dict[str, list[float]]

    def pool_wide(self) -> dict[str, Any]:
        return {}

    def share_pool(self, kinds: Sequence[Any]) -> None:
        tendons = {kind.blueprint.original.ntendon for kind in kinds}
        # Early snapshots hold a final info in these columns, so their order is a stored format.
        each = sorted((kind.engine_config["infos"] for kind in kinds), key=lambda n: (-len(n), n))
        names = list(dict.fromkeys(name for own in each for name in own))
        if "tendon_length" in names and len(tendons) > 1:
            raise NotNativeError("the models differ in their number of tendons")
        for kind in kinds:
            kind.engine_config["pool_infos"] = names

    def reset_options(self, options: dict[str, Any]) -> list[float]:
        """Gymnasium's tasks take any options, and ignore them."""
        return []

    def with_limit(self, limit: int | None) -> "MujocoConfig":
        """The same env with another time limit, for envs that are adopted without their own."""
        settings = {**self.settings, "max_episode_steps": [float(limit or np.inf)]}
        engine_config = {**self.engine_config, "settings": _as_bits(settings)}
        return dataclasses.replace(self, settings=settings, engine_config=engine_config)

    def make_env(self) -> gymnasium.Env[Any, Any]:
        """Gymnasium's env, as new. The XML file is not read again, because it may be gone."""
        try:
            model = copy.copy(self.blueprint.original)
            return _copy_env(self.template, model, mujoco.MjData(model))
        except mujoco.FatalError as error:
            raise MemoryError(f"no room for gymnasium's objects of an env: {error}") from None


def check_runnable(task: Task) -> None:
    """Refuse a task that, in this process as it now is, would not give gymnasium's data."""
    cls: Any = load_env_creator(task.entry_point)
    library.check_version()
    rules.check(task.id, cls)
    if task.robot in ("InvertedDoublePendulum", "Reacher"):
        library.check_trigonometry()
    if callback := library.installed_callback():
        raise NotNativeError(f"MuJoCo's callback {callback} is set, and cannot run on its threads")


def make_config(spec: EnvSpec, kwargs: dict[str, Any]) -> MujocoConfig:
    task = find_task(spec.entry_point)
    assert task is not None
    check_runnable(task)
    cls: Any = load_env_creator(task.entry_point)
    defaults = _defaults(cls)
    given = with_defaults(spec, kwargs, **{**_defaults(cls.__base__), **defaults})
    if given["render_mode"] not in RENDER_MODES:
        raise NotNativeError(f"render_mode={given['render_mode']!r} draws on every step")
    if "xml_file" in kwargs:
        kwargs = {**kwargs, "xml_file": _model_path(given["xml_file"])}
    limit = given["max_episode_steps"]
    plain = {k: v for k, v in spec.kwargs.items() if k != "max_episode_steps"}
    checker = {"disable_env_checker": plain.pop("disable_env_checker", None)}
    env = gymnasium.make(
        dataclasses.replace(spec, kwargs=plain, max_episode_steps=None),
        **{**checker, **kwargs, "max_episode_steps": limit},
    )
    base: Any = env.unwrapped

    attributes = task.attributes(base)
    values = {**task.constants, **{s: getattr(base, name) for s, name in attributes.items()}}
    settings = {setting: encode(setting, value, base.model) for setting, value in values.items()}
    settings["max_episode_steps"] = [float(limit or np.inf)]
    infos = _info_names(env)
    kind = _kind(task, given, defaults)
    blueprint = Blueprint.of(base.model, base.data)
    return MujocoConfig(
        engine="mujoco",
        engine_config={
            "kind": kind + identity.model_digest(base.model),
            "task": {
                "robot": task.robot,
                "v5": task.version == 5,
                "bodies": [base.model.body(name).id for name in task.bodies],
                "standard_normal": library.standard_normal(),
                **task.observed(base),
            },
            "blueprint": blueprint.engine_config,
            "settings": _as_bits(settings),
            "infos": infos,
            "pool_infos": infos,
        },
        observation_space=base.observation_space,
        action_space=base.action_space,
        state_bytes=blueprint.data_bytes + _ARENA_BYTES,
        reserved_bytes=base.data.narena,
        metadata=dict(base.metadata),
        render_mode=base.render_mode,
        frames_per_step=base.frame_skip,
        python_envs=True,
        task=task,
        early_kind=kind + identity.source_digest(base.fullpath, base.model),
        blueprint=blueprint,
        template=_copy_env(env, object(), object()),
        setting_attributes=attributes,
        settings=settings,
    )


def _model_path(given: Any) -> str:
    """Gymnasium takes only text, and looks for a plain name only among its own models."""
    if isinstance(given, str):
        with contextlib.suppress(OSError):
            mujoco_env.expand_model_path(given)
            return given
    return os.path.abspath(arguments.path("xml_file", given))


def _as_bits(settings: dict[str, list[float]]) -> dict[str, list[int]]:
    """JSON has no infinities."""
    return {name: np.array(row).view(np.uint64).tolist() for name, row in settings.items()}


def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _kind(task: Task, given: dict[str, Any], defaults: dict[str, Any]) -> str:
    """Names the task and the keywords that change its data, in snapshots. A digest follows it."""
    parts = [task.id]
    for name in sorted(defaults.keys() - {"xml_file", "default_camera_config"}):
        if not np.array_equal(given[name], defaults[name]):
            value = np.asarray(given[name])
            parts.append(f"{name}={(value * 1.0 if value.dtype.kind in 'iu' else value).tolist()}")
    return " ".join([*parts, "with model "])


def _copy_env(env: Any, model: Any, data: Any) -> gymnasium.Env[Any, Any]:
    """A deep copy with another model and data. The env's own way to copy would compile it anew."""
    base, new = env.unwrapped, object.__new__(type(env.unwrapped))
    replacements = {id(base): new, id(base.model): model, id(base.data): data}
    vars(new).update(copy.deepcopy(vars(base), replacements))
    return copy.deepcopy(env, replacements)


def _info_names(env: Any) -> list[str]:
    """Run gymnasium's rules once without physics, which also shows that the model suits them."""
    base: Any = _copy_env(env.unwrapped, env.unwrapped.model, env.unwrapped.data)
    base.do_simulation = base.set_state = lambda *arguments: None
    try:
        base.reset_model()
        observation, *_, info = base.step(np.zeros(base.action_space.shape, np.float32))
    except (IndexError, KeyError, ValueError) as error:
        raise NotNativeError(f"its model does not suit the task: {error}") from None
    if observation.shape != env.observation_space.shape or not env.action_space.shape[0]:
        raise NotNativeError("its model does not suit the task's observation or action space")
    return list(info)
