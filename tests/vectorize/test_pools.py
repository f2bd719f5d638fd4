"""What `vectorize` returns is a whole pool, wherever its envs run."""

import contextlib
import functools
import gc
import os
import pickle
import threading
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode
from vectorize_kit import cleanrl_atari, cleanrl_continuous, copy_of_sb3, pair, play_alike

import paceline
from paceline._accelerate import cut
from paceline._accelerate.chain import Chain
from paceline._accelerate.group import NativeGroup


class Unknown(gymnasium.Wrapper):
    def step(self, action):
        if getattr(self, "fails", False):
            raise KeyError("broken")
        *outcome, info = self.env.step(action)
        return *outcome, {**info, "action": action}


def layered():
    return wrappers.FrameStackObservation(cleanrl_continuous(max_episode_steps=7), 2)


def short_atari():
    return cleanrl_atari(copy_of_sb3(), max_num_frames_per_episode=60)


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=6)


POOLS = {
    "layered": [layered] * 3,
    "mixed": [cartpole, lambda: Unknown(cartpole()), lambda: wrappers.NormalizeReward(cartpole())],
    "atari": [short_atari],
}


def rollout(envs, steps):
    envs.action_space.seed(0)
    results = []
    for _ in range(steps):
        results.append(envs.step(envs.action_space.sample()))
        ended = results[-1][2] | results[-1][3]
        if envs.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_mixed_pool_equals_gymnasiums(mode):
    ours, theirs = pair(POOLS["mixed"] * 2, mode)
    assert ours.backend == "mixed"
    assert (
        "envs 1, 4: native up to TimeLimit, and then Python, because Unknown is not"
        in ours.explain()
    )
    assert play_alike(ours, theirs, 60) > 10


def test_env_0_records_video_and_the_others_run_natively(tmp_path):
    pytest.importorskip("moviepy")
    sb3 = copy_of_sb3()

    def factories(folder):
        return [
            functools.partial(cleanrl_atari, sb3, video=v) for v in (str(tmp_path / folder), None)
        ]

    with paceline.vectorize(factories("ours")) as ours:
        assert ours.backend == "mixed"
        assert "env 0: native, AtariEnv in" in ours.explain()
        theirs = gymnasium.vector.SyncVectorEnv(factories("theirs"))
        play_alike(ours, theirs, 20)
        theirs.close()
    assert sorted(os.listdir(tmp_path / "ours")) == sorted(os.listdir(tmp_path / "theirs")) != []


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", POOLS)
def test_snapshots_and_pickles_resume_exactly(name, mode):
    envs = paceline.vectorize(POOLS[name], autoreset_mode=mode)
    envs.reset(seed=0)
    for before in (3, 4, 7):
        latest = rollout(envs, before)[-1]
        saved = envs.snapshot()
        expected = rollout(envs, 14)
        assert_same(envs.restore(saved)[0], latest[0])
        assert_same(rollout(envs, 14), expected)
        envs.restore(saved)
    if name != "atari" or mode is AutoresetMode.NEXT_STEP:
        assert_same(rollout(pickle.loads(pickle.dumps(envs)), 14), expected)


def by_env(envs, rounds, pause=lambda envs: envs):
    """Each env's results under send and recv, with the same action on every step."""
    results = [[] for _ in range(envs.num_envs)]
    action = np.ones(envs.single_action_space.shape, envs.single_action_space.dtype)
    envs.async_reset(seed=0)
    while min(map(len, results)) < rounds:
        *columns, info = envs.recv()
        for row, env in enumerate(info["env_id"]):
            ended = info["final_obs"][row] if "final_obs" in info else None
            results[env].append([*(column[row] for column in columns), ended])
        envs.send([action] * len(info["env_id"]))
        envs = pause(envs) if len(results[0]) < rounds else envs
    return [own[:rounds] for own in results]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", ["layered", "mixed"])
