"""A user's envs. The saved samples name these classes, so keep their names and their behaviour."""

import threading

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Walk(gymnasium.Env):
    """A random walk with a `Dict` observation."""

    def __init__(self, stride=1.0):
        self.stride = stride
        self.observation_space = Dict(at=Box(-99, 99, (2,)), side=Discrete(2))
        self.action_space = Discrete(3)

    def observe(self):
        return {"at": self.at.astype(np.float32), "side": int(self.at[0] > 0)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {"start": True}

    def step(self, action):
        self.at = self.at + self.stride * (action - 1) + self.np_random.uniform(-1, 1, 2)
        return self.observe(), float(self.at[1]), bool(abs(self.at[0]) > 3), False, {"a": action}


class OwnState(Walk):
    def get_state(self):
        return self.at.tolist()

    def set_state(self, state):
        self.at = np.array(state)


def locked_walk():
    """It cannot be pickled, so a copy of its pool calls this again."""
    env = OwnState(stride=2)
    env.lock, env.rules = threading.Lock(), {"lock": threading.Lock(), "level": 3}
    return env


def no_cost(action):
    return 0.0


def _local_class():
    class Tally:
        steps = 0

    return Tally


#: Pickle cannot import this class by name.
LOCAL_CLASS = _local_class()


class Callbacks(Walk):
    """Its state holds a bound method, an object of a nested class and one of a local class."""

    class Bonus:
        def __init__(self, amount):
            self.amount = amount

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.score, self.bonus, self.tally = self.distance, self.Bonus(self.at[0]), LOCAL_CLASS()
        return result

    def distance(self):
        return float(abs(self.at).sum() + self.bonus.amount)

    def step(self, action):
        obs, _, terminated, truncated, _ = super().step(action)
        self.tally.steps += 1
        same_class = isinstance(self.tally, LOCAL_CLASS)
        return obs, self.score() + self.tally.steps, terminated, truncated, {"same": same_class}


class Physics(gymnasium.Wrapper):
    """How the manual of 0.1.0 saved a MuJoCo env."""

    def get_state(self):
        import mujoco

        model, data = self.unwrapped.model, self.unwrapped.data
        state = np.empty(mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_INTEGRATION))
        mujoco.mj_getState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        return state

    def set_state(self, state):
        import mujoco

        model, data = self.unwrapped.model, self.unwrapped.data
        mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)


class Sliders:
    """A batched simulator, in numpy or, given a device, in torch."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, num_envs, device=None):
        self.num_envs, self.position = num_envs, np.zeros((num_envs, 1), np.float32)
        if device is not None:
            import torch

            self.device, self.position = device, torch.zeros(num_envs, 1)

    def step(self, actions):
        self.position += 0.25 * actions

    def reset(self, env_ids, random):
        self.position[env_ids] = random.uniform(-1, 1, (1,))

    def close(self):
        pass


class ReachZero:
    observation_space = Box(-np.inf, np.inf, (1,))

    def observation(self, simulator):
        return simulator.position

    def reward(self, simulator, actions):
        return -abs(simulator.position[:, 0])

    def terminated(self, simulator):
        return abs(simulator.position[:, 0]) < 0.1
