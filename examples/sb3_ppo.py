"""Stable-Baselines3's PPO on paceline's envs.

    python examples/sb3_ppo.py CartPole-v1
    python examples/sb3_ppo.py BreakoutNoFrameskip-v4 --steps 10000000

It writes model.zip, curve.png and video.mp4 to runs/<env>-sb3.
"""

import argparse
from pathlib import Path

from ppo import out_folder, save_curve, save_video
from stable_baselines3 import PPO
from tqdm import tqdm

import paceline
from paceline.adapters import to_sb3


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("env_id")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--video-steps", type=int, default=500)
    parser.add_argument("--out", type=Path, help="the folder for the results")
    args = parser.parse_args(argv)

    atari = args.env_id in paceline.list_envs("atari")
    options = {"preprocessing": "sb3", "frameskip": 1} if atari else {}
    envs = paceline.make_vec(
        args.env_id,
        num_envs=8,
        vector_kwargs={"autoreset_mode": "SameStep", "record_episode_statistics": True},
        **options,
    )
    policy = "CnnPolicy" if len(envs.single_observation_space.shape) == 3 else "MlpPolicy"
    model = PPO(policy, to_sb3(envs), n_steps=128, batch_size=256, seed=0)

    games = []
    with envs, tqdm(total=args.steps, unit="step", unit_scale=True) as bar:

        def on_step(variables, _):
            bar.update(envs.num_envs)
            ended = [info["episode"] for info in variables["infos"] if "episode" in info]
            games.extend((model.num_timesteps, episode["r"]) for episode in ended)
            return True

        model.learn(args.steps, callback=on_step)

    folder = out_folder(args, f"{args.env_id}-sb3")
    model.save(folder / "model.zip")
    save_curve(folder / "curve.png", f"SB3's PPO on {args.env_id}", {args.env_id: games})
    filmed = paceline.make_vec(args.env_id, render_mode="rgb_array", **options)
    save_video(folder / "video.mp4", filmed, lambda obs: model.predict(obs)[0], args.video_steps)
    return games


if __name__ == "__main__":
    main()
