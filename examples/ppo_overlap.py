"""The PPO of ppo.py, with half of the envs stepping while the network serves the other half.

    python examples/ppo_overlap.py ALE/Breakout-v5 --num-envs 64

This pays when the network has a device or cores of its own.
"""

import numpy as np
import ppo

import paceline


class OverlapTrainer(ppo.Trainer):
    def start(self, envs):
        self.envs, self.scores = envs, np.zeros(envs.num_envs)
        #: For each env, the observation and the choice whose outcome is on its way.
        self.sent = [None] * envs.num_envs
        envs.async_reset(seed=self.args.seed)
        first_batches = [envs.recv() for _ in range(envs.num_envs // envs.batch_size)]
        for obs, *_, info in first_batches:
            self.answer(info["env_id"], obs)

    def answer(self, env_id, obs):
        """Send actions to the envs, and return the values of their observations."""
        choice = self.agent.act(obs)
        self.timed(self.envs.send, choice[0], env_id)
        for env, *row in zip(env_id, obs, *choice, strict=True):
            self.sent[env] = row
        return choice[2]

    def collect(self):
        # A batch holds whichever envs finished first, so transitions are matched by env_id.
        # Those on their way during an update are learned from in the next: PPO's ratio allows
        # for the older policy.
        rollout = []
        for _ in range(self.args.rollout * self.envs.num_envs // self.envs.batch_size):
            obs, *outcome = self.timed(self.envs.recv)
            env_id = outcome[-1]["env_id"]
            before, *choice = map(np.stack, zip(*(self.sent[env] for env in env_id), strict=True))
            next_value = self.answer(env_id, obs)
            rollout.append(self.complete(env_id, before, choice, next_value, *outcome))
        return rollout


def main(argv=None):
    parser = ppo.make_parser(__doc__)
    parser.add_argument("game", help="such as ALE/Breakout-v5 or coinrun")
    args = parser.parse_args(argv)
    if args.num_envs % 2:
        parser.error("--num-envs must be even")
    options = {"autoreset_mode": "SameStep", "batch_size": args.num_envs // 2}
    with paceline.make_vec(args.game, args.num_envs, **options, **ppo.game_options(args)) as envs:
        trainer = OverlapTrainer(envs, args)
        trainer.train(args.steps)
    ppo.report(trainer, ppo.out_folder(args, f"{args.game}-overlap"))
    return trainer


if __name__ == "__main__":
    main()
