"""Whatever records episodes inside a `TimeLimit` also reports those that it cuts short."""

import pickle

import gymnasium
import numpy as np
import pytest
from wrapper_kit import MODES, Counter, Dice, assert_same, play

import paceline
from paceline import wrappers


def recording(mode, backend="native", **options):
    options |= {"autoreset_mode": mode, "record_episode_statistics": True}
    return paceline.make_vec("CartPole-v1", 5, backend, **options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("backend", ["native", "sync"])
def test_a_pools_statistics_are_those_under_its_own_limit(mode, backend):
    ours = wrappers.TimeLimit(wrappers.TimeLimit(recording(mode, backend), 15), 13)
    theirs, lengths = recording(mode, backend, max_episode_steps=13), set()
    for a, b in zip(play(ours, 3, 120), play(theirs, 3, 120), strict=True):
        assert_same(a[2], b[2])
        lengths.update(a[2][-1].get("episode", {}).get("l", ()))
    assert {12, 13} <= lengths


@pytest.mark.parametrize("mode", MODES)
def test_a_recorder_inside_equals_one_outside(mode):
    def dice():
        return paceline.SyncVectorEnv([Dice] * 4, autoreset_mode=mode)

    recorder = wrappers.RecordEpisodeStatistics(dice())
    ours = wrappers.TimeLimit(wrappers.ClipReward(recorder, 0, 1), 3)
    outside = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(dice(), 3))
    for a, b in zip(play(ours, 0, 40), play(outside, 0, 40), strict=True):
        assert_same(a[2][-1].get("episode"), b[2][-1].get("episode"))
    assert sorted(recorder.return_queue) == sorted(outside.return_queue)


def test_the_counts_are_saved_and_a_snapshot_without_them_invents_none():
    def reports(envs):
        infos = [envs.step([0])[4] for _ in range(6)]
        return [info["episode"]["r"].item() for info in infos if "episode" in info]

    def make(recorded):
        options = {"autoreset_mode": "SameStep", "record_episode_statistics": recorded}
        return wrappers.TimeLimit(paceline.SyncVectorEnv([lambda: Counter(9)], **options), 3)

    envs, silent = make(True), make(False)
    for each in (envs, silent):
        each.reset()
        each.step([0])
    saved, copy = envs.snapshot(), pickle.loads(pickle.dumps(envs))
    assert reports(envs) == reports(copy) == [3, 3]
    envs.restore(saved)
    assert reports(envs) == [3, 3]
    envs.restore(silent.snapshot())
    assert reports(envs) == [3]


@pytest.mark.parametrize(
    ("wrap", "remedy"),
    [
        (wrappers.NormalizeReward, "put TimeLimit inside it"),
        (lambda envs: gymnasium.wrappers.vector.ClipReward(envs, 0), "put TimeLimit inside it"),
        (gymnasium.wrappers.vector.RecordEpisodeStatistics, "put it outside"),
        (
            lambda _: paceline.make_vec("ALE/Pong-v5", record_episode_statistics=True),
            "pass max_episode_steps",
        ),
    ],
)
def test_scores_that_it_cannot_know_are_refused(wrap, remedy):
    with pytest.raises(ValueError, match=remedy):
        wrappers.TimeLimit(wrap(recording("NextStep")), 5)


def test_info_keys_need_not_be_strings():
    class Joints(Counter):
        def step(self, action):
            return *super().step(action)[:4], {0: 1.5, "by_joint": {1: 2.5}}

    envs = wrappers.TimeLimit(paceline.SyncVectorEnv([Joints], autoreset_mode="SameStep"), 1)
    envs.reset()
    final = envs.step([0])[4]["final_info"]
    assert_same((final[0], final["by_joint"][1]), (np.array([1.5]), np.array([2.5])))
