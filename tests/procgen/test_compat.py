import numpy as np
import pytest
from comparison import assert_same
from procgen_lockstep import official

from paceline.compat.procgen import ProcgenEnv, ProcgenGym3Env


def report(games):
    infos = [
        {name: column[i] for name, column in games.infos.items()} for i in range(len(games.firsts))
    ]
    return {"rgb": games.frames}, games.rewards, games.firsts != 0, infos


@pytest.mark.parametrize(
    ("game", "seed", "kwargs"),
    [
        ("starpilot", 7, {"distribution_mode": "easy"}),
        ("bigfish", -5, {"num_levels": 20, "start_level": 3}),
        ("heist", 1, {"distribution_mode": "exploration"}),
        ("maze", 1, {"use_generated_assets": True}),
    ],
)
def test_envs_are_seeded_and_stepped_as_the_official_package_does(game, seed, kwargs):
    envs = ProcgenEnv(num_envs=3, env_name=game, rand_seed=seed, **kwargs)
    theirs, rng = official(game, seed, 3, **kwargs), np.random.default_rng(0)
    assert_same(envs.reset(), {"rgb": theirs.frames})
    for step in range(150):
        actions = rng.integers(-1 if step % 10 == 0 else 0, 15, 3)
        theirs.act(actions)
        assert_same(envs.step(actions), report(theirs))
    envs.close()


def test_a_training_script_finds_what_it_uses():
    envs = ProcgenEnv(4, "coinrun", num_levels=1, start_level=0, distribution_mode="easy")
    envs.single_action_space, envs.is_vector_env = envs.action_space, True
    assert (envs.num_envs, envs.action_space.n) == (4, 15)
    assert envs.reset()["rgb"][0] in envs.observation_space["rgb"]
    assert envs.render("rgb_array").shape == (64, 64, 3)
    kept = envs.reset()["rgb"]
    copy = kept.copy()
    for _ in range(5):
        envs.step(np.full(4, 8))
    assert_same(kept, copy)


def test_states_pass_between_us_and_the_official_engine():
    env, theirs = ProcgenGym3Env(1, "fruitbot", rand_seed=0), official("fruitbot", 9)
    for _ in range(20):
        theirs.act(7)
    env.callmethod("set_state", [theirs.get_state()])
    reward, observation, first = env.observe()
    assert_same((observation, reward, first, env.get_info()), report(theirs))
    env.act(np.array([1]))
    theirs.act(1)
    assert env.callmethod("get_state") == [theirs.get_state()]
    with pytest.raises(ValueError, match="no state of fruitbot"):
        env.set_state([official("maze", 0).get_state()])


def test_pictures_come_in_the_infos():
    env = ProcgenGym3Env(2, "plunder", rand_seed=4, render_mode="rgb_array")
    pictures = official("plunder", 4, 2, render_mode="rgb_array").pictures()
    assert_same([info["rgb"] for info in env.get_info()], list(pictures))


def test_keys_give_actions():
    actions = ProcgenGym3Env(1, "maze").keys_to_act([[], ["UP", "RIGHT"], ["D"], ["LEFT", "X"]])
    assert np.concatenate(actions).tolist() == [4, 8, 9, 1]


@pytest.mark.parametrize("actions", [[0], [0, 15], [-2, 0], [0, np.nan], ["a", "b"]])
def test_bad_actions_are_refused(actions):
    with pytest.raises(ValueError, match="actions"):
        ProcgenGym3Env(2, "maze").act(np.array(actions))
