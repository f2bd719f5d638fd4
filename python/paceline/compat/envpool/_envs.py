"""A native pool that moves its envs by EnvPool's rules."""

import contextlib
from typing import Any

import numpy as np
from gymnasium.error import NoAsyncCallError

from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.vector_env import NativeVectorEnv
from paceline._vector import arguments
from paceline._vector.arrays import map_values
from paceline._vector.backend import Step
from paceline.compat.envpool._spec import EnvSpec


class Envs(NativeVectorEnv):
    """An env's first reset has the seed from `make`, and a step before that acts as the reset.

    A synchronous pool returns whichever envs were sent, even none, in the order of sending.
    """

    def __init__(self, spec: EnvSpec):
        config = spec._config
        super().__init__(NativeBackend([spec._request], [0] * config["num_envs"], spec._options))
        # Once asked, a backend keeps its envs native. Python envs do not report `episode_step`.
        self._backend.steps_without_python()
        self._backend.sends_directly = False
        #: The seeds of the envs that have yet to be reset.
        self.unused_seeds = dict(enumerate(spec._task.seeds(config)))
        self._reset_options = spec._task.reset_options()
        #: When each env was last sent, counted in envs.
        self._turns, self._next_turn = np.zeros(self.num_envs, int), 0

    def send_reset(self, env_ids: Any) -> None:
        with self._guard:
            ids = arguments.env_ids(env_ids, self.num_envs)
            self._send_reset(ids)
            self._note_order(ids)

    def _send_reset(self, ids: list[int]) -> None:
        if not ids:
            return
        self._backend.deliveries()  # It waits for JAX's programs, which may use up seeds.
        mask = np.zeros(self.num_envs, bool)
        mask[ids] = True
        seeds = [self.unused_seeds.get(env) for env in range(self.num_envs)]
        options = {**self._reset_options, **({} if mask.all() else {"reset_mask": mask})}
        self._begin_reset(self._backend.send_reset, seeds, options)
        for env in ids:
            self.unused_seeds.pop(env, None)

    def _send(self, actions: Any, env_ids: Any) -> None:
        if not (self._lockstep or self.unused_seeds or env_ids is None):
            return super()._send(actions, env_ids)
        ids = arguments.env_ids(env_ids, self.num_envs)
        if self.unused_seeds:
            self._backend.deliveries()
        if self.unused_seeds and (new := [env for env in ids if env in self.unused_seeds]):
            if np.shape(actions)[:1] != (len(ids),):
                raise ValueError(f"expected {len(ids)} actions, got the shape {np.shape(actions)}")
            if rows := [row for row, env in enumerate(ids) if env not in self.unused_seeds]:
                self._backend.send(np.asarray(actions)[rows], [ids[row] for row in rows])
            self._send_reset(new)
        elif ids or np.size(actions):
            self._backend.send(actions, ids)
        self._note_order(ids)

    def _note_order(self, ids: list[int]) -> None:
        if self._lockstep:
            self._turns[ids] = np.arange(len(ids)) + self._next_turn
            self._next_turn += len(ids)

    def _recv(self, timeout: float | None) -> Step:
        if not self._lockstep:
            return self._backend.recv()
        with contextlib.suppress(NoAsyncCallError):
            result = self._backend.recv()
            turns = self._turns[result[4]["env_id"]]
            if (turns[:-1] < turns[1:]).all():
                return result
            return map_values(lambda column: column[turns.argsort()], result)
        return self._backend.pool.restore([], [])  # A batch of no rows.


def split_action(action: Any, env_id: Any) -> tuple[Any, Any]:
    if not isinstance(action, dict):
        return action, env_id
    if "action" not in action:
        raise ValueError(f'a dict of actions needs the key "action", and has {list(action)}')
    return action["action"], action.get("env_id") if env_id is None else env_id
