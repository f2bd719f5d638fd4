"""Programs reach into a native pool's envs as they do into gymnasium's."""

import copy
import gc
import os
import pathlib
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from mujoco_kit import ASSETS, assert_same, edited_xml, pair, play_both, reset_both, rollout

import paceline


def heavier(envs):
    envs.get_attr("model")[1].body_mass[2:] *= 1.7
    envs.get_attr("model")[0].geom_friction[:, 0] = 0.2


def other_options(envs):
    option = envs.get_attr("model")[1].opt
    option.timestep, option.gravity[2], option.iterations = 0.003, -3.0, 7


def push(envs):
    envs.get_attr("data")[0].xfrc_applied[1, 0] = 30


def other_model(envs):
    bases = [gymnasium.make("Hopper-v5").unwrapped for _ in range(2)]
    bases[0].model.dof_damping[:] = 3
    envs.set_attr("model", [base.model for base in bases])


def other_start(envs):
    envs.get_attr("init_qpos")[1][1] = 1.4


def through_the_env(envs):
    envs.get_attr("unwrapped")[0]._forward_reward_weight = 4.0


def range_in_place(envs):
    envs.set_attr("_healthy_z_range", [[0.7, 2.0], [0.7, 2.0]])
    envs.get_attr("_healthy_z_range")[0][0] = 1.22


CHANGES = [
    range_in_place,
    heavier,
    other_options,
    push,
    other_model,
    other_start,
    through_the_env,
    lambda envs: envs.set_attr("frame_skip", [2, 6]),
    lambda envs: envs.set_attr("_ctrl_cost_weight", [0.5, 0.25]),
    lambda envs: envs.set_attr("_healthy_z_range", [(1.22, 2)] * 2),
    lambda envs: envs.set_attr("_max_episode_steps", [5, 9]),
    lambda envs: envs.set_attr("np_random", [np.random.default_rng(seed) for seed in (7, 8)]),
    lambda envs: envs.call("set_wrapper_attr", "_reset_noise_scale", 0.05),
    lambda envs: envs.call("set_state", np.array([0, 1.3, 0, 0, 0, 0.1]), np.ones(6)),
    lambda envs: [generator.random() for generator in envs.get_attr("np_random")],
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_mid_episode_takes_effect(change, caplog):
    ours, theirs = pair("Hopper-v5", max_episode_steps=15)
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 3)
    change(ours)
    change(theirs)
    assert play_both(ours, theirs, 35) >= 4
    assert not caplog.records  # It would say that the pool has moved to Python.


def test_changes_before_the_first_reset_take_effect():
    ours, theirs = pair("Hopper-v5")
    for envs in (ours, theirs):
        heavier(envs)
        envs.set_attr("np_random", [np.random.default_rng(seed) for seed in (7, 8)])
    reset_both(ours, theirs)
    play_both(ours, theirs, 10)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_generator_that_the_caller_keeps_is_the_envs_own(mode):
    ours, theirs = pair("InvertedPendulum-v5", 2, mode, max_episode_steps=3)
    reset_both(ours, theirs, seed=0)
    mine, reference = ours.get_attr("np_random")[0], theirs.get_attr("np_random")[0]
    for _ in range(9):
        play_both(ours, theirs, 1)
        assert mine.random() == reference.random()


@pytest.mark.parametrize(
    ("env_id", "names"),
    [
        ("Reacher-v5", ["goal", "dt", "state_vector", "np_random_seed", "_elapsed_steps"]),
        ("Pusher-v5", ["cylinder_pos", "goal_pos", "has_reset", "_get_obs"]),
        ("Ant-v5", ["is_healthy", "contact_cost", "observation_structure", "fullpath", "spec"]),
    ],
)
def test_attributes_read_as_in_gymnasium(env_id, names):
    ours, theirs = pair(env_id)
    reset_both(ours, theirs, seed=4)
    play_both(ours, theirs, 12)
    for name in names:
        np.testing.assert_equal(ours.get_attr(name), theirs.get_attr(name))
    assert ours.apply(lambda env: str(env), [1, 1]) == [str(theirs.envs[1])] * 2


