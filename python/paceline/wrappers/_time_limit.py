"""A time limit on top of a vector env, which then has to reset envs that did not ask for it."""

import warnings
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline._vector import arguments
from paceline._vector.actions import check_rows
from paceline._vector.arrays import converter_like, from_numpy, to_numpy
from paceline._vector.backend import Step
from paceline._vector.flat_infos import nest
from paceline._vector.foreign import autoreset_flags, is_gymnasium_batch
from paceline.wrappers._base import Wrapper, below_ours
from paceline.wrappers._batch import (
    EVERY,
    Batch,
    Ids,
    Index,
    Mask,
    per_row,
    put_rows,
    take_rows,
)

#: Keys that describe the end of an episode, or the row, rather than an env's present state.
_ROW_KEYS = ("final_obs", "final_info", "final_env_ids", "env_id")


class TimeLimit(Wrapper):
    """Truncate episodes at `max_episode_steps`, and reset them as the autoreset mode says.

    A truncation by the inner env stands. An env of your own must support `reset_mask`.

    Args:
        env: The vector env.
        max_episode_steps: The step at which an episode is truncated.
    """

    _stateful = True

    def __init__(self, env: VectorEnv, max_episode_steps: int):
        super().__init__(env)
        self.max_episode_steps = arguments.integer("max_episode_steps", max_episode_steps, 1)
        self._can_send = hasattr(below_ours(env), "async_reset")
        if not self._lockstep and (self._same_step or not self._can_send):
            raise ValueError(
                "TimeLimit cannot reset this env in time while other envs are running, as they "
                "are with batch_size below num_envs; pass max_episode_steps to make_vec instead"
            )
        if is_gymnasium_batch(env.unwrapped) and not is_gymnasium_batch(below_ours(env)):
            raise ValueError(f"{env.unwrapped} ignores reset_mask; put TimeLimit directly on it")
        if is_gymnasium_batch(env.unwrapped) and (
            self._same_step or not autoreset_flags(env.unwrapped)
        ):
            raise ValueError(
                f"{env.unwrapped} cannot reset single envs; use one of paceline's pools"
            )
        if getattr(env.unwrapped, "record_episode_statistics", False):
            warnings.warn(
                "the env's own statistics leave out the episodes that TimeLimit cuts short; pass "
                "max_episode_steps to make_vec, or put RecordEpisodeStatistics outside TimeLimit",
                stacklevel=2,
            )
        self._steps = np.zeros(env.num_envs, np.int64)
        #: The envs that this wrapper has ended, and that the inner env believes to be running.
        self._due = np.zeros(env.num_envs, bool)

    def _send(self, actions: Any, env_ids: Any) -> None:
        if env_ids is None and not self._lockstep and isinstance(self._received, slice):
            return super()._send(
                actions, None
            )  # Nothing has been received, as the inner env will say.
        ids = np.arange(self.num_envs)[self._received] if env_ids is None else self._ids(env_ids)
        due = self._due[ids]
        if not due.any():
            return super()._send(actions, ids if self._can_send else env_ids)
        self._check_autoreset(ids[due])
        check_rows(self.single_action_space, actions, len(ids))
        if not self._can_send:
            raise AttributeError(
                f"TimeLimit needs async_reset() for send(), and {self.env} has none"
            )
        if not due.all():
            running = take_rows(self.single_action_space, actions, np.flatnonzero(~due))
            super()._send(running, ids[~due])
        mask = np.zeros(self.num_envs, bool)
        mask[ids[due]] = True
        self.env.async_reset(options={"reset_mask": mask})
        self._due[mask] = False

    def _can_overlap(self) -> bool:
        return not self._due.any() and super()._can_overlap()

    def _check_autoreset(self, due: Ids) -> None:
        if not self._next_step:
            raise AssertionError(
                f"env {due[0]} has reached its time limit, and autoreset is disabled: reset it "
                "with options={'reset_mask': ...}. No env was stepped."
            )

    def _step(self, actions: Any, resetting: Mask | None) -> Step:
        if not np.count_nonzero(self._due):
            return super()._step(actions, resetting)
        self._check_autoreset(np.flatnonzero(self._due))
        if self._can_send:
            self._send(actions, np.arange(self.num_envs))
            result = self._recv()
            if not self.capabilities.dense_infos:  # A lockstep step does not name its rows.
                del result[4]["env_id"], result[4]["_env_id"]
            return result
        due = self._due.copy() if resetting is None else self._due | resetting
        if autoreset_flags(below_ours(self.env)):
            return super()._step(actions, due)
        # This env can only step all its rows, so the step of those that are due is thrown away.
        result = self.env.step(actions)
        convert = converter_like(result[1])
        observations, *scalars, info = to_numpy(result)
        observations, info = self._reset_rows(EVERY, due, observations, info)
        rewards, terminated, truncated = (np.where(due, np.zeros_like(s), s) for s in scalars)
        result = self._deliver((observations, rewards, terminated, truncated, info), EVERY)
        return result if convert is None else from_numpy(convert, result)

    def _resetting(self, mask: Mask) -> None:
        self._due[mask] = False

    def _process(self, batch: Batch) -> None:
        steps = np.where(batch.started, 0, self._steps[batch.envs] + batch.stepped)
        over = (steps >= self.max_episode_steps) & batch.stepped
        self._due[batch.envs] &= ~batch.started
        if np.count_nonzero(over):
            forced = over & ~batch.ended
            batch.truncated = batch.truncated | over
            if not self._same_step:
                self._due[batch.envs] |= forced
            elif forced.any():
                self._end_now(batch, forced)
        if self._same_step:
            steps[batch.ended] = 0
        self._steps[batch.envs] = steps

    def _end_now(self, batch: Batch, forced: Mask) -> None:
        space, info = self.single_observation_space, to_numpy(batch.info)
        rows = np.flatnonzero(batch.ended)
        finals = take_rows(space, batch.observations, rows)
        info.setdefault("_final_obs", batch.ended & ~forced)
        batch.info = info
        if earlier := batch.finals(space):
            finals = put_rows(space, finals, np.searchsorted(rows, earlier[0]), earlier[1])
        elif getattr(self.unwrapped, "compact_final_obs", False):
            info["final_env_ids"] = rows
        elif self.capabilities.dense_infos:
            info["final_obs"] = batch.observations  # It only shows `set_finals` the layout.
        batch.set_finals(space, rows, finals)
        own = {key: value for key, value in info.items() if key.lstrip("_") not in _ROW_KEYS}
        info["final_info"] = _merge_info(info.get("final_info", {}), own, forced)
        info["_final_obs"], info["_final_info"] = batch.ended, batch.ended
        batch.observations, batch.info = self._reset_rows(
            batch.envs, forced, batch.observations, info
        )

    def _reset_rows(
        self, index: Index, rows: Mask, observations: Any, info: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the envs in `rows` of a step's result, and put what they return in their place."""
        space, indices = self.single_observation_space, np.flatnonzero(rows)
        envs = np.arange(self.num_envs)[index]
        mask = np.isin(np.arange(self.num_envs), envs[rows])
        # An env that reuses its buffer is about to overwrite the step's observations.
        observations = take_rows(space, observations, np.arange(len(rows)))
        first, first_info = self.env.reset(options={"reset_mask": mask})
        first_info = nest(first_info) if self._flat_infos else first_info
        first = take_rows(space, first, envs[indices])
        kept = {key: value for key, value in info.items() if key.lstrip("_") in _ROW_KEYS}
        own = {key: value for key, value in info.items() if key not in kept}
        first_info = {k: v for k, v in to_numpy(first_info).items() if k not in kept}
        merged = _merge_info(own, _info_rows(first_info, envs), rows)
        return put_rows(space, observations, indices, first), {**merged, **kept}

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        return [self._steps[ids], self._due[ids]]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        self._steps[ids], self._due[ids] = state


def _info_rows(info: dict[str, Any], rows: Ids) -> dict[str, Any]:
    def take(value: Any) -> Any:
        if isinstance(value, dict):
            return _info_rows(value, rows)
        return value[rows] if isinstance(value, np.ndarray) and value.ndim else value

    return {key: take(value) for key, value in info.items()}


def _merge_info(old: dict[str, Any], new: dict[str, Any], rows: Mask) -> dict[str, Any]:
    """A masked info with the entries of `new` in `rows`, and those of `old` elsewhere."""
    merged = {}
    both = {**old, **new}
    for key, sample in both.items():
        if key.startswith("_") and key[1:] in both:
            continue
        from_old = old.get(f"_{key}", key in old) & ~rows
        from_new = new.get(f"_{key}", key in new) & rows
        if not (from_old | from_new).any():
            continue
        if isinstance(sample, dict):
            value: Any = _merge_info(old.get(key, {}), new.get(key, {}), rows)
        elif np.shape(sample)[:1] != rows.shape:  # It describes the whole batch.
            merged[key] = sample
            continue
        else:
            sources = [(old.get(key), from_old), (new.get(key), from_new)]
            value = _merge_column([(np.asarray(v), mask) for v, mask in sources if mask.any()])
        merged[key], merged[f"_{key}"] = value, from_old | from_new
    return merged


def _merge_column(sources: list[tuple[NDArray[Any], Mask]]) -> NDArray[Any]:
    first = sources[0][0]
    if all(values.shape == first.shape and values.dtype.kind in "biuf" for values, _ in sources):
        column = np.zeros_like(first)
        for values, mask in sources:
            column = np.where(per_row(mask, values), values, column)
        return column
    column = np.empty(len(first), object)
    for values, mask in sources:
        for row in np.flatnonzero(mask):
            column[row] = values[row]
    return column
