"""A time limit on top of a vector env, which then has to reset envs that did not ask for it."""

import contextlib
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline._vector import arguments
from paceline._vector.actions import check_rows
from paceline._vector.arrays import converter_like, from_numpy, to_numpy
from paceline._vector.backend import Step
from paceline._vector.flat_infos import nest
from paceline._vector.foreign import autoreset_flags, capabilities_of, is_gymnasium_batch, layers
from paceline._vector.infos import pop_env_ids
from paceline._versions import vector_wrappers
from paceline.wrappers._base import Wrapper, below_ours
from paceline.wrappers._batch import EVERY, Batch, Ids, Index, Mask, put_rows, take_rows
from paceline.wrappers._episodes import ClipReward, RecordEpisodeStatistics
from paceline.wrappers._infos import merge_info, take_info
from paceline.wrappers._normalize import NormalizeReward

#: Keys that describe the end of an episode, or the row, rather than an env's present state.
_ROW_KEYS = ("final_obs", "final_info", "final_env_ids", "env_id")


class TimeLimit(Wrapper):
    """Truncate episodes at `max_episode_steps`, and reset them as the autoreset mode says.

    A truncation by the inner env stands. An env of your own must support `reset_mask`. Statistics
    that the pool or a `RecordEpisodeStatistics` inside records include the truncated episodes.

    Args:
        env: The vector env.
        max_episode_steps: The step at which an episode is truncated.
    """

    _stateful = True
    #: Counts beside a pool that records statistics, which never learns of the episodes ended here.
    _tally: RecordEpisodeStatistics | None = None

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
        theirs = vector_wrappers.RecordEpisodeStatistics
        if any(isinstance(layer, theirs) for layer in layers(env)):
            raise ValueError(
                "gymnasium's RecordEpisodeStatistics would miss the episodes that TimeLimit cuts "
                "short; put it outside TimeLimit"
            )
        if getattr(env.unwrapped, "record_episode_statistics", False):
            _check_scores_are_rewards(env)
            self._tally = RecordEpisodeStatistics(env)
        self._steps = np.zeros(env.num_envs, np.int64)
        #: The envs that this wrapper has ended, and that the inner env believes to be running.
        self._due = np.zeros(env.num_envs, bool)

    def _send(self, actions: Any, env_ids: Any) -> None:
        if env_ids is None and not self._lockstep and isinstance(self._received, slice):
            # Nothing has been received, as the inner env will say.
            return super()._send(actions, None)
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
                pop_env_ids(result[4])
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
        if self._tally:
            self._tally._count(batch)
        if np.count_nonzero(over):
            forced = over & ~batch.ended
            batch.truncated = batch.truncated | over
            if forced.any():
                self._end(batch, forced)
        if self._same_step:
            steps[batch.ended] = 0
            if self._tally:
                self._tally._clear(batch, batch.ended)
        self._steps[batch.envs] = steps

    def _end(self, batch: Batch, forced: Mask) -> None:
        """End episodes that the inner env believes to be running, and report their statistics."""
        recorders = [w for w in layers(self.env) if isinstance(w, RecordEpisodeStatistics)]
        reports = [recorder._report(batch, forced) for recorder in recorders]
        if self._tally:
            known = ~np.isnan(self._tally.episode_returns[batch.envs])
            reports.append(self._tally._report(batch, forced & known))
            _add_report(batch, reports[-1], forced)  # A pool's are in `final_info` too.
        if self._same_step:
            self._reset_now(batch, forced)
        else:
            self._due[batch.envs] |= forced
        for report in reports:
            _add_report(batch, report, forced)

    def _reset_now(self, batch: Batch, forced: Mask) -> None:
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
        own = {key: value for key, value in info.items() if str(key).lstrip("_") not in _ROW_KEYS}
        info["final_info"] = merge_info(info.get("final_info", {}), own, forced)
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
        kept = {key: value for key, value in info.items() if str(key).lstrip("_") in _ROW_KEYS}
        own = {key: value for key, value in info.items() if key not in kept}
        first_info = {k: v for k, v in to_numpy(first_info).items() if k not in kept}
        merged = merge_info(own, take_info(first_info, envs), rows)
        return put_rows(space, observations, indices, first), {**merged, **kept}

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        return [self._steps[ids], self._due[ids], *(self._tally._save(ids) if self._tally else [])]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        self._steps[ids], self._due[ids], *counts = state
        if self._tally:
            # A snapshot without counts does not say what its episode has earned.
            self._tally._load(ids, counts or [np.array(np.nan), state[0], np.array(0.0)])

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not self._tally and getattr(self.unwrapped, "record_episode_statistics", False):
            with contextlib.suppress(ValueError):  # It was pickled before there were counts.
                _check_scores_are_rewards(self.env)
                self._tally = RecordEpisodeStatistics(self.env)
                self._load(np.arange(self.num_envs), [self._steps, self._due])

    def _unpack(self, snapshots: list[bytes]) -> tuple[list[NDArray[Any]], list[bytes]]:
        own = self._state_of(np.empty(0, np.int64))
        with contextlib.suppress(ValueError):
            return own._replace(arrays=own.arrays[:3]).unpack(snapshots)
        return own.unpack(snapshots)


def _add_report(batch: Batch, report: dict[str, Any], rows: Mask) -> None:
    others = {key: to_numpy(batch.info[key]) for key in report if key in batch.info}
    batch.info.update(merge_info(others, report, rows))


def _check_scores_are_rewards(env: VectorEnv) -> None:
    """Refuse a pool whose statistics add up other numbers than the rewards that `env` returns."""
    if capabilities_of(env).family == "atari":
        raise ValueError(
            "an Atari pool records whole, unclipped games, and would miss those that TimeLimit "
            "cuts short; pass max_episode_steps to make_vec instead"
        )
    for layer in list(layers(env))[:-1]:
        ours = type(layer).__module__ == "paceline.wrappers"
        if isinstance(layer, (ClipReward, NormalizeReward)) or not ours:
            raise ValueError(
                "TimeLimit has to add up the rewards for the pool's record_episode_statistics, and "
                f"{type(layer).__name__} may change them; put TimeLimit inside it"
            )
