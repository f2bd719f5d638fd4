"""Native envs under wrappers that run in Python, a batch at a time."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._backends.mixed import snapshots
from paceline._backends.mixed.adopted import AdoptedBackend, AdoptedEnv
from paceline._backends.mixed.layers import Layer, Rows, Transitions
from paceline._vector import actions as action_checks
from paceline._vector.arrays import host_array
from paceline._vector.backend import Backend, ResetRequest, Step
from paceline._vector.errors import about_env
from paceline._vector.options import PoolOptions
from paceline._versions import AutoresetMode

Mask = NDArray[np.bool_]


class LayeredBackend(AdoptedBackend):
    """A lockstep part of a `MixedBackend`, which takes every result before it saves or resets,
    and at once after it restores.

    Args:
        layers: Innermost first.
        ordered: Take the envs through all the layers one by one, as gymnasium does. It shows if
            the user's functions have side effects.
    """

    def __init__(
        self,
        inner: Backend,
        options: PoolOptions,
        envs: Sequence[AdoptedEnv],
        refresh: Callable[[], None],
        layers: Sequence[Layer],
        ordered: bool,
    ):
        super().__init__(inner, options, envs, refresh)
        self.direct_step = None
        self.suffix = "".join(f" in {type(layer).__name__}" for layer in layers)
        self._layers, self._ordered = layers, ordered
        self._action_layers = [layer for layer in layers[::-1] if layer.changes == "action"]
        self._result_layers = [layer for layer in layers if layer.changes != "action"]
        self._same_step = self.options.autoreset_mode is AutoresetMode.SAME_STEP
        count, space = len(envs), envs[0].env.observation_space
        self._everyone = Rows(list(range(count)), slice(None))
        #: Whose next result is that of a reset.
        self._resets = np.zeros(count, bool)
        # Each env's latest result, for a masked reset and for snapshots.
        self._observations = np.zeros((count, *space.shape), space.dtype)
        self._rewards = np.zeros(count)
        self._final_observations: dict[int, Any] = {}
        self._episodes: dict[int, dict[str, Any]] = {}
        self._restored_undelivered = False

    def reset(self, request: ResetRequest) -> Step:
        result = super().reset(request)
        chosen = np.ones(len(self.envs), bool) if request.mask is None else request.mask
        return self._finish(result, self._everyone, chosen, np.zeros_like(chosen))

    def step(self, actions: Any) -> Step:
        result = self.inner.step(self._act(actions, self._everyone))
        return self._finish_step(result, self._everyone)

    def send_reset(self, request: ResetRequest) -> None:
        super().send_reset(request)
        self._resets[slice(None) if request.mask is None else request.mask] = True

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self.inner.send(self._act(actions, Rows(env_ids, env_ids)), env_ids)

    def recv(self, timeout: float | None = None) -> Step:
        result = self.inner.recv(timeout)
        ids = result[4]["env_id"]
        rows = Rows(ids.tolist(), ids)
        if not self._restored_undelivered:
            return self._finish_step(result, rows)
        # These results went through the layers before they were saved.
        self._restored_undelivered = False
        for row in np.flatnonzero(result[2] | result[3]).tolist():
            self._report_end(result[4], row, rows.ids[row], len(ids))
        return self._latest(result, rows)

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        self.flush()
        saved = []
        for env, inner in zip(env_ids, self.inner.snapshot(env_ids), strict=True):
            state = {
                "layers": [layer.save(env) for layer in self._layers],
                "observation": self._observations[env],
                "reward": self._rewards[env],
                "final_obs": self._final_observations.get(env),
                "episodes": self._episodes.get(env, {}),
            }
            saved.append(snapshots.Layered(inner, self.suffix, pickle.dumps(state, 4)).close())
        return saved

    def check_snapshots(self, given: list[bytes], env_ids: list[int]) -> None:
        super().check_snapshots(given, env_ids)
        for env, snapshot in zip(env_ids, given, strict=True):
            shape = pickle.loads(self._open(snapshot).state)["observation"].shape
            if shape != self._observations.shape[1:]:
                raise about_env(ValueError, env, f": the snapshot's observation has shape {shape}")
            if self._same_step and snapshots.flags(snapshot)[0]:
                text = ": the snapshot's episode had ended, under another autoreset_mode than this"
                raise about_env(ValueError, env, text)

    def restore(self, given: list[bytes], env_ids: list[int]) -> Step:
        self.check_snapshots(given, env_ids)
        self.flush()
        opened = [self._open(snapshot) for snapshot in given]
        result = self.inner.restore([snapshot.inner for snapshot in opened], env_ids)
        for env, snapshot in zip(env_ids, opened, strict=True):
            state = pickle.loads(snapshot.state)
            for layer, saved in zip(self._layers, state["layers"], strict=True):
                layer.load(env, saved)
            self._resets[env], undelivered = snapshots.flags(snapshot.inner)
            self._restored_undelivered |= undelivered
            self._observations[env], self._rewards[env] = state["observation"], state["reward"]
            self._final_observations[env] = state["final_obs"]
            self._episodes[env] = state["episodes"]
        return self._latest(result, Rows(env_ids, env_ids))

    def flush(self) -> None:
        super().flush()
        for layer in self._layers:
            layer.flush()

    def is_settable(self, name: str) -> bool:
        return any(name in layer.settable for layer in self._layers)

    def close(self, timeout: float | None, terminate: bool) -> None:
        for layer in self._layers:
            layer.flush()
        super().close(timeout, terminate)

    def _act(self, actions: Any, rows: Rows) -> Any:
        if not self._action_layers:
            return actions
        space = self.spaces.single_action
        array = actions if type(actions) is np.ndarray else None
        if array is None or array.dtype.kind != "f":
            # This refuses what is not numbers. An infinite action is left for a wrapper to clip.
            array = host_array(actions)
            if array.dtype.kind not in "biuf":
                array = action_checks.to_array(actions, [space] * len(self.envs), rows.ids)
        action_checks.check_shape(array.shape, (len(rows.ids), *(space.shape or ())))
        for layer in self._action_layers:
            array = layer.act(rows, array)
        return array

    def _finish_step(self, result: Step, rows: Rows) -> Step:
        observations, rewards, terminated, truncated, _ = result
        resets = self._resets[rows.pick]
        if self._ordered or np.count_nonzero(resets | terminated | truncated):
            return self._finish(result, rows, resets.copy(), ~resets)
        # On most steps, no episode begins or ends.
        batch = Transitions(observations, rewards, terminated, truncated)
        for layer in self._result_layers:
            layer.step(rows, batch)
        self._keep(rows, batch.observations)
        self._rewards[rows.pick] = batch.rewards
        return self._latest(result, rows)

    def _finish(self, result: Step, rows: Rows, resets: Mask, steps: Mask) -> Step:
        """Take the rows of `resets` and of `steps` through the layers, and leave the others."""
        observations, _, terminated, truncated, _ = result
        ids, ended = np.array(rows.ids), steps & (terminated | truncated)
        self._resets[ids[resets]], self._rewards[ids[resets]] = False, 0
        if self._same_step:
            resets = resets | ended
        else:
            self._resets[ids[ended]] = True
        everyone = np.arange(len(ids))
        for group in everyone[:, None] if self._ordered else [everyone]:
            if len(chosen := group[steps[group]]):
                self._step_rows(result, ids[chosen], chosen, ended[chosen].nonzero()[0].tolist())
            if len(chosen := group[resets[group]]):
                envs, first = Rows(ids[chosen].tolist(), ids[chosen]), observations[chosen]
                for layer in self._result_layers:
                    first = layer.reset(envs, first)
                self._keep(envs, first)
        return self._latest(result, rows)

    def _step_rows(self, result: Step, ids: Any, chosen: Any, ends: list[int]) -> None:
        """`chosen` are rows of `result`, `ids` their envs, and `ends` indices into both."""
        rows, info = Rows(ids.tolist(), ids), result[4]
        batch = Transitions(*(column[chosen] for column in result[:4]))
        for end in ends if self._same_step else ():
            batch.observations[end] = info["final_obs"][chosen[end]]
        for layer in self._result_layers:
            layer.step(rows, batch)
        self._keep(rows, batch.observations)
        self._rewards[ids] = batch.rewards
        for end in ends:
            self._episodes[rows.ids[end]] = {}
            if self._same_step:
                self._final_observations[rows.ids[end]] = batch.observations[end].copy()
        for env, key, report in batch.episodes:
            self._episodes[env][key] = report
        for end in ends:
            self._report_end(info, int(chosen[end]), rows.ids[end], len(result[1]))

    def _keep(self, rows: Rows, observations: NDArray[Any]) -> None:
        kept = self._observations
        if observations.shape[1:] != kept.shape[1:]:
            text = f" gave an observation of shape {observations.shape[1:]}, not {kept.shape[1:]}"
            raise about_env(ValueError, rows.ids[0], text)
        kept[rows.pick] = observations.astype(kept.dtype, casting="same_kind", copy=False)

    def _latest(self, result: Step, rows: Rows) -> Step:
        return self._observations[rows.pick].copy(), self._rewards[rows.pick].copy(), *result[2:]

    def _report_end(self, info: dict[str, Any], row: int, env: int, count: int) -> None:
        if "final_obs" in info and info["_final_obs"][row]:
            info["final_obs"][row] = np.array(self._final_observations[env])
            info = info["final_info"]
        _add_to_info(info, self._episodes[env], row, count)


def _add_to_info(info: dict[str, Any], values: dict[str, Any], row: int, count: int) -> None:
    """Add one env's numbers, and dicts of numbers, as gymnasium's vector envs do."""
    for key, value in values.items():
        if key not in info:
            info[key] = {} if isinstance(value, dict) else np.zeros(count, type(value))
            info[f"_{key}"] = np.zeros(count, bool)
        info[f"_{key}"][row] = True
        if isinstance(value, dict):
            _add_to_info(info[key], value, row, count)
        else:
            info[key][row] = value
