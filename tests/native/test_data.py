"""Data that other libraries get silently wrong, and who owns a returned array."""

import copy
import gc

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from native.cases import MIXES, actions_for, assert_same, play, row

import paceline


def test_a_trajectory_depends_on_its_seed_and_actions_alone(make, env_id, mode):
    envs = make(env_id, 7, seed=10, autoreset_mode=mode, num_threads=3)
    alone = make(env_id, 1, seed=15, autoreset_mode=mode, num_threads=1)
    actions = actions_for(envs, 20)
    ours = [row(result, 5) for result in play(envs, actions) if len(result) == 5]
    theirs = [
        row(result, 0) for result in play(alone, [a[5:6] for a in actions]) if len(result) == 5
    ]
    assert_same(ours, theirs)


@pytest.mark.parametrize("threads", [2, 5, 64])
def test_large_cheap_batches_do_not_depend_on_the_threads(make, mode, threads):
    keywords = {"autoreset_mode": mode, "max_episode_steps": 25, "record_episode_statistics": True}
    envs, twin = (make("CartPole-v1", 3001, num_threads=n, **keywords) for n in (threads, 1))
    actions = actions_for(envs, 27)
    assert_same(play(envs, actions)[-8:], play(twin, actions)[-8:])


def test_kept_results_outlive_later_steps_and_the_env(make, env_id, mode):
    envs = make(env_id, autoreset_mode=mode, record_episode_statistics=True)
    kept, copies = [], []
    for actions in actions_for(envs, 20):
        kept += play(envs, [actions])
        copies += copy.deepcopy(kept[len(copies) :])
    envs.close()
    gc.collect()
    play(make(env_id), actions_for(envs, 10))
    assert_same(kept, copies)


def test_a_view_keeps_its_memory(make, env_id):
    envs = make(env_id)
    view = memoryview(envs.step(envs.action_space.sample())[0][1])
    before = bytes(view)
    for actions in actions_for(envs, 12):
        envs.step(actions)
    assert bytes(view) == before


def test_writing_into_results_harms_no_later_one(make, env_id):
    envs, twin = make(env_id), make(env_id)
    for actions in actions_for(envs, 12):
        result = envs.step(actions)
        assert_same(result, twin.step(actions))
        for array in (*result[:4], *result[4].values()):
            array[...] = ~array if array.dtype == bool else 77


def test_a_steady_loop_reuses_its_buffers(make, env_id):
    envs = make(env_id)
    addresses, ballast = set(), []
    for actions in actions_for(envs, 30):
        obs = envs.step(actions)[0]
        addresses.add(obs.ctypes.data)
        ballast.append(obs.copy())
    assert len(addresses) == 2


def test_final_obs_is_the_last_observation(make, env_id):
    same, deferred = make(env_id, autoreset_mode="SameStep"), make(env_id)
    actions = actions_for(same, 8)
    obs, *_, info = play(same, actions[:7])[-1]
    *_, last, restart = play(deferred, actions)
    assert info["_final_obs"].all() and info["_final_info"].all()
    assert_same(list(info["final_obs"]), list(last[0]))
    assert_same(obs, restart[0])


def test_three_steps_with_reward_one_count_three_and_three(make, mode):
    envs = make(
        "CartPole-v1", autoreset_mode=mode, max_episode_steps=3, record_episode_statistics=True
    )
    infos = [result[-1] for result in play(envs, actions_for(envs, 12))]
    episodes = [info["episode"] for info in infos if "episode" in info]
    assert len(episodes) == (3 if mode == "NextStep" else 4)
    assert all(e["r"].tolist() == e["l"].tolist() == [3] * 3 for e in episodes)
    assert all(0 <= seconds < 60 for e in episodes for seconds in e["t"])


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_statistics_are_those_of_gymnasiums_wrapper(make, env_id):
    ours = make(env_id, record_episode_statistics=True, max_episode_steps=20)
    theirs = gymnasium.wrappers.vector.RecordEpisodeStatistics(make(env_id, max_episode_steps=20))
    theirs.reset(seed=0)
    for actions in actions_for(ours, 70):
        mine, reference = ours.step(actions)[4], theirs.step(actions)[4]
        assert mine.keys() == reference.keys()
        if mine:
            assert_same(mine["_episode"], reference["_episode"])
            assert_same(*([info["episode"][key] for key in "rl"] for info in (mine, reference)))


def test_a_masked_reset_leaves_the_other_envs_mid_episode(make, env_id, mode):
    envs, twin = (make(env_id, autoreset_mode=mode, record_episode_statistics=True) for _ in "ab")
    actions = actions_for(envs, 7)
    play(envs, actions[:4])
    options = {"reset_mask": np.array([False, True, False])}
    assert_same(envs.reset(options=options)[0][0], play(twin, actions[:4])[-1][0][0])
    assert list(options) == ["reset_mask"]
    for batch in actions[4:]:
        result, expected = envs.step(batch), twin.step(batch)
        assert_same(row(result, 0), row(expected, 0))
    assert result[3].tolist() == [True, False, True]
    for key in "rl":
        assert result[4]["episode"][key][0] == expected[4]["episode"][key][0]


def test_a_reset_after_an_end_is_followed_by_a_real_step(make, env_id):
    envs = make(env_id, max_episode_steps=1)
    actions = envs.action_space.sample()
    envs.step(actions)
    envs.reset()
    assert envs.step(actions)[3].all()


def test_metadata_belongs_to_one_vector_env(make, env_id):
    pools = [make(env_id, autoreset_mode=mode) for mode in AutoresetMode]
    assert [envs.metadata["autoreset_mode"] for envs in pools] == list(AutoresetMode)


@pytest.mark.parametrize("reset_pool", [0, 3])
@pytest.mark.parametrize("mix", MIXES)
def test_each_env_of_a_mixed_pool_is_what_it_is_alone(make, mix, reset_pool):
    ids, keywords = zip(*mix, *mix, strict=True)
    envs = make(list(ids), 4, env_kwargs=keywords, reset_pool=reset_pool)
    actions = actions_for(envs, 20)
    results = play(envs, actions)
    for env in range(4):
        alone = make(ids[env], 1, seed=env, reset_pool=reset_pool, **keywords[env])
        expected = play(alone, [batch[env : env + 1] for batch in actions])
        assert_same([row(r, env) for r in results], [row(r, 0) for r in expected])


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["CartPole-v1", "Acrobot-v1"], r"\(4,\) and \(6,\)"),
        (["maze", "Pendulum-v1"], r"\(64, 64, 3\) and \(3,\)"),
        (["MountainCar-v0", "MountainCarContinuous-v0"], "cannot share"),
    ],
)
def test_envs_that_do_not_fit_together_are_refused(ids, message):
    with pytest.raises(ValueError, match=message):
        paceline.make_vec(ids)


def test_gymnasium_records_a_video(make, env_id, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    if not hasattr(gymnasium.wrappers.vector, "RecordVideo"):
        pytest.skip("this gymnasium has no vector RecordVideo")
    envs = make(env_id, 2, render_mode="rgb_array", max_episode_steps=3)
    recorder = gymnasium.wrappers.vector.RecordVideo(
        envs, str(tmp_path / "videos"), episode_trigger=lambda number: number == 0
    )
    recorder.reset(seed=0)
    play(recorder, actions_for(envs, 5))
    recorder.close()
    (video,) = (tmp_path / "videos").iterdir()
    with moviepy.VideoFileClip(video) as clip:
        frames = list(clip.iter_frames())
    assert len(frames) >= 3 and frames[0].std() > 1
