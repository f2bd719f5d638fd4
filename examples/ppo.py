"""PPO on an Atari or Procgen game.

    python examples/ppo.py ALE/Breakout-v5
    python examples/ppo.py starpilot --width 16 --steps 1000000
    python examples/ppo.py starpilot --width 16 --steps 2000000 --resume

It writes checkpoint.pt, curve.png and video.mp4 to runs/<game>, and needs torch, matplotlib and
moviepy.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import torch
from matplotlib.figure import Figure
from moviepy import ImageSequenceClip
from torch import nn
from torch.distributions import Categorical
from tqdm import tqdm

import paceline


def make_parser(description=__doc__):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, help="the folder for the results")
    add("--steps", type=int, default=10_000_000, help="steps of all envs together")
    add("--num-envs", type=int, default=16)
    add("--rollout", type=int, default=64, help="steps of each env between updates")
    add("--epochs", type=int, default=3)
    add("--minibatch", type=int, default=256)
    add("--width", type=int, default=32, help="channels of the first layer; 16 suits a CPU")
    add("--learning-rate", type=float, default=5e-4)
    add("--gamma", type=float, default=0.99)
    add("--gae-lambda", type=float, default=0.95)
    add("--clip", type=float, default=0.2)
    add("--entropy", type=float, default=0.01)
    add("--max-episode-steps", type=int, help="truncate episodes sooner than the game does")
    add("--video-steps", type=int, default=1000)
    add("--seed", type=int, default=0)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser


def parse_args(argv=None):
    parser = make_parser()
    parser.add_argument("game", help="such as ALE/Breakout-v5 or coinrun")
    parser.add_argument("--backend", choices=["paceline", "gymnasium"], default="paceline")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint")
    return parser.parse_args(argv)


def game_options(args):
    if args.game.startswith("ALE/"):
        # The trainer clips rewards, so that the curve can show the game's real score.
        options = {"reward_clipping": False}
    else:
        options = {"distribution_mode": "easy", "num_levels": 200}
    if args.max_episode_steps:
        options["max_episode_steps"] = args.max_episode_steps
    return options


def make_envs(args):
    """With same-step autoreset, every step is a real transition that can be learned from."""
    game, count, options = args.game, args.num_envs, game_options(args)
    if args.backend == "paceline":
        envs = paceline.make_vec(game, count, autoreset_mode="SameStep", **options)
        # Of a frame stack, this sends only the newest frame to a GPU.
        return paceline.wrappers.NumpyToTorch(envs, args.device)
    if game.startswith("ALE/"):
        if steps := options.pop("max_episode_steps", None):
            options["max_num_frames_per_episode"] = 4 * steps
        return gymnasium.make_vec(f"ale_py:{game}", count, autoreset_mode="SameStep", **options)
    makers = [lambda: paceline.make(game, **options)] * count  # Gymnasium has no Procgen.
    return gymnasium.vector.SyncVectorEnv(makers, autoreset_mode="SameStep")


class Agent(nn.Module):
    """At a width of 32, this is the network of DQN with a policy head and a value head."""

    def __init__(self, envs, width):
        super().__init__()
        shape = envs.single_observation_space.shape
        self.channels_last = shape[-1] == 3
        self.body = nn.Sequential(
            *(nn.Conv2d(shape[-1 if self.channels_last else 0], width, 8, 4), nn.ReLU()),
            *(nn.Conv2d(width, 2 * width, 4, 2), nn.ReLU()),
            *(nn.Conv2d(2 * width, 2 * width, 3), nn.ReLU(), nn.Flatten()),
        )
        features = self.features(torch.zeros(1, *shape)).shape[1]
        self.body.extend([nn.Linear(features, 16 * width), nn.ReLU()])
        self.policy = nn.Linear(16 * width, int(envs.single_action_space.n))
        self.value = nn.Linear(16 * width, 1)
        for layer in self.modules():
            if isinstance(layer, (nn.Conv2d, nn.Linear)):
                gain = {self.policy: 0.01, self.value: 1}.get(layer, 2**0.5)
                nn.init.orthogonal_(layer.weight, gain)
                nn.init.zeros_(layer.bias)

    def features(self, obs):
        obs = torch.as_tensor(obs, device=self.body[0].weight.device)
        obs = obs.permute(0, 3, 1, 2) if self.channels_last else obs
        return self.body(obs.contiguous(memory_format=torch.channels_last) / 255)

    def forward(self, obs):
        features = self.features(obs)
        return Categorical(self.policy(features).softmax(1)), self.value(features)[:, 0]

    @torch.no_grad()
    def act(self, obs):
        """An action for each observation, its log-probability and the observation's value."""
        policy, value = self(obs)
        action = policy.sample()
        return tuple(x.cpu().numpy() for x in (action, policy.log_prob(action), value))


