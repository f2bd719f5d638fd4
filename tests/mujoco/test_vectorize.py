import copy
import functools
import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from mujoco_kit import assert_stepped_natively, play_both, reset_both, rollout
from vectorize_kit import cleanrl_continuous, pair, play_alike

import paceline

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def randomised(seed):
    env = gymnasium.make("Hopper-v5", max_episode_steps=12 + seed)
    base, rng = env.unwrapped, np.random.default_rng(seed)
    base.model.body_mass[1:] *= rng.uniform(0.5, 2, 4)
    base._ctrl_cost_weight, base.np_random = rng.random(), rng
    return env


RANDOMISED = [functools.partial(randomised, seed) for seed in range(3)]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "Hopper-v4", "InvertedPendulum-v5"])
def test_cleanrls_continuous_chain(env_id, mode):
    factory = functools.partial(cleanrl_continuous, env_id, max_episode_steps=25)
    assert play_alike(*pair([factory] * 3, mode, require_native=True), 60) >= 3


def test_what_a_factory_changed_takes_effect():
    ours, theirs = pair(RANDOMISED, require_native=True)
    reset_both(ours, theirs)
    assert play_both(ours, theirs, 30) >= 3


def test_the_base_env_stays_within_reach():
    ours, theirs = pair([functools.partial(cleanrl_continuous, "Hopper-v5")] * 2)
    play_alike(ours, theirs, 5)
    for envs in (ours, theirs):
        envs.get_attr("model")[1].opt.gravity[2] = -2
        envs.set_attr("_healthy_reward", [2.0, 3.0])
        envs.call("set_state", np.array([0, 1.3, 0, 0, 0, 0.1]), np.ones(6))
    np.testing.assert_equal(ours.call("state_vector"), theirs.call("state_vector"))
    play_alike(ours, theirs, 30, reset=False)


def test_a_pickle_goes_on_alike():
    envs = paceline.vectorize(RANDOMISED, require_native=True)
    envs.reset(seed=0)
    envs.get_attr("model")[0].dof_damping[3:] = 4
    rollout(envs, 5)
    assert rollout(pickle.loads(pickle.dumps(envs)), 20) == rollout(envs, 20)


def test_an_env_made_without_its_spec():
    cls = type(gymnasium.make("Ant-v5").unwrapped)
    factory = functools.partial(cls, frame_skip=2, include_cfrc_ext_in_observation=False)
    ours, theirs = pair([factory] * 2, require_native=True)
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 10)


def patched():
    env = gymnasium.make("Hopper-v5")
    env.unwrapped.control_cost = lambda action: 5.0
    return env


def subclassed():
    class Lazy(type(gymnasium.make("Hopper-v5").unwrapped)):
        def control_cost(self, action):
            return 5.0

    return Lazy()


@pytest.mark.parametrize(("factory", "reason"), [(patched, "control_cost"), (subclassed, "Lazy")])
def test_an_env_with_rules_of_its_own_runs_in_python(factory, reason):
    ours, theirs = pair([factory, functools.partial(gymnasium.make, "Hopper-v5")])
    assert ours.backend == "mixed" and reason in ours.explain()
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 5)


@pytest.mark.parametrize("shared", [["model"], ["model", "data"]])
def test_envs_that_share_objects(shared):
    def factories():
        envs = [gymnasium.make("Hopper-v5") for _ in range(2)]
        vars(envs[1].unwrapped).update({name: getattr(envs[0].unwrapped, name) for name in shared})
        return [lambda env=env: env for env in envs]

    ours, theirs = paceline.vectorize(factories()), gymnasium.vector.SyncVectorEnv(factories())
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 5)


