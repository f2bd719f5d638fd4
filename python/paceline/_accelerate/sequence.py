"""The stages of one native pool, and the order in which its results go through them."""

from typing import Any

import numpy as np

from paceline._accelerate import trap
from paceline._accelerate.chain import Chain
from paceline._accelerate.stages import Array
from paceline._accelerate.statistics import Statistics
from paceline._vector import actions as action_checks
from paceline._vector import infos
from paceline._vector.arrays import host_array
from paceline._vector.backend import Step
from paceline._vector.errors import about_env
from paceline.wrappers._batch import EVERY, Ids, Index, Mask


class StageSequence:
    """For `count` envs whose chains have the stages of `model`.

    No stage uses both observations and rewards, so each of the two goes its own way.
    """

    def __init__(self, model: Chain, count: int, same_step: bool):
        self._stages = stages = [own.kind(count, *own.arguments) for own in model.stages]
        self._acting = [own for own in stages[::-1] if own.changes == "action"]
        self._observing = [own for own in stages if own.changes == "observation"]
        self._rewarding = [own for own in stages if own.changes in ("reward", "info")]
        self._counting = [own for own in stages if isinstance(own, Statistics)]
        self._same_step, self._action_space = same_step, model.fields[-1].layer.action_space
        #: Each env's `Base.typed_reward`, if it has one and a stage uses the rewards.
        self._typed: dict[int, Any] = {}
        #: The `envs` of a batch that has them all, in order.
        self.everyone = np.arange(count, dtype=np.int64)
        #: The envs whose next result is that of a reset.
        self._starting = np.zeros(count, bool)
        # Each env's latest result, for a masked reset and for an env that leaves.
        self._observations = np.zeros((count, *model.shape) if self._observing else 0, model.dtype)
        self.rewards = np.zeros(count)
        self._final_observations: dict[int, Any] = {}
        self._episodes: dict[int, dict[str, Any]] = {}

    def join(self, env: int, chain: Chain, steps: int) -> None:
        try:
            for stage, own in zip(self._stages, chain.stages, strict=True):
                stage.join(env, trap.twin(own.wrapper), steps)
        except BaseException:
            self.forget(env)
            raise
        self._starting[env] = False
        if self._rewarding and chain.base.typed_reward is not None:
            self._typed[env] = chain.base.typed_reward

    def leave(self, env: int) -> None:
        for stage in self._stages:
            stage.leave(env)

    def forget(self, env: int) -> None:
        for stage in self._stages:
            stage.wrappers[env] = None

    def act(self, actions: Any, envs: Ids) -> Any:
        if not self._acting:
            return actions
        array = actions if type(actions) is np.ndarray else host_array(actions)
        # This refuses what is not numbers. An infinite action is left for a wrapper to clip.
        if array.dtype.kind not in "biuf":
            spaces = [self._action_space] * len(self.rewards)
            array = action_checks.to_array(actions, spaces, envs.tolist())
        action_checks.check_shape(array.shape, (len(envs), *self._action_space.shape))
        for stage in self._acting:
            array = stage.act(envs, array)
        return array

    def after_step(self, result: Step, envs: Ids) -> Step:
        observations, rewards, terminated, truncated, info = result
        pick = EVERY if envs is self.everyone else envs
        started, ended = self._starting[pick].copy(), terminated | truncated
        if _any(started):
            self._restart(envs[started])
            if len(rows := (~started).nonzero()[0]):
                self.rewards[envs[rows]] = self._reward(envs[rows], rewards[rows], terminated[rows])
        else:
            self.rewards[pick] = self._reward(envs, rewards, terminated)
        if _any(ended):
            self._end(result, envs, ended.nonzero()[0])
            started = started | ended if self._same_step else started
        if self._observing:
            observations = self._keep(pick, self._observe(envs, observations, started))
        return observations, self.rewards[pick].copy(), terminated, truncated, info

    def after_reset(self, result: Step, envs: Ids, chosen: Mask) -> Step:
        self._restart(own := envs[chosen])
        if self._observing and len(own):
            self._keep(own, self._observe(own, result[0][chosen], chosen[chosen]))
        return self._with_latest(result, envs)

    def repeat(self, result: Step, envs: Ids) -> Step:
        """Complete a native result that has been through the stages before."""
        for row in np.flatnonzero(result[2] | result[3]).tolist():
            self._report_end(result[4], row, int(envs[row]), len(envs))
        return self._with_latest(result, envs)

    def _restart(self, envs: Ids) -> None:
        self._starting[envs] = self.rewards[envs] = 0
        for stage in self._counting:
            stage.restart(envs.tolist())

    def _reward(self, envs: Ids, rewards: Array, terminated: Mask) -> Array:
        if self._typed:
            pairs = zip(envs.tolist(), rewards.tolist(), strict=True)
            rewards = np.fromiter((self._typed[env](own) for env, own in pairs), object, len(envs))
        for stage in self._rewarding:
            rewards = stage.reward(envs, rewards, terminated)
        return rewards

    def _observe(self, envs: Ids, observations: Array, started: Mask) -> Array:
        for stage in self._observing:
            observations = stage.observe(envs, observations, started)
        given, expected = observations.shape[1:], self._observations.shape[1:]
        if given != expected:
            text = f" gave an observation of shape {given}, not {expected}"
            raise about_env(ValueError, envs[0], text)
        return observations

    def _keep(self, envs: Index, observations: Array) -> Array:
        """A batch has the dtype of its space. A final observation has that of its last stage."""
        cast = observations.astype(self._observations.dtype, casting="same_kind", copy=False)
        self._observations[envs] = cast
        return cast

    def _end(self, result: Step, envs: Ids, rows: Ids) -> None:
        """The episodes of some rows have ended."""
        info, ended = result[4], envs[rows].tolist()
        if self._same_step and self._observing:
            finals = np.array(info["final_obs"][rows].tolist())
            finals = self._observe(envs[rows], finals, np.zeros(len(rows), bool))
            self._final_observations.update(zip(ended, finals, strict=True))
        for row, env in zip(rows.tolist(), ended, strict=True):
            reports = self._episodes[env] = {}
            for stage in self._counting:
                reports.update(stage.end(env, result[2][row]))
            self._report_end(info, row, env, len(envs))
        if self._same_step:
            for stage in self._counting:
                stage.restart(ended)
        else:
            self._starting[ended] = True

    def _with_latest(self, result: Step, envs: Ids) -> Step:
        observations = self._observations[envs] if self._observing else result[0]
        return observations, self.rewards[envs], *result[2:]

    def _report_end(self, info: dict[str, Any], row: int, env: int, count: int) -> None:
        if "final_obs" in info and info["_final_obs"][row]:
            if self._observing:
                info["final_obs"][row] = np.array(self._final_observations[env])
            info = info["final_info"]
        infos.add_row(info, self._episodes[env], row, count)


def _any(flags: Mask) -> bool:
    """Several times faster than numpy's, for the size of a batch."""
    return 1 in flags.tobytes()