def test_send_and_recv_give_each_env_its_own_data_across_pickles(name, mode):
    make = functools.partial(paceline.vectorize, POOLS[name], autoreset_mode=mode)
    expected = by_env(paceline.SyncVectorEnv(POOLS[name], autoreset_mode=mode), 10)
    assert_same(by_env(make(batch_size=2), 10), expected)
    assert_same(by_env(make(batch_size=2), 10, lambda e: pickle.loads(pickle.dumps(e))), expected)


@pytest.mark.parametrize("name", POOLS)
def test_step_async_and_step_wait(name):
    ours, theirs = pair(POOLS[name])
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for _ in range(16):
        ours.step_async(actions := theirs.action_space.sample())
        assert_same(ours.step_wait(), theirs.step(actions))


def test_start_states_go_to_the_envs_of_their_kind():
    envs = paceline.vectorize(POOLS["mixed"])
    first, _ = envs.reset(seed=0)
    envs.set_reset_states(envs.snapshot())
    assert_same(envs.reset(seed=1)[0], first)


def test_refused_input_moves_no_env():
    envs = paceline.vectorize(POOLS["mixed"])
    envs.reset(seed=0)
    saved = envs.snapshot()
    expected = rollout(envs, 2)
    envs.restore(saved)
    with pytest.raises(ValueError, match="env 2: action 2"):
        envs.step([0, 1, 2])
    with pytest.raises(ValueError, match="env 2: the snapshot is of"):
        envs.restore([saved[0], saved[1], saved[0]])
    with pytest.raises(ValueError, match=r"env 2: .*damaged"):
        envs.restore([saved[0], saved[1], saved[2][:-1]])
    assert_same(rollout(envs, 2), expected)


def test_an_error_names_the_env_by_its_place_in_the_pool():
    envs = paceline.vectorize(POOLS["mixed"])
    envs.reset(seed=0)
    envs.set_attr("fails", True)
    with pytest.raises(KeyError) as raised:
        envs.step([0, 0, 0])
    assert raised.value.env_index == 1
    envs.set_attr("fails", False)
    assert_same(envs.reset(seed=0), paceline.vectorize(POOLS["mixed"]).reset(seed=0))
    envs.step([0, 0, 0])


class Costly(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, **attributes):
        self.history = []
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.history.append(action)
        return 0, 0.0, False, False, {"pid": os.getpid()}


def steps_elsewhere(factories, **options):
    with paceline.vectorize(factories, **options) as envs:
        envs.reset()
        elsewhere = os.getpid() not in envs.step([0] * envs.num_envs)[4]["pid"]
        assert envs.backend == ("async" if elsewhere else "sync")
        return elsewhere


def test_envs_live_where_the_program_says():
    made = []

    def make():
        made.append(os.getpid())
        return Costly()

    assert not steps_elsewhere([make] * 2)
    assert not steps_elsewhere([make] * 2, vectorization_mode="sync")
    assert not steps_elsewhere([make] * 2, num_workers=0)
    assert made == [os.getpid()] * 6
    assert steps_elsewhere([make] * 2, vectorization_mode="async")
    assert steps_elsewhere([make] * 2, num_workers=2)
    assert len(made) == 6


def test_one_env_for_all_functions_needs_a_mode():
    def thrice():
        env = gymnasium.make("CartPole-v1")
        return [lambda: env] * 3

    for mode, reference in [("sync", "SyncVectorEnv"), ("async", "AsyncVectorEnv")]:
        ours, theirs = (
            paceline.vectorize(thrice(), mode),
            getattr(gymnasium.vector, reference)(thrice()),
        )
        with ours, contextlib.closing(theirs):
            assert_same(ours.reset(seed=0), theirs.reset(seed=0))
            assert_same(ours.step([0, 0, 1]), theirs.step([0, 0, 1]))
    with pytest.raises(ValueError, match="vectorization_mode"):
        paceline.vectorize(thrice())


def test_the_program_may_replace_an_env():
    ours, theirs = pair([cartpole] * 2)
    play_alike(ours, theirs, 4)
    for envs in (ours, theirs):
        envs.envs[1] = Unknown(envs.envs[1])
    play_alike(ours, theirs, 10, reset=False)


