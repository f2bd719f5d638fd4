"""A native pool of toy text or Box2D answers as a pool of gymnasium's own objects does."""

import pickle

import numpy as np
import pytest
from comparison import assert_same
from lockstep import MODES, pair, play

import paceline


@pytest.fixture(autouse=True)
def _optional_packages(monkeypatch):
    pytest.importorskip("Box2D")
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.mark.parametrize(
    ("env_id", "mode"),
    [
        ("Taxi-v4", "rgb_array"),
        ("Taxi-v4", "ansi"),
        ("FrozenLake-v1", "ansi"),
        ("CliffWalking-v1", "rgb_array"),
        ("Blackjack-v1", "rgb_array"),
        ("LunarLander-v3", "rgb_array"),
        ("BipedalWalkerHardcore-v3", "rgb_array"),
    ],
)
def test_pictures_are_gymnasiums(env_id, mode):
    with pair(env_id, 2, render_mode=mode, max_episode_steps=9) as (ours, theirs):
        for steps in (0, 1, 1, 3, 1, 6, 1):
            play(ours, theirs, steps)
            assert_same(ours.render(), theirs.render())


@pytest.mark.parametrize(
    ("env_id", "names"),
    [
        ("FrozenLake-v1", ["nrow", "s", "lastaction", "_elapsed_steps"]),
        ("Blackjack-v1", ["sab", "np_random_seed"]),
        ("LunarLander-v3", ["gravity", "game_over", "prev_shaping"]),
    ],
)
def test_attributes_are_read_without_leaving_the_native_pool(env_id, names):
    with pair(env_id, 2, seed=4) as (ours, theirs):
        for _ in range(3):
            play(ours, theirs, 7)
            for name in names:
                np.testing.assert_equal(ours.get_attr(name), theirs.get_attr(name), name)
        assert ours.get_attr("spec")[0].id == env_id and ours._backend.steps_without_python()
        with pytest.raises(AttributeError, match="nothing"):
            ours.get_attr("nothing")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("env_id", "name", "values"),
    [("CliffWalkingSlippery-v1", "s", [5, 35]), ("LunarLander-v3", "gravity", [-2.0, -11.0])],
)
def test_a_change_is_followed_and_earlier_snapshots_still_open(env_id, name, values, mode):
    with pair(env_id, 2, mode, max_episode_steps=12) as (ours, theirs):
        play(ours, theirs, 12)
        saved, actions = ours.snapshot(), theirs.action_space.sample()
        expected = pickle.loads(pickle.dumps(ours)).step(actions)
        for envs in (ours, theirs):
            envs.set_attr(name, values)
        play(ours, theirs, 15)
        assert ours.np_random_seed == theirs.np_random_seed
        play(pickle.loads(pickle.dumps(ours)), theirs, 15)
        if name == "s":
            ours.restore(saved)
            assert_same(ours.step(actions), expected)


@pytest.mark.parametrize(
    ("env_id", "name", "change"),
    [
        ("FrozenLake-v1", "P", lambda table: table.update(dict.fromkeys(table, table[14]))),
        ("Blackjack-v1", "player", lambda hand: hand.append(10)),
        ("Taxi-v4", "np_random", lambda generator: generator.random()),
        ("LunarLander-v3", "unwrapped", lambda env: setattr(env, "gravity", -2.0)),
    ],
)
def test_a_change_through_what_get_attr_returns_reaches_the_env(env_id, name, change):
    with pair(env_id, 2, seed=4, max_episode_steps=9) as (ours, theirs):
        play(ours, theirs, 3)
        for envs in (ours, theirs):
            change(envs.get_attr(name)[1])
        play(ours, theirs, 25)


def test_a_copy_keeps_a_change_from_before_the_first_reset():
    with paceline.make_vec("LunarLander-v3", 2) as envs:
        envs.set_attr("gravity", [-2.0, -3.0])
        assert pickle.loads(pickle.dumps(envs)).get_attr("gravity") == (-2.0, -3.0)


def test_methods_and_functions_reach_the_envs():
    with pair("Taxi-v4", 2) as (ours, theirs):
        play(ours, theirs, 5)
        assert ours.call("decode", 77) == theirs.call("decode", 77)
        for env in theirs.envs:
            env.unwrapped.P[env.unwrapped.s] = env.unwrapped.P[0]
        ours.apply(lambda env: env.unwrapped.P.update({env.unwrapped.s: env.unwrapped.P[0]}))
        play(ours, theirs, 5)


def test_a_refused_snapshot_of_a_python_env_leaves_the_pool_as_it_was():
    with paceline.make_vec("CartPole-v1", 2, "sync") as other:
        other.reset(seed=0)
        foreign = other.snapshot()
    with pair("FrozenLake-v1", 2) as (ours, theirs):
        with pytest.raises(ValueError, match="CartPole"):
            ours.restore(foreign)
        play(ours, theirs, 5)
        assert ours._backend.steps_without_python()


@pytest.mark.parametrize("env_id", ["Taxi-v4", "Blackjack-v1"])
def test_compiled_steps_give_the_same_and_see_a_later_change(env_id):
    jax = pytest.importorskip("jax")
    with pair(env_id, 3, MODES[1], max_episode_steps=4) as (ours, theirs):
        handle, reset, step = ours.xla()
        handle, (observations, _) = reset(handle, seed=1)
        np.testing.assert_equal(jax.tree.map(np.asarray, observations), theirs.reset(seed=1)[0])
        for turn in range(12):
            for envs in (ours, theirs) if turn == 6 else ():
                envs.set_attr(
                    "s" if env_id == "Taxi-v4" else "player",
                    [7] * 3 if env_id == "Taxi-v4" else [[2], [3], [4]],
                )
            actions = theirs.action_space.sample()
            handle, result = jax.jit(step)(handle, actions)
            result, expected = jax.tree.map(np.asarray, result), theirs.step(actions)
            np.testing.assert_equal(result[:4], expected[:4])
            np.testing.assert_equal(result[4].get("action_mask"), expected[4].get("action_mask"))
            for env in np.flatnonzero(expected[2] | expected[3]):
                final = np.array(result[4]["final_obs"]).T[env]
                np.testing.assert_equal(final, np.array(expected[4]["final_obs"][env]))
