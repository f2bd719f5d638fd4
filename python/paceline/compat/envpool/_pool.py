"""EnvPool's calls, translated into those of a native pool."""

import abc
import contextlib
import warnings
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.error import NoAsyncCallError
from numpy.typing import NDArray

from paceline._imports import when_imported
from paceline._vector import arguments
from paceline._vector.arrays import host_array
from paceline._vector.backend import Step
from paceline._versions import GYMNASIUM, AutoresetMode
from paceline.compat.envpool._envs import Envs, split_action
from paceline.compat.envpool._spec import EnvSpec


class EnvPool(abc.ABC):  # noqa: B024
    """What the gym, gymnasium and dm_env pools share.

    Attributes:
        config: Every keyword with its value.
        all_env_ids: The ids from 0 to `num_envs - 1`.
        is_async: Whether `recv` returns fewer envs than the pool has.
    """

    __module__ = "paceline.compat.envpool"

    def __init__(self, spec: EnvSpec):
        self.spec: Any = spec
        self.config = spec.config._asdict()
        self._envs = Envs(spec)
        self.all_env_ids = np.arange(len(self), dtype=np.int32)
        self.is_async = spec.config.batch_size < len(self)
        self._task, self._config = spec._task, spec._config
        self._infos, self._follows_envpool = self._task.infos, self._task.follows_envpool
        self._action_dtype = spec.action_array_spec["action"].dtype
        #: For each camera, a pool of one env that draws copies of this pool's envs.
        self._painters: dict[int, Envs] = {}

    def reset(self, env_id: Any = None) -> Any:
        """Reset `env_id`, by default all envs, and return those envs alone, in the order given."""
        self._envs.send_reset(_as_list(env_id))
        return self.recv(True, self._config["gym_reset_return_info"])

    def step(self, action: Any, env_id: Any = None) -> Any:
        """`send`, and then `recv`."""
        envs = self._envs
        if env_id is not None or self.is_async or envs.unused_seeds or isinstance(action, dict):
            self.send(action, env_id)
            return self.recv()
        return self._translate(np, envs.step(self._cast(action)), self.all_env_ids.copy())

    def send(self, action: Any, env_id: Any = None) -> None:
        """Start stepping some envs. For an env that has never been reset, this is its reset.

        Args:
            action: One for each of `env_id`, or a dict with the keys "action" and "env_id".
            env_id: The envs. The default is all of them.
        """
        action, env_id = split_action(action, env_id)
        self._envs.send(self._cast(action), _as_list(env_id))

    def recv(self, reset: bool = False, return_info: bool = True) -> Any:
        """Wait for `batch_size` envs, or in a synchronous pool for all that were sent.

        Args:
            reset: Return what `reset` does, and not what `step` does.
            return_info: Whether that includes the info, under gym before 0.26.
        """
        result = self._envs.recv()
        return self._translate(np, result, result[4]["env_id"].copy(), reset, return_info)

    def async_reset(self) -> None:
        """Start resetting every env. `recv` delivers the first observations."""
        self._envs.send_reset(None)

    def render(self, env_ids: Any = None, camera_id: int | None = None) -> NDArray[np.uint8]:
        """The RGB frames of `env_ids`, by default of `render_env_id`, stacked."""
        config = self._config
        if config["render_mode"] is None:
            raise RuntimeError('render() needs render_mode="rgb_array" when the pool is made')
        chosen = _as_list(config["render_env_id"] if env_ids is None else env_ids)
        camera = config["render_camera_id"] if camera_id is None else camera_id
        if camera not in self._painters:
            self._painters[camera] = Envs(self.spec._of_one_env(render_camera_id=camera))
        painter, frames = self._painters[camera], []
        for env in arguments.env_ids(chosen, len(self), distinct=False):
            observations, _ = painter.restore(self._envs.snapshot([env]))
            with contextlib.suppress(NoAsyncCallError):
                painter.recv()  # The env's result may have been waiting.
            frames.append(self._task.frame(painter, observations[0]))
        return np.stack(frames)

    def xla(self) -> tuple[Any, Any, Any, Any]:
        """The calls of this pool for use under `jax.jit` and `lax.scan`.

        Returns:
            `handle, recv, send, step`. Each call takes the handle first and returns the next one,
            which fixes their order: `handle = send(handle, action, env_id=None)`,
            `handle, result = recv(handle)`, and `step`, which is the two together.
        """
        calls = self._envs._xla_calls(np.float32, masks=False)
        from paceline.compat.envpool._xla import functions

        return functions(self, calls)

    def seed(self, seed: Any = None) -> None:
        """Does nothing, as in EnvPool."""
        warnings.warn("seed() does nothing; pass seed to make", stacklevel=2)

    def close(self, **kwargs: Any) -> None:
        """As in EnvPool, the pool goes on working. Its threads end when it is no longer held."""
        if hasattr(type(self), "closed"):
            self.closed = True

    def __len__(self) -> int:
        return self._envs.num_envs

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.config.items())
        return f"{type(self).__name__}({self.spec.id!r}, {keywords})"

    __str__ = __repr__

    def __reduce__(self) -> NoReturn:
        raise TypeError("as in EnvPool, a pool cannot be pickled or copied; make_vec's pools can")

    def _cast(self, action: Any) -> Any:
        """EnvPool casts an array to the env's dtype. A fraction is left for the pool to refuse."""
        action = action if type(action) is np.ndarray else host_array(action)
        if action.dtype.kind in "biuf" and self._action_dtype.kind == "f":
            return action.astype(self._action_dtype, copy=False)
        if action.dtype.kind not in "bf":
            return action
        whole = (np.abs(action) < 2**31).all() and not (action % 1).any()
        return action.astype(np.int64) if whole else action

    def _translate(
        self, xp: Any, result: Step, env_id: Any, reset: bool = False, return_info: bool = True
    ) -> Any:
        """EnvPool's form of the pool's result. `xp` is numpy or `jax.numpy`."""
        observations, rewards, terminated, truncated, columns = result
        info = {"env_id": env_id, "players": {"env_id": env_id}}
        if self._follows_envpool and "elapsed_step" in columns:
            for name in self._infos:
                info[name] = columns[name]
            info["elapsed_step"] = columns["elapsed_step"]
        else:
            rows = len(env_id)
            columns = {"episode_step": xp.zeros(rows, np.int32), **columns}
            columns = self._task.columns(xp, self._config, observations, rewards, columns)
            for name, (dtype, shape, aliases) in self._infos.items():
                column = next((columns[key] for key in (name, *aliases) if key in columns), None)
                # Without 64-bit JAX, `float` stands for float32.
                dtype = float if dtype is np.float64 else dtype
                # Envs that were just reset report no terms of a reward, and EnvPool has zeros.
                absent = column is None
                info[name] = (
                    xp.zeros((rows, *shape), dtype) if absent else xp.asarray(column, dtype)
                )
            info["elapsed_step"] = columns.get("elapsed_step", columns["episode_step"])
            # An end at the step limit is a truncation, whatever else happened on that step.
            done = terminated | truncated
            truncated = done & (columns["episode_step"] >= self._config["max_episode_steps"])
            terminated = done ^ truncated
            observations = self._task.observations(xp, self._config, observations)
        step = observations, rewards.astype(np.float32), terminated, truncated, info
        return self._present(step, columns, reset, return_info)

    def _present(self, step: Step, columns: dict[str, Any], reset: bool, return_info: bool) -> Any:
        """A step in the form of this class's interface."""
        return (step[0], step[4]) if reset else step


