"""Every public member, keyword and info of EnvPool, looked for in `paceline.compat.envpool`."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from comparison import assert_same
from envpool_kit import assert_same_members, both, real

from paceline.compat import envpool
from paceline.compat.envpool import _release

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
#: The Atari games share their keywords, and so do Procgen's.
OTHERS = envpool.list_all_envs()[104 + 50 :]
QUICK = ("Pong-v5", "CartPole-v1", "Ant-v4", "Reacher-v4", "HumanoidStandup-v5", "Blackjack-v1")


def mostly_in_the_sweep(tasks):
    marks = {True: (), False: pytest.mark.sweep}
    cases = [pytest.param(task, marks=marks[task in QUICK]) for task in tasks]
    return pytest.mark.parametrize("task", cases)


def test_the_module_has_envpools_names():
    assert [name for name in real.__all__ if not hasattr(envpool, name)] == []
    assert envpool.__version__ == real.__version__


@pytest.mark.parametrize("env_type", ["gym", "gymnasium", "dm"])
def test_a_pool_and_its_spec_have_envpools_members(env_type):
    ours, theirs = both("CartPole-v1", env_type, num_envs=3, batch_size=2)
    assert_same_members(ours, theirs)
    assert_same_members(ours.spec, theirs.spec)
    assert_same_members(*(pool.spec.action_array_spec["action"] for pool in (ours, theirs)))
    for name in ("all_env_ids", "is_async", "config", "num_envs", "is_vector_env", "closed"):
        assert_same(getattr(ours, name, None), getattr(theirs, name, None), where=name)
    assert envpool.make("CartPole-v1", env_type, **theirs.config).config == theirs.config


@mostly_in_the_sweep(["Pong-v5", "CoinrunEasy-v0", *OTHERS])
def test_each_keyword_is_taken_or_is_refused_under_its_own_name(task, require):
    require("procgen" if "Easy" in task else None)
    for name, default in list(real.make_spec(task).config._asdict().items())[9:]:
        if isinstance(default, str):
            continue
        other = not default if isinstance(default, bool) else default - 1 if default > 1 else 1
        try:
            config = envpool.make_spec(task, **{name: type(default)(other)}).config
        except ValueError as refusal:
            assert name in str(refusal)
        else:
            assert getattr(config, name) == other


@mostly_in_the_sweep([task for task in OTHERS if task[-1] in "45" and task != "Pusher-v5"])
def test_no_term_of_a_reward_is_invented(task):
    """Each info is EnvPool's while the episodes agree, and else is at least zero when it is."""
    try:
        envpool.make_spec(task, reset_noise_scale=0.0)
        keywords, agree = {"reset_noise_scale": 0.0}, True
    except (TypeError, ValueError):
        keywords, agree = {}, False
    pools = both(task, num_envs=2, **keywords)
    actions = np.full((2, *pools[0].action_space.shape), 0.3)
    ours, theirs = ([pool.reset()[1], pool.step(actions)[4]] for pool in pools)
    for given, expected in zip(ours, theirs, strict=True):
        assert given.keys() == expected.keys()
        for key in (key for key in expected if key.startswith("reward")):
            if agree:
                assert_same(given[key], expected[key], 1e-4, key)
            assert given[key].all() or not expected[key].any(), key


def test_the_terms_of_ants_reward_with_contact_forces():
    pool = envpool.make_gymnasium("Ant-v4", num_envs=2, use_contact_force=True)
    assert pool.reset()[0].shape == (2, 111)
    for _ in range(15):
        _, reward, *_, info = pool.step(np.full((2, 8), 0.1))
    assert_same(info["reward_ctrl"], np.full(2, -0.5 * 8 * 0.1**2), 1e-9)
    assert (info["reward_contact"] < 0).all()
    terms = sum(value for key, value in info.items() if key.startswith("reward"))
    assert_same(terms.astype(np.float32), reward, 1e-6)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_neither_library_copies_a_pool(duplicate):
    for pool in both("CartPole-v1"):
        with pytest.raises(TypeError, match="pickle"):
            duplicate(pool)


def test_a_pool_is_freed_as_soon_as_nothing_holds_it():
    pool = envpool.make_gymnasium("Pong-v5", num_envs=2)
    pool.reset()
    backend = weakref.ref(pool._envs._backend)
    gc.disable()
    del pool
    alive = backend() is not None
    gc.enable()
    assert not alive


def test_render_draws_only_the_envs_asked_for_and_loses_no_result(monkeypatch):
    import pygame

    pool = envpool.make_gymnasium("CartPole-v1", num_envs=9, render_mode="rgb_array")
    pool.async_reset()
    drawn, flip = [], pygame.transform.flip
    monkeypatch.setattr(pygame.transform, "flip", lambda *a: drawn.append(a) or flip(*a))
    frames = pool.render([4, 7])
    assert len(drawn) == 2
    assert len(pool.recv()[0]) == 9
    assert_same(frames, np.stack(pool._envs.render())[[4, 7]])


def test_torchrls_wrapper_takes_a_pool():
    wrapper = pytest.importorskip("torchrl.envs").MultiThreadedEnvWrapper
    wrapper._check_kwargs(None, {"env": envpool.make_gym("CartPole-v1")})


@pytest.mark.parametrize(
    ("task", "keywords", "reason"),
    [
        ("CartPole-v1", {}, "other episodes"),
        ("Ant-v4", {}, "other episodes"),
        ("CoinrunEasy-v0", {}, "last frame"),
        ("CheetahRun-v1", {}, "not supported"),
        ("Pong-v5", {"render_mode": "human"}, "render_mode"),
    ],
)
def test_calls_that_would_not_give_envpools_data_are_named(task, keywords, reason):
    assert reason in envpool._serves(task, "gym", keywords)


def test_a_release_that_was_never_compared_is_left_alone(monkeypatch):
    monkeypatch.setattr(_release, "VERIFIED", ())
    assert real.__version__ in envpool._serves("Pong-v5", "gym", {})
