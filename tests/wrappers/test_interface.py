"""Send and recv, snapshots, pickles and attributes, through a chain of wrappers."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded
from hypothesis import given, settings
from hypothesis import strategies as st
from wrapper_kit import MODES, Counter, assert_same, assert_same_play, dice, gymnasium_sync

import paceline
from paceline import spaces, wrappers

BACKENDS = ["native", "sync"]


def cartpoles(backend="native", count=4, mode="NextStep", **options):
    return paceline.make_vec("CartPole-v1", count, backend, {"autoreset_mode": mode, **options})


def chain(envs, shared=False, limit=True, copy=True):
    envs = wrappers.FrameStackObservation(envs, 3, past_actions=True, copy=copy)
    envs = wrappers.OneHotAction(wrappers.TimeLimit(envs, 11) if limit else envs)
    envs = wrappers.FlattenObservation(wrappers.RecordEpisodeStatistics(envs))
    if shared:
        envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))
    return wrappers.DiscountInfo(envs)


def one_env(result, row):
    obs, reward, terminated, truncated, info = result
    extra = [info[k][row] if k in info and info[f"_{k}"][row] else None for k in KEYS]
    episode = [info["episode"][k][row] for k in "rl"] if terminated[row] or truncated[row] else None
    return obs[row].copy(), reward[row], terminated[row], truncated[row], extra, episode


KEYS = ("final_obs", "action", "discount")


def trajectories(envs, length, rng):
    """Each env's first results, sending to envs in a random order. Actions depend on the env."""
    found = [[] for _ in range(envs.num_envs)]
    envs.async_reset(seed=7)
    while min(map(len, found)) < length:
        result = envs.recv()
        ids = result[4]["env_id"]
        for row, env in enumerate(ids):
            found[env].append(one_env(result, row))
        manual = (result[2] | result[3]) & (envs.autoreset_mode.value == "Disabled")
        if manual.any():
            envs.async_reset(options={"reset_mask": np.isin(range(envs.num_envs), ids[manual])})
        ids = rng.permutation(ids[~manual])
        if len(ids):
            envs.send(
                np.eye(2, dtype=np.float32)[[len(found[e]) // (4 * e + 1) % 2 for e in ids]], ids
            )
    return [steps[:length] for steps in found]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("batch_size", [1, 3, 4])
def test_send_and_recv_give_each_env_the_data_of_plain_steps(backend, mode, batch_size):
    limit = mode != "SameStep" or batch_size == 4
    with chain(cartpoles(backend, 4, mode, batch_size=batch_size), limit=limit) as envs:
        assert envs.observation_space.shape[0] == envs.action_space.shape[0] == batch_size
        found = trajectories(envs, 40, np.random.default_rng(0))
    for env, steps in enumerate(found):
        make = [lambda: gymnasium.make("CartPole-v1")]
        alone, ended = chain(gymnasium_sync(make, mode), limit=limit), False
        for index, step in enumerate(steps):
            if index == 0 or (ended and mode == "Disabled"):
                obs, info = alone.reset(seed=None if index else 7 + env)
                result = obs, np.zeros(1), [np.False_], [np.False_], info
            else:
                result = alone.step(np.eye(2, dtype=np.float32)[[index // (4 * env + 1) % 2]])
            assert_same(step, one_env(result, 0))
            ended = step[2] or step[3]
    assert any(step[2] for steps in found for step in steps)
    assert any(step[3] for steps in found for step in steps) == limit


def test_a_sliding_stack_follows_steps_of_some_envs():
    ours, theirs = (chain(cartpoles(), copy=copy) for copy in (False, True))
    rng = np.random.default_rng(0)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for _ in range(60):
        ids = rng.permutation(4)[: rng.integers(1, 5)]
        actions = rng.random((len(ids), 2), np.float32)
        a, b = ours.step(actions, ids), theirs.step(actions, ids)
        assert_same(a[:4], b[:4])


def run(envs, count):
    results = []
    for index in range(count):
        result = envs.step(np.eye(2, dtype=np.float32)[[1, 0, index % 2, index // 3 % 2]])
        results.append([one_env(result, row) for row in range(4)])
        ended = result[2] | result[3]
        if envs.autoreset_mode.value == "Disabled" and ended.any():
            envs.reset(options={"reset_mask": ended})
    return results


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=8)
@given(st.integers(0, 24), st.booleans())
def test_a_snapshot_and_a_pickle_continue_exactly(backend, mode, before, copy):
    envs, fresh = (chain(cartpoles(backend, 4, mode), shared=True, copy=copy) for _ in range(2))
    envs.reset(seed=0)
    run(envs, before)
    snapshots, copied = envs.snapshot(), pickle.loads(pickle.dumps(envs))
    expected = run(envs, 25)
    assert_same(fresh.restore(snapshots)[0], envs.restore(snapshots)[0])
    for other in (envs, fresh, copied):
        assert_same(run(other, 25), expected)


def test_restoring_some_envs_returns_their_rows_and_leaves_the_rest():
    envs = chain(cartpoles())
    envs.reset(seed=0)
    then = run(envs, 4)[-1]
    snapshot = envs.snapshot([2])
    now = run(envs, 2)[-1]
    assert_same(envs.restore(snapshot, [3, 0])[0], np.stack([then[2][0]] * 2))
    shown, _ = envs.reset(options={"reset_mask": np.array([False, False, True, False])})
    assert_same(shown[[0, 1, 3]], np.stack([then[2][0], now[1][0], then[2][0]]))


def test_restoring_some_envs_leaves_the_shared_statistics():
    envs = wrappers.NormalizeObservation(cartpoles())
    envs.reset(seed=0)
    snapshots = envs.snapshot()
    envs.step([0] * 4)
    envs.restore(snapshots[0], [0])
    assert round(envs.obs_rms.count) == 8
    envs.restore(snapshots)
    assert round(envs.obs_rms.count) == 4


def test_bad_snapshots_are_refused_and_change_nothing():
    envs, twin = (wrappers.FrameStackObservation(cartpoles(), 2) for _ in range(2))
    deeper = wrappers.FrameStackObservation(cartpoles(), 3)
    for each in (envs, twin, deeper):
        each.reset(seed=0)
    good = envs.snapshot()
    envs.step([0] * 4), twin.step([0] * 4)
    for bad, message in [
        (good[0][:-9], "damaged"),
        (good[0][:80] + b"?" + good[0][81:], "damaged"),
        (good[0][:8] + b"\x09" + good[0][9:], "format version 9"),
        (envs.unwrapped.snapshot()[0], "not taken through a FrameStackObservation"),
        (deeper.snapshot()[0], r"float32\[3, 4\]\), but this wrapper is"),
    ]:
        with pytest.raises(ValueError, match=message):
            envs.restore([*good[:3], bad])
    assert_same(envs.step([1] * 4), twin.step([1] * 4))


def test_a_snapshot_and_a_pickle_of_format_1_still_load(request):
    envs, restored = (chain(cartpoles(), shared=True) for _ in range(2))
    envs.reset(seed=0)
    run(envs, 5)
    stored = pickle.loads(request.path.with_name("chain_v1.pickle").read_bytes())
    restored.restore(stored["snapshots"])
    expected = run(envs, 15)
    assert_same(run(restored, 15), expected, 1e-6)
    assert_same(run(stored["envs"], 15), expected, 1e-6)


def other_chain():
    """The wrappers that `chain` leaves out. A pickle names their private parts too."""
    envs = paceline.make_vec("Pendulum-v1", 2)
    envs = wrappers.FrameStackObservation(wrappers.ClipReward(envs, -2, -1), 5, copy=False)
    envs = wrappers.ContinuousObservation(wrappers.ImageObservation(envs, 4))
    envs = wrappers.FlattenAction(envs)
    envs.reset(seed=0)
    return envs


def test_a_pickle_of_format_1_of_the_other_wrappers_still_loads(request):
    stored = pickle.loads(request.path.with_name("other_chain_v1.pickle").read_bytes())
    torques = np.ones((2, 1), np.float32)
    assert_same(stored.step(torques), other_chain().step(torques), 1e-6)


def test_reset_states_pass_through_and_the_stack_starts_afresh():
    envs = wrappers.FrameStackObservation(cartpoles(), 2)
    envs.reset(seed=0)
    newest = envs.step([1] * 4)[0][1, -1]
    envs.set_reset_states(envs.snapshot([1]))
    assert_same(envs.reset()[0], np.tile(newest, (4, 2, 1)))


def test_refused_calls_leave_the_wrappers_as_they_were():
    envs, twin = chain(cartpoles()), chain(cartpoles())
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros((4, 2)))
    envs.reset(seed=0), twin.reset(seed=0)
    for _ in range(14):
        for bad in (np.zeros((3, 2)), np.zeros(4), np.full((4, 2), np.nan)):
            with pytest.raises(ValueError, match=r"expected|NaN"):
                envs.step(bad)
        with pytest.raises(NoAsyncCallError):
            envs.recv()
        actions = np.eye(2, dtype=np.float32)[[0, 1, 0, 1]]
        envs.send(actions)
        with pytest.raises(AlreadyPendingCallError):
            envs.send(-actions)
        ours, theirs = envs.recv(), twin.step(actions)
        assert_same(
            [one_env(ours, row) for row in range(4)], [one_env(theirs, r) for r in range(4)]
        )


def test_attributes_reach_the_envs_even_past_gymnasiums_wrappers():
    inner = gymnasium.wrappers.vector.ClipReward(gymnasium_sync([Counter] * 2, "SameStep"), 0, 1)
    envs = wrappers.TimeLimit(wrappers.FlattenObservation(inner), 9)
    envs.set_attr("length", [4, 5])
    assert envs.get_attr("length") == envs.call("get_wrapper_attr", "length") == (4, 5)
    assert envs.autoreset_mode == envs.metadata["autoreset_mode"] == inner.unwrapped.autoreset_mode
    with pytest.raises(AttributeError, match=r"snapshot\(\) needs an inner env"):
        envs.snapshot()


@pytest.mark.parametrize("mode", MODES)
def test_three_step_episodes_have_return_3_and_length_3(mode):
    envs = wrappers.RecordEpisodeStatistics(gymnasium_sync([Counter] * 2, mode))
    envs.reset()
    while envs.episode_count < 6:
        *_, terminated, _, _ = envs.step([0, 0])
        if mode == "Disabled" and terminated.any():
            envs.reset(options={"reset_mask": terminated})
    assert list(envs.return_queue) == list(envs.length_queue) == [3] * 6


def counting(mode, length=9):
    envs = wrappers.FrameStackObservation(gymnasium_sync([lambda: Counter(length)] * 2, mode), 3)
    return wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(envs, 3))


@pytest.mark.parametrize("mode", MODES)
def test_a_masked_reset_leaves_the_other_envs_statistics_stack_and_limit(mode):
    envs, options = counting(mode), {"reset_mask": np.array([False, True])}
    envs.reset()
    envs.step([0, 0]), envs.step([0, 0])
    assert envs.reset(options=options)[0][..., 0].tolist() == [[0, 1, 2], [0, 0, 0]]
    assert list(options) == ["reset_mask"]
    *_, truncated, info = envs.step([0, 0])
    assert (truncated.tolist(), info["episode"]["l"].tolist()) == ([True, False], [3, 0])


@pytest.mark.parametrize("length", [3, 9])
def test_a_reset_after_an_episode_is_followed_by_a_real_step(length):
    envs = counting("NextStep", length)
    envs.reset()
    assert [envs.step([0, 0])[3].all() for _ in range(3)] == [False, False, True]
    envs.reset()
    obs, reward, *_ = envs.step([0, 0])
    assert (obs[0, :, 0].tolist(), reward.tolist()) == ([0, 0, 1], [1, 1])


def test_stepping_past_the_limit_without_autoreset_is_refused():
    envs = counting("Disabled")
    envs.reset()
    for _ in range(3):
        envs.step([0, 0])
    with pytest.raises(AssertionError, match="env 0 has reached its time limit"):
        envs.step([0, 0])


@pytest.mark.parametrize("mode", MODES)
def test_time_limit_on_gymnasiums_worker_processes(mode):
    def make(limit):
        return lambda: gymnasium.make("CartPole-v1", max_episode_steps=limit)

    inner = gymnasium.vector.AsyncVectorEnv([make(500)] * 2, autoreset_mode=mode, context="spawn")
    with wrappers.TimeLimit(inner, 5) as envs:
        assert_same_play(envs, gymnasium_sync([make(5)] * 2, mode), 0, steps=40)


def test_time_limit_on_an_env_that_reuses_its_buffer():
    inner = gymnasium.vector.SyncVectorEnv([Counter] * 2, copy=False, autoreset_mode="SameStep")
    envs = wrappers.TimeLimit(inner, 2)
    envs.reset()
    obs, *_, info = [envs.step([0, 0]) for _ in range(2)][-1]
    assert (obs.tolist(), np.stack(info["final_obs"]).tolist()) == ([[0], [0]], [[2], [2]])


def test_time_limit_names_the_alternative_where_it_cannot_reset_in_time():
    with pytest.raises(ValueError, match="pass max_episode_steps to make_vec"):
        wrappers.TimeLimit(cartpoles(mode="SameStep", batch_size=2), 5)


@pytest.mark.parametrize("wrapper", [lambda e: e, wrappers.NormalizeObservation])
def test_kept_observations_do_not_change(wrapper):
    space = gymnasium.spaces.Dict(x=gymnasium.spaces.Box(0, 1, (3,)))
    envs = wrapper(wrappers.FrameStackObservation(dice(gymnasium_sync, "SameStep", 3, space), 2))
    envs.reset(seed=0)
    kept = [(r, pickle.dumps(r)) for r in (envs.step([0, 1, 2]) for _ in range(30))]
    envs.close()
    for result, copy in kept:
        assert_same(result, pickle.loads(copy))


def test_stacks_without_copy_are_read_only_views_of_one_strip():
    envs = wrappers.FrameStackObservation(cartpoles(copy=False), 4)
    first, second = envs.reset(seed=0)[0], envs.step([0] * 4)[0]
    assert np.shares_memory(first[:, 1:], second[:, :-1])
    assert not second.flags.writeable


def test_a_steady_loop_reuses_its_stack_memory():
    envs = wrappers.FrameStackObservation(cartpoles(), 4)
    envs.reset(seed=0)
    assert len({envs.step([0] * 4)[0].ctypes.data for _ in range(20)}) == 1


def test_the_batch_space_holds_envs_with_different_bounds():
    def make(high):
        return lambda: dice(gymnasium_sync, "NextStep", 1, gymnasium.spaces.Box(0, high)).envs[0]

    inner = gymnasium.vector.SyncVectorEnv([make(1), make(99)], observation_mode="different")
    envs = wrappers.FrameStackObservation(inner, 2)
    assert envs.reset(seed=0)[0] in envs.observation_space
    assert spaces.unbatch_space(envs.observation_space).high.max() == 99


def test_bad_stack_arguments_are_named():
    envs = cartpoles()
    for error, message, options in [
        (ValueError, "stack_size must be at least 1", {"stack_size": 0}),
        (TypeError, "stack_size must be an integer", {"stack_size": 2.0}),
        (ValueError, "memory", {"stack_size": 10**12}),
        (ValueError, "padding_type must be one of", {"padding_type": "same"}),
        (ValueError, "padding_type must be a value of", {"padding_type": np.zeros(3)}),
        (ValueError, "default_action must be", {"past_actions": True, "default_action": 2}),
    ]:
        with pytest.raises(error, match=message):
            wrappers.FrameStackObservation(envs, **{"stack_size": 2, **options})


@pytest.mark.parametrize("batch_size", [2, 3])
def test_the_dense_final_obs_of_ale_py_stays_dense(batch_size):
    ale_py = pytest.importorskip("ale_py")
    options = {"autoreset_mode": "SameStep", "max_num_frames_per_episode": 60, "stack_num": 1}
    inner = ale_py.vector_env.AtariVectorEnv("pong", 3, batch_size=batch_size, **options)
    envs, ends = wrappers.FrameStackObservation(inner, 2), 0
    obs, info = envs.reset(seed=0)
    last = dict(zip(info["env_id"].tolist(), obs[:, 1], strict=True))
    for _ in range(40):
        obs, _, _, truncated, info = envs.step(np.zeros(batch_size, np.int64))
        for row, env in enumerate(info["env_id"].tolist()):
            if truncated[row]:
                assert info["final_obs"].shape == obs.shape
                assert_same(info["final_obs"][row, 0], last.get(env, info["final_obs"][row, 0]))
            assert_same(obs[row, 0], obs[row, 1] if truncated[row] else last.get(env, obs[row, 1]))
            last[env], ends = obs[row, 1], ends + truncated[row]
    assert ends >= 3


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("preprocessing", ["ale", "gymnasium"])
def test_time_limit_and_stacking_equal_native_ataris_own(mode, preprocessing):
    pytest.importorskip("ale_py")
    depth = "stack_num" if preprocessing == "ale" else "stack_size"
    options = {"preprocessing": preprocessing, "autoreset_mode": mode, "noop_max": 3}
    theirs = paceline.make_vec("ALE/Pong-v5", 2, max_episode_steps=4, **options, **{depth: 2})
    ours = wrappers.TimeLimit(paceline.make_vec("ALE/Pong-v5", 2, **options, **{depth: 2}), 4)
    ours, theirs = (wrappers.FrameStackObservation(envs, 2) for envs in (ours, theirs))
    assert_same_play(ours, theirs, 0, steps=20)


def test_gymnasiums_batched_envs_get_a_time_limit_but_no_masked_reset():
    ours = wrappers.TimeLimit(gymnasium.make_vec("CartPole-v1", 3), 15)
    theirs = gymnasium.make_vec("CartPole-v1", 3, max_episode_steps=15)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for index in range(70):
        actions = np.array([index % 2, 1, index // 5 % 2])
        assert_same(ours.step(actions), theirs.step(actions))
    with pytest.raises(ValueError, match="ignores reset_mask"):
        ours.reset(options={"reset_mask": np.array([True, False, False])})


def test_one_hot_samples_suit_each_game_of_a_mixed_pool():
    pytest.importorskip("ale_py")
    envs = wrappers.OneHotAction(paceline.make_vec(["ALE/Pong-v5", "ALE/Breakout-v5"]))
    envs.reset(seed=0)
    envs.action_space.seed(0)
    taken = [envs.step(envs.action_space.sample())[4]["action"].argmax(1) for _ in range(40)]
    assert np.max(taken, axis=0).tolist() == [5, 3]
