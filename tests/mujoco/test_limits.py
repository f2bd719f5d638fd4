"""What MuJoCo refuses or warns of, and the pools that run as Python envs."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from mujoco_kit import edited_xml, pair, play_both, reset_both, rollout

import paceline


@pytest.fixture
def callbacks(mujoco):
    yield mujoco
    mujoco.set_mjcb_control(None)
    mujoco.set_mju_user_warning(None)


def assert_runs_as_python(reason, env_id="Hopper-v5", **kwargs):
    with paceline.make_vec(env_id, 1, **kwargs) as envs:
        assert envs.backend == "sync"
        theirs = gymnasium.make_vec(env_id, 1, "sync", **kwargs)
        reset_both(envs, theirs, seed=0)
        play_both(envs, theirs, 3)
    with pytest.raises(ValueError, match=reason):
        paceline.make_vec(env_id, 1, "native", **kwargs)


@pytest.mark.parametrize("env_id", ["Hopper-v5", "Hopper", gymnasium.spec("Hopper-v5")])
def test_the_default_is_native(env_id):
    assert paceline.make_vec(env_id, 2).backend == "native"


def test_make_gives_gymnasiums_env(mujoco):
    assert isinstance(paceline.make("Hopper-v5").unwrapped.model, mujoco.MjModel)


@pytest.mark.parametrize("option", [{"num_workers": 1}, {"shared_memory": False}])
def test_an_option_of_python_pools_selects_one(option):
    for arguments in ({"vector_kwargs": option}, option):
        with paceline.make_vec("Hopper-v5", 1, **arguments) as envs:
            assert envs.backend == "async"


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(TypeError, match="ctrl_cost_weight"):
        paceline.make_vec("Hopper-v5", 1, ctrl_cost_wieght=1)


@pytest.mark.parametrize("frame_skip", [1e12, 10**12, 0, 2.5])
@pytest.mark.parametrize("mode", [None, "sync"])
def test_a_frame_skip_that_no_step_could_use_is_refused(frame_skip, mode):
    with pytest.raises((TypeError, ValueError), match="frame_skip"):
        paceline.make_vec("Hopper-v5", 1, mode, frame_skip=frame_skip)


def test_a_task_with_other_code_runs_as_a_python_env(monkeypatch):
    cls = type(gymnasium.make("Hopper-v5").unwrapped)
    monkeypatch.setattr(cls, "control_cost", lambda self, action: 7.0)
    assert_runs_as_python("HopperEnv is edited, patched")


def test_so_does_an_unknown_mujoco(mujoco, monkeypatch):
    monkeypatch.setattr(mujoco, "__version__", "9.0.0")
    assert_runs_as_python("MuJoCo 2.3 to 4")


def test_so_does_a_keyword_that_only_gymnasium_can_use():
    assert_runs_as_python("reset_noise_scale", reset_noise_scale=np.linspace(0, 0.01, 6))


def test_so_does_a_pool_made_under_a_callback(callbacks):
    gymnasium.make("Hopper-v5")
    callbacks.set_mjcb_control(lambda model, data: data.qfrc_applied.fill(1.0))
    with pytest.raises(ValueError, match="mjcb_control"):
        paceline.make_vec("Hopper-v5", 1, "native")


def test_a_later_callback_takes_effect(callbacks):
    ours, theirs = pair("Hopper-v5")
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 3)
    callbacks.set_mjcb_control(lambda model, data: data.qfrc_applied.fill(3.0))
    assert play_both(ours, theirs, 30)


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_of_mujocos_names_the_env(threads):
    ours, theirs = pair("Hopper-v5", 3)
    ours = paceline.make_vec("Hopper-v5", 3, num_threads=threads)
    ours.reset(seed=0)
    option, actions = ours.get_attr("model")[2].opt, ours.action_space.sample()
    integrator, option.integrator = option.integrator, 99
    for step in (ours.step, lambda actions: ours.step(actions, [0, 1, 2])):
        with pytest.raises(RuntimeError, match=r"env 2: MuJoCo failed: .*integrator") as caught:
            step(actions)
        assert caught.value.env_index == 2
        ours.reset(seed=0)
    option.integrator = integrator
    reset_both(ours, theirs, seed=1)
    play_both(ours, theirs, 3)


def test_a_pool_can_be_looked_at_after_an_error_and_then_reset(tmp_path):
    path = edited_xml(tmp_path, "ant.xml", ("<default>", '<size memory="8800"/><default>'))
    ours, theirs = pair("Ant-v5", xml_file=path)
    ours.reset(seed=0)
    with pytest.raises(RuntimeError, match="stack"):
        rollout(ours, 1000)
    assert max(data.time for data in ours.get_attr("data")) > 0
    reset_both(ours, theirs, seed=1)


def test_an_unstable_env_warns_and_restarts_as_in_gymnasium(callbacks, tmp_path):
    path = edited_xml(tmp_path, "half_cheetah.xml", ('gear="120"', 'gear="1e14"'))
    ours, theirs = pair("HalfCheetah-v5", xml_file=path)
    reset_both(ours, theirs, seed=0)
    actions, heard = np.ones((2, 6), np.float32), {ours: [], theirs: []}
    for envs, warnings in heard.items():
        callbacks.set_mju_user_warning(warnings.append)
        envs.step(actions)
    assert heard[ours] == heard[theirs]
    assert "unstable" in heard[ours][0]
    play_both(ours, theirs, 3)


def test_mujocos_profiler_still_times_other_users(mujoco):
    if mujoco.__version__.startswith("3."):
        pytest.skip("early releases install no clock")
    ours, theirs = pair("Hopper-v5")
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 2)
    step = int(mujoco.mjtTimer.mjTIMER_STEP)
    assert ours.get_attr("data")[0].timer[step].duration == 0
    assert theirs.get_attr("data")[0].timer[step].duration > 0


MEMORY = """
import sys, gymnasium, paceline, psutil
def fill(count):
    envs = sys.modules[sys.argv[1]].make_vec("Ant-v5", count)
    envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    return envs, psutil.Process().memory_info().rss
(_, before), (_, after) = fill(4), fill(32)
print(after - before)
"""


def test_an_env_takes_less_memory_than_gymnasiums():
    pytest.importorskip("psutil")
    ours, theirs = (
        int(subprocess.check_output([sys.executable, "-c", MEMORY, module]))
        for module in ("paceline", "gymnasium")
    )
    assert ours < theirs
