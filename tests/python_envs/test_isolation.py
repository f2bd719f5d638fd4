"""Envs that share a worker process give the data that they give in processes of their own."""

import copy
import functools
import multiprocessing
import os
import pkgutil
import random
import sys

import gymnasium
import numpy as np
import pytest
from platform_kit import START_METHODS, needs_fork
from python_envs.samples import Counter, assert_same, play

import paceline
from paceline._backends.python import apart
from paceline._backends.python import backend as backend_module
from paceline._vector.options import PoolOptions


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
    context = "fork" if "fork" in START_METHODS else None
    theirs = gymnasium.vector.AsyncVectorEnv(factories, context=context)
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
@needs_fork
def test_each_env_has_its_own_global_generators(build, factories, seed):
    assert_like_gymnasium(build("processes", factories), factories, seed)


@needs_fork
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


class Tally(Counter):
    steps = 0

    def step(self, action):
        type(self).steps += 1
        return self.buffer, self.steps, False, False, {}


def holding(generator):
    def on_step(env, action):
        return env.buffer, env.generator.random(), False, False, {}

    env = Counter(on_step=on_step)
    env.generator = generator
    return env


@pytest.mark.parametrize("shared", ["env", "inner env", "generator", "known env", "class"])
def test_by_default_envs_share_nothing_that_their_factories_hand_out(build, shared):
    env, generator = Counter(99), np.random.default_rng(0)
    pole = gymnasium.make("CartPole-v1")
    factory = {
        "known env": lambda: pole,
        "class": Tally,
        "env": lambda: env,
        "inner env": lambda: gymnasium.Wrapper(env),
        "generator": lambda: holding(generator),
    }[shared]
    envs = build("processes", [factory] * 3, num_workers=None, num_threads=1)
    assert envs.num_workers == len(envs.processes) == (1 if shared == "known env" else 3)
    assert_like_gymnasium(envs, [factory] * 3, seed=0)


def acrobot(change, rank, log):
    with open(log, "a") as file:
        print(rank, file=file)
    env = gymnasium.wrappers.ClipReward(gymnasium.make("Acrobot-v1"), -rank, rank)
    base = env.unwrapped
    if change == "field":
        base.LINK_MASS_1 = 1.0 + rank
    elif change == "class constant":
        type(base).LINK_MASS_1 = 2.0 + rank
    elif change == "method":
        type(base)._terminal = lambda self: rank == 1
    elif change == "global":
        sys.modules[base.__module__].pi = 3.0
    elif change == "function":
        env.func = lambda reward: reward * rank
    return env


@pytest.mark.parametrize("change", ["field", "class constant", "method", "global", "function"])
@pytest.mark.parametrize("in_waves", [False, True])
def test_envs_share_workers_only_if_they_are_known_code(
    build, change, in_waves, tmp_path, monkeypatch
):
    # Gymnasium's class calls the first factory in this process too.
    for name in ("AcrobotEnv.LINK_MASS_1", "AcrobotEnv._terminal", "pi"):
        path = f"gymnasium.envs.classic_control.acrobot.{name}"
        monkeypatch.setattr(path, pkgutil.resolve_name(path))
    if in_waves:
        monkeypatch.setattr(apart, "_WAVE", 2)
    factories = [functools.partial(acrobot, change, rank, tmp_path / "log") for rank in range(3)]
    envs = build("processes", factories, num_workers=None, num_threads=2)
    assert len(set(envs.apply(lambda env: os.getpid()))) == (2 if change == "field" else 3)
    again = ["0"] * (in_waves and change != "field")
    assert sorted((tmp_path / "log").read_text().split()) == [*again, "0", "1", "2"]
    assert_like_gymnasium(envs, factories, seed=0)


def test_known_ids_are_packed_with_no_probe(monkeypatch):
    monkeypatch.delattr(apart, "probe")
    with paceline.make_vec("FrozenLake-v1", 4, "async", num_threads=1) as envs:
        assert envs.num_workers == 1


def test_known_envs_can_be_brought_back_unclosed_with_their_log(tmp_path, require):
    require("stable_baselines3")
    from stable_baselines3.common.monitor import Monitor

    factories = [lambda: Monitor(gymnasium.make("Pendulum-v1", 1), str(tmp_path))]
    others = set(multiprocessing.active_children())
    (env,) = apart.build_apart(factories, PoolOptions.parse({}, 1), {}, apart.is_library_env)
    with env:
        env.reset(), env.step([0.0])
    assert len((tmp_path / "monitor.csv").read_text().splitlines()) == 3
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_restore_repeats_draws_from_a_global_generator(build, library):
    module = pytest.importorskip(library)
    draw = np.random.random if library == "numpy" else lambda: module.rand(()).item()
    envs = build("processes", [lambda: Counter(9, lambda env, _: (env.buffer, draw(), 0, 0, {}))])
    envs.reset()
    for _ in range(2):  # The env has not drawn yet, and then it has.
        saved, first = envs.snapshot(), envs.step([0])[1]
        envs.restore(saved)
        assert envs.step([0])[1] == first


@pytest.mark.parametrize("seconds", [0, 0.001])
def test_costly_steps_are_pointed_out_once(build, seconds, caplog, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(backend_module.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(paceline._core, "available_cores", lambda: 2)

    def tick(env, action):
        clock[0] += seconds

    envs = build("sync", [lambda: Counter(99, tick)] * 2)
    envs._backend.hint_if_costly("num_workers=2")
    envs.reset()
    play(envs, 50)
    assert caplog.text.count("num_workers=2") == bool(seconds)
    assert "step" not in vars(envs._backend)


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
