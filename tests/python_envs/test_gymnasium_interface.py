"""The rest of gymnasium's interface, and the modes of `make_vec`."""

import inspect
import multiprocessing
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.vector import async_vector_env
from python_envs.samples import Counter, Sampler, Word, assert_same, play

import paceline

RAISES = tuple(map(int, gymnasium.__version__.split(".")[:2])) >= (1, 4)


def sampler(space, action_space=None):
    return lambda: Sampler(space, action_space or spaces.Discrete(2), [], 3)


@pytest.mark.parametrize("name", ["SyncVectorEnv", "AsyncVectorEnv"])
def test_the_constructor_and_attributes_are_gymnasiums(name):
    classes = getattr(paceline, name), getattr(gymnasium.vector, name)
    mine, reference = (
        [(p.name, p.default, p.kind) for p in inspect.signature(c.__init__).parameters.values()]
        for c in classes
    )
    assert mine[: len(reference)] == reference
    ours, theirs = (kind([Counter] * 2) for kind in classes)
    public = {name for name in dir(theirs) if not name.startswith("_")}
    assert public - set(dir(ours)) <= {"parent_pipes", "error_queue"}
    for attribute in ("num_envs", "copy", "metadata", "render_mode", "spec", "env_fns", "closed"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    assert repr(ours) == f"{repr(theirs)[:-1]}, backend={ours.backend!r})"
    ours.close()
    theirs.close()


def test_call_get_attr_set_attr_and_render_reach_each_env(build, backend):
    pytest.importorskip("pygame")
    factories = [lambda: gymnasium.make("CartPole-v1", render_mode="rgb_array")] * 3

    def run(envs):
        envs.reset(seed=1)
        envs.set_attr("gravity", [1.0, 2.0, 3.0])
        envs.set_attr("tau", 0.1)
        draws = [generator.random() for generator in envs.np_random]
        named = envs.call("get_wrapper_attr", "tau")
        return draws, named, envs.get_attr("gravity"), play(envs, 3), envs.render()

    assert_same(run(build(backend, factories)), run(gymnasium.vector.SyncVectorEnv(factories)))


def test_envs_on_threads_render_one_at_a_time():
    drawing = []

    class Painter(Counter):
        def render(self):
            drawing.append(self)
            time.sleep(0.02)
            others = len(drawing) - 1
            drawing.remove(self)
            return others

    with paceline.AsyncVectorEnv([Painter] * 3, threads=True, num_workers=3) as envs:
        envs.reset()
        assert envs.render() == (0, 0, 0)


def test_adapters_can_run_a_function_on_chosen_envs(build, backend):
    envs = build(backend, [lambda n=n: Counter(n) for n in range(4)])
    assert envs.apply(lambda env: env.length, [3, 0, 3, 2]) == [3, 0, 3, 2]
    assert envs.apply(lambda env: env.length, []) == []


def test_a_replaced_env_of_a_sync_pool_is_the_one_that_runs(build):
    envs = build("sync", [Counter] * 2)
    envs.envs[1] = Counter(1)
    envs.reset()
    assert envs.step([0, 0])[2].tolist() == [False, True]


def test_differing_observation_spaces_need_their_mode(build, backend):
    factories = [sampler(spaces.Box(0, high, (2,))) for high in (1, 1.000001, 3)]
    with pytest.raises(RuntimeError, match="env 2 observes"):
        build(backend, factories)
    for mode in ("different", (spaces.Box(0, 9, (3, 2)), spaces.Box(0, 9, (2,)))):
        ours = build(backend, factories, observation_mode=mode)
        theirs = gymnasium.vector.SyncVectorEnv(factories, observation_mode=mode)
        assert_same(ours.observation_space.high, theirs.observation_space.high)
        assert ours.single_observation_space == theirs.single_observation_space
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for odd in (spaces.Box(0, 1, (3,)), spaces.Discrete(2)):
        for mode in ("same", "different", (odd, odd)):
            with pytest.raises((AssertionError, RuntimeError, TypeError, ValueError)) as expected:
                gymnasium.vector.SyncVectorEnv([*factories, sampler(odd)], observation_mode=mode)
            # Gymnasium 1.1 asserts where later versions raise.
            with pytest.raises(expected.type if RAISES else (AssertionError, RuntimeError)):
                build(backend, [*factories, sampler(odd)], observation_mode=mode)
    with pytest.raises(RuntimeError, match="env 1 has the action space"):
        build(backend, [sampler(Word(), spaces.Discrete(n)) for n in (2, 3)])


def test_insisting_on_shared_memory_refuses_a_custom_space():
    with pytest.raises(ValueError, match="shared_memory"):
        paceline.AsyncVectorEnv([sampler(spaces.Dict(a=Word()))], shared_memory=True)


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_async_and_wait_come_in_pairs(build, backend):
    envs = build(backend, [Counter] * 2)
    starts = {
        "reset": envs.reset_async,
        "step": lambda: envs.step_async([0, 0]),
        "call": lambda: envs.call_async("count"),
    }
    for name, start in starts.items():
        with pytest.raises(NoAsyncCallError) as caught:
            getattr(envs, f"{name}_wait")()
        assert caught.value.name == name
        start()
        for other in (*starts.values(), envs.reset, envs.recv, lambda: envs.set_attr("x", 1)):
            with pytest.raises(AlreadyPendingCallError) as caught:
                other()
            assert caught.value.name == name
        result = getattr(envs, f"{name}_wait")(timeout=30)
    assert result == (1, 1)
    with pytest.raises(ValueError, match="reset"):
        envs.call("reset")
    envs.step_async([0, 0])
    with pytest.warns(UserWarning, match="pending call to `step`"):
        envs.close()


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_a_late_result_is_not_taken_for_the_next_calls(build, backend):
    class Slow(Counter):
        def echo(self, value):
            time.sleep(0.2)
            return value

    envs = build(backend, [lambda: Slow(on_step=lambda env, action: time.sleep(0.2))] * 2)
    envs.reset()
    envs.step_async([0, 0])
    with pytest.raises(multiprocessing.TimeoutError, match="step_wait"):
        envs.step_wait(0.01)
    envs.reset_async()
    assert not envs.reset_wait()[0].any()
    envs.call_async("echo", "late")
    with pytest.raises(multiprocessing.TimeoutError):
        envs.call_wait(0)
    assert envs.call("echo", "fresh") == ("fresh", "fresh")


def test_each_env_can_have_a_process_of_its_own(build):
    assert len(set(build("processes", [Counter] * 5, num_workers=5).call("pid"))) == 5
    assert len(set(build("processes", [Counter] * 5, num_workers=2).call("pid"))) == 2


@pytest.mark.parametrize("backend", ["threads", "processes"])
@pytest.mark.parametrize("workers", [None, 6])
def test_max_concurrency_is_how_many_envs_run_at_once(build, backend, workers):
    def on_step(env, action):
        start = time.monotonic()
        time.sleep(0.1)
        return env.buffer, 0, False, False, {"from": start, "to": time.monotonic()}

    envs = build(
        backend, [lambda: Counter(on_step=on_step)] * 6, num_workers=workers, max_concurrency=3
    )
    envs.reset()
    info = envs.step([0] * 6)[4]
    assert max(((info["from"] <= t) & (t < info["to"])).sum() for t in info["from"]) == 3


def test_a_custom_worker_gets_gymnasiums_class():
    envs = paceline.AsyncVectorEnv([Counter], worker=async_vector_env._async_worker)
    assert type(envs) is async_vector_env.AsyncVectorEnv
    envs.close()


def test_values_larger_than_the_rings_cross_both_ways(build):
    envs = build("processes", [Counter] * 2)
    values = [np.random.default_rng(seed).bytes(3_000_000) for seed in range(2)]
    envs.set_attr("blob", values)
    assert envs.get_attr("blob") == tuple(values)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_make_vec_equals_gymnasiums_and_its_spec_makes_it_again(mode):
    keywords = {
        "vector_kwargs": {"autoreset_mode": "SameStep"},
        "wrappers": [gymnasium.wrappers.TimeAwareObservation],
        "max_episode_steps": 7,
        "g": 3.0,
    }
    theirs = gymnasium.make_vec("Pendulum-v1", 3, "sync", **keywords)
    expected = [theirs.reset(seed=0), *play(theirs, 20)]
    with paceline.make_vec("Pendulum-v1", 3, mode, **keywords) as ours:
        assert type(ours).__name__ == f"{mode.title()}VectorEnv"
        with paceline.make_vec(ours.spec) as again:
            for envs in (ours, again):
                assert_same([envs.reset(seed=0), *play(envs, 20)], expected)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_mixed_pool_runs_each_env_as_it_runs_alone(mode):
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    ids, keywords = [taxi, "FrozenLake-v1", "FrozenLake-v1"], [{}, {}, {"map_name": "8x8"}]
    with paceline.make_vec(ids, vectorization_mode=mode, env_kwargs=keywords) as envs:
        assert envs.action_space == spaces.MultiDiscrete([6, 4, 4])
        assert envs.observation_space == spaces.MultiDiscrete([500, 16, 64])
        assert envs.single_action_space == spaces.Discrete(6)
        alone = [gymnasium.make(name, **own) for name, own in zip(ids, keywords, strict=True)]
        expected = [env.reset(seed=9 + index)[0] for index, env in enumerate(alone)]
        assert envs.reset(seed=9)[0].tolist() == expected
        assert envs.step([0, 2, 1])[0].tolist() == [
            e.step(a)[0] for e, a in zip(alone, [0, 2, 1], strict=True)
        ]
    with pytest.raises(ValueError, match=r"env 1 observes.*\(6,\).*\(4,\)"):
        paceline.make_vec(["CartPole-v1", "Acrobot-v1"], vectorization_mode=mode)
