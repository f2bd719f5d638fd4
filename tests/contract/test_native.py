"""What every native family promises beyond the contract of all pools."""

import contextlib
import gc
import pickle
import subprocess
import sys
import time
import zlib

import gymnasium
import numpy as np
import psutil
import pytest
from comparison import assert_same
from contract.playing import actions_for, play, row
from contract.subjects import (
    ATARI,
    CARTPOLE,
    COSTLY,
    LANDER,
    MUJOCO,
    NATIVE,
    OTHER_NATIVE,
    PENDULUM,
    PROCGEN,
    on,
)
from contract.test_snapshots import mutations
from gymnasium.error import NoAsyncCallError
from interrupts import ctrl_c_after

import paceline

#: Pairs of different envs that can share a pool, each as an id and its keywords.
MIXES = {
    CARTPOLE: [("CartPole-v1", {}), ("CartPole-v0", {"sutton_barto_reward": True})],
    PENDULUM: [("Pendulum-v1", {"g": 2.0}), ("Pendulum-v1", {"g": 12.0})],
    PROCGEN: [("starpilot", {}), ("maze", {"distribution_mode": "easy"})],
    ATARI: [("ALE/Pong-v5", {}), ("ALE/Seaquest-v5", {"frameskip": 3})],
}


def started(*args, seed=0, **kwargs):
    envs = paceline.make_vec(*args, max_episode_steps=7, **kwargs)
    envs.reset(seed=seed)
    return envs


def is_discrete(envs):
    return isinstance(envs.single_action_space, gymnasium.spaces.Discrete)


def resealed(snapshot):
    """An altered snapshot with a checksum that fits it."""
    return bytes(snapshot[:-4]) + zlib.crc32(snapshot[:-4]).to_bytes(4, "little")


@on(CARTPOLE)
@pytest.mark.parametrize("threads", [2, 5, 64])
def test_large_cheap_batches_do_not_depend_on_the_threads(make, mode, threads):
    options = {"autoreset_mode": mode, "max_episode_steps": 25, "record_episode_statistics": True}
    envs, twin = (make(3001, num_threads=n, **options) for n in (threads, 1))
    actions = actions_for(envs, 27)
    assert_same(play(envs, actions)[-4:], play(twin, actions)[-4:])


@on(*NATIVE)
def test_a_steady_loop_reuses_its_buffers(make):
    envs = make()
    addresses, ballast = set(), []
    for actions in actions_for(envs, 20):
        obs = envs.step(actions)[0]
        addresses.add(obs.ctypes.data)
        ballast.append(obs.copy())
    assert len(addresses) == 2


@on(CARTPOLE, PENDULUM)
def test_statistics_are_those_of_gymnasiums_wrapper(make):
    ours = make(record_episode_statistics=True, max_episode_steps=20)
    theirs = gymnasium.wrappers.vector.RecordEpisodeStatistics(make(max_episode_steps=20))
    theirs.reset(seed=0)
    for actions in actions_for(ours, 70):
        mine, reference = ours.step(actions)[4], theirs.step(actions)[4]
        assert mine.keys() == reference.keys()
        if mine:
            assert_same(mine["_episode"], reference["_episode"])
            assert_same(*([info["episode"][key] for key in "rl"] for info in (mine, reference)))


@on(*MIXES)
@pytest.mark.parametrize("reset_pool", [0, 3])
def test_each_env_of_a_mixed_pool_is_what_it_is_alone(subject, make, reset_pool):
    ids, keywords = zip(*MIXES[subject] * 2, strict=True)
    envs = started(list(ids), 4, seed=[0, 1, 2, 3], env_kwargs=keywords, reset_pool=reset_pool)
    actions = actions_for(envs, 17)
    results = play(envs, actions)
    for env in (1, 2):
        alone = started(ids[env], 1, seed=env, reset_pool=reset_pool, **keywords[env])
        expected = play(alone, [batch[env : env + 1] for batch in actions])
        assert_same([row(r, env) for r in results], [row(r, 0) for r in expected])


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["CartPole-v1", "Acrobot-v1"], r"\(4,\) and \(6,\)"),
        (["MountainCar-v0", "MountainCarContinuous-v0"], "cannot share"),
    ],
)
def test_envs_that_do_not_fit_together_are_refused(ids, message):
    with pytest.raises(ValueError, match=message):
        paceline.make_vec(ids)


@on(*NATIVE, *OTHER_NATIVE)
def test_actions_may_have_any_dtype_that_holds_them(make):
    envs, twin = make(), make()
    for dtype in [*np.typecodes["AllInteger"], bool, float, object]:
        actions = (envs.action_space.sample() > 0).astype(int if is_discrete(envs) else float)
        assert_same(envs.step(actions.astype(dtype)), twin.step(actions))
    assert_same(envs.step(actions.tolist()), twin.step(actions))