@pytest.mark.parametrize("env_id", paceline.list_envs("mujoco"))
def test_one_accelerated_env_gives_gymnasiums_values_and_types(env_id):
    ours, theirs = (gymnasium.make(env_id, max_episode_steps=6) for _ in range(2))
    paceline.accelerate(ours)
    for env in (ours, theirs):
        env.reset(seed=0)
    rng, space = np.random.default_rng(0), theirs.action_space
    for dtype in [np.float32, np.float64] * 7:
        action = rng.uniform(space.low, space.high).astype(dtype)
        # Gymnasium 1.1's Humanoid reports views, which the reset would overwrite.
        results = [copy.deepcopy(env.step(action)) for env in (ours, theirs)]
        if any(results[1][2:4]):
            results = [
                (*result, *env.reset()) for result, env in zip(results, (ours, theirs), strict=True)
            ]
        for mine, expected in zip(*(flat(result) for result in results), strict=True):
            assert type(mine) is type(expected)
            assert mine == (expected if type(mine) is str else pytest.approx(expected, abs=1e-9))
    assert_stepped_natively(ours)
    for name in ("goal", "goal_pos", "cylinder_pos", "init_qpos", "_elapsed_steps"):
        if theirs.has_wrapper_attr(name):
            np.testing.assert_equal(ours.get_wrapper_attr(name), theirs.get_wrapper_attr(name))


def flat(result):
    for part in result:
        yield from itertools.chain(*part.items()) if isinstance(part, dict) else [part]


@pytest.mark.parametrize("route", ["vectorize", "accelerate", "make_vec"])
def test_a_range_that_the_program_holds_may_change_in_place(route):
    heights = [0.7, 2.0]
    make = functools.partial(gymnasium.make, "Hopper-v5")
    ours, theirs = (
        {
            "vectorize": lambda: paceline.vectorize([make] * 2),
            "accelerate": lambda: gymnasium.vector.SyncVectorEnv(
                [lambda: paceline.accelerate(make())] * 2
            ),
            "make_vec": lambda: paceline.make_vec("Hopper-v5", 2),
        }[route](),
        gymnasium.vector.SyncVectorEnv([make] * 2),
    )
    starts = []
    for envs in (ours, theirs):
        envs.set_attr("_healthy_z_range", [heights] * 2)
        starts += envs.get_attr("init_qpos")
    reset_both(ours, theirs, seed=0)
    assert not play_both(ours, theirs, 4)
    assert_stepped_natively(*ours.get_attr("unwrapped"))
    heights[0] = 1.3
    assert play_both(ours, theirs, 2)
    for start in starts:
        start[1] = 1.9
    play_both(ours, theirs, 12)


def test_a_wrapper_that_reads_the_data_sees_its_own_step_and_costs_no_speed():
    def make():
        env = gymnasium.make("Hopper-v5", max_episode_steps=4)
        torso = env.unwrapped.data.body("torso")
        return gymnasium.wrappers.TransformReward(env, lambda reward: reward + torso.xpos[2])

    ours, theirs = pair([make] * 2, "SameStep")
    reset_both(ours, theirs, seed=0)
    assert play_both(ours, theirs, 10)
    assert_stepped_natively(*ours.envs)


def test_a_callback_moves_the_envs_to_python_for_as_long_as_it_is_set(mujoco):
    ours, theirs = pair([functools.partial(gymnasium.make, "Hopper-v5")] * 2)
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 9)
    mujoco.set_mjcb_control(lambda model, data: data.qfrc_applied.fill(3.0))
    try:
        play_both(ours, theirs, 3)
    finally:
        mujoco.set_mjcb_control(None)
    play_both(ours, theirs, 12)
    assert_stepped_natively(*ours.envs)


def test_send_returns_only_when_the_data_is_no_longer_stepped():
    make = functools.partial(gymnasium.make, "Humanoid-v5", frame_skip=50)
    with paceline.vectorize([make] * 2, num_threads=2) as envs:
        envs.reset(seed=0)
        held = [env.unwrapped.data for env in envs.envs]
        envs.send(np.zeros((2, 17), np.float32))
        assert [data.time for data in held] == pytest.approx([0.15] * 2)


def test_snapshots_pass_between_make_vec_and_vectorize():
    factories = [functools.partial(gymnasium.make, "Reacher-v5", max_episode_steps=9)]
    source = paceline.make_vec("Reacher-v5", 1, max_episode_steps=9)
    source.reset(seed=0)
    source.get_attr("model")[0].dof_damping[:2] = 3
    source.set_attr("_reward_dist_weight", 2.0)
    for target in (
        paceline.vectorize(factories),
        paceline.make_vec("Reacher-v5", 1, max_episode_steps=9),
    ):
        rollout(source, 4)
        target.restore(source.snapshot())
        np.testing.assert_equal(target.get_attr("goal"), source.get_attr("goal"))
        assert rollout(target, 12) == rollout(source, 12)
        source = target