def test_a_change_stays_in_its_env_and_its_pool():
    first, second = (paceline.make_vec("Hopper-v5", 2) for _ in range(2))
    mass = second.get_attr("model")[0].body_mass.copy()
    first.apply(lambda env: env.unwrapped.model.body_mass.fill(9), [0])
    assert (first.get_attr("model")[0].body_mass == 9).all()
    for envs in (first, second, paceline.make_vec("Hopper-v5", 2)):
        assert (envs.get_attr("model")[1].body_mass == mass).all()


def other_sizes(envs):
    import mujoco

    for base in envs.get_attr("unwrapped"):
        ball = '<worldbody><geom size="0.1" pos="0.2 0 0" conaffinity="1"/>'
        scene = pathlib.Path(base.fullpath).read_text().replace("<worldbody>", ball)
        state, base.model = (base.data.qpos, base.data.qvel), mujoco.MjModel.from_xml_string(scene)
        base.data = mujoco.MjData(base.model)
        base.set_state(*state)


def other_generator(envs):
    envs.set_attr("np_random", [np.random.Generator(np.random.MT19937(seed)) for seed in (1, 2)])


#: Changes that the native envs of the pool cannot follow.
BEYOND_NATIVE = [
    other_sizes,
    other_generator,
    lambda envs: envs.set_attr("control_cost", np.sum),
    lambda envs: envs.set_attr("_healthy_reward", np.float32(0.3)),
    lambda envs: envs.set_attr("_reset_noise_scale", np.linspace(0, 0.01, 6)),
    lambda envs: envs.set_attr("model", envs.get_attr("model")[0]),
]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("change", BEYOND_NATIVE)
def test_a_change_that_native_code_cannot_follow_moves_the_envs_to_python(change, mode):
    ours, theirs = pair("Hopper-v5", 2, mode, max_episode_steps=4)
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 4)
    change(ours)
    change(theirs)
    assert play_both(ours, theirs, 6) >= 2
    assert play_both(copy.deepcopy(ours), theirs, 6) >= 2


@pytest.mark.parametrize("owner", ["task", "wrapper", "package"])
def test_so_does_a_later_patch(owner, mujoco, monkeypatch):
    ours, theirs = pair(["Walker2d-v5", "HalfCheetah-v5"], max_episode_steps=5)
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 3)
    patches = {
        "task": (type(theirs.envs[1].unwrapped), "control_cost", lambda self, action: 7.0),
        "wrapper": (gymnasium.wrappers.TimeLimit, "step", gymnasium.Wrapper.step),
        "package": (mujoco, "mj_step", lambda model, data, nstep: mujoco.mj_forward(model, data)),
    }
    monkeypatch.setattr(*patches[owner])
    play_both(ours, theirs, 8)


def test_a_pool_that_moves_to_python_keeps_its_results_statistics_and_start_states():
    options = {"autoreset_mode": "SameStep", "record_episode_statistics": True, "reset_pool": 3}
    moved, twin = (paceline.make_vec("Hopper-v5", 2, max_episode_steps=3, **options) for _ in "ab")
    actions = np.full((2, 3), 0.2, np.float32)
    for envs in (moved, twin):
        envs.reset(seed=0)
        envs.step(actions)
        envs.send(actions[:1], [1])
    saved = twin.snapshot()
    moved.apply(lambda env: setattr(env.unwrapped, "_get_obs", env.unwrapped._get_obs), [0])
    for _ in range(2):
        results = []
        for envs in (moved, twin):
            envs.send(actions[:1], [0])
            results.append([envs.recv(), *(envs.step(actions) for _ in range(7))])
        for mine, expected in zip(*results, strict=True):
            for info in (mine[4], expected[4]):
                for part in (info, info.get("final_info", {})):
                    part.get("episode", {}).pop("t", None)
            assert_same(mine, expected)
        moved.restore(saved)
        twin.restore(saved)


