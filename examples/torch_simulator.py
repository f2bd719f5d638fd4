"""Thousands of point masses in torch, steered to their goals, on the GPU if there is one.

python examples/torch_simulator.py
"""

import numpy as np
import torch
from gymnasium.spaces import Box

import paceline


class PointMasses:
    """The simulator: the physics, with no notion of success."""

    action_space = Box(-1, 1, (2,))

    def __init__(self, num_envs, device):
        self.num_envs, self.device = num_envs, device
        self.position = torch.zeros(num_envs, 2, device=device)
        self.velocity = torch.zeros(num_envs, 2, device=device)

    def step(self, actions):
        self.velocity = 0.9 * self.velocity + 0.02 * actions.clamp(-1, 1)
        self.position += self.velocity

    def reset(self, env_ids, random):
        self.position[env_ids] = random.uniform(-1, 1, (2,))
        self.velocity[env_ids] = 0

    def close(self):
        pass


class ReachGoal:
    """The task: what the agent sees, what it earns and when it is done."""

    observation_space = Box(-np.inf, np.inf, (4,))

    def __init__(self, num_envs, device):
        self.goal = torch.zeros(num_envs, 2, device=device)

    def reset(self, simulator, env_ids, random):
        self.goal[env_ids] = random.uniform(-1, 1, (2,))

    def observation(self, simulator):
        return torch.cat([self.goal - simulator.position, simulator.velocity], dim=1)

    def reward(self, simulator, actions):
        return -(self.goal - simulator.position).norm(dim=1)

    def terminated(self, simulator):
        return (self.goal - simulator.position).norm(dim=1) < 0.05


def main(num_envs=4096, steps=200):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    envs = paceline.SimulatorVectorEnv(
        PointMasses(num_envs, device),
        ReachGoal(num_envs, device),
        max_episode_steps=100,
        autoreset_mode="SameStep",
        compact_final_obs=True,
    )
    reached = timed_out = 0
    with envs:
        obs, _ = envs.reset(seed=0)
        for _ in range(steps):
            offset, velocity = obs[:, :2], obs[:, 2:]
            obs, _, terminated, truncated, _ = envs.step(4 * offset - 20 * velocity)
            reached += terminated.sum()
            timed_out += truncated.sum()
    print(f"on {device}: {int(reached)} goals reached, {int(timed_out)} episodes timed out")
    return int(reached), int(timed_out)


if __name__ == "__main__":
    main()
