import functools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from mujoco_kit import play_both, reset_both, rollout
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


def test_envs_that_share_a_model_run_in_python():
    model = gymnasium.make("Hopper-v5").unwrapped.model

    def factory():
        env = gymnasium.make("Hopper-v5")
        env.unwrapped.model = model
        return env

    ours, theirs = pair([factory] * 2, num_workers=0)
    assert "share a model" in ours.explain()
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 5)
