"""`xla()`: a compiled rollout gives the data of a Python loop over a twin pool."""

import gc
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import paceline

jax = pytest.importorskip("jax")
xla = pytest.importorskip("paceline._backends.native.xla")

#: JAX raises a custom call's error as one or the other, by where it notices.
FAILURES = (jax.errors.JaxRuntimeError, ValueError)
STATISTICS = {"autoreset_mode": "SameStep", "record_episode_statistics": True}


@pytest.fixture(params=["custom call", "callback"])
def route(request, monkeypatch):
    """For the callback, the CPU takes a GPU's place: a platform that has no custom call."""
    if request.param == "callback":
        monkeypatch.setattr(xla, "NATIVE_PLATFORMS", ("tpu",))


def assert_array(ours, theirs):
    np.testing.assert_array_equal(ours, theirs.astype(ours.dtype))
    assert ours.shape == theirs.shape


def assert_info(ours, theirs):
    """Ours has every key on every step, with zeros and a false mask where theirs has none."""
    assert theirs.keys() - {"seeds", "_seeds"} <= {*ours, *(f"_{key}" for key in ours)}
    for key, value in ours.items():
        if isinstance(value, dict):
            assert_info(value, theirs.get(key, {}))
        elif key == "env_id":
            assert_array(value, theirs.get(key, np.arange(len(value))))
        elif key not in theirs:
            assert not value.any(), key
        elif theirs[key].dtype == object:
            rows = [np.zeros_like(value[0]) if row is None else row for row in theirs[key]]
            assert_array(value, np.stack(rows))
        elif key != "t":
            assert_array(value, theirs[key])


def assert_result(ours, theirs):
    *arrays, info = jax.tree.map(np.asarray, ours)
    for pair in zip(arrays, theirs[:-1], strict=True):
        assert_array(*pair)
    assert_info(info, theirs[-1])


def rollout(step, handle, actions):
    return jax.jit(lambda handle, actions: jax.lax.scan(step, handle, actions))(handle, actions)


@pytest.mark.parametrize(
    ("env_id", "keywords", "x64"),
    [
        ("CartPole-v1", {}, False),
        ("Pendulum-v1", STATISTICS, True),
        ("ALE/Breakout-v5", STATISTICS, False),
        ("ALE/Breakout-v5", {"continuous": True}, True),
        ("Hopper-v5", STATISTICS, False),
        ("Hopper-v5", {}, True),
    ],
)
def test_a_scan_gives_the_python_loops_data(make, route, env_id, keywords, x64):
    if env_id.startswith("Hopper"):
        pytest.importorskip("mujoco")
    envs, twin = make(env_id, seed=None, **keywords), make(env_id, seed=None, **keywords)
    twin.action_space.seed(0)
    actions = np.stack([twin.action_space.sample() for _ in range(18)])
    # Older releases of JAX have this under `experimental`.
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(x64):
        handle, reset, step = envs.xla()
        handle, first = reset(handle, seed=3)
        assert_result(first, twin.reset(seed=3))
        results = jax.tree.map(np.asarray, rollout(step, handle, actions)[1])
        assert results[0].dtype == jax.dtypes.canonicalize_dtype(twin.observation_space.dtype)
    assert results[3].any()
    for index, action in enumerate(actions):
        assert_result(jax.tree.map(lambda part: part[index], results), twin.step(action))  # noqa: B023


@pytest.mark.parametrize("env_id", ["Blackjack-v1", "FrozenLake-v1"])
def test_observations_may_be_integers_or_tuples_of_them(make, route, env_id):
    envs, twin = (make(env_id, autoreset_mode="SameStep") for _ in range(2))
    (handle, _, step), actions = envs.xla(), np.array([0, 1, 1])
    for _ in range(8):
        obs, reward, *_, info = jax.tree.map(np.asarray, step(handle, actions)[1])
        expected, their_reward, *_, theirs = twin.step(actions)
        assert type(obs) is type(expected)
        np.testing.assert_array_equal(obs, expected)
        assert_array(reward, their_reward)
        for env in np.flatnonzero(theirs.get("_final_obs", [])):
            final = jax.tree.map(lambda part: part[env].item(), info["final_obs"])  # noqa: B023
            assert final == theirs["final_obs"][env]


def test_atari_results_have_ale_pys_keys_and_dtypes(make):
    handle, _, step = make("ALE/Pong-v5").xla()
    handle, (obs, *rest, info) = jax.eval_shape(step, handle, np.zeros(3, np.int32))
    assert (handle.shape, obs.shape, obs.dtype) == ((8,), (3, 4, 84, 84), np.uint8)
    assert [part.dtype for part in rest] == [np.int32, bool, bool]
    keys = ["env_id", "lives", "frame_number", "episode_frame_number"]
    assert {key: value.dtype for key, value in info.items()} == dict.fromkeys(keys, np.int32)


