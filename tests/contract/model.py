"""A plain model of a pool: a list of single envs, and the rules of autoreset written out."""

import copy
import dataclasses

import gymnasium
import numpy as np
from contract.playing import info_row


class GymnasiumEnv:
    """One env of gymnasium's own, so nothing of paceline is in the model."""

    tolerance = 1e-4

    def __init__(self, env_id, limit):
        self.env, self.limit = gymnasium.make(env_id).unwrapped, limit
        self.start = self.obs = self.steps = None

    def reset(self, seed):
        self.steps = 0
        if self.start is None:
            self.obs, _ = self.env.reset(seed=seed)
        else:
            self.env, self.obs, _ = copy.deepcopy(self.start)
        return self.obs, {}

    def step(self, action):
        self.obs, reward, terminated, _, info = self.env.step(action)
        self.steps += 1
        return self.obs, reward, terminated, self.steps == self.limit, info

    def save(self):
        return copy.deepcopy((self.env, self.obs, self.steps))

    def load(self, saved):
        self.env, self.obs, self.steps = copy.deepcopy(saved)

    def set_start(self, saved):
        self.start = saved


class PoolOfOne:
    """One env in the simplest pool that there is: lockstep, with no autoreset or statistics."""

    tolerance = 0.0

    def __init__(self, envs):
        self.envs = envs

    def reset(self, seed):
        obs, info = self.envs.reset(seed=seed)
        return obs[0], info_row(info, 0)

    def step(self, action):
        *columns, info = self.envs.step(np.asarray(action)[None])
        return *(column[0] for column in columns), info_row(info, 0)

    def save(self):
        return self.envs.snapshot()

    def load(self, saved):
        self.envs.restore(saved)

    def set_start(self, saved):
        self.envs.set_reset_states(saved)


@dataclasses.dataclass
class Progress:
    """What a pool has to remember about one env."""

    #: The latest result.
    row: dict | None = None
    #: Does that result await `recv`?
    pending: bool = False
    ended: bool = False
    score: float = 0.0
    length: int = 0


def make_row(obs, reward=0.0, terminated=False, truncated=False, info=None):
    flags = {"terminated": bool(terminated), "truncated": bool(truncated)}
    return {"obs": obs, "reward": float(reward), **flags, "info": info}


class ModelEnv:
    def __init__(self, env, mode):
        self.env, self.mode, self.progress = env, mode, Progress()

    def reset(self, seed=None):
        obs, info = self.env.reset(seed)
        self.progress = Progress(make_row(obs, info=info))

    def step(self, action):
        if self.progress.ended:
            assert self.mode == "NextStep"
            self.reset()
            return
        now = self.progress
        now.row = row = make_row(*self.env.step(action))
        now.score += row["reward"]
        now.length += 1
        now.ended = row["terminated"] or row["truncated"]
        if now.ended:
            row["episode"] = (now.score, now.length)
        if now.ended and self.mode == "SameStep":
            self.reset()
            start = self.progress.row
            finals = {"final_obs": row["obs"], "final_info": row["info"]}
            self.progress.row = {**row, **finals, "obs": start["obs"], "info": start["info"]}

    def can_step(self):
        return not self.progress.pending and not (self.progress.ended and self.mode == "Disabled")

    def save(self):
        return self.env.save(), copy.deepcopy(self.progress)

    def load(self, saved):
        self.env.load(saved[0])
        self.progress = copy.deepcopy(saved[1])