class Transitions(NamedTuple):
    """One step of some envs."""

    env_id: np.ndarray
    obs: torch.Tensor
    action: np.ndarray
    log_prob: np.ndarray
    value: np.ndarray
    reward: np.ndarray
    next_value: np.ndarray
    ended: np.ndarray


def advantages(rollout, args):
    """Generalised advantage estimation. The sum stops where an episode ends, however it ends."""
    later, rows = np.zeros(args.num_envs), []
    for step in reversed(rollout):
        error = step.reward + args.gamma * step.next_value - step.value
        later[step.env_id] = error + args.gamma * args.gae_lambda * ~step.ended * later[step.env_id]
        rows.append(later[step.env_id])
    return np.concatenate(rows[::-1]).astype(np.float32)


class Trainer:
    def __init__(self, envs, args):
        torch.manual_seed(args.seed)
        self.args = args
        self.agent = Agent(envs, args.width).to(args.device)
        self.optimizer = torch.optim.Adam(self.agent.parameters(), args.learning_rate, eps=1e-5)
        self.steps, self.games = 0, []  # For each finished game, the step and the score.
        self.env_seconds = self.seconds = 0.0
        self.start(envs)

    def start(self, envs):
        self.envs, self.scores = envs, np.zeros(envs.num_envs)
        seed, count = self.args.seed + self.steps, envs.num_envs
        if envs.single_observation_space.shape == (64, 64, 3):
            # Gymnasium would seed Procgen otherwise from one integer. This suits both backends.
            seed = list(range(seed * count, (seed + 1) * count))
        self.obs, _ = envs.reset(seed=seed)

    def timed(self, call, *arguments):
        started = time.perf_counter()
        result = call(*arguments)
        self.env_seconds += time.perf_counter() - started
        return result

    def collect(self):
        rollout, env_id = [], np.arange(self.envs.num_envs)
        choice = self.agent.act(self.obs)
        for _ in range(self.args.rollout):
            obs, *outcome = self.timed(self.envs.step, choice[0])
            next_choice = self.agent.act(obs)
            rollout.append(self.complete(env_id, self.obs, choice, next_choice[2], *outcome))
            # No copy is needed: a later step never changes an array that an env returned.
            self.obs, choice = obs, next_choice
        return rollout

    def complete(self, env_id, obs, choice, next_value, reward, terminated, truncated, info):
        reward, terminated, truncated = (
            torch.as_tensor(column).cpu().numpy() for column in (reward, terminated, truncated)
        )
        # After a termination nothing more can be earned. After a truncation the game would have
        # gone on, from final_obs: the observation that step returned is already the next game's.
        next_value = np.where(terminated, 0, next_value)
        if (cut := truncated & ~terminated).any():
            finals = [torch.as_tensor(info["final_obs"][row]) for row in np.flatnonzero(cut)]
            next_value[cut] = self.agent.act(torch.stack(finals))[2]
        ended = terminated | truncated
        self.steps += len(env_id)
        self.scores[env_id] += reward
        self.games += [(self.steps, score) for score in self.scores[env_id[ended]].tolist()]
        self.scores[env_id[ended]] = 0
        return Transitions(env_id, obs, *choice, reward.clip(-1, 1), next_value, ended)

    def learn(self, rollout):
        args = self.args
        columns = (list(map(torch.as_tensor, column)) for column in zip(*rollout, strict=True))
        data = Transitions(*(torch.cat(column).to(args.device) for column in columns))
        advantage = torch.as_tensor(advantages(rollout, args), device=args.device)
        target = advantage + data.value
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        for _ in range(args.epochs):
            for rows in torch.randperm(len(target)).split(args.minibatch):
                policy, value = self.agent(data.obs[rows])
                ratio = (policy.log_prob(data.action[rows]) - data.log_prob[rows]).exp()
                clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
                gain = torch.minimum(ratio * advantage[rows], clipped * advantage[rows])
                loss = 0.5 * (value - target[rows]) ** 2 - gain - args.entropy * policy.entropy()
                self.optimizer.zero_grad()
                loss.mean().backward()
                nn.utils.clip_grad_norm_(self.agent.parameters(), 0.5)
                self.optimizer.step()

    def update(self):
        started = time.perf_counter()
        self.learn(self.collect())
        self.seconds += time.perf_counter() - started

    def train(self, until, checkpoint=None):
        saved = time.monotonic()
        with tqdm(total=until, initial=self.steps, unit="step", unit_scale=True) as bar:
            while self.steps < until:
                self.update()
                bar.update(self.steps - bar.n)
                recent = [score for _, score in self.games[-100:]] or [np.nan]
                bar.set_postfix(score=np.mean(recent), env=f"{self.env_seconds / self.seconds:.1%}")
                if checkpoint and (self.steps >= until or time.monotonic() > saved + 60):
                    self.save(checkpoint)
                    saved = time.monotonic()

    def save(self, path):
        state = {
            "agent": self.agent.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state_all(),
            "progress": (self.steps, self.games, self.env_seconds, self.seconds),
            "scores": self.scores.tolist(),
            # With these, a resumed run goes on in the middle of its games.
            "envs": self.envs.snapshot() if hasattr(self.envs, "snapshot") else None,
        }
        torch.save(state, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)  # An interrupted save keeps the old checkpoint.

    def load(self, path):
        state = torch.load(path, map_location="cpu")
        self.agent.load_state_dict(state["agent"])
        self.optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])
        torch.cuda.set_rng_state_all(state["cuda_random"][: torch.cuda.device_count()])
        self.steps, self.games, self.env_seconds, self.seconds = state["progress"]
        if state["envs"] and hasattr(self.envs, "restore"):
            self.obs, _ = self.envs.restore(state["envs"])
            self.scores = np.array(state["scores"])
        else:
            self.start(self.envs)


