"""The `xla()` of `paceline.compat.envpool`."""

import numpy as np
import pytest
from comparison import assert_same
from envpool_kit import both, real

from paceline.compat import envpool

jax = pytest.importorskip("jax")


@pytest.mark.parametrize(
    ("task", "env_type"),
    [
        ("Breakout-v5", "gymnasium"),
        ("Acrobot-v1", "dm"),
        ("Hopper-v5", "gym"),
        ("Blackjack-v1", "gym"),
    ],
)
def test_a_scan_gives_the_python_loops_data(task, env_type):
    traced, looped = (envpool.make(task, env_type, num_envs=3, max_episode_steps=6) for _ in "ab")
    handle, recv, send, step = traced.xla()
    looped.spec.action_space.seed(0)
    actions = np.array([[looped.spec.action_space.sample() for _ in range(3)] for _ in range(8)])
    actions = actions.astype(np.float32 if actions.dtype.kind == "f" else np.int32)
    order = np.array([2, 0, 1], np.int32)

    def three_ways(handle, action):
        handle, first = step(handle, action)
        handle, second = step(handle, action, order)
        handle, third = recv(send(handle, action, order))
        return handle, [first, second, third]

    traced.reset()
    looped.reset()
    ours = jax.tree.map(np.asarray, jax.lax.scan(three_ways, handle, actions)[1])
    steps = [[looped.step(a), looped.step(a, order), looped.step(a, order)] for a in actions]
    assert_same(ours, jax.tree.map(lambda *rows: np.asarray(jax.numpy.stack(rows)), *steps), 1e-6)


def test_an_asynchronous_pool_runs_under_jit():
    pool = envpool.make_gymnasium("Breakout-v5", num_envs=3, batch_size=2)
    handle, recv, _, step = pool.xla()
    pool.async_reset()
    handle, (*_, info) = recv(handle)
    rows = {}
    for _ in range(12):
        handle, (obs, *_, info) = jax.jit(step)(handle, np.ones(2, np.int32), info["env_id"])
        keys = zip(info["env_id"].tolist(), info["elapsed_step"].tolist(), strict=True)
        rows.update(zip(keys, np.asarray(obs), strict=True))
    reference = real.make_gymnasium("Breakout-v5", num_envs=3)
    expected = [reference.step(np.ones(3, int))[0] for _ in range(14)]
    assert len(rows) == 24
    for (env, elapsed), observation in rows.items():
        assert_same(observation, expected[elapsed][env])


def test_a_compiled_step_before_any_reset_is_the_reset():
    ours, theirs = both("Breakout-v5", num_envs=2)
    handle, _, _, step = ours.xla()
    step, actions = jax.jit(step), np.array([1, 2], np.int32)
    assert_same(ours.reset([1]), theirs.reset(np.array([1])))
    for _ in range(3):
        handle, result = step(handle, actions)
        assert_same(jax.tree.map(np.asarray, result), theirs.step(actions))
    assert_same(ours.reset(), theirs.reset())
