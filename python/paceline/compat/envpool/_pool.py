"""EnvPool's calls, translated into those of a native pool."""

import abc
import warnings
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.vector_env import NativeVectorEnv
from paceline._vector import arguments
from paceline._vector.backend import Step
from paceline._versions import AutoresetMode
from paceline.compat.envpool._spec import EnvSpec


class EnvPool(abc.ABC):
    """What the gymnasium and dm_env pools share.

    Attributes:
        config: Every keyword with its value.
        all_env_ids: The ids from 0 to `num_envs - 1`.
        is_async: Whether `recv` returns fewer envs than the pool has.
    """

    __module__ = "paceline.compat.envpool"

    def __init__(self, spec: EnvSpec):
        self.spec: Any = spec
        self.config = spec.config._asdict()
        self.num_envs = spec.config.num_envs
        self.all_env_ids = np.arange(self.num_envs, dtype=np.int32)
        self.is_async = spec.config.batch_size < self.num_envs
        self.render_mode = spec._render["render_mode"]
        self._envs = NativeVectorEnv(
            NativeBackend([spec._request], [0] * self.num_envs, spec._options)
        )
        self._task = spec._task
        self._action_dtype = spec.action_array_spec["action"].dtype
        #: The seeds of the envs that have yet to be reset.
        self._seeds = dict(enumerate(self._task.seeds(self.config)))
        #: In a synchronous pool, the envs that were sent, in the order of their rows.
        self._sent: list[int] = []

    def step(self, action: Any, env_id: Any = None) -> Any:
        """`send`, and then `recv`."""
        if env_id is not None or self.is_async or self._seeds or isinstance(action, dict):
            self.send(action, env_id)
            return self.recv()
        result = self._envs.step(self._cast(action))
        return self._translate(np, result, self.all_env_ids.copy())

    def send(self, action: Any, env_id: Any = None) -> None:
        """Start stepping some envs. For an env that has never been reset, this is its reset.

        Args:
            action: One for each of `env_id`, or a dict with the keys "action" and "env_id".
            env_id: The envs. The default is all of them.
        """
        action, env_id = split_action(action, env_id)
        ids, action = self._ids(env_id), self._cast(action)
        new = [env for env in ids if env in self._seeds] if self._seeds else []
        if not new:
            self._envs.send(action, ids)
        else:
            if np.shape(action)[:1] != (len(ids),):
                raise ValueError(f"expected {len(ids)} actions, got the shape {np.shape(action)}")
            if rows := [row for row, env in enumerate(ids) if env not in self._seeds]:
                self._envs.send(np.asarray(action)[rows], [ids[row] for row in rows])
            self._send_reset(new)
        if not self.is_async:
            self._sent += ids

    def recv(self) -> Any:
        """Wait for `batch_size` envs, or in a synchronous pool for all that were sent."""
        result = self._envs.recv()
        env_id = result[4]["env_id"].tolist()
        # Earlier entries are of results that XLA has received.
        sent, self._sent = self._sent[-len(env_id) :], []
        if sent != env_id and sorted(sent) == env_id:
            result = take_rows(result, np.searchsorted(env_id, sent))
        return self._translate(np, result, result[4]["env_id"].astype(np.int32))

    def async_reset(self) -> None:
        """Start resetting every env. `recv` delivers the first observations."""
        self._start_reset(None)

    def render(self, env_ids: Any = None, camera_id: int | None = None) -> NDArray[np.uint8]:
        """The RGB frames of `env_ids`, by default of `render_env_id`, stacked."""
        render = self.spec._render
        if self.render_mode is None:
            raise RuntimeError('render() needs render_mode="rgb_array" when the pool is made')
        if camera_id not in (None, render["render_camera_id"]):
            raise ValueError("camera_id is not offered here; pass render_camera_id to make")
        chosen = np.atleast_1d(render["render_env_id"] if env_ids is None else env_ids)
        ids, frames = arguments.env_ids(chosen, self.num_envs, distinct=False), self._envs.render()
        return np.stack([self._task.frame(frames[env]) for env in ids])

    def xla(self) -> tuple[Any, Any, Any, Any]:
        """The calls of this pool for use under `jax.jit` and `lax.scan`. Reset outside them.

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
        """Stop the threads and free the envs."""
        if "_envs" in vars(self):  # Gymnasium also closes a pool whose constructor failed.
            self._envs.close()
        self.closed = True

    def __len__(self) -> int:
        return self.num_envs

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.config.items())
        return f"{type(self).__name__}({self.spec.id!r}, {keywords})"

    __str__ = __repr__

    def _ids(self, env_id: Any) -> list[int]:
        return arguments.env_ids(None if env_id is None else np.atleast_1d(env_id), self.num_envs)

    def _cast(self, action: Any) -> Any:
        """EnvPool casts an array to the env's dtype. A fraction is left for the pool to refuse."""
        if type(action) is not np.ndarray or action.dtype.kind not in "iuf":
            return action
        if self._action_dtype.kind == "f":
            return action.astype(self._action_dtype, copy=False)
        whole = (
            action.dtype.kind == "f" and (np.abs(action) < 2**31).all() and not (action % 1).any()
        )
        return action.astype(np.int64) if whole else action

    def _start_reset(self, env_id: Any) -> None:
        ids = self._ids(env_id)
        self._send_reset(ids)
        if not self.is_async:
            self._sent = ids if len(ids) == self.num_envs else self._sent + ids

    def _send_reset(self, ids: list[int]) -> None:
        mask = np.zeros(self.num_envs, bool)
        mask[ids] = True
        seeds = [self._seeds.get(env) for env in range(self.num_envs)] if self._seeds else None
        self._envs.async_reset(seeds, None if mask.all() else {"reset_mask": mask})
        for env in ids if self._seeds else ():
            self._seeds.pop(env, None)

    def _translate(self, xp: Any, result: Step, env_id: Any) -> Any:
        """EnvPool's form of the pool's result. `xp` is numpy or `jax.numpy`."""
        observations, rewards, terminated, truncated, columns = result
        info = {"env_id": env_id, "players": {"env_id": env_id}}
        if self._task.follows_envpool:
            for name in self._task.infos:
                info[name] = columns[name]
            info["elapsed_step"] = columns["elapsed_step"]
        else:
            columns = self._task.columns(xp, observations, columns)
            info.update(self._infos(xp, columns, len(env_id)))
            # An end at the step limit is a truncation, whatever else happened on that step.
            done = terminated | truncated
            truncated = done & (info["elapsed_step"] >= self.config["max_episode_steps"])
            terminated = done ^ truncated
            observations = self._task.observations(self.config, observations)
        step = observations, rewards.astype(np.float32), terminated, truncated, info
        return self._present(xp, step, columns)

    def _infos(self, xp: Any, columns: dict[str, Any], rows: int) -> dict[str, Any]:
        """The pool's infos under EnvPool's names and in its dtypes. One that is absent is zero."""
        info = {}
        for name, (dtype, _, aliases) in self._task.infos.items():
            column = columns.get(name)
            if column is None:
                column = next((columns[alias] for alias in aliases if alias in columns), None)
            # Without 64-bit JAX, `float` stands for float32.
            dtype = float if dtype is np.float64 else dtype
            info[name] = xp.zeros(rows, dtype) if column is None else xp.asarray(column, dtype)
        return {**info, "elapsed_step": columns["episode_step"]}

    @abc.abstractmethod
    def _present(self, xp: Any, step: Step, columns: dict[str, Any]) -> Any:
        """A step in the form of this class's interface."""