@pytest.mark.parametrize("watcher", [0, 1, 2])
def test_a_wrapper_that_looks_at_other_envs_finds_them_where_gymnasium_has_them(watcher):
    def factories():
        bases = [cartpole() for _ in range(3)]

        def others(reward):
            return sum(env.unwrapped.state[0] for env in bases)

        bases[watcher] = wrappers.TransformReward(bases[watcher], others)
        return [lambda env=env: env for env in bases]

    play_alike(paceline.vectorize(factories()), gymnasium.vector.SyncVectorEnv(factories()), 30)


def test_another_thread_may_read_the_envs_while_they_step():
    ours, theirs = pair([cartpole] * 2)
    stop = threading.Event()

    def read():
        while not stop.wait(1e-4):
            assert len(ours.envs[0].unwrapped.state) == 4

    ours.reset(seed=0)
    with mock.patch.object(cut, "_LONGEST_WAIT", 0), ThreadPoolExecutor() as executor:
        reading = executor.submit(read)
        try:
            play_alike(ours, theirs, 1500)
        finally:
            stop.set()
        reading.result()


def test_an_env_stays_true_after_a_read_that_had_to_wait_for_a_step():
    ours, theirs = pair([cartpole] * 2)
    play_alike(ours, theirs, 0)
    reader, step = threading.Thread(target=lambda: ours.envs[0].unwrapped.state), NativeGroup.step

    def step_with_a_reader(group, actions):
        reader.start()
        reader.join(0.2)
        return step(group, actions)

    with mock.patch.object(NativeGroup, "step", step_with_a_reader):
        assert_same(ours.step([0, 1]), theirs.step([0, 1]))
    reader.join()
    for actions in np.eye(2, dtype=int):
        assert_same(ours.step(actions), theirs.step(actions))
        assert_same(ours.envs[0].unwrapped.state, theirs.envs[0].unwrapped.state)


def test_an_env_that_is_touched_on_every_step_stops_going_native():
    envs = paceline.vectorize([lambda: gymnasium.make("Pendulum-v1")])
    envs.reset(seed=0)
    with mock.patch.object(Chain, "arm", autospec=True, side_effect=Chain.arm) as arm:
        for _ in range(500):
            envs.step(envs.action_space.sample())
            envs.get_attr("last_u")
    assert 2 < arm.call_count < 20


def test_bad_arguments_are_refused_before_a_factory_runs():
    for arguments, options, text in [
        (cartpole, {}, "list of functions"),
        ([], {}, "number of envs"),
        ([cartpole()], {}, "must be a function"),
        ([pytest.fail], {"autoreset": 1}, "autoreset_mode"),
        ([pytest.fail], {"num_workers": -1}, "num_workers"),
        ([lambda: None], {}, "must return an env"),
    ]:
        with pytest.raises((TypeError, ValueError), match=text):
            paceline.vectorize(arguments, **options)


@pytest.mark.parametrize("name", ["layered", "atari"])
def test_snapshots_of_format_1_still_open(name):
    envs = paceline.vectorize(POOLS[name][:1])
    envs.reset(seed=0)
    rollout(envs, 5)
    expected = rollout(envs, 10)
    envs.restore(zlib.decompress(Path(__file__).with_name(f"{name}.v1.snapshot.zlib").read_bytes()))
    assert_same(rollout(envs, 10), expected)


def test_a_pool_that_is_dropped_ends_its_threads_and_its_envs_go_on():
    held, reference = cartpole(), cartpole()
    envs = paceline.vectorize([lambda: held, cartpole], num_threads=2)
    envs.reset(seed=0)
    envs.step([0, 0])
    reference.reset(seed=0)
    reference.step(0)
    backend = weakref.ref(envs._backend)
    del envs
    gc.collect()
    assert backend() is None
    assert_same(held.step(1), reference.step(1))
