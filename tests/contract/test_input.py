"""Input as people pass it works; bad input is refused before any env moves."""

import time

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from contract.playing import actions_for, only, play
from contract.subjects import (
    ASYNC,
    CARTPOLE,
    EVERY,
    NATIVE,
    PENDULUM,
    POOLS,
    PYTHON,
    RAY,
    WRAPPED,
    on,
)
from gymnasium.error import ClosedEnvironmentError, ResetNeeded

import paceline


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "list": list,
    "tuple": tuple,
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "torch": lambda a: pytest.importorskip("torch").tensor(a, requires_grad=a.dtype.kind == "f"),
    "jax": lambda a: pytest.importorskip("jax.numpy").asarray(a),
}


@on(*EVERY)
def test_actions_may_take_any_form(make):
    envs, twin = make(), make()
    for (name, form), actions in zip(FORMS.items(), actions_for(envs, len(FORMS)), strict=True):
        assert_same(envs.step(form(actions)), twin.step(actions), where=name)


@on(*EVERY)
def test_a_seed_gives_the_same_episodes_twice(make):
    envs = make(seed=None)
    actions = actions_for(envs, 9)
    for seed in (0, np.int32(5), 2**63, 2**100, [3, 2**64, np.uint8(1)]):
        assert_same(*([envs.reset(seed=seed), play(envs, actions)] for _ in range(2)))


@on(*EVERY)
def test_none_in_a_list_of_seeds_continues_that_envs_generator(make):
    envs, twin = make(), make()
    continued = twin.reset()[0][1:]
    expected = [twin.reset(seed=[9, 9, 9])[0][0], *continued]
    assert_same(list(envs.reset(seed=[9, None, None])[0]), expected)


@on(*(subject for subject in EVERY if subject.name != "atari"))  # Its starts are few.
def test_unseeded_envs_are_independent(make):
    assert len({obs.tobytes() for _ in range(2) for obs in make(seed=None).reset()[0]}) == 6


@on(*EVERY)
def test_bad_resets_and_actions_are_refused_and_nothing_moves(make):
    envs, twin = make(), make()
    good = envs.action_space.sample()
    for seed in (-2, 1.5, "1", [1, 2], [1, 2, 0.5]):
        with pytest.raises((TypeError, ValueError), match="seed"):
            envs.reset(seed=seed)
    for options in ({"reset_mask": np.ones(2, bool)}, {"reset_mask": np.ones(3)}, [1]):
        with pytest.raises((TypeError, ValueError), match="options"):
            envs.reset(options=options)
    for bad in (good[:2], np.concatenate([good, good]), good[None], 1, None):
        with pytest.raises(ValueError, match=r"shape|expected"):
            envs.step(bad)
    with pytest.raises(TypeError):  # Gymnasium's error for a scalar. Above, it was ours too.
        envs.step(1)
    actions = actions_for(envs, 9)
    assert_same(play(envs, actions), play(twin, actions))


@on(*EVERY)
def test_calls_before_a_reset_and_after_close_are_refused(make):
    envs = make(seed=None)
    actions = envs.action_space.sample()
    calls = [lambda: envs.step(actions), lambda: envs.reset(options=only(3, 0))]
    if envs.capabilities.send_recv:
        calls += [lambda: envs.send(actions), envs.snapshot]
    for call in calls:
        with pytest.raises(ResetNeeded):
            call()
    assert envs.reset()[0] in envs.observation_space
    if envs.capabilities.snapshots:
        saved = envs.snapshot()
        calls += [envs.async_reset, envs.recv, lambda: envs.restore(saved)]
        calls += [lambda: envs.set_reset_states(None)]
    envs.close()
    envs.close()
    assert envs.closed
    for call in (*calls, envs.reset, envs.render):
        with pytest.raises(ClosedEnvironmentError):
            call()


@on(*EVERY)
def test_a_finished_env_refuses_to_step_with_autoreset_disabled(make):
    envs = make(autoreset_mode="Disabled", max_episode_steps=1)
    actions = envs.action_space.sample()
    envs.step(actions)
    envs.reset(options=only(3, 0, 2))
    with pytest.raises(AssertionError, match="env 1"):
        envs.step(actions)
    envs.reset(options=only(3, 1))
    assert envs.step(actions)[3].all()


@on(*NATIVE, *PYTHON, RAY)
def test_bad_options_are_refused_at_once(make):
    make(1, None)
    start = time.process_time()
    for options, message in [
        ({"num_envs": 0}, "at least 1"),
        ({"num_envs": 2.0}, "integer"),
        ({"num_envs": 10**13}, "at most"),
        ({"num_envs": 2, "batch_size": 3}, "to 2"),
        ({"num_threads": -1}, "num_threads"),
        ({"num_threads": 10**6}, "4096"),
        ({"autoreset_mode": "next"}, "NextStep"),
        ({"batchsize": 1}, "batch_size"),
        ({"record_episode_statistics": "no"}, "record_episode_statistics"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            make(**options)
    assert time.process_time() - start < 3


@on(*NATIVE, *PYTHON, RAY)
def test_a_spec_makes_the_same_pool_and_options_may_be_keywords(subject, make):
    options = {"autoreset_mode": "SameStep", "record_episode_statistics": True}
    envs = make(seed=None, **options)
    actions = actions_for(envs, 9)
    expected = [envs.reset(seed=0), play(envs, actions)]
    mode = "native" if subject is RAY else subject.backend
    for build in (
        lambda: paceline.make_vec(envs.spec),
        lambda: paceline.make_vec(subject.env_id, 3, mode, max_episode_steps=7, **options),
    ):
        with build() as twin:
            assert_same([twin.reset(seed=0), play(twin, actions)], expected)


@on(*POOLS)
def test_an_unknown_attribute_is_named(make):
    envs = make()
    with pytest.raises(AttributeError, match="nonsense"):
        envs.get_attr("nonsense")
    assert envs.call("has_wrapper_attr", "nonsense") == (False,) * 3
    assert envs.get_attr("action_space") == (envs.single_action_space,) * 3


@on(CARTPOLE, PENDULUM, *PYTHON, *WRAPPED, RAY)
def test_attributes_reach_each_envs_physics(subject, make):
    env_id = subject.env_id or "CartPole-v1"
    name = "g" if env_id == "Pendulum-v1" else "gravity"
    envs, theirs = make(), gymnasium.make_vec(env_id, 3, "sync")
    theirs.reset(seed=0)
    actions = envs.action_space.sample()
    for pool in (envs, theirs):
        pool.call("set_wrapper_attr", name, 3.0)
        assert pool.call("get_wrapper_attr", name) == (3.0,) * 3
        pool.set_attr(name, [1.0, 20.0, 300.0])
        assert pool.get_attr(name) == (1.0, 20.0, 300.0)
    expected = theirs.step(actions)[0]
    assert_same(envs.step(actions)[0][:, -expected.shape[1] :], expected, 1e-5)


@on(CARTPOLE, ASYNC, RAY)
def test_asking_for_env_objects_names_the_mode_that_has_them(make):
    with pytest.raises(AttributeError, match="sync"):
        make(seed=None).envs[0]
