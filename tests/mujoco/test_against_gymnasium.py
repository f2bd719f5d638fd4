import numpy as np
import pytest
from mujoco_kit import assert_same, edited_xml, pair, play_both, reset_both

import paceline

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

IDS = paceline.list_envs("mujoco")
MODES = ["NextStep", "SameStep", "Disabled"]

RUNNER = {
    "forward_reward_weight": 0.7,
    "ctrl_cost_weight": 0.03,
    "reset_noise_scale": 0.07,
    "exclude_current_positions_from_observation": False,
}
WALKER = {**RUNNER, "healthy_reward": 2, "healthy_z_range": (1.1, 1.3)}
UNOBSERVED = {
    f"include_{part}_in_observation": False for part in ("cinert", "qfrc_actuator", "cfrc_ext")
}
ANT = {
    "ctrl_cost_weight": np.float64(0.3),
    "contact_cost_weight": 0.01,
    "contact_force_range": (-0.5, 2),
    "healthy_z_range": [0.5, 0.8],
    "reset_noise_scale": 0.2,
}
#: Between them and the defaults, every keyword has two values.
KEYWORDS = [
    ("Ant-v5", {**ANT, "main_body": "aux_1", "frame_skip": 3, "forward_reward_weight": 2}),
    ("Ant-v5", {**RUNNER, "include_cfrc_ext_in_observation": False, "main_body": 4}),
    ("Ant-v5", {**ANT, "terminate_when_unhealthy": False, "healthy_reward": 0.3}),
    ("Ant-v4", {**ANT, "use_contact_forces": True, "healthy_reward": 3}),
    ("Ant-v4", {**ANT, "terminate_when_unhealthy": False}),
    ("HalfCheetah-v5", {**RUNNER, "frame_skip": 2}),
    ("HalfCheetah-v4", RUNNER),
    ("Hopper-v5", {**WALKER, "healthy_angle_range": (-1, 1), "healthy_state_range": (-4, 4)}),
    ("Hopper-v4", {**WALKER, "terminate_when_unhealthy": False}),
    ("Humanoid-v5", {**WALKER, "healthy_z_range": (1.2, 1.5), "contact_cost_range": (0.01, 0.1)}),
    ("Humanoid-v5", {**UNOBSERVED, "contact_cost_weight": 1e-4, "terminate_when_unhealthy": 0}),
    ("Humanoid-v4", {**WALKER, "terminate_when_unhealthy": False}),
    ("HumanoidStandup-v5", {"include_cvel_in_observation": False, "uph_cost_weight": 2}),
    ("HumanoidStandup-v5", {"impact_cost_weight": 1e-5, "impact_cost_range": (0.5, 3)}),
    ("InvertedDoublePendulum-v5", {"healthy_reward": 3, "reset_noise_scale": 0.3}),
    ("InvertedPendulum-v5", {"frame_skip": 1, "reset_noise_scale": 0}),
    ("Pusher-v5", {"reward_near_weight": 2, "reward_dist_weight": 3, "reward_control_weight": 0.7}),
    ("Reacher-v5", {"reward_dist_weight": 0.3, "reward_control_weight": 2, "frame_skip": 7}),
    ("Swimmer-v5", RUNNER),
    ("Swimmer-v4", RUNNER),
    ("Walker2d-v5", {**WALKER, "healthy_angle_range": (-0.3, 0.3)}),
    ("Walker2d-v4", WALKER),
]
CASES = [(env_id, {}) for env_id in IDS] + KEYWORDS


def test_every_task_that_gymnasium_can_make_is_listed():
    assert sum(env_id.endswith("-v5") for env_id in IDS) == 11
    assert sum(env_id.endswith("-v4") for env_id in IDS) == 10


@pytest.mark.parametrize("case", range(len(CASES)), ids=[env_id for env_id, _ in CASES])
def test_episodes_equal_gymnasiums(case):
    env_id, keywords = CASES[case]
    ours, theirs = pair(env_id, 2, MODES[case % 3], max_episode_steps=31, **keywords)
    for name in ("single_observation_space", "observation_space", "action_space"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
    reset_both(ours, theirs, seed=case)
    assert play_both(ours, theirs, 40) >= 2
    play_both(ours, theirs, 5, np.float64)
    reset_both(ours, theirs)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("env_id", "keywords"), CASES)
def test_long_runs_equal_gymnasiums(env_id, keywords, mode):
    ours, theirs = pair(env_id, 2, mode, **keywords)
    reset_both(ours, theirs, seed=[2**70 + len(mode), 5])
    assert play_both(ours, theirs, 2010) >= 4


def test_thousands_of_resets_draw_as_numpy_does():
    """They reach the tail of the normal distribution, which is drawn in another way."""
    ours, theirs = pair("Ant-v5", 1)
    reset_both(ours, theirs, seed=0)
    for _ in range(1500):
        assert ours.reset()[0].tobytes() == theirs.reset()[0].tobytes()


def test_a_model_of_ones_own(tmp_path):
    tail = '<body pos="-.2 0 0"><joint range="-9 9" name="tail"/><geom size=".05"/></body>'
    motor = '<general joint="tail" dyntype="filter" dynprm=".1" ctrlrange="-2 2"/>'
    path = edited_xml(
        tmp_path,
        "hopper.xml",
        ('<body name="thigh"', f'{tail}<body name="thigh"'),
        ("</actuator>", f"{motor}</actuator>"),
    )
    ours, theirs = pair("Hopper-v5", xml_file=path)
    assert ours.single_action_space.shape == (4,)
    reset_both(ours, theirs, seed=1)
    assert play_both(ours, theirs, 60)


@pytest.mark.parametrize("mode", MODES)
def test_a_pool_of_different_tasks_and_keywords(mode):
    ids = ["HalfCheetah-v4", "Walker2d-v5", "Walker2d-v5"]
    own = [{"max_episode_steps": 9}, {"frame_skip": 9}, {"ctrl_cost_weight": 0.5}]
    ours, theirs = pair(ids, 3, mode, env_kwargs=own)
    reset_both(ours, theirs, seed=3)
    assert play_both(ours, theirs, 40) > 4


def test_reset_options_are_ignored_as_in_gymnasium():
    ours, theirs = pair("Reacher-v5")
    assert_same(*(envs.reset(seed=0, options={"goal": 1}) for envs in (ours, theirs)))


def test_send_and_recv_give_each_env_its_own_episodes():
    _, theirs = pair("Hopper-v5", 4)
    action = np.full((4, 3), 0.4, np.float32)
    expected = [theirs.reset(seed=0)[0]] + [theirs.step(action)[0] for _ in range(120)]
    with paceline.make_vec("Hopper-v5", 4, batch_size=2) as envs:
        envs.async_reset(seed=0)
        steps = [0] * 4
        for _ in range(100):
            observations, *_, info = envs.recv()
            for observation, env in zip(observations, info["env_id"], strict=True):
                assert observation.tobytes() == expected[steps[env]][env].tobytes()
                steps[env] += 1
            envs.send(action[:2])


def test_a_pool_on_ray(ray):
    _, theirs = pair("Ant-v5", 3, max_episode_steps=7)
    with paceline.make_vec("Ant-v5", 3, "ray", num_shards=2, max_episode_steps=7) as ours:
        assert ours.capabilities.family == "mujoco"
        for envs in (ours, theirs):
            envs.set_attr("_ctrl_cost_weight", [0.1, 0.2, 0.3])
        reset_both(ours, theirs, seed=0)
        assert play_both(ours, theirs, 10) >= 3