@on(*NATIVE, *OTHER_NATIVE)
def test_bad_action_values_are_refused_and_nothing_moves(make):
    envs, twin = make(), make()
    for good in actions_for(envs, 2):
        with pytest.raises(ValueError, match="shape"):
            envs.step(good[..., None])
        for bad in (good.astype(str), good.astype(complex), [[0, 1], 0, 0]):
            with pytest.raises((TypeError, ValueError), match="No env was stepped"):
                envs.step(bad)
        values = [99, -1, 1.7, 2**32 + 1, 2**64 - 1, 10**400] if is_discrete(envs) else []
        for value in [*values, np.nan, np.inf]:
            bad = [*good[:2].tolist(), value if is_discrete(envs) else [value] * len(good[2])]
            for form in (list, np.array):
                with pytest.raises(
                    ValueError, match=r"env 2: action.*No env was stepped"
                ) as caught:
                    envs.step(form(bad))
                assert caught.value.env_index == 2
        assert_same(envs.step(good), twin.step(good))


@on(*NATIVE)
def test_unknown_keywords_options_and_attributes_are_named(subject, make):
    for kwargs, message in [
        ({"reset_pool": 2**31}, "at most"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"num_thread": 2}, "num_threads"),
        ({"vector_kwargs": {"copy": True}, "copy": False}, "twice"),
        ({"vectorization_mode": "native", "wrappers": [print]}, "wrappers"),
        ({"num_envs": 3, "env_kwargs": [{}, {}]}, "env_kwargs"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            paceline.make_vec(subject.env_id, **kwargs)
    envs = make(seed=None)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.render()
    if subject not in (MUJOCO, LANDER):  # Gymnasium's tasks take any options and attributes.
        with pytest.raises((TypeError, ValueError), match="options"):
            envs.reset(options={"reset_msk": None})
        with pytest.raises(AttributeError, match="nonsense"):
            envs.set_attr("nonsense", 1)


@pytest.mark.parametrize("spelling", ["CartPole", "gymnasium:CartPole-v1"])
def test_gymnasiums_other_spellings_are_native_too(spelling):
    envs = paceline.make_vec(spelling, 2)
    assert (envs.backend, envs.spec.id) == ("native", "CartPole-v1")


def test_a_module_prefix_does_not_hide_what_the_program_has_registered(monkeypatch):
    pytest.importorskip("ale_py")
    breakout = gymnasium.spec("ALE/Breakout-v5")
    spec = gymnasium.envs.registration.EnvSpec("ALE/Pong-v5", breakout.entry_point)
    spec.kwargs = breakout.kwargs
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    ours, theirs = paceline.make("ale_py:ALE/Pong-v5"), gymnasium.make("ale_py:ALE/Pong-v5")
    assert np.array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])


def test_envs_whose_keywords_print_alike_each_get_their_own():
    lakes = np.full((2, 40, 40), "F")
    lakes[:, 20, 20], lakes[1, 20, 21] = "S", "H"
    each = [{"desc": lake, "is_slippery": False} for lake in lakes]
    ours = paceline.make_vec("FrozenLake-v1", vectorization_mode="native", env_kwargs=each)
    theirs = [gymnasium.make("FrozenLake-v1", **own) for own in each]
    ours.reset(seed=0)
    for env in theirs:
        env.reset(seed=0)
    assert ours.step([2, 2])[2].tolist() == [env.step(2)[2] for env in theirs] == [False, True]


def test_an_id_without_a_version_is_the_latest_that_the_program_has_registered(monkeypatch):
    entry_point = gymnasium.spec("Pendulum-v1").entry_point
    spec = gymnasium.envs.registration.EnvSpec("CartPole-v2", entry_point)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    ours, theirs = paceline.make_vec("CartPole", 2), gymnasium.make_vec("CartPole", 2)
    assert ours.spec.id == theirs.spec.id == "CartPole-v2"
    assert np.array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cartpole-v1", "CartPole-v1"),
        ("pendulum", "Pendulum-v1"),
        ("CoinRun", "procgen-coinrun-v0"),
    ],
)
def test_a_near_miss_names_the_id_meant(typed, meant):
    with pytest.raises(gymnasium.error.Error, match=meant):
        paceline.make_vec(typed)


@on(PENDULUM)
def test_an_env_that_was_never_reset_keeps_its_attributes_in_a_pickle(make):
    envs = make(seed=None)
    envs.set_attr("m", [1, 2, 3])
    assert pickle.loads(pickle.dumps(envs)).get_attr("m") == (1, 2, 3)


