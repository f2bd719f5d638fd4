import hashlib
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from platform_kit import needs_official_procgen
from procgen_lockstep import official

import paceline
from paceline._families.procgen import options, reference
from paceline._tools.verify import verify

# Made with the official package, 0.10.7, on Python 3.10 and Linux x86-64.
CASES = json.loads(Path(__file__).with_name("digests.json").read_text())
VARIANTS = [(game, mode) for mode, games in options.MODES.items() for game in games]
STAND_STILL = 4


@pytest.mark.parametrize("threads", [3, pytest.param(16, marks=pytest.mark.sweep)])
def test_every_recorded_case_matches(threads):
    envs = paceline.make_vec(
        [case["game"] for case in CASES],
        env_kwargs=[case["options"] for case in CASES],
        autoreset_mode="SameStep",
        num_threads=threads,
    )
    seeds = np.array([case["seed"] for case in CASES])
    (steps,) = {case["steps"] for case in CASES}
    digests = [hashlib.sha256(frame) for frame in envs.reset(seed=seeds)[0]]
    ends = rewards = 0
    for step in range(steps):
        frames, reward, terminated, truncated, _ = envs.step((step // 5 * 7 + seeds) % 15)
        ends, rewards = ends + (terminated | truncated), rewards + reward
        for digest, frame in zip(digests, frames, strict=True):
            digest.update(frame)
    assert [digest.hexdigest() for digest in digests] == [case["sha256"] for case in CASES]
    assert ends.tolist() == [case["episode_ends"] for case in CASES]
    assert rewards == pytest.approx([case["total_reward"] for case in CASES], abs=1e-3)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("game", "kwargs"),
    [
        ("maze", {}),
        ("bossfight", {"max_episode_steps": 40}),
        ("maze", {"distribution_mode": "easy", "use_sequential_levels": True}),
    ],
)
@needs_official_procgen
def test_random_play_matches(game, kwargs, mode):
    assert verify(game, steps=620, autoreset_mode=mode, **kwargs) is None


@pytest.mark.sweep
@pytest.mark.parametrize(("game", "mode"), VARIANTS)
@needs_official_procgen
def test_long_random_play_matches(game, mode):
    assert verify(game, steps=2100, distribution_mode=mode) is None


@pytest.mark.parametrize(("game", "mode"), VARIANTS)
@needs_official_procgen
def test_the_time_limit_is_the_engines(game, mode):
    state = official(game, 0, distribution_mode=mode).get_state()
    limit = struct.unpack_from("<i", state, reference.limit_offset(state))
    assert paceline.make_vec(game, distribution_mode=mode).get_attr("time_limit") == limit


@pytest.mark.parametrize("game", options.GAMES)
@needs_official_procgen
def test_every_game_runs_on_generated_images(game):
    assert verify(game, num_envs=1, steps=10, use_generated_assets=True) is None


@pytest.mark.parametrize("generated", [False, pytest.param(True, marks=needs_official_procgen)])
def test_running_out_of_time_is_a_truncation(generated):
    envs = paceline.make_vec("maze", use_generated_assets=generated)
    _, info = envs.reset(seed=0)
    for _ in range(499):
        before, _, terminated, truncated, _ = envs.step([STAND_STILL])
        assert not (terminated or truncated)
    last, _, terminated, truncated, end = envs.step([STAND_STILL])
    assert truncated and not terminated
    assert end["level_seed"] == info["level_seed"]
    np.testing.assert_array_equal(last, before)
    assert envs.step([STAND_STILL])[4]["level_seed"] != info["level_seed"]


def test_the_last_frame_of_a_time_out_shows_the_last_move():
    envs = paceline.make_vec("maze", 4, num_levels=1)
    envs.reset(seed=0)
    moves = [1, 3, 5, 7]
    expected = envs.step(moves)[0]
    still = envs.reset(seed=0)[0]
    for _ in range(499):
        envs.step([STAND_STILL] * 4)
    last, _, _, truncated, _ = envs.step(moves)
    assert truncated.all() and (expected != still).any()
    np.testing.assert_array_equal(last, expected)


def test_every_game_resumes_exactly_in_other_handles():
    ids, keywords = [g for g, _ in VARIANTS], [{"distribution_mode": m} for _, m in VARIANTS]
    envs = paceline.make_vec(ids, env_kwargs=keywords)
    envs.action_space.seed(0)
    obs, _ = envs.reset(seed=11)
    for _ in range(4):
        twin = paceline.make_vec(ids, env_kwargs=keywords)
        np.testing.assert_array_equal(twin.restore(envs.snapshot())[0], obs)
        for _ in range(70):
            actions = envs.action_space.sample()
            result = envs.step(actions)
            np.testing.assert_equal(twin.step(actions), result)
        obs = result[0]


@pytest.mark.parametrize("name", ["starpilot", "jumper", "chaser"])
@needs_official_procgen
def test_pictures_are_the_engines_and_do_not_change_the_game(name):
    envs, game = paceline.make_vec(name, render_mode="rgb_array"), official(name, 2)
    drawn = official(name, 2, render_mode="rgb_array")
    envs.reset(seed=2)
    for action in range(0, 15, 3):
        obs = envs.step([action])[0]
        game.act(action)
        drawn.act(action)
        np.testing.assert_array_equal(obs, game.frames)
        np.testing.assert_array_equal(envs.render()[0], drawn.pictures()[0])


def test_the_picture_of_a_finished_episode_is_its_last_frame():
    envs = paceline.make_vec("bossfight", render_mode="rgb_array")
    envs.reset(seed=0)
    while not (result := envs.step([5]))[2]:
        pass
    np.testing.assert_array_equal(envs.render()[0], result[0][0].repeat(8, 0).repeat(8, 1))


def test_a_start_state_leaves_each_env_its_own_levels():
    envs, plain = paceline.make_vec("maze", 2), paceline.make_vec("maze", 2)
    level = envs.reset(seed=50)[1]["level_seed"][0]
    envs.set_reset_states(envs.snapshot([0]))
    assert envs.reset(seed=1)[1]["level_seed"].tolist() == [level, level]
    envs.set_reset_states(None)
    plain.reset(seed=1)
    np.testing.assert_array_equal(envs.reset()[0], plain.reset()[0])
