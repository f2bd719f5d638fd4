"""Snapshots, start states, mixed games and true scores on Atari."""

import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from atari_reference import GAMES, env_id

import paceline

pytest.importorskip("ale_py")
PIPELINES = ["ale", "none", "gymnasium", "sb3", "cleanrl"]
SAMPLES = Path(__file__).parent / "snapshots_v1"


def digest(envs, steps):
    """A checksum of everything that some steps return."""
    total = 0
    for step in range(steps):
        *arrays, info = envs.step(np.full(envs.num_envs, step // 3 % envs.single_action_space.n))
        for array in [*arrays, info["lives"], info["frame_number"], *envs.render()]:
            total = zlib.crc32(array.tobytes(), total)
    return total


@pytest.mark.parametrize("game", GAMES)
def test_every_game_continues_from_a_snapshot(game):
    # The limit puts a reset among the steps that are compared.
    envs, other = (paceline.make_vec(env_id(game), max_num_frames_per_episode=200) for _ in "ab")
    envs.reset(seed=8)
    digest(envs, 35)
    observation = envs.step([0])[0]
    np.testing.assert_array_equal(other.restore(envs.snapshot())[0], observation)
    assert digest(other, 30) == digest(envs, 30)


@pytest.mark.parametrize("preprocessing", PIPELINES)
@pytest.mark.parametrize("id", ["BreakoutNoFrameskip-v0", "QbertNoFrameskip-v0"])
def test_an_env_restored_at_every_step_equals_one_left_alone(id, preprocessing):
    kwargs = {"preprocessing": preprocessing, "max_episode_steps": 70}
    steady, hopping, spare = (paceline.make_vec(id, **kwargs) for _ in "abc")
    steady.reset(seed=1), hopping.reset(seed=1), spare.reset(seed=2)
    for step in range(160):
        spare.restore(hopping.snapshot())
        hopping, spare = spare, hopping
        np.testing.assert_equal(hopping.step([step % 4]), steady.step([step % 4]))


def test_a_frame_left_open_survives_pickling():
    envs = paceline.make_vec("ALE/VideoCheckers-v5", preprocessing="none", frameskip=1)
    envs.reset(seed=0)
    for _ in range(12):
        copy = pickle.loads(pickle.dumps(envs))
        assert digest(copy, 11) == digest(envs, 11)


@pytest.mark.parametrize("sample", json.loads((SAMPLES / "index.json").read_text()), ids=str)
def test_snapshots_of_format_1_still_open(sample):
    envs = paceline.make_vec(sample["id"], **sample["kwargs"])
    envs.restore(zlib.decompress((SAMPLES / sample["file"]).read_bytes()))
    assert digest(envs, 50) == sample["digest"]


@pytest.mark.parametrize("game", ["pitfall2", "elevator_action", "tutankham", "breakout"])
def test_altered_snapshots_with_a_valid_checksum_are_refused_or_playable(game):
    envs, rng = paceline.make_vec(env_id(game), stack_num=1, img_height=8), np.random.default_rng(0)
    envs.reset(seed=0)
    digest(envs, 5)
    body = envs.snapshot()[0][:-4]
    # The generators' words are most of the bytes, and any value suits them.
    telling = np.r_[0:1500, 3800:4800, len(body) - 3400 : len(body) - 2400]
    refused = 0
    for _ in range(400):
        altered = np.frombuffer(body, np.uint8).copy()
        altered[rng.choice(telling, 3)] = rng.choice([0, 1, 2, 127, 128, 255], 3)
        try:
            envs.restore(altered.tobytes() + zlib.crc32(altered).to_bytes(4, "little"))
        except ValueError:
            refused += 1
        else:
            envs.step([1]), envs.render()
    assert 0 < refused < 400


def test_a_snapshot_of_another_game_or_pipeline_is_refused():
    envs = paceline.make_vec("ALE/Pong-v5")
    envs.reset(seed=0)
    for other in (
        paceline.make_vec("ALE/Boxing-v5"),
        paceline.make_vec("ALE/Pong-v5", mode=1),
        paceline.make_vec("ALE/Pong-v5", preprocessing="gymnasium"),
    ):
        with pytest.raises(ValueError, match="Atari pong"):
            other.restore(envs.snapshot())


@pytest.mark.parametrize("preprocessing", PIPELINES)
def test_episodes_start_from_a_chosen_state_and_then_go_their_own_ways(preprocessing):
    envs = paceline.make_vec("SeaquestNoFrameskip-v0", 2, preprocessing=preprocessing)
    envs.reset(seed=0)
    digest(envs, 150)
    start = envs.step([0, 0])[0][0]
    envs.set_reset_states(envs.snapshot([0]))
    np.testing.assert_array_equal(envs.reset(seed=3)[0], [start, start])
    digest(envs, 90)
    assert not np.array_equal(*envs.get_attr("ram"))


def test_each_game_of_a_mixed_pool_plays_as_it_does_alone():
    ids = ["ALE/Pong-v5", "ALE/Adventure-v5", "ALE/Breakout-v5"]
    own = [{}, {"mode": 1}, {"repeat_action_probability": 0.5}]
    mixed = paceline.make_vec(ids, env_kwargs=own)
    assert mixed.action_space.nvec.tolist() == [6, 18, 4]
    alone = [paceline.make_vec(id, **kwargs) for id, kwargs in zip(ids, own, strict=True)]
    mixed.reset(seed=10), [envs.reset(seed=10 + i) for i, envs in enumerate(alone)]
    for _ in range(80):
        actions = mixed.action_space.sample()
        expected = [envs.step([action])[0][0] for envs, action in zip(alone, actions, strict=True)]
        np.testing.assert_array_equal(mixed.step(actions)[0], expected)
    with pytest.raises(ValueError, match=r"\(210, 160, 3\) and \(250, 160, 3\)"):
        paceline.make_vec(ids, preprocessing="none")


def shown_score(ram):
    """Space Invaders keeps four decimal digits in two bytes."""
    return int(f"{ram[0x66]:02x}{ram[0x68]:02x}")


@pytest.mark.parametrize(
    "kwargs", [{"life_loss_info": True}, {"preprocessing": "cleanrl", "frameskip": 1}], ids=str
)
def test_statistics_give_the_whole_games_unclipped_score(kwargs):
    envs = paceline.make_vec("ALE/SpaceInvaders-v5", record_episode_statistics=True, **kwargs)
    envs.reset(seed=0), envs.action_space.seed(0)
    games = ends = clipped = 0
    while games < 3:
        _, reward, terminated, _, info = envs.step(envs.action_space.sample())
        ends, clipped = ends + terminated[0], clipped + reward[0]
        if "episode" in info:
            assert info["episode"]["r"][0] == shown_score(envs.get_attr("ram")[0]) > clipped
            games, clipped = games + 1, 0
    assert ends == 3 * games