# TorchRL's wrapper takes only instances of EnvPool's own base class.
when_imported("envpool.python.envpool", lambda module: module.EnvPoolMixin.register(EnvPool))


class PlainGymnasiumEnvPool(EnvPool, gymnasium.Env[Any, Any]):  # type: ignore[misc]
    """The gymnasium pool of EnvPool before 1.2.2, which does not say that it is a vector env."""

    def __init__(self, spec: EnvSpec):
        super().__init__(spec)
        self.observation_space = spec.gymnasium_observation_space
        self.action_space = spec.gymnasium_action_space
        self.render_mode = spec._config["render_mode"]


class GymnasiumEnvPool(EnvPool, gymnasium.vector.VectorEnv, gymnasium.Env[Any, Any]):  # type: ignore[misc]
    """A pool with gymnasium's five values. As in EnvPool, its spaces are those of one env."""

    __module__ = "paceline.compat.envpool"

    is_vector_env = True
    closed = False

    def __init__(self, spec: EnvSpec):
        super().__init__(spec)
        self.num_envs, self.render_mode = len(self), spec._config["render_mode"]
        self.observation_space = self.single_observation_space = spec.gymnasium_observation_space
        self.action_space = self.single_action_space = spec.gymnasium_action_space
        self.metadata = {"render_modes": ["rgb_array"]}
        if GYMNASIUM >= (1, 1):
            self.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP

    def reset(
        self, env_id: Any = None, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new games.

        Args:
            env_id: The envs to reset. The default is all.
            seed: Ignored with a warning, as in EnvPool. Pass it to `make`.
            options: May hold a boolean "reset_mask", in place of `env_id`.

        Returns:
            The observations and the info of those envs alone, in the order given.
        """
        if seed is not None:
            warnings.warn("reset(seed=...) is ignored; pass seed to make", stacklevel=2)
        if unknown := set(options or ()) - {"reset_mask"}:
            raise ValueError(f"the only reset option is reset_mask, got {sorted(unknown)}")
        if options and options["reset_mask"] is not None:
            mask = np.asarray(options["reset_mask"], bool)
            if env_id is not None:
                raise ValueError("pass either env_id or options['reset_mask'], not both")
            if mask.shape != (len(self),) or not mask.any():
                raise ValueError(f"reset_mask needs {len(self)} flags, at least one of them true")
            env_id = np.flatnonzero(mask)
        return super().reset(env_id)


def _as_list(env_id: Any) -> Any:
    return None if env_id is None else np.atleast_1d(env_id)
