"""One agent learns Atari games in turn, and after each is tested on all, to show what it forgets.

    python examples/task_sequence.py ALE/Breakout-v5 ALE/Pong-v5 --steps 2000000

It writes curve.png and a video of each game to runs/sequence. The PPO is that of ppo.py.
"""

import numpy as np
import ppo

from paceline.scenarios import atari_scenario


def evaluate(agent, experience):
    """The mean score of each env's first game. Counting later ones would favour short games."""
    with experience.make_vec() as envs:
        obs, _ = envs.reset(seed=1_000_000)
        scores, playing = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
        while playing.any():
            obs, reward, terminated, truncated, _ = envs.step(agent.act(obs)[0])
            scores += reward * playing
            playing &= ~(terminated | truncated)
    return scores.mean()


def main(argv=None):
    parser = ppo.make_parser(__doc__)
    parser.add_argument("games", nargs="+", help="such as ALE/Breakout-v5; each gets --steps")
    args = parser.parse_args(argv)
    # Every game gets all 18 actions, so one policy head fits them all.
    scenario = atari_scenario(
        args.games,
        num_envs=args.num_envs,
        num_eval_envs=4,
        reward_clipping=False,
        max_episode_steps=args.max_episode_steps,
        render_mode="rgb_array",
    )

    trainer, curves, table = None, {}, []
    for experience in scenario.train:
        with experience.make_vec(autoreset_mode="SameStep") as envs:
            if trainer is None:
                trainer = ppo.Trainer(envs, args)
            else:
                trainer.start(envs)
            trainer.games = curves[f"{experience.index + 1}. {experience.env_id}"] = []
            trainer.train(trainer.steps + args.steps)
        table.append({test.env_id: evaluate(trainer.agent, test) for test in scenario.eval})
        scores = ", ".join(f"{game} {score:.1f}" for game, score in table[-1].items())
        print(f"after {experience.env_id}: {scores}")

    folder = ppo.out_folder(args, "sequence")
    ppo.save_curve(folder / "curve.png", "PPO on one game after another", curves)
    for test in scenario.eval:
        path = folder / f"{test.env_id.removeprefix('ALE/')}.mp4"
        ppo.save_video(path, test.make_vec(1), lambda o: trainer.agent.act(o)[0], args.video_steps)
    return table


if __name__ == "__main__":
    main()
