"""The layers on batches of one native pool, and the order in which results go through them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._accelerate import trap
from paceline._accelerate.chain import Chain
from paceline._accelerate.layers import Rows, Transitions
from paceline._vector import actions as action_checks
from paceline._vector.arrays import host_array
from paceline._vector.backend import Step
from paceline._vector.errors import about_env

Mask = NDArray[np.bool_]


class LayerStack:
    """For `count` envs whose chains have the layers of `model`."""

    def __init__(self, model: Chain, count: int, same_step: bool):
        self._layers = [layer.kind(count, *layer.arguments) for layer in model.layers]
        self._action_layers = [own for own in self._layers[::-1] if own.changes == "action"]
        self._result_layers = [own for own in self._layers if own.changes != "action"]
        self._same_step, self._action_space = same_step, model.fields[-1].layer.action_space
        #: Each env's `Base.typed_reward`, if it has one and a layer uses the rewards.
        self._typed: dict[int, Any] = {}
        self._uses_rewards = any(own.changes in ("reward", "info") for own in self._layers)
        #: Whose next result is that of a reset.
        self._resets = np.zeros(count, bool)
        # Each env's latest result, for a masked reset and for an env that leaves.
        changes_observations = any(own.changes == "observation" for own in self._layers)
        shape = (count, *model.shape) if changes_observations else (0,)
        self._observations = np.zeros(shape, model.dtype if changes_observations else float)
        self.rewards = np.zeros(count)
        self._final_observations: dict[int, Any] = {}
        self._episodes: dict[int, dict[str, Any]] = {}

    def join(self, env: int, chain: Chain, steps: int) -> None:
        try:
            for layer, own in zip(self._layers, chain.layers, strict=True):
                layer.join(env, trap.twin(own.wrapper), steps)
        except BaseException:
            self.forget(env)
            raise
        self._resets[env] = False
        if self._uses_rewards and chain.base.typed_reward is not None:
            self._typed[env] = chain.base.typed_reward

    def leave(self, env: int) -> None:
        for layer in self._layers:
            layer.leave(env)

    def forget(self, env: int) -> None:
        for layer in self._layers:
            layer.wrappers[env] = None

    def act(self, actions: Any, rows: Rows) -> Any:
        if not self._action_layers:
            return actions
        array = actions if type(actions) is np.ndarray else None
        if array is None or array.dtype.kind != "f":
            # This refuses what is not numbers. An infinite action is left for a wrapper to clip.
            array = host_array(actions)
            if array.dtype.kind not in "biuf":
                spaces = [self._action_space] * len(self.rewards)
                array = action_checks.to_array(actions, spaces, rows.ids)
        action_checks.check_shape(array.shape, (len(rows.ids), *self._action_space.shape))
        for layer in self._action_layers:
            array = layer.act(rows, array)
        return array

    def after_step(self, result: Step, rows: Rows) -> Step:
        observations, rewards, terminated, truncated, _ = result
        resets = self._resets[rows.pick]
        if np.count_nonzero(resets | terminated | truncated):
            return self._finish(result, rows, resets.copy(), ~resets)
        # On most steps, no episode begins or ends.
        batch = Transitions(observations, rewards, terminated, truncated)
        self._step_layers(rows, batch)
        self._keep(rows, batch.observations)
        self.rewards[rows.pick] = batch.rewards
        return self._with_latest(result, rows)

    def after_reset(self, result: Step, rows: Rows, chosen: Mask) -> Step:
        return self._finish(result, rows, chosen, np.zeros_like(chosen))

    def repeat(self, result: Step, rows: Rows) -> Step:
        """Complete a native result that has been through the layers before."""
        for row in np.flatnonzero(result[2] | result[3]).tolist():
            self._report_end(result[4], row, rows.ids[row], len(rows.ids))
        return self._with_latest(result, rows)

    def _finish(self, result: Step, rows: Rows, resets: Mask, steps: Mask) -> Step:
        """Take the rows of `resets` and of `steps` through the layers, and leave the others."""
        ids, ended = np.array(rows.ids), steps & (result[2] | result[3])
        self._resets[ids[resets]], self.rewards[ids[resets]] = False, 0
        if self._same_step:
            resets = resets | ended
        else:
            self._resets[ids[ended]] = True
        if len(chosen := steps.nonzero()[0]):
            self._step_rows(result, ids[chosen], chosen, ended[chosen].nonzero()[0].tolist())
        if len(chosen := resets.nonzero()[0]):
            envs, first = Rows(ids[chosen].tolist(), ids[chosen]), self._pick(result, chosen)
            for layer in self._result_layers:
                first = layer.reset(envs, first)
            self._keep(envs, first)
        return self._with_latest(result, rows)

    def _step_rows(self, result: Step, ids: Any, chosen: Any, ends: Sequence[int]) -> None:
        """`chosen` are rows of `result`, `ids` their envs, and `ends` indices into both."""
        rows, info = Rows(ids.tolist(), ids), result[4]
        batch = Transitions(self._pick(result, chosen), *(own[chosen] for own in result[1:4]))
        finals = ends if self._same_step and self._observations.size else ()
        for end in finals:
            batch.observations[end] = info["final_obs"][chosen[end]]
        self._step_layers(rows, batch)
        self._keep(rows, batch.observations)
        self.rewards[ids] = batch.rewards
        for end in finals:
            self._final_observations[rows.ids[end]] = np.array(batch.observations[end])
        self._episodes.update({rows.ids[end]: {} for end in ends})
        for env, key, report in batch.episodes:
            self._episodes[env][key] = report
        for end in ends:
            self._report_end(info, int(chosen[end]), rows.ids[end], len(result[1]))

    def _step_layers(self, rows: Rows, batch: Transitions) -> None:
        if self._typed:
            pairs = zip(rows.ids, batch.rewards.tolist(), strict=True)
            typed = (self._typed[env](reward) for env, reward in pairs)
            batch.rewards = np.fromiter(typed, object, len(rows.ids))
        for layer in self._result_layers:
            layer.step(rows, batch)

    def _pick(self, result: Step, chosen: Any) -> Any:
        """Those rows of the observations, if any layer looks at them."""
        return result[0][chosen] if self._observations.size else None

    def _keep(self, rows: Rows, observations: Any) -> None:
        kept = self._observations
        if not kept.size:
            return
        if observations.shape[1:] != kept.shape[1:]:
            text = f" gave an observation of shape {observations.shape[1:]}, not {kept.shape[1:]}"
            raise about_env(ValueError, rows.ids[0], text)
        kept[rows.pick] = observations.astype(kept.dtype, casting="same_kind", copy=False)

    def _with_latest(self, result: Step, rows: Rows) -> Step:
        kept = self._observations
        observations = kept[rows.pick].copy() if kept.size else result[0]
        return observations, self.rewards[rows.pick].copy(), *result[2:]

    def _report_end(self, info: dict[str, Any], row: int, env: int, count: int) -> None:
        if "final_obs" in info and info["_final_obs"][row]:
            if self._observations.size:
                info["final_obs"][row] = np.array(self._final_observations[env])
            info = info["final_info"]
        _add_to_info(info, self._episodes[env], row, count)


def _add_to_info(info: dict[str, Any], values: dict[str, Any], row: int, count: int) -> None:
    """Add one env's numbers, and dicts of numbers, as gymnasium's vector envs do."""
    for key, value in values.items():
        if key not in info:
            is_dict, like = isinstance(value, dict), np.asarray(value)
            info[key] = {} if is_dict else np.zeros((count, *like.shape), like.dtype)
            info[f"_{key}"] = np.zeros(count, bool)
        info[f"_{key}"][row] = True
        if isinstance(value, dict):
            _add_to_info(info[key], value, row, count)
        else:
            info[key][row] = value
