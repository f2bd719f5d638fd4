"""Programs that keep hold of a part of an env, run on plain gymnasium and on paceline."""

import copy
import multiprocessing
import threading
import time
from unittest import mock

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from platform_kit import needs_fork

import paceline


def played(env, steps=3):
    env.action_space.seed(0)
    return [env.step(env.action_space.sample()) for _ in range(steps)]


def started(env):
    env.reset(seed=0)
    played(env)
    return env


def pendulum():
    return gymnasium.make("Pendulum-v1")


def saved_methods(single, pool):
    env = started(single(gymnasium.make("CartPole-v1")))
    step, reset = env.unwrapped.step, env.unwrapped.reset
    env.unwrapped.reset = lambda **keywords: reset(**keywords)
    return step(0), step(1), env.reset(), copy.deepcopy({"step": env.step})["step"](0)


def calling_the_type(single, pool):
    return type(started(single(pendulum())).unwrapped)(g=3.0).reset(seed=1)


def patching_the_type(single, pool):
    env = started(single(pendulum()))
    kind = type(env.unwrapped)
    step = kind.step
    with mock.patch.object(kind, "step", lambda *args: (step(*args)[0], 5.0, False, False, {})):
        patched = played(env)
    return patched, played(env), played(started(single(pendulum())))


def holding_the_bit_generator(single, pool):
    envs = pool([lambda: gymnasium.make("CartPole-v1")] * 2)
    envs.reset(seed=0)
    bits = envs.envs[0].np_random.bit_generator
    return played(envs, 100), bits.state["state"]


def holding_vars(single, pool):
    attributes = vars(env := pendulum())
    single(env).reset(seed=0)
    attributes["_max_episode_steps"] = 2
    return played(env)


def changing_bounds(single, pool):
    envs = started(pool([lambda: wrappers.ClipAction(pendulum())] * 2))
    envs.envs[0].unwrapped.action_space.high[:] = 0.1
    first = envs.step(np.ones((2, 1), np.float32))
    envs.envs[1].unwrapped.action_space.high = np.full(1, 0.2, np.float32)
    return first, envs.step(np.ones((2, 1), np.float32))


def reading_statistics_in_a_long_episode(single, pool):
    def make():
        return wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1", 700))

    envs, seen = started(pool([make] * 2)), []
    for steps in (300, 150, 300):
        seen += [played(envs, steps), envs.envs[0].episode_returns, envs.envs[0].episode_lengths]
    return seen


def actions_of_other_types(single, pool):
    envs = started(pool([lambda: gymnasium.make("MountainCarContinuous-v0")] * 2))
    batches = np.random.default_rng(0).uniform(-1, 1, (20, 2, 1))
    return [envs.step(actions) for actions in (*batches.tolist(), *batches.astype(np.float16))]


def reordering_and_resetting_the_envs(single, pool):
    envs = started(pool([pendulum] * 3))
    envs.envs.reverse()
    return played(envs), envs.call("reset"), played(envs)


@pytest.mark.parametrize(
    "program",
    [
        saved_methods,
        calling_the_type,
        patching_the_type,
        holding_the_bit_generator,
        holding_vars,
        changing_bounds,
        reading_statistics_in_a_long_episode,
        actions_of_other_types,
        reordering_and_resetting_the_envs,
    ],
)
def test_a_program_gets_gymnasiums_data(program):
    expected = program(lambda env: env, gymnasium.vector.SyncVectorEnv)
    assert_same(program(paceline.accelerate, paceline.vectorize), expected)


def test_a_thread_that_only_reads_changes_no_episode():
    env, done, lengths = paceline.accelerate(pendulum()), threading.Event(), set()
    env.reset(seed=0)

    def look():
        while not done.is_set() and env.unwrapped.state is not None:
            time.sleep(1e-4)

    reader = threading.Thread(target=look)
    reader.start()
    try:
        for _ in range(100):
            steps = (env.step(np.ones(1, np.float32))[3] for _ in range(300))
            lengths.add(next(count for count, ended in enumerate(steps, 1) if ended))
            env.reset()
    finally:
        done.set()
        reader.join()
    assert lengths == {200}


def test_an_async_pool_does_not_take_on_a_later_patch():
    kind = type(pendulum().unwrapped)
    with started(paceline.vectorize([pendulum] * 2, "async")) as envs:
        with mock.patch.object(kind, "step", lambda self, action: None):
            for call in (envs.reset, lambda: played(envs)):
                with pytest.raises(RuntimeError, match="PendulumEnv was patched after"):
                    call()
        assert_same(played(envs), played(started(gymnasium.vector.SyncVectorEnv([pendulum] * 2))))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_the_envs_of_a_pool():
    def in_child(pool):
        envs = started(pool([lambda: wrappers.NormalizeObservation(pendulum())] * 2))
        context = multiprocessing.get_context("fork")
        results = context.SimpleQueue()
        child = context.Process(
            target=lambda: results.put((envs.envs[0].obs_rms.mean, played(envs.envs[1])))
        )
        child.start()
        child.join()
        assert child.exitcode == 0
        return results.get(), played(envs)

    assert_same(in_child(paceline.vectorize), in_child(gymnasium.vector.SyncVectorEnv))
