"""A native pool of MuJoCo envs, which are also gymnasium's Python objects for those who ask."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.envs import EnvRequest
from paceline._backends.native.family import NotNativeError
from paceline._families.mujoco import identity, library
from paceline._families.mujoco.blueprint import apply_changes
from paceline._families.mujoco.config import MujocoConfig
from paceline._families.mujoco.live_env import LiveEnv, Updates
from paceline._vector.backend import ResetRequest, Step
from paceline._vector.errors import about_env, add_env_index
from paceline._vector.options import PoolOptions
from paceline._versions import AutoresetMode

_Test = Callable[[LiveEnv], bool]

_ADVICE = 'vectorization_mode="sync" runs gymnasium\'s own code.'
#: Attributes that a pickle leaves out, because a new env has its own.
_NOT_STORED = {"model", "data", "mujoco_renderer", "spec"}


class MujocoBackend(NativeBackend):
    """An env gets its Python object, a `LiveEnv`, when code first asks for it."""

    def __init__(
        self, requests: Sequence[EnvRequest], choices: Sequence[int], options: PoolOptions
    ):
        super().__init__(requests, choices, options)
        self.direct_step = None
        self._configs = cast(list[MujocoConfig], self.envs.configs)
        self._live: dict[int, LiveEnv] = {}
        #: The last seed of each env, until its Python object has been told.
        self._seeds: list[int | None] = [None] * options.num_envs
        #: The envs that had been neither reset nor restored when last looked at.
        self._new = set(range(options.num_envs))
        #: Whether the caller may hold memory that the workers step. `send` then waits for them.
        self._lent = False
        #: Whether the last step may have ended an episode. It is kept up only once `_lent`.
        self._ended = True
        self._same_step = options.autoreset_mode is AutoresetMode.SAME_STEP

    def __del__(self) -> None:
        """Stop the workers before the models and data that they step are freed."""
        if hasattr(self, "pool"):
            self.pool.close()

    def adopt(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        """Step these envs, one for each of the pool's, with whatever has been changed in them."""
        live = {index: LiveEnv(env, self._configs[index], False) for index, env in enumerate(envs)}
        self._live.update(live)
        self._lent = True
        self._send_changes()

    def update_python_envs(self) -> None:
        """Wait for the envs that were sent, and bring the Python objects up to date."""
        self.pool.started()
        self._send_changes()
        self._take_progress()

    def steps_without_python(self) -> bool:
        library.report_warnings()
        return not (self._live or library.installed_callback())

    def reset(self, request: ResetRequest) -> Step:
        result = super().reset(self._before_reset(request))
        self._after_moving()
        return result

    def send_reset(self, request: ResetRequest) -> None:
        super().send_reset(self._before_reset(request))
        self._after_moving()

    def step(self, actions: Any) -> Step:
        # Only a reset draws from a generator, and only one that the caller holds has to keep up.
        may_draw = self._lent and (self._same_step or self._ended)
        self._before_moving(LiveEnv.may_have_changed if may_draw else LiveEnv.has_other_values)
        result = self.pool.step(actions) or super().step(actions)
        if self._lent:
            self._ended = 1 in result[2].tobytes() or 1 in result[3].tobytes()
            if may_draw and (self._ended or not self._same_step):
                self._take_progress()
        library.report_warnings()
        return result

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self._before_moving()
        super().send(actions, env_ids)
        self._after_moving()

    def recv(self, timeout: float | None = None) -> Step:
        result = super().recv(timeout)
        library.report_warnings()
        return result

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        self._send_changes()
        return super().snapshot(env_ids)

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        self._before_moving()
        result = super().restore(self._upgraded(snapshots), env_ids)
        self._take_settings(self._live.keys() & env_ids)
        self._after_moving()
        return result

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        super().check_snapshots(self._upgraded(snapshots), env_ids)

    def set_start_states(self, snapshots: list[bytes]) -> None:
        super().set_start_states(self._upgraded(snapshots))

    def _upgraded(self, snapshots: list[bytes]) -> list[bytes]:
        configs = cast(list[MujocoConfig], self.envs.kinds)
        kinds = {c.early_kind.encode(): c.engine_config["kind"].encode() for c in configs}
        return [identity.renamed(snapshot, kinds) for snapshot in snapshots]

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        def call(index: int, env: gymnasium.Env[Any, Any]) -> Any:
            value = env.get_wrapper_attr(name)
            result = value(*args, **kwargs) if callable(value) else value
            self._lent = self._lent or not _is_detached([result, args, kwargs])
            return result

        return self._run(call, range(self.options.num_envs))

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self._run(lambda index, env: env.set_wrapper_attr(name, values[index]), range(len(values)))
        self._lent = self._lent or not _is_detached(list(values))

    def apply(self, function: Callable[[Any], Any], env_ids: list[int]) -> list[Any]:
        self._lent = True
        return self._run(lambda index, env: function(env), env_ids)

    def python_state(self) -> Any:
        """Attributes, and the changes to the model of an env that has no snapshot yet."""
        self.update_python_envs()
        started = set(self.started())
        envs = {
            index: (
                {k: v for k, v in vars(live.base).items() if k not in _NOT_STORED},
                {} if index in started else live.config.blueprint.changes(live.base.model),
            )
            for index, live in self._live.items()
        }
        return {"seeds": self._seeds, "envs": envs}

    def load_python_state(self, state: Any) -> None:
        def load(index: int, env: Any) -> None:
            attributes, changes = state["envs"][index]
            vars(env.unwrapped).update(attributes)
            apply_changes(env.unwrapped.model, changes)

        self._run(load, list(state["envs"]))
        self._seeds = list(state["seeds"])

    def close(self, timeout: float | None, terminate: bool) -> None:
        super().close(timeout, terminate)
        library.report_warnings()
        while self._live:
            self._live.popitem()[1].base.close()

    def _run(self, function: Callable[[int, Any], Any], env_ids: Sequence[int]) -> list[Any]:
        """Run Python code on some envs, and make its changes take effect, or else undo them."""
        self._make_live(env_ids)
        self.update_python_envs()
        chosen = {index: self._live[index] for index in env_ids}
        saved = [(layer, dict(vars(layer))) for live in chosen.values() for layer in live.layers]
        results = []
        for index in env_ids:
            try:
                results.append(function(index, chosen[index].env))
            except Exception as error:
                add_env_index(error, index)
                raise
        try:
            self._send_changes()
        except NotNativeError:
            for layer, fields in saved:
                vars(layer).clear()
                vars(layer).update(fields)
            raise
        return results

    def _make_live(self, env_ids: Iterable[int]) -> None:
        missing = sorted(set(env_ids) - self._live.keys())
        if not missing:
            return
        self.pool.started()  # This wait can be interrupted, so it comes before any change.
        for index in missing:
            config = self._configs[index]
            self._live[index] = LiveEnv(config.make_env(), config, True)
        self._send_changes()
        self._take_settings(missing)

    def _before_moving(self, is_changed: _Test = LiveEnv.may_have_changed) -> None:
        if callback := library.installed_callback():
            raise RuntimeError(
                f"MuJoCo's callback {callback} was set after this pool was made, and cannot run on "
                f"its threads. No env was moved. Set it before make_vec, or clear it; {_ADVICE}"
            )
        self._send_changes(is_changed)

    def _before_reset(self, request: ResetRequest) -> ResetRequest:
        """Seed new envs here, so that `np_random_seed` can tell their seeds."""
        self._before_moving()
        if self._new:
            self._new.difference_update(self.started())
        seeds, keep = list(request.seeds), {}
        mask = request.mask
        for index in range(len(seeds)) if mask is None else np.flatnonzero(mask).tolist():
            live = self._live.get(index)
            has_generator = live is not None and live.base._np_random is not None
            if live is not None:
                # In an env's first reset, the pool would replace the generator with a new one.
                keep[index] = [float(has_generator and seeds[index] is None)]
            if seeds[index] is None and index in self._new and not has_generator:
                seeds[index] = secrets.randbits(128)
            if seeds[index] is not None:
                self._seeds[index] = seeds[index]
        if keep:
            self._set("keep_np_random", keep)
        return request._replace(seeds=seeds)

    def _after_moving(self) -> None:
        if self._lent:
            self._ended = True
            self._take_progress()  # It waits for the envs that were sent.
        library.report_warnings()

    def _send_changes(self, is_changed: _Test = LiveEnv.may_have_changed) -> None:
        """Pass on whatever Python code has done to the envs, or refuse all of it."""
        changed = {index: live for index, live in self._live.items() if is_changed(live)}
        if not changed:
            return
        updates = _checked_updates(changed, self._live.values())
        for name in {name for each in updates.values() for name in each}:
            self._set(name, {index: each[name] for index, each in updates.items() if name in each})
        for index, each in updates.items():
            self._live[index].note_sent(each)

    def _set(self, name: str, rows: dict[int, list[float]]) -> None:
        self.pool.set(name, [rows.get(index, []) for index in range(len(self._seeds))])

    def _take_progress(self) -> None:
        started, progress = self.pool.started(), self.pool.get("progress")
        for index, live in self._live.items():
            if started[index]:
                live.take_progress(progress[index].tolist(), self._seeds[index])
                self._seeds[index] = None

    def _take_settings(self, env_ids: Iterable[int]) -> None:
        chosen = {index: self._live[index] for index in env_ids}
        names = {name for live in chosen.values() for name in live.config.setting_attributes}
        columns = {name: self.pool.get(name) for name in names}
        for index, live in chosen.items():
            live.take_settings({name: column[index].tolist() for name, column in columns.items()})


def _checked_updates(chosen: dict[int, LiveEnv], everyone: Iterable[LiveEnv]) -> dict[int, Updates]:
    updates = {}
    for index, live in chosen.items():
        try:
            updates[index] = live.updates()
        except NotNativeError as error:
            raise about_env(NotNativeError, index, f": {error}. {_ADVICE}") from None
    if any("objects" in each for each in updates.values()):
        objects = [id(part) for live in everyone for part in (live.base.model, live.base.data)]
        if len(set(objects)) < len(objects):
            raise NotNativeError(
                f"envs that step in parallel cannot share a model or data. {_ADVICE}"
            )
    return updates


def _is_detached(value: Any) -> bool:
    """Whether a value is known to give no access to an env's model, data or generator."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return all(map(_is_detached, value))
    if isinstance(value, np.ndarray):
        return value.dtype != object and _is_detached(value.base)
    plain = (int, float, str, bytes, np.generic, gymnasium.Space, EnvSpec)
    return value is None or isinstance(value, plain)
