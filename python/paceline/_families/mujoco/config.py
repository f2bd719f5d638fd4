"""From an id and its keywords to the config of a native MuJoCo env."""

import copy
import dataclasses
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import mujoco_env
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._backends.native.family import PINNED, NativeEnvConfig, NotNativeError, with_defaults
from paceline._families.mujoco import identity, library, rules
from paceline._families.mujoco.blueprint import Blueprint
from paceline._families.mujoco.tasks import Task, encode, find_task
from paceline._stored import env_parts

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
    #: Makes gymnasium's env, as new.
    make_env: Callable[[], Any]
    observed: dict[str, bool]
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


def task_of(spec: EnvSpec) -> Task:
    task = find_task(spec.entry_point)
    assert task is not None
    return task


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
    task = task_of(spec)
    check_runnable(task)
    pinned = kwargs.pop(PINNED, None)
    cls: Any = load_env_creator(task.entry_point)
    defaults = _defaults(cls)
    given = with_defaults(spec, kwargs, **{**_defaults(cls.__base__), **defaults})
    if given["render_mode"] not in RENDER_MODES:
        raise NotNativeError(f"render_mode={given['render_mode']!r} draws on every step")
    limit = given["max_episode_steps"]
    plain = {k: v for k, v in spec.kwargs.items() if k != "max_episode_steps"}
    checker = {"disable_env_checker": plain.pop("disable_env_checker", None)}
    spec = dataclasses.replace(spec, kwargs=plain, max_episode_steps=None)
    kwargs = copy.deepcopy({**checker, **kwargs, "max_episode_steps": limit})
    if pinned is None:
        base: Any = gymnasium.make(spec, **kwargs).unwrapped
        early_digest = identity.source_digest(base.fullpath, base.model)
    else:
        early_digest, version, path, packed = pinned
        base = _make_env(spec, kwargs, env_parts.load_model(version, path, packed), path).unwrapped
    path = base.fullpath

    attributes = task.attributes(base)
    values = {**task.constants, **{s: getattr(base, name) for s, name in attributes.items()}}
    settings = {setting: encode(setting, value, base.model) for setting, value in values.items()}
    settings["max_episode_steps"] = [float(limit or np.inf)]
    infos = _info_names(base)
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
        early_kind=kind + early_digest,
        blueprint=blueprint,
        make_env=lambda: _make_env(spec, kwargs, copy.copy(blueprint.original), path),
        observed=task.observed(base),
        setting_attributes=attributes,
        settings=settings,
    )


def pinned_model(spec: EnvSpec, path: str) -> tuple[Any, ...]:
    """An XML file's early digest, and the arguments from which `load_model` makes its model."""
    check_runnable(task_of(spec))
    path = os.path.abspath(mujoco_env.expand_model_path(path))
    model = mujoco.MjModel.from_xml_path(path)
    return identity.source_digest(path, model), *env_parts.reduce_model(model, path)[1]


def _make_env(spec: EnvSpec, kwargs: dict[str, Any], model: Any, path: str) -> Any:
    """`gymnasium.make` with a model that is already compiled, and whose file may be gone."""
    cls: Any = load_env_creator(task_of(spec).entry_point)

    def create(**keywords: Any) -> Any:
        env = cls.__new__(cls)

        def simulation() -> tuple[Any, Any]:
            size = model.vis.global_
            size.offwidth = max(size.offwidth, env.width)
            size.offheight = max(size.offheight, env.height)
            return model, mujoco.MjData(model)

        env._initialize_simulation = simulation
        # The constructor checks that its file exists.
        env.__init__(**keywords | ({"xml_file": __file__} if "xml_file" in keywords else {}))
        del env._initialize_simulation
        env.fullpath = path
        env._ezpickle_args = tuple(path if arg is __file__ else arg for arg in env._ezpickle_args)
        return env

    try:
        env = gymnasium.make(dataclasses.replace(spec, entry_point=create), **copy.deepcopy(kwargs))
    except mujoco.FatalError as error:
        raise MemoryError(f"no room for gymnasium's objects of an env: {error}") from None
    env.unwrapped.spec.entry_point = spec.entry_point
    return env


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


def _info_names(env: Any) -> list[str]:
    """Run gymnasium's rules once without physics, which also shows that the model suits them."""
    base: Any = object.__new__(env.__class__)
    vars(base).update(vars(env), _np_random=None)
    base.do_simulation = base.set_state = lambda *arguments: None
    try:
        base.reset_model()
        observation, *_, info = base.step(np.zeros(base.action_space.shape, np.float32))
    except (IndexError, KeyError, ValueError) as error:
        raise NotNativeError(f"its model does not suit the task: {error}") from None
    if observation.shape != env.observation_space.shape or not env.action_space.shape[0]:
        raise NotNativeError("its model does not suit the task's observation or action space")
    return list(info)
