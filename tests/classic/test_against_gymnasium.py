import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

import paceline
from paceline._tools.verify import differences, first_difference, verify

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")
IDS = paceline.list_envs("classic_control")


def pair(env_id, num_envs=2, **kwargs):
    return (
        paceline.make_vec(env_id, num_envs, **kwargs),
        gymnasium.make_vec(env_id, num_envs, "sync", **kwargs),
    )


def assert_alike(ours, theirs):
    for mine, reference in zip(ours, theirs, strict=True):
        assert not list(differences("value", mine, reference, 1e-5))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", IDS)
def test_random_play_matches(env_id, mode):
    assert verify(env_id, num_envs=3, steps=1000, seed=7, autoreset_mode=mode) is None


def balance(obs):
    return (obs @ [0.1, 0.5, 10, 2] > 0).astype(int)


POLICIES = [
    ("CartPole-v1", balance),
    ("Acrobot-v1", lambda obs: np.where(obs[:, 5] > 0, 2, 0)),
    ("MountainCar-v0", lambda obs: np.where(obs[:, 1] > 0, 2, 0)),
    ("MountainCarContinuous-v0", lambda obs: obs[:, 1:] * 70 + 0.3),
    ("MountainCarContinuous-v0", lambda obs: obs[:, 1:].astype(float) * 70.1 + 0.3),
    ("Pendulum-v1", lambda obs: obs[:, 2:] * 0.7 - 9 * obs[:, 1:2]),
    ("Pendulum-v1", lambda obs: obs[:, 2:].astype(float) * 0.7 - 9 * obs[:, 1:2]),
]


@pytest.mark.parametrize(("env_id", "policy"), POLICIES)
def test_skilled_play_matches_although_rounding_errors_would_grow(env_id, policy):
    ours, theirs = pair(env_id, 4)
    ours.reset(seed=1)
    obs, _ = theirs.reset(seed=1)
    ends = 0
    for _ in range(1000):
        actions = policy(obs)
        expected = theirs.step(actions)
        assert_alike(ours.step(actions), expected)
        obs, ends = expected[0], ends + (expected[2] | expected[3]).sum()
    assert ends >= 4
    np.testing.assert_array_equal(ours.get_attr("state"), theirs.get_attr("state"))


@settings(max_examples=40)
@given(st.integers(0, 2**200))
def test_any_seed_gives_the_episode_that_gymnasium_gives(seed):
    ours, theirs = pair("CartPole-v1")
    np.testing.assert_array_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("CartPole-v1", {"max_episode_steps": 9}),
        ("Pendulum-v1", {"g": 3.7}),
        ("Pendulum-v1", {"max_episode_steps": -1}),
        ("MountainCar-v0", {"goal_velocity": 0.03}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
    ],
)
def test_keywords_match(env_id, kwargs):
    assert verify(env_id, steps=300, **kwargs) is None


@pytest.mark.parametrize("env_id", IDS)
def test_reset_options_apply_to_that_reset_alone(env_id):
    options = {"x_init": 0.2, "y_init": "3"} if "Pend" in env_id else {"low": -0.5, "high": 0.55}
    ours, theirs = pair(env_id, 8, max_episode_steps=5)
    assert_alike(ours.reset(seed=3, options=options), theirs.reset(seed=3, options=options))
    for _ in range(15):
        actions = ours.action_space.sample()
        assert_alike(ours.step(actions), theirs.step(actions))


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("CartPole-v1", {"low": 1, "high": 0}),
        ("CartPole-v1", {"low": "left"}),
        ("Acrobot-v1", {"high": np.inf}),
        ("Pendulum-v1", {"x_init": -1}),
    ],
)
def test_bad_reset_options_are_refused(env_id, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        paceline.make_vec(env_id).reset(options=options)


@pytest.mark.parametrize(
    ("env_id", "name", "values"),
    [
        ("CartPole-v1", "length", [0.3, 0.9]),
        ("CartPole-v1", "kinematics_integrator", ["euler", "semi-implicit euler"]),
        ("Acrobot-v1", "torque_noise_max", [0.4, 0.0]),
        ("Acrobot-v1", "book_or_nips", ["nips", "book"]),
        ("Acrobot-v1", "LINK_MASS_2", [1.3, 0.6]),
        ("Pendulum-v1", "l", [0.7, 1.9]),
        ("MountainCar-v0", "force", [0.01, 0.002]),
        ("MountainCarContinuous-v0", "power", [0.02, 0.001]),
    ],
)
def test_attributes_change_each_envs_physics(env_id, name, values):
    ours, theirs = pair(env_id)
    assert ours.get_attr(name) == theirs.get_attr(name)
    ours.set_attr(name, values)
    theirs.set_attr(name, values)
    assert ours.get_attr(name) == tuple(values)
    assert first_difference(ours, theirs, 300, 0, 1e-5) is None


def test_the_state_can_be_set_and_a_bad_value_changes_nothing():
    envs = paceline.make_vec("MountainCar-v0", 2)
    envs.reset(seed=0)
    envs.set_attr("state", [np.array([0.49, 0.07]), np.array([0.0, 0.0])])
    for bad in ([np.zeros(2), np.zeros(3)], [np.zeros(2), np.full(2, np.nan)], 1.0):
        with pytest.raises(ValueError, match="state"):
            envs.set_attr("state", bad)
    with pytest.raises(AttributeError, match="gravity"):
        envs.set_attr("gravty", 1.0)
    assert envs.step([1, 1])[2].tolist() == [True, False]


@pytest.mark.parametrize("env_id", IDS)
def test_pictures_match(env_id):
    pytest.importorskip("pygame")
    ours, theirs = pair(env_id, render_mode="rgb_array")
    for steps in (0, 5):
        assert first_difference(ours, theirs, steps, 0, 1e-5) is None
        np.testing.assert_array_equal(ours.render(), theirs.render())


@pytest.mark.parametrize("route", ["send", "call_wait"])
def test_a_write_to_the_state_in_place_reaches_the_next_step(route):
    ours, theirs = pair("CartPole-v1")
    ours.reset(seed=0)
    theirs.reset(seed=0)
    actions = np.zeros(2, np.int64)
    theirs.get_attr("state")[1][0] = 1.5
    if route == "send":
        ours.get_attr("state")[1][0] = 1.5
        ours.send(actions, np.arange(2))
        result = ours.recv()
    else:
        ours.call_async("state")
        ours.call_wait()[1][0] = 1.5
        result = ours.step(actions)
    assert_alike(result[:4], theirs.step(actions)[:4])
    assert_alike(ours.step(actions)[:4], theirs.step(actions)[:4])
