"""Factories as training scripts write them, and a comparison with gymnasium's vector env."""

import ast
import importlib.util
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode

import paceline


def sb3_source(module):
    found = importlib.util.find_spec("stable_baselines3") or pytest.importorskip(
        "stable_baselines3"
    )
    return (
        Path(getattr(found, "origin", None) or found.__file__).parent / "common" / module
    ).read_text()


def copy_of_sb3(module="atari_wrappers.py", edit=("", ""), folder=None):
    """One of SB3's files as a module of the user's, without comments and without torch.

    It is imported from a file in `folder`, or else executed from a string.
    """
    tree = ast.parse(sb3_source(module).replace(*edit))
    tree.body = [
        node
        for node in tree.body
        if not isinstance(node, (ast.Import, ast.ImportFrom))
        or not any(name in ast.unparse(node) for name in ("stable_baselines3", "pandas"))
    ]
    text, path = f"from __future__ import annotations\n{ast.unparse(tree)}", "<copy>"
    if folder:
        path = folder / f"copy{len(list(folder.iterdir()))}.py"
        path.write_text(text)
    copy = types.ModuleType("cleanrl_utils")
    exec(compile(text, str(path), "exec"), vars(copy))
    return copy


def make_atari(env_id, **kwargs):
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    pytest.importorskip("cv2")
    return gymnasium.make(env_id, **kwargs)


def cleanrl_atari(sb3, env_id="BreakoutNoFrameskip-v4", video=None, **kwargs):
    env = make_atari(env_id, **kwargs, **({"render_mode": "rgb_array"} if video else {}))
    if video:
        env = wrappers.RecordVideo(env, video, video_length=8, disable_logger=True)
    env = wrappers.RecordEpisodeStatistics(env)
    env = sb3.EpisodicLifeEnv(sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, noop_max=30), skip=4))
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = sb3.FireResetEnv(env)
    env = wrappers.ResizeObservation(sb3.ClipRewardEnv(env), (84, 84))
    return wrappers.FrameStackObservation(wrappers.GrayscaleObservation(env), 4)


def cleanrl_continuous(env_id="Pendulum-v1", **kwargs):
    env = wrappers.FlattenObservation(gymnasium.make(env_id, **kwargs))
    env = wrappers.NormalizeObservation(wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env)))
    env = wrappers.TransformObservation(env, lambda o: np.clip(o, -10, 10), env.observation_space)
    env = wrappers.NormalizeReward(env, gamma=0.99)
    return wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


def pair(factories, mode=AutoresetMode.NEXT_STEP, **options):
    return (
        paceline.vectorize(factories, autoreset_mode=mode, **options),
        gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode),
    )


def play_alike(ours, theirs, steps, seed=0, reset=True):
    """Random play, with resets in mid-game, seeded and not. Returns how many episodes ended."""
    rng, ends, count = np.random.default_rng(seed), 0, theirs.num_envs
    theirs.action_space.seed(seed)

    def reset_both(mask=None, seed=None):
        options = [None if mask is None else {"reset_mask": mask} for _ in range(2)]
        expected = theirs.reset(seed=seed, options=options[0])
        assert_same(ours.reset(seed=seed, options=options[1]), expected, where=f"reset {step}")

    step = 0
    if reset:
        reset_both(seed=seed)
    for step in range(steps):
        actions = theirs.action_space.sample()
        expected = theirs.step(actions)
        assert_same(ours.step(actions), expected, where=f"step {step}")
        ended = expected[2] | expected[3]
        ends += ended.sum()
        if theirs.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            reset_both(ended)
        if rng.random() < 2 / steps:
            mask = np.arange(count) == rng.integers(count) if rng.random() < 0.5 else None
            reset_both(mask, int(rng.integers(1000)) if rng.random() < 0.7 else None)
    return ends
