"""Data that other libraries get silently wrong, and who owns a returned array."""

import copy
import gc

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from contract.playing import actions_for, info_row, only, play, row
from contract.subjects import ASYNC, ATARI, EVERY, PENDULUM, POOLS, PROCGEN, on
from gymnasium.vector import AutoresetMode


@on(*EVERY)
def test_a_trajectory_depends_on_its_seed_and_actions_alone(subject, make, mode):
    # Procgen draws its envs' seeds from an integer.
    seed = [10, 11, 12, 13, 14] if str(subject).endswith(str(PROCGEN)) else 10
    envs, alone = make(5, seed=seed, autoreset_mode=mode), make(1, seed=13, autoreset_mode=mode)
    actions = actions_for(envs, 17)
    ours = [row(result, 3) for result in play(envs, actions) if len(result) == 5]
    theirs = [row(r, 0) for r in play(alone, [a[3:4] for a in actions]) if len(r) == 5]
    assert_same(ours, theirs)


@on(*EVERY)
def test_results_have_gymnasiums_types_and_fit_the_spaces(subject, make):
    envs = make(seed=None)
    assert envs.backend == subject.backend and subject.backend in repr(envs)
    assert envs.reset(seed=0)[0] in envs.observation_space
    obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
    assert obs in envs.observation_space and obs[0] in envs.single_observation_space
    assert reward.dtype.kind == "f" and reward.shape == (3,) and isinstance(info, dict)
    assert_same([terminated, truncated], [np.zeros(3, bool)] * 2)


@on(*EVERY)
def test_kept_results_outlive_later_steps_and_the_pool(make, mode):
    envs = make(autoreset_mode=mode)
    actions, kept, copies = actions_for(envs, 17), [], []
    for batch in actions:
        kept += play(envs, [batch])
        copies += copy.deepcopy(kept[len(copies) :])
    envs.close()
    del envs
    gc.collect(1)
    play(make(), actions[:8])
    assert_same(kept, copies)


@on(*EVERY)
def test_a_view_keeps_its_memory(make):
    envs = make()
    view = memoryview(envs.step(envs.action_space.sample())[0][1])
    before = bytes(view)
    play(envs, actions_for(envs, 12))
    assert bytes(view) == before


@on(*EVERY)
def test_writing_into_results_or_actions_harms_no_later_step(make):
    envs, twin = make(), make()
    for actions in actions_for(envs, 10):
        expected, result = twin.step(actions.copy()), envs.step(actions)
        assert_same(result, expected)
        for array in (actions, *result[:4], *result[4].values()):
            array[...] = ~array if array.dtype == bool else 77


@on(*EVERY)
def test_final_obs_is_the_last_observation(make):
    same, deferred = make(autoreset_mode="SameStep"), make()
    actions = actions_for(same, 8)
    obs, *_, info = play(same, actions[:7])[-1]
    *_, last, restart = play(deferred, actions)
    assert info["_final_obs"].all()
    assert_same(list(info["final_obs"]), list(last[0]))
    assert_same(obs, restart[0])
    assert not any(column.any() for column in restart[1:4])


@on(*POOLS)
def test_statistics_cover_one_episode_and_are_in_final_info_too(make, mode):
    envs = make(autoreset_mode=mode, max_episode_steps=3, record_episode_statistics=True)
    steps = [result for result in play(envs, actions_for(envs, 12)) if len(result) == 5]
    ends = [at for at, result in enumerate(steps) if "episode" in result[4]]
    assert ends == ([2, 6, 10] if mode == "NextStep" else [2, 5, 8, 11])
    for end in ends:
        info, score = steps[end][4], sum(result[1] for result in steps[end - 2 : end + 1])
        assert info["_episode"].all() and info["episode"]["l"].tolist() == [3] * 3
        assert_same(info["episode"]["r"], score, 1e-9)
        assert all(0 <= seconds < 60 for seconds in info["episode"]["t"])
        if mode == "SameStep":
            assert_same(info_row(info["final_info"], 1)["episode"], info_row(info, 1)["episode"])


@on(*EVERY)
def test_a_masked_reset_leaves_the_other_envs_mid_episode(make, mode):
    envs, twin = make(autoreset_mode=mode), make(autoreset_mode=mode)
    actions, options = actions_for(envs, 7), only(3, 1)
    play(envs, actions[:4])
    assert_same(envs.reset(options=options)[0][0], play(twin, actions[:4])[-1][0][0])
    assert list(options) == ["reset_mask"]
    for batch in actions[4:]:
        result = envs.step(batch)
        assert_same(row(result, 0), row(twin.step(batch), 0))
    assert result[3].tolist() == [True, False, True]


@on(*EVERY)
def test_a_reset_after_an_end_is_followed_by_a_real_step(make):
    envs = make(max_episode_steps=1)
    actions = envs.action_space.sample()
    envs.step(actions)
    envs.reset()
    assert envs.step(actions)[3].all()


@on(*EVERY)
def test_metadata_belongs_to_one_pool(make):
    pools = [make(1, None, autoreset_mode=mode) for mode in AutoresetMode]
    assert [envs.metadata["autoreset_mode"] for envs in pools] == list(AutoresetMode)
    assert [envs.autoreset_mode for envs in pools] == list(AutoresetMode)


@on(*EVERY)
def test_a_seed_reaches_the_generator_that_wrappers_draw_from(make):
    def draw(envs):
        generator = gymnasium.vector.VectorWrapper(envs).np_random
        return np.ravel(generator)[0].random()  # Python envs have one each.

    assert draw(make(seed=7)) == draw(make(seed=7)) != draw(make(seed=8))


@on(*EVERY)
def test_step_async_and_step_wait_are_a_step(make):
    envs, twin = make(), make()
    with pytest.raises(gymnasium.error.NoAsyncCallError):
        envs.step_wait()
    for actions in actions_for(envs, 9):
        envs.step_async(actions)
        with pytest.raises(gymnasium.error.AlreadyPendingCallError):
            envs.step(actions)
        assert_same(envs.step_wait(), twin.step(actions))


@on(PENDULUM, ATARI, PROCGEN, ASYNC)
def test_gymnasium_records_a_video(make, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    if not hasattr(gymnasium.wrappers.vector, "RecordVideo"):
        pytest.skip("this gymnasium has no vector RecordVideo")
    envs = make(2, render_mode="rgb_array", max_episode_steps=3)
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
