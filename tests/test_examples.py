"""The training examples run, and the PPO's targets and checkpoints are right."""

import importlib
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import paceline

TINY = "--num-envs 2 --rollout 8 --width 2 --epochs 1 --video-steps 3 --device cpu".split()  # noqa: SIM905


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Imports an example, which then writes to a temporary folder."""
    torch = pytest.importorskip("torch")
    for name in ("matplotlib", "moviepy", "ale_py"):
        pytest.importorskip(name)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield importlib.import_module
    torch.set_num_threads(threads)


def check_outputs(folder, video="video.mp4"):
    assert Path(folder, "curve.png").read_bytes().startswith(b"\x89PNG")
    assert Path(folder, video).read_bytes()[4:8] == b"ftyp"


class Counting(gymnasium.Env):
    """Shows 10, 11, 12 and 13 for a reward of 1 each, and then ends in the given way."""

    observation_space = gymnasium.spaces.Box(0, 255, (1, 36, 36), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, terminates, truncates):
        self.flags = terminates, truncates

    def reset(self, *, seed=None, options=None):
        self.count = 10
        return np.full((1, 36, 36), self.count, np.uint8), {}

    def step(self, action):
        self.count += 1
        flags = self.flags if self.count == 13 else (False, False)
        return np.full((1, 36, 36), self.count, np.uint8), 1.0, *flags, {}


@pytest.mark.parametrize(
    ("module", "trainer", "batch_size"),
    [("ppo", "Trainer", 4), ("ppo_overlap", "OverlapTrainer", 2)],
)
def test_only_a_truncation_bootstraps_and_from_the_final_observation(
    example, monkeypatch, module, trainer, batch_size
):
    ppo = example("ppo")

    def act(self, obs):  # An observation's value is its count.
        return (
            np.zeros(len(obs), int),
            np.zeros(len(obs)),
            np.asarray(obs)[:, 0, 0, 0].astype(np.float32),
        )

    monkeypatch.setattr(ppo.Agent, "act", act)
    settings = "--num-envs 4 --rollout 6 --width 2 --gamma 0.5 --gae-lambda 1 --device cpu"
    args = ppo.parse_args(["counting", *settings.split()])
    endings = [(True, False), (False, True), (True, True), (False, True)]
    envs = paceline.SyncVectorEnv(
        [lambda flags=flags: Counting(*flags) for flags in endings],
        autoreset_mode="SameStep",
        batch_size=batch_size,
    )
    learner = getattr(example(module), trainer)(envs, args)
    rollout = learner.collect()
    targets = ppo.advantages(rollout, args) + np.concatenate([step.value for step in rollout])
    env_ids = np.concatenate([step.env_id for step in rollout])
    for env, (terminates, _) in enumerate(endings):
        last = 1 + 0.5 * (0 if terminates else 13)
        assert targets[env_ids == env].tolist() == [1.5 + last / 4, 1 + last / 2, last] * 2
    assert [score for _, score in learner.games] == [3.0] * 8


@pytest.mark.parametrize("game", ["ALE/Breakout-v5", "coinrun"])
def test_a_resumed_run_equals_one_that_never_stopped(example, game, request):
    if game == "coinrun":
        request.getfixturevalue("procgen_engine")
    ppo, options = example("ppo"), [game, *TINY, "--max-episode-steps", "11"]
    whole = ppo.main([*options, "--steps", "64", "--out", "whole"])
    half = ppo.main([*options, "--steps", "32", "--out", "parts"])
    with pytest.raises(SystemExit, match="--resume"):
        ppo.main([*options, "--steps", "64", "--out", "parts"])
    resumed = ppo.main([*options, "--steps", "64", "--out", "parts", "--resume"])

    def weights(trainer):
        return np.concatenate([p.detach().numpy().ravel() for p in trainer.agent.parameters()])

    assert np.array_equal(weights(resumed), weights(whole))
    assert not np.array_equal(weights(half), weights(whole))
    assert resumed.games == whole.games and len(whole.games) == 4
    assert 0 < resumed.env_seconds < resumed.seconds
    check_outputs("parts")


@pytest.mark.parametrize("game", ["ALE/Breakout-v5", "coinrun"])
def test_ppo_learns_the_same_weights_on_gymnasium(example, game, request):
    if game == "coinrun":
        request.getfixturevalue("procgen_engine")
    ppo, heads = example("ppo"), []
    for backend in ("paceline", "gymnasium"):
        args = ppo.parse_args([game, *TINY, "--backend", backend])
        trainer = ppo.Trainer(ppo.make_envs(args), args)
        assert type(trainer.envs).__module__.startswith("paceline") == (backend == "paceline")
        trainer.train(32)
        trainer.envs.close()
        heads.append(trainer.agent.policy.weight.tolist())
    assert heads[0] == heads[1]


def test_ppo_with_overlap_runs(example):
    assert example("ppo_overlap").main(["ALE/Pong-v5", *TINY, "--steps", "32"]).steps == 32
    check_outputs("runs/Pong-v5-overlap")


def test_sb3_runs(example):
    pytest.importorskip("stable_baselines3")
    games = example("sb3_ppo").main(["CartPole-v1", "--steps", "1024", "--video-steps", "3"])
    assert len(games) > 10 and 0 < sum(score for _, score in games) <= 1024
    check_outputs("runs/CartPole-v1-sb3")


def test_a_task_sequence_tests_every_game_after_each(example):
    games = ["ALE/Pong-v5", "ALE/Breakout-v5"]
    options = [*games, *TINY, "--steps", "16", "--max-episode-steps", "5"]
    assert [list(row) for row in example("task_sequence").main(options)] == [games, games]
    check_outputs("runs/sequence", "Breakout-v5.mp4")
