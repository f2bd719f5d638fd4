"""Input as people pass it works; bad input is refused before any env moves."""

import time

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from native.cases import actions_for, assert_same, play

import paceline


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "list": list,
    "tuple": tuple,
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "torch": lambda a: pytest.importorskip("torch").tensor(a, requires_grad=a.dtype.kind == "f"),
    "jax": lambda a: pytest.importorskip("jax.numpy").asarray(a),
}


def is_discrete(envs):
    return isinstance(envs.single_action_space, gymnasium.spaces.Discrete)


@pytest.mark.parametrize("form", FORMS)
def test_actions_may_take_any_form(make, env_id, form):
    envs, twin = make(env_id), make(env_id)
    actions = actions_for(envs, 4)
    assert_same(play(envs, map(FORMS[form], actions)), play(twin, actions))


def test_actions_may_have_any_dtype_that_holds_them(make, env_id):
    envs, twin = make(env_id), make(env_id)
    for dtype in [*np.typecodes["AllInteger"], bool, float, object]:
        actions = (envs.action_space.sample() > 0).astype(int if is_discrete(envs) else float)
        assert_same(envs.step(actions.astype(dtype)), twin.step(actions))
    assert_same(envs.step(actions.tolist()), twin.step(actions))


@pytest.mark.parametrize("seed", [0, np.int32(5), 2**63, 2**100, [3, 2**64, np.uint8(1)]])
def test_a_seed_gives_the_same_episodes_twice(make, env_id, seed):
    envs = make(env_id, seed=None)
    actions = actions_for(envs, 10)
    runs = [[envs.reset(seed=seed), play(envs, actions)] for _ in range(2)]
    assert_same(*runs)


def test_none_in_a_list_of_seeds_continues_that_envs_generator(make, env_id):
    envs = make(env_id)
    expected = [make(env_id).reset(seed=[9, 9, 9])[0][0], *make(env_id).reset()[0][1:]]
    assert_same(list(envs.reset(seed=[9, None, None])[0]), expected)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "maze"])
def test_unseeded_envs_are_independent(make, env_id):
    first = [obs.tobytes() for _ in range(2) for obs in make(env_id, seed=None).reset()[0]]
    assert len(set(first)) == 6


@pytest.mark.parametrize("seed", [-2, 1.5, "1", [1, 2], [1, 2, 0.5]])
def test_a_bad_seed_is_refused(make, env_id, seed):
    with pytest.raises((TypeError, ValueError), match="seed"):
        make(env_id).reset(seed=seed)


def test_a_spec_makes_the_same_env(make, env_id):
    envs = make(env_id, autoreset_mode="SameStep")
    with paceline.make_vec(envs.spec) as twin:
        twin.reset(seed=0)
        actions = actions_for(envs, 10)
        assert_same(play(twin, actions), play(envs, actions))


@pytest.mark.parametrize("spelling", ["CartPole", "gymnasium:CartPole-v1"])
def test_gymnasiums_other_spellings_are_native_too(spelling):
    expected = "NativeVectorEnv(CartPole-v1, num_envs=2, backend='native')"
    assert repr(paceline.make_vec(spelling, 2)) == expected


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


def test_bad_actions_are_refused_and_nothing_moves(make, env_id):
    envs, twin = make(env_id), make(env_id)
    for good in actions_for(envs, 2):
        for bad in (good[:2], np.concatenate([good, good]), good[None], good[..., None], 1, None):
            with pytest.raises(ValueError, match="shape"):
                envs.step(bad)
        for bad in (good.astype(str), good.astype(complex), [[0, 1], 0, 0]):
            with pytest.raises((TypeError, ValueError), match="No env was stepped"):
                envs.step(bad)
        values = [99, -1, 1.7, 2**32 + 1, 2**64 - 1, 10**400] if is_discrete(envs) else []
        for value in [*values, np.nan, np.inf]:
            bad = [*good[:2].tolist(), value if is_discrete(envs) else [value]]
            for form in (list, np.array):
                with pytest.raises(ValueError, match=r"env 2: action.*No env was stepped"):
                    envs.step(form(bad))
        assert_same(envs.step(good), twin.step(good))


def test_calls_before_a_reset_are_refused(make, env_id):
    envs = make(env_id, seed=None)
    for call in (
        lambda: envs.step(envs.action_space.sample()),
        lambda: envs.send(envs.action_space.sample()),
        lambda: envs.reset(options={"reset_mask": np.array([True, False, False])}),
        envs.snapshot,
        envs.render,
    ):
        with pytest.raises(ResetNeeded):
            call()
    assert envs.reset()[0] in envs.observation_space


def test_calls_after_close_are_refused(make, env_id):
    envs = make(env_id)
    actions, snapshots = envs.action_space.sample(), envs.snapshot()
    envs.close()
    envs.close()
    calls = [envs.reset, envs.async_reset, envs.recv, envs.snapshot, envs.render]
    calls += [lambda: envs.step(actions), lambda: envs.send(actions)]
    for call in [*calls, lambda: envs.restore(snapshots), lambda: envs.set_reset_states(None)]:
        with pytest.raises(ClosedEnvironmentError):
            call()


def test_a_finished_env_refuses_to_step_with_autoreset_disabled(make, env_id):
    envs = make(env_id, autoreset_mode="Disabled", max_episode_steps=1)
    actions = envs.action_space.sample()
    envs.step(actions)
    envs.reset(options={"reset_mask": np.array([True, False, True])})
    with pytest.raises(AssertionError, match="env 1"):
        envs.step(actions)
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert envs.step(actions)[3].all()


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"num_envs": 0}, "at least 1"),
        ({"num_envs": 2.0}, "integer"),
        ({"num_envs": 10**13}, "at most"),
        ({"num_envs": 2, "batch_size": 3}, "to 2"),
        ({"num_threads": -1}, "num_threads"),
        ({"num_threads": 10**6}, "4096"),
        ({"reset_pool": 2**31}, "at most"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"autoreset_mode": "next"}, "NextStep"),
        ({"num_thread": 2}, "num_threads"),
        ({"vector_kwargs": {"batchsize": 1}}, "batch_size"),
        ({"vector_kwargs": {"copy": True}, "copy": False}, "twice"),
        ({"vectorization_mode": "native", "wrappers": [print]}, "wrappers"),
        ({"num_envs": 3, "env_kwargs": [{}, {}]}, "env_kwargs"),
    ],
)
def test_bad_options_are_refused_at_once(make, env_id, kwargs, message):
    make(env_id)
    start = time.process_time()
    with pytest.raises((TypeError, ValueError), match=message):
        paceline.make_vec(env_id, **kwargs)
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    "options",
    [{"reset_mask": np.ones(2, bool)}, {"reset_mask": np.ones(3)}, {"reset_msk": None}, [1]],
)
def test_bad_reset_options_are_refused(make, env_id, options):
    with pytest.raises((TypeError, ValueError), match="options"):
        make(env_id).reset(options=options)


def test_an_unknown_attribute_is_refused(make, env_id):
    envs = make(env_id)
    for call in (lambda: envs.get_attr("nonsense"), lambda: envs.set_attr("nonsense", 1)):
        with pytest.raises(AttributeError, match="nonsense"):
            call()
    assert envs.get_attr("action_space") == (envs.single_action_space,) * 3