class GymnasiumEnvPool(EnvPool, gymnasium.vector.VectorEnv, gymnasium.Env[Any, Any]):  # type: ignore[misc]
    """A pool with gymnasium's five values. As in EnvPool, its spaces are those of one env."""

    __module__ = "paceline.compat.envpool"

    is_vector_env = True

    def __init__(self, spec: EnvSpec):
        super().__init__(spec)
        self.observation_space = self.single_observation_space = spec.observation_space
        self.action_space = self.single_action_space = spec.action_space
        self.metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}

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
        if options:
            mask = np.asarray(options["reset_mask"], bool)
            if env_id is not None:
                raise ValueError("pass either env_id or options['reset_mask'], not both")
            if mask.shape != (self.num_envs,) or not mask.any():
                raise ValueError(
                    f"reset_mask needs {self.num_envs} flags, at least one of them true"
                )
            env_id = np.flatnonzero(mask)
        self._start_reset(env_id)
        observations, *_, info = self.recv()
        return observations, info

    def _present(self, xp: Any, step: Step, columns: dict[str, Any]) -> Any:
        return step


def split_action(action: Any, env_id: Any) -> tuple[Any, Any]:
    if not isinstance(action, dict):
        return action, env_id
    if "action" not in action:
        raise ValueError(f'a dict of actions needs the key "action", and has {list(action)}')
    return action["action"], action.get("env_id") if env_id is None else env_id


def take_rows(result: Step, rows: Any) -> Step:
    """The infos of a native pool are flat."""
    observations, rewards, terminated, truncated, info = result
    columns = {name: column[rows] for name, column in info.items()}
    return observations[rows], rewards[rows], terminated[rows], truncated[rows], columns
