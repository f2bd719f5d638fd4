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

from paceline import _core
from paceline._accelerate.base import NotKnownError
from paceline._accelerate.recognise import recognise
from paceline._backends.native.family import PINNED, NotNativeError, with_defaults
from paceline._families.from_gymnasium import GymnasiumConfig
from paceline._families.mujoco import identity, library
from paceline._families.mujoco.blueprint import Blueprint
from paceline._families.mujoco.tasks import Task, find_task
from paceline._stored import env_parts

#: Modes in which `step` draws nothing.
RENDER_MODES = (None, "rgb_array", "depth_array", "rgbd_tuple")
#: What MuJoCo's solver touches of the arena, roughly.
_ARENA_BYTES = 64 << 10


@dataclasses.dataclass(kw_only=True)
class MujocoConfig(GymnasiumConfig):
    #: The kind that early releases wrote in this env's snapshots.
    early_kind: str
    #: How the kind begins when this env is saved as a Python env.
    python_kinds: tuple[bytes, ...]
    blueprint: Blueprint
    #: Makes gymnasium's env, as new.
    make_env: Callable[[], Any]
    #: Notices a patch to the code of that env.
    watch: _core.Watch

    def share_pool(self, kinds: Sequence[Any]) -> None:
        tendons = {kind.blueprint.original.ntendon for kind in kinds}
        # Early snapshots hold a final info in these columns, so their order is a stored format.
        each = sorted((kind.engine_config["infos"] for kind in kinds), key=lambda n: (-len(n), n))
        names = list(dict.fromkeys(name for own in each for name in own))
        if "tendon_length" in names and len(tendons) > 1:
            raise NotNativeError("the models differ in their number of tendons")
        for kind in kinds:
            kind.engine_config["pool_infos"] = names

    def upgraded(self, snapshot: bytes) -> bytes:
        kinds = self.early_kind, self.engine_config["kind"]
        return identity.renamed(snapshot, *(kind.encode() for kind in kinds))


def task_of(spec: EnvSpec) -> Task:
    task = find_task(spec.entry_point)
    assert task is not None
    return task


def _check_can_run(task: Task) -> None:
    """This comes before a model is compiled, which fails under a callback."""
    library.check_can_run(task.robot)
    if reason := library.interference():
        raise NotNativeError(reason)


def make_config(spec: EnvSpec, kwargs: dict[str, Any]) -> MujocoConfig:
    task = task_of(spec)
    _check_can_run(task)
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
        env: Any = gymnasium.make(spec, **kwargs)
        path = env.unwrapped.fullpath
        early_digest = identity.source_digest(path, env.unwrapped.model)
    else:
        early_digest, version, path, packed = pinned
        env = _make_env(spec, kwargs, env_parts.load_model(version, path, packed), path)
    chain, reason, _ = recognise(env)
    if chain is None or reason is not None:
        raise NotNativeError(reason)
    base: Any = chain.base
    kind, blueprint = _kind(task, given, defaults), Blueprint.of(base.model, base.data)
    try:
        own_kind = kind + identity.model_digest(base.model)
        engine_config = base.engine_config(own_kind, blueprint.engine_config)
    except NotKnownError as error:
        raise NotNativeError(f"{cls.__name__} {error}") from None
    return MujocoConfig(
        engine="mujoco",
        engine_config=engine_config,
        observation_space=env.observation_space,
        action_space=env.action_space,
        state_bytes=blueprint.data_bytes + _ARENA_BYTES,
        reserved_bytes=base.data.narena,
        metadata=dict(env.metadata),
        render_mode=env.render_mode,
        frames_per_step=base.env.frame_skip,
        early_kind=kind + early_digest,
        python_kinds=tuple(f"Python {name}".encode() for name in (spec.id, cls.__name__)),
        blueprint=blueprint,
        make_env=lambda: _make_env(spec, kwargs, copy.copy(blueprint.original), path),
        watch=chain.watch(),
    )


def pinned_model(spec: EnvSpec, path: str) -> tuple[Any, ...]:
    """An XML file's early digest, and the arguments from which `load_model` makes its model."""
    _check_can_run(task_of(spec))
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
        own = dataclasses.replace(spec, entry_point=create)
        env: Any = gymnasium.make(own, **copy.deepcopy(kwargs))
    except mujoco.FatalError as error:
        raise MemoryError(f"no room for gymnasium's objects of an env: {error}") from None
    env.unwrapped.spec.entry_point = spec.entry_point
    return env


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
