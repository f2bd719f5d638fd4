"""Envs that share a worker process give the data that they give in processes of their own."""

import copy
import functools
import os
import random

import gymnasium
import numpy as np
import pytest
from python_envs.samples import Counter, assert_same, play


class GlobalDice(Counter):
    """Draws from both global generators. A normal variate leaves a second one waiting in each."""

    def __init__(self, seed=None):
        super().__init__()
        self.reseed(seed)

    def reseed(self, seed):
        if seed is not None:
            np.random.seed(seed)
            random.seed(seed)

    def roll(self):
        words = [*np.random.random(200), random.getrandbits(9000) % 1000][-2:]
        return np.array([*words, np.random.normal(), random.gauss(0, 1)])

    def reset(self, *, seed=None, options=None):
        self.reseed(seed)
        return super().reset()[0], {"rolls": self.roll()}

    def step(self, action):
        return *super().step(action)[:4], {"rolls": self.roll()}


class ClassSpaces(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1000)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return 0, {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def assert_like_gymnasium(ours, factories, seed=None):
    theirs = gymnasium.vector.AsyncVectorEnv(factories, context="fork")
    try:
        assert_same(*([envs.reset(seed=seed), *play(envs, 9)] for envs in (ours, theirs)))
    finally:
        theirs.close()


@pytest.mark.parametrize(
    ("factories", "seed"),
    [
        ([GlobalDice] * 5, 3),
        ([functools.partial(GlobalDice, seed) for seed in range(5)], None),
        ([ClassSpaces] * 4, 3),
    ],
    ids=["seeded by reset", "seeded by the factory", "a space of the class"],
)
def test_each_env_has_its_own_global_generators(build, factories, seed):
    assert_like_gymnasium(build("processes", factories), factories, seed)


def test_unseeded_global_streams_differ_by_env_and_not_by_the_number_of_workers(build):
    rolls = []
    for workers in (1, 3):
        np.random.seed(0)
        envs = build("processes", [GlobalDice] * 4, num_workers=workers, context="fork")
        rolls.append(np.array(envs.call("roll")))
    assert len(np.unique(rolls[0][:, 0])) == len(np.unique(rolls[0][:, 3])) == 4
    assert_same(rolls[0][:, 0], rolls[1][:, 0])


def test_a_copy_of_the_pool_resumes_the_global_generators(build):
    envs = build("processes", [GlobalDice] * 4)
    envs.reset(seed=0)
    with copy.deepcopy(envs) as twin:
        assert_same(play(twin, 5), play(envs, 5))


def holding(generator):
    def on_step(env, action):
        return env.buffer, env.generator.random(), False, False, {}

    env = Counter(on_step=on_step)
    env.generator = generator
    return env


@pytest.mark.parametrize("shared", ["env", "inner env", "generator"])
def test_factories_that_share_an_object_get_a_process_each(build, shared):
    env, generator = Counter(99), np.random.default_rng(0)
    factory = {
        "env": lambda: env,
        "inner env": lambda: gymnasium.Wrapper(env),
        "generator": lambda: holding(generator),
    }[shared]
    with pytest.warns(UserWarning, match="envs 0 and 1 share one .*num_workers"):
        envs = build("processes", [factory] * 4)
    assert envs.num_workers == len(envs.processes) == 4
    assert_like_gymnasium(envs, [factory] * 4)


def test_threads_refuse_a_shared_env(build):
    env = Counter()
    with pytest.raises(ValueError, match="envs 0 and 1 share one Counter"):
        build("threads", [lambda: env] * 2)


def test_each_env_gets_its_own_copy_of_an_argument(build):
    class Taker(Counter):
        def take(self, items=None):
            return (self.length if items is None else items).pop()

        def reset(self, *, seed=None, options=None):
            return self.buffer, {"taken": options["items"].pop()}

    envs = build("processes", [Taker] * 4)
    envs.set_attr("length", {1})
    assert envs.call("take") == envs.call("take", [1]) == (1,) * 4
    assert envs.reset(options={"items": {1}})[1]["taken"].tolist() == [1] * 4


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="pinning needs Linux")
@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_workers_are_pinned_only_on_request(build, backend):
    cores = sorted(os.sched_getaffinity(0))
    count = min(len(cores), 4)
    for offset in (None, 1):
        envs = build(backend, [Counter] * count, num_workers=count, thread_affinity_offset=offset)
        seen = envs.apply(lambda env: sorted(os.sched_getaffinity(0)))
        assert seen == [[cores[(1 + w) % len(cores)]] if offset else cores for w in range(count)]
    assert sorted(os.sched_getaffinity(0)) == cores