@on(ATARI, PENDULUM)
def test_a_refused_set_attr_changes_no_env(subject, make):
    name, values = ("ram", [[0] * 128, [300] * 128]) if subject is ATARI else ("g", [1.0, "x"])
    envs = make(2)
    before = envs.get_attr(name)
    with pytest.raises((TypeError, ValueError)):
        envs.set_attr(name, values)
    assert_same(envs.get_attr(name), before)


@on(*NATIVE, *OTHER_NATIVE)
def test_taking_and_restoring_a_snapshot_changes_no_byte_of_it(make):
    envs, twin = make(), make(seed=None)
    play(envs, actions_for(envs, 5))
    snapshots = envs.snapshot()
    twin.restore(snapshots)
    assert twin.snapshot() == snapshots == envs.snapshot()


@on(*NATIVE, *OTHER_NATIVE)
@pytest.mark.parametrize(("mode", "steps"), [("NextStep", 2), ("SameStep", 7)])
def test_damage_under_a_fitting_checksum_is_refused_or_playable(make, mode, steps):
    envs = make(1, autoreset_mode=mode, record_episode_statistics=True)
    actions = actions_for(envs, steps)
    play(envs, actions)
    refused = accepted = 0
    for damaged in map(resealed, mutations(envs.snapshot()[0], 200)):
        try:
            envs.restore(damaged)
        except ValueError as error:
            assert "snapshot" in str(error)
            refused += 1
        else:
            # A snapshot may claim that its result has yet to be received.
            with contextlib.suppress(NoAsyncCallError):
                envs.recv()
            play(envs, actions[:2])
            accepted += 1
    assert refused and accepted
    assert_same(envs.reset(seed=0)[0], make(1).reset(seed=0)[0])


@on(*NATIVE, *OTHER_NATIVE)
def test_a_start_state_that_is_accepted_never_fails_a_reset(make):
    envs = make(1)
    refused = 0
    for damaged in map(resealed, mutations(envs.snapshot()[0], 100)):
        try:
            envs.set_reset_states([damaged])
        except ValueError as error:
            assert "state 0" in str(error)
            refused += 1
        envs.reset()
    assert refused


@on(*MIXES)
def test_a_snapshot_of_another_kind_of_env_is_refused_by_name(subject, make):
    ours, theirs = (started(env_id, **kwargs) for env_id, kwargs in MIXES[subject])
    for call in (ours.restore, ours.set_reset_states):
        with pytest.raises(ValueError, match=r"is of .*, but this env is"):
            call(theirs.snapshot())


@on(CARTPOLE)
def test_a_snapshot_of_a_later_format_asks_for_a_newer_paceline(make):
    envs = make(1)
    (snapshot,) = envs.snapshot()
    with pytest.raises(ValueError, match="newer paceline"):
        envs.restore(resealed(snapshot[:8] + b"\x63" + snapshot[9:]))


def test_under_start_states_each_env_keeps_its_own_generator_and_constants():
    envs = started("Acrobot-v1", 3)
    envs.set_reset_states(envs.snapshot([0]))
    envs.set_attr("torque_noise_max", 0.5)
    envs.reset()
    assert len(np.unique(envs.step([1, 1, 1])[0], axis=0)) == 3


def slow_pool():
    """Its step takes about half a second."""
    envs = paceline.make_vec("ALE/Pong-v5", 24, num_threads=1, frameskip=1000, noop_max=0)
    envs.reset(seed=0)
    return envs


@on(ATARI)
def test_ctrl_c_abandons_a_long_step(make):
    envs = slow_pool()
    with ctrl_c_after(0.02):
        envs.step([0] * 24)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0] * 24)


@on(ATARI)
def test_ctrl_c_in_recv_loses_nothing(make):
    envs = slow_pool()
    envs.send([0] * 24)
    with ctrl_c_after(0.02):
        envs.recv()
    assert envs.recv()[4]["env_id"].tolist() == list(range(24))


def workers():
    """The CPU seconds of each of this process's native threads."""
    threads = psutil.Process().threads()
    named = [t for t in threads if psutil.Process(t.id).name().startswith("paceline-")]
    return {thread.id: thread.user_time + thread.system_time for thread in named}


@on(ATARI)
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the names of threads")
def test_an_idle_pool_sleeps_and_a_closed_one_has_no_threads(make):
    gc.collect()
    others = workers().keys()
    envs = make(16, num_threads=16)
    envs.send(envs.action_space.sample())
    envs.recv()
    time.sleep(0.2)
    before = workers()
    time.sleep(0.3)
    assert workers() == before and len(before.keys() - others) == 16
    envs.close()
    time.sleep(0.05)
    assert workers().keys() <= others


@on(*COSTLY)
def test_a_process_exits_cleanly_with_envs_on_their_way(subject, make):
    code = f"import paceline; envs = paceline.make_vec({subject.env_id!r}, 32); envs.async_reset()"
    assert subprocess.run([sys.executable, "-c", code], timeout=120, check=False).returncode == 0