def save_curve(path, title, curves):
    """`curves` maps a label to the step and score of each game."""
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    for label, games in curves.items():
        steps, scores = np.reshape(games, (-1, 2)).T
        means = [scores[max(0, end - 99) : end + 1].mean() for end in range(len(scores))]
        axes.plot(steps, means, label=label)
    axes.set(title=title, xlabel="steps", ylabel="mean score of the last 100 games")
    axes.grid(alpha=0.3)
    if len(curves) > 1:
        axes.legend()
    figure.savefig(path, dpi=100)


def save_video(path, envs, act, steps):
    """Film the first of `envs`, which need `render_mode="rgb_array"`, and close them."""
    with envs:
        obs, _ = envs.reset(seed=0)
        frames = []
        for _ in range(steps):
            frames.append(envs.render()[0])
            obs, *_ = envs.step(act(obs))
    ImageSequenceClip(frames, fps=15).write_videofile(str(path), logger=None)


def out_folder(args, name):
    folder = args.out or Path("runs", name.removeprefix("ALE/"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def report(trainer, folder):
    args = trainer.args
    save_curve(folder / "curve.png", f"PPO on {args.game}", {args.game: trainer.games})
    filmed = paceline.make_vec(args.game, render_mode="rgb_array", **game_options(args))
    save_video(folder / "video.mp4", filmed, lambda o: trainer.agent.act(o)[0], args.video_steps)
    print(
        f"{trainer.steps} steps at {trainer.steps / trainer.seconds:.0f} a second, with "
        f"{trainer.env_seconds / trainer.seconds:.1%} of the time in the env. See {folder}."
    )


def main(argv=None):
    args = parse_args(argv)
    folder = out_folder(args, args.game)
    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists() and not args.resume:
        raise SystemExit(f"{checkpoint} exists. Pass --resume, or another --out.")
    trainer = Trainer(make_envs(args), args)
    if args.resume:
        trainer.load(checkpoint)
    trainer.train(args.steps, checkpoint)
    trainer.envs.close()
    report(trainer, folder)
    return trainer


if __name__ == "__main__":
    main()