def test_a_program_holds_only_its_platforms_route(make, route):
    handle, _, step = make("CartPole-v1").xla()
    text = jax.jit(step).lower(handle, np.zeros(3, np.int32)).compile().as_text()
    native = "cpu" in xla.NATIVE_PLATFORMS
    assert ("paceline_step" in text, "cpu_callback" in text) == (native, not native)


def test_a_reset_takes_traced_masks_and_seeds(make):
    envs, twin = (make("CartPole-v1", autoreset_mode="Disabled") for _ in range(2))
    handle, reset, _ = envs.xla()
    reset, mask = jax.jit(reset), np.array([True, False, True])
    handle, result = reset(handle, np.array([5, -1]), mask)
    assert_result(result, twin.reset(seed=[5, None, None], options={"reset_mask": mask}))
    handle, (unmoved, _) = reset(handle, np.array([5, 6, 7]), np.zeros(3, bool))
    assert_array(np.asarray(unmoved), np.asarray(result[0]))


def test_a_small_batch_gives_each_env_its_own_stream(make, route):
    envs, twin = make("CartPole-v1", 6, seed=None, batch_size=2), make("CartPole-v1", 6, seed=None)
    streams = [twin.reset(seed=1)[0], *(twin.step(np.arange(6) % 2)[0] for _ in range(40))]
    calls = envs._xla_calls(np.float32, masks=False)

    def two_batches(carry, _):
        handle, ids = carry
        handle, (first, *_, info) = calls.step(handle, ids % 2)
        ids = info["env_id"]
        handle, (second, *_, info) = calls.recv(calls.send(handle, ids % 2, ids))
        return (handle, info["env_id"]), ([first, second], [ids, info["env_id"]])

    handle, (first, info) = calls.reset(calls.handle, seed=1)
    _, (obs, ids) = rollout(two_batches, (handle, info["env_id"]), np.arange(15))
    obs = np.concatenate([first, np.stack(obs, 1).reshape(-1, 4)])
    ids = np.concatenate([info["env_id"], np.stack(ids, 1).ravel()])
    for env in range(6):
        own = obs[ids == env]
        np.testing.assert_array_equal(own, np.array(streams)[: len(own), env])
    envs.send([0, 0])  # It goes to the envs that JAX received last.
    with pytest.raises(gymnasium.error.AlreadyPendingCallError):
        envs.send([0], ids[-1:])


def test_a_call_from_python_waits_for_the_program(make):
    envs, twin = make("ALE/Pong-v5"), make("ALE/Pong-v5")
    handle, _, step = envs.xla()
    actions = np.full((30, 3), 2)
    rollout(step, handle, actions)
    ram = envs.get_attr("ram")
    for action in actions:
        twin.step(action)
    np.testing.assert_array_equal(ram, twin.get_attr("ram"))


def test_bad_calls_raise_and_move_no_env(make, route):
    envs, twin = make("CartPole-v1"), make("CartPole-v1")
    (handle, _, step), good = envs.xla(), np.array([0, 1, 0])
    for arguments, kind, text in [
        ((handle, np.array([0, 2, 0])), FAILURES, "env 1: action 2 is outside"),
        ((twin.xla()[0], good), FAILURES, "handle"),
        ((handle, good.astype(np.float32)), TypeError, "integers"),
        ((handle, good + 2**32), ValueError, "do not fit"),
        ((handle, good[:2]), ValueError, "shape"),
        ((good, handle), (TypeError, ValueError), "shape|handle"),
    ]:
        with pytest.raises(kind, match=text):
            jax.block_until_ready(step(*arguments))
    assert_result(step(handle, good.astype(np.int8))[1], twin.step(good))
    envs.close()
    with pytest.raises(FAILURES, match="closed"):
        jax.block_until_ready(step(handle, good))
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.xla()


def test_a_compiled_program_can_outlive_its_pool(route):
    envs, actions = paceline.make_vec("CartPole-v1", 3), np.zeros(3, np.int32)
    handle, _, step = envs.xla()
    program, alive = jax.jit(step).lower(handle, actions).compile(), weakref.ref(envs)
    del envs, step, _
    gc.collect()
    assert alive() is None
    with pytest.raises(FAILURES, match="closed"):
        jax.block_until_ready(program(handle, actions))


def test_a_reset_outside_jit_compiles_once(make):
    envs, twin = (make("CartPole-v1", autoreset_mode="Disabled") for _ in range(2))
    for seed in (0, None, 7, 2**70, [1, None, 2], np.int64(5)):
        handle, reset, _ = envs.xla()
        mask = np.array([True, seed is None, True])
        handle, result = reset(handle, seed=seed, reset_mask=mask)
        assert_result(result, twin.reset(seed=seed, options={"reset_mask": mask}))
    assert reset == envs.xla()[1]
    assert reset.__self__._compiled._cache_size() <= 2