@pytest.mark.parametrize("fate", [os.remove, lambda path: shutil.copy(ASSETS / "ant.xml", path)])
def test_the_xml_file_is_read_only_once(tmp_path, fate):
    path = edited_xml(tmp_path, "swimmer.xml", ('gear="150.0"', 'gear="50"'))
    ours, theirs = pair("Swimmer-v5", xml_file=path)
    fate(path)
    for envs in (copy.deepcopy(copy.deepcopy(ours)), ours):
        reset_both(envs, theirs, seed=0)
        play_both(envs, theirs, 3)
        for name in ("fullpath", "spec", "_ezpickle_args"):
            assert envs.get_attr(name) == theirs.get_attr(name)


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_the_xml_file_may_be_any_path(tmp_path, mode):
    path = pathlib.Path(edited_xml(tmp_path, "swimmer.xml"))
    for given in (path, path.name, f"./{path.name}", pathlib.Path(path.name)):
        (found,) = paceline.make_vec("Swimmer-v5", 1, mode, xml_file=given).get_attr("fullpath")
        assert path.samefile(found)
    assert path.samefile(paceline.make("Swimmer-v5", xml_file=path).unwrapped.fullpath)
    with pytest.raises(OSError, match=r"missing\.xml"):
        paceline.make_vec("Swimmer-v5", 1, xml_file="missing.xml")


def test_an_unseeded_env_tells_the_seed_that_it_drew():
    ours, theirs = pair("Hopper-v5")
    assert_same(ours.reset(), theirs.reset(seed=list(ours.np_random_seed)))


def test_workers_never_step_memory_that_the_caller_holds(mujoco):
    ours, theirs = pair("Humanoid-v5", 4)
    reset_both(ours, theirs, seed=0)
    held = zip(ours.get_attr("model"), ours.get_attr("data"), strict=True)
    actions = np.full((4, 17), 0.1, np.float32)
    ours.send(actions)
    for model, data in held:
        mujoco.mj_resetData(model, data)
    assert ours.recv()[1].tolist() == pytest.approx(theirs.step(actions)[1].tolist(), abs=1e-9)


def test_a_pool_that_is_dropped_in_mid_step_frees_nothing_early():
    for _ in range(3):
        envs = paceline.make_vec("Humanoid-v5", 8, frame_skip=20)
        envs.reset(seed=0)
        assert envs.get_attr("frame_skip") == (20,) * 8
        envs.send(envs.action_space.sample())
        del envs
        gc.collect()


def test_objects_outlive_their_pool():
    with paceline.make_vec("Hopper-v5", 1) as envs:
        envs.reset(seed=0)
        rollout(envs, 2)
        (env,) = envs.apply(lambda env: env)
    assert env.step(np.zeros(3, np.float32))[0].shape == (11,)


RENDERING = """
import numpy as np, paceline, gymnasium
pools = [m.make_vec("Hopper-v5", 1, render_mode="rgb_array", width=48, height=32)
         for m in (paceline, gymnasium)]
def picture(envs):
    envs.reset(seed=0)
    for _ in range(9):
        envs.step(np.ones((1, 3), np.float32))
    return envs.render()[0]
ours = picture(pools[0])
saved = pools[0].snapshot()
pools[0].reset()
assert (pools[0].render()[0] != ours).any()
pools[0].restore(saved)
assert (pools[0].render()[0] == ours).all()
assert pools[0].backend == "native" and ours.shape == (32, 48, 3)
assert (ours == picture(pools[1])).all()
"""


def test_pictures_equal_gymnasiums():
    import ctypes.util

    if not ctypes.util.find_library("OSMesa"):
        pytest.skip("there is no OSMesa to draw with")
    environment = {**os.environ, "MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}
    subprocess.run([sys.executable, "-c", RENDERING], env=environment, check=True)
