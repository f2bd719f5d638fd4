"""Gymnasium's own objects, under `accelerate` and `vectorize`."""

import copy
import functools
import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from lockstep import play

import paceline

IDS = ["LunarLander-v3", "BipedalWalkerHardcore-v3"]


def twins(env_id, **keywords):
    ours, theirs = paceline.make(env_id, **keywords), gymnasium.make(env_id, **keywords)
    theirs.action_space.seed(0)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    return ours, theirs


def step(ours, theirs, steps, resets=True, form=lambda action: action):
    for _ in range(steps):
        action = form(theirs.action_space.sample())
        expected = theirs.step(action)
        assert_same(ours.step(action), expected)
        if resets and (expected[2] or expected[3]):
            assert_same(ours.reset(), theirs.reset())


def body(env):
    return getattr(env.unwrapped, "hull", None) or env.unwrapped.lander


def is_native(env):
    return env.unwrapped._attributes.companion.is_native


@pytest.mark.parametrize("env_id", IDS)
def test_one_env_is_native_from_its_first_reset_and_can_go_on_after_its_end(env_id):
    ours, theirs = twins(env_id, max_episode_steps=90)
    step(ours, theirs, 200)
    step(ours, theirs, 150, resets=False)
    step(ours, theirs, 3, form=lambda action: action.tolist())
    assert (ours.unwrapped.game_over, ours.unwrapped.prev_shaping) == (
        theirs.unwrapped.game_over,
        theirs.unwrapped.prev_shaping,
    )
    assert is_native(ours) and paceline.explain(ours).startswith("native")


@pytest.mark.parametrize("env_id", IDS)
def test_a_body_that_the_program_holds_is_the_real_one_until_the_next_reset(env_id):
    ours, theirs = twins(env_id, max_episode_steps=40)
    for _ in range(3):
        step(ours, theirs, 55)
        bodies = body(ours), body(theirs)
        step(ours, theirs, 2, resets=False)
        assert tuple(bodies[0].position) == tuple(bodies[1].position) and not is_native(ours)
        for own in bodies:
            own.ApplyForceToCenter((300.0, 0.0), True)
        step(ours, theirs, 5, resets=False)
        assert_same(ours.reset(), theirs.reset())
        assert is_native(ours)


def test_bodies_that_a_program_added_and_removed_change_later_episodes_as_in_gymnasium():
    ours, theirs = twins("BipedalWalker-v3", max_episode_steps=50)
    step(ours, theirs, 60)
    for env in (ours, theirs):
        world = env.unwrapped.world
        extra = [world.CreateStaticBody(fixtures=env.unwrapped.fd_edge) for _ in range(30)]
        for own in extra:
            world.DestroyBody(own)
    del world
    step(ours, theirs, 200)
    assert is_native(ours)


@pytest.mark.parametrize(
    "change",
    [
        lambda env: setattr(env.world, "gravity", (0, -4)),
        lambda env: setattr(env.fd_edge, "friction", 0.1),
        lambda env: setattr(vars(env)["world"], "warmStarting", False),
        lambda env: setattr(env, "hardcore", True),
    ],
)
def test_a_change_to_a_walker_lasts_as_in_gymnasium(change):
    ours, theirs = twins("BipedalWalker-v3", max_episode_steps=25)
    step(ours, theirs, 35)
    change(ours.unwrapped), change(theirs.unwrapped)
    step(ours, theirs, 60)


def test_a_patch_in_mid_episode_changes_only_what_comes_after(monkeypatch):
    from gymnasium.envs.box2d import lunar_lander

    ours, theirs = twins("LunarLander-v3")
    step(ours, theirs, 30)
    monkeypatch.setattr(lunar_lander, "MAIN_ENGINE_POWER", 30.0)
    step(ours, theirs, 30)


def cleanrl(env_id):
    env = wrappers.RecordEpisodeStatistics(gymnasium.make(env_id, max_episode_steps=60))
    env = wrappers.NormalizeObservation(wrappers.ClipAction(env))
    return wrappers.NormalizeReward(wrappers.TransformReward(env, lambda reward: 0.1 * reward))


@pytest.mark.parametrize("env_id", ["LunarLanderContinuous-v3", "BipedalWalkerHardcore-v3"])
def test_a_vectorized_pool_has_snapshots_and_copies_from_its_first_reset(env_id):
    factories = [functools.partial(cleanrl, env_id)] * 2
    ours, theirs = paceline.vectorize(factories), gymnasium.vector.SyncVectorEnv(factories)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for make_copy in (copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))):
        saved = ours.snapshot()
        for _ in range(70):
            ours.step(ours.action_space.sample())
        ours.restore(saved)
        play(ours, theirs, 45)
        ours = make_copy(ours)
    play(ours, theirs, 45)
    assert ours.backend == "native" and not ours._backend.placement.in_python
    assert tuple(body(ours.envs[1]).position) == tuple(body(theirs.envs[1]).position)
    with pytest.raises(TypeError, match=r"env 1.*until the next reset"):
        ours.snapshot()
    play(ours, theirs, 65)
    ours.snapshot()


def test_an_env_that_began_from_a_start_state_has_true_bodies():
    with paceline.vectorize([lambda: gymnasium.make("LunarLander-v3")] * 2) as envs:
        envs.reset(seed=0)
        for _ in range(10):
            envs.step(np.array([2, 1]))
        envs.set_reset_states(envs.snapshot([0]))
        envs.reset(seed=5)
        for _ in range(10):
            observations = envs.step(np.array([2, 2]))[0]
        assert observations[0, 4] != observations[1, 4]
        assert [body(env).angle for env in envs.envs] == observations[:, 4].tolist()