def test_a_pickled_pool_goes_on_with_the_batch_that_jax_received(make, route):
    envs = make("CartPole-v1", 6, seed=None, batch_size=2)
    handle, reset, step = envs.xla()
    handle, _ = reset(handle, seed=0)
    handle, (*_, info) = step(handle, np.zeros(2, np.int32))
    with pickle.loads(pickle.dumps(envs)) as copy:
        waiting = sorted({*range(6)} - {*info["env_id"].tolist()})
        handle, _, step = copy.xla()
        handle, (*_, first) = step(handle, np.zeros(2, np.int32))
        later = [env for _ in range(2) for env in copy.recv()[4]["env_id"].tolist()]
    assert sorted(first["env_id"].tolist() + later[:2]) == waiting
    assert sorted(later[2:]) == sorted(info["env_id"].tolist())


def test_vmap_is_refused_and_moves_no_env(make, route):
    envs, twin = make("CartPole-v1"), make("CartPole-v1")
    (handle, reset, step), actions = envs.xla(), np.zeros((2, 3), np.int32)
    for call, batch in ((step, actions), (jax.jit(step), actions), (reset, np.arange(2))):
        with pytest.raises(ValueError, match="vmap"):
            jax.vmap(call, (None, 0))(handle, batch)
    assert_result(step(handle, actions[0])[1], twin.step(actions[0]))


ON_TWO_DEVICES = """
import jax, numpy as np, paceline, pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

envs, twin = (paceline.make_vec("CartPole-v1", 4) for _ in range(2))
handle, reset, step = envs.xla()
handle, _ = reset(handle, seed=0)
twin.reset(seed=0)
mesh, actions = Mesh(np.array(jax.devices()), ("d",)), np.array([0, 1, 1, 0], np.int32)
observe = jax.jit(lambda actions: step(handle, actions)[1][0])
for layout in (PartitionSpec(), PartitionSpec("d")):
    spread = jax.device_put(actions, NamedSharding(mesh, layout))
    np.testing.assert_array_equal(observe(spread), twin.step(actions)[0])
np.testing.assert_array_equal(observe(actions), twin.step(actions)[0])
whole = PartitionSpec()
if not hasattr(jax, "shard_map"):  # Before 0.6.1.
    from jax.experimental.shard_map import shard_map
    jax.shard_map = shard_map
with pytest.raises(ValueError, match="shard_map"):
    jax.shard_map(observe, mesh=mesh, in_specs=whole, out_specs=whole)(actions)
with pytest.raises(ValueError, match="pmap"):
    jax.pmap(observe)(np.stack([actions] * 2))
with pytest.raises(ValueError, match="pmap"):
    jax.pmap(lambda seed: reset(handle, seed)[1][0])(np.arange(2))
np.testing.assert_array_equal(envs.step(actions)[0], twin.step(actions)[0])
"""


def test_a_program_on_several_devices_moves_the_pool_once():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", ON_TWO_DEVICES], env=os.environ | flags, check=True)


def test_a_compiled_step_follows_what_python_does_later(make, route):
    mujoco = pytest.importorskip("mujoco")
    envs, twin = make("Hopper-v5"), make("Hopper-v5")
    (handle, _, step), actions = envs.xla(), np.zeros((3, 3), np.float32)
    step = jax.jit(step)
    assert_result(step(handle, actions)[1], twin.step(actions))
    for pool in (envs, twin):
        pool.get_attr("unwrapped")[1]._healthy_reward = 50.0
    result = step(handle, actions)[1]
    assert result[1][1] > 40
    assert_result(result, twin.step(actions))
    mujoco.set_mjcb_control(lambda model, data: None)
    try:
        with pytest.raises(FAILURES, match="mjcb_control"):
            jax.block_until_ready(step(handle, actions))
    finally:
        mujoco.set_mjcb_control(None)
    assert_result(step(handle, actions)[1], twin.step(actions))


def test_mujocos_warnings_arrive_by_the_next_step_or_on_close(make, tmp_path):
    mujoco = pytest.importorskip("mujoco")
    hopper = Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml"
    unstable = tmp_path / "unstable.xml"
    unstable.write_text(hopper.read_text().replace('gear="200.0"', 'gear="2e12"'))
    envs, seen = make("Hopper-v5", xml_file=str(unstable)), []
    handle, _, step = envs.xla()
    mujoco.set_mju_user_warning(seen.append)
    try:
        step(handle, np.ones((3, 3), np.float32))
        envs.close()
    finally:
        mujoco.set_mju_user_warning(None)
    assert len(seen) == 3
