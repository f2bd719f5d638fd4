import pickle

import numpy as np
import pytest
from comparison import assert_same
from procgen_lockstep import official

from paceline.compat.procgen import ENV_NAMES, ProcgenEnv, ProcgenGym3Env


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


@pytest.mark.parametrize("game", ENV_NAMES)
def test_states_pass_between_us_and_the_official_engine(game):
    env = ProcgenGym3Env(3, game, rand_seed=0, use_backgrounds=False)
    theirs = official(game, 9, 3, use_backgrounds=False)
    for _ in range(20):
        theirs.act(7)
    env.callmethod("set_state", [theirs.get_state(i) for i in range(3)])
    reward, observation, first = env.observe()
    assert_same((observation, reward, first, env.get_info()), report(theirs))
    env.act(np.array([1, 2, 9]))
    theirs.act([1, 2, 9])
    assert env.callmethod("get_state") == [theirs.get_state(i) for i in range(3)]


def test_a_state_brings_its_options_and_a_bad_one_changes_nothing():
    env = ProcgenGym3Env(1, "maze", rand_seed=0)
    theirs = official("maze", 9, distribution_mode="easy", start_level=7, num_levels=3)
    state, before = theirs.get_state(), env.get_state()
    for bad, message in [
        (official("heist", 0).get_state(), "heist.*but this env is maze"),
        (state[:-9], "cut short"),
        (b"", "cut short"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.set_state([bad])
    assert env.get_state() == before
    env.set_state([state])
    for action in (3, -1, 5, -1):
        env.act(np.array([action]))
        theirs.act(action)
        assert env.get_state() == [theirs.get_state()]


@pytest.mark.parametrize("generated", [False, True])
def test_games_named_with_commas_take_turns_and_can_be_reseeded(generated):
    envs = ProcgenEnv(4, "maze,bigfish", use_generated_assets=generated)
    envs.step(np.full(4, 7))
    assert envs.seed(2**32 - 3) == [2**32 - 3] * 4
    theirs = [official(g, -3, 4, use_generated_assets=generated) for g in ("maze", "bigfish")]
    assert_same(envs.reset()["rgb"], np.array([theirs[i % 2].frames[i] for i in range(4)]))
    for games in theirs:
        games.act(1)
    frames = envs.step(np.ones(4, int))[0]["rgb"]
    assert_same(frames, np.array([theirs[i % 2].frames[i] for i in range(4)]))


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_sb3_seeds_the_games():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import VecExtractDictObs, VecMonitor

    envs = VecMonitor(VecExtractDictObs(ProcgenEnv(2, "maze"), "rgb"))
    model = sb3.PPO("MlpPolicy", envs, seed=5, n_steps=2, batch_size=4, device="cpu")
    assert_same(model.env.reset().transpose(0, 2, 3, 1), official("maze", 5, 2).frames)


def test_one_game_begins_a_chosen_level_and_the_others_go_on():
    envs, plain = (ProcgenEnv(3, "bigfish", rand_seed=0, num_levels=1) for _ in range(2))
    rewards, rng = np.zeros(3), np.random.default_rng(0)
    while not rewards.any():
        actions = rng.integers(15, size=3)
        _, rewards, _, infos = envs.step(actions)
        expected = plain.step(actions)[0]
    index = int(rewards.argmax())
    envs.seed(4321, index)
    level = official("bigfish", 0, num_levels=1, start_level=4321)
    expected["rgb"][index], infos[index]["level_seed"] = level.frames[0], np.int32(4321)
    for each in (envs, pickle.loads(pickle.dumps(envs))):
        assert_same(each.observe(), expected)
        assert_same(each.env.get_info(), infos)
        assert_same(each.env.observe()[0], rewards)
        assert each.env.observe()[2][index]
    with pytest.raises(ValueError, match="index must be from 0 to 2"):
        envs.seed(1, 3)


@pytest.mark.parametrize("generated", [False, True])
def test_what_the_caller_was_given_is_its_own(generated):
    env = ProcgenGym3Env(2, "maze", rand_seed=0, use_generated_assets=generated)
    theirs = official("maze", 0, 2, use_generated_assets=generated)
    for step in range(6):
        if step % 3 == 2:
            env.act(np.array([1, 7]))
            theirs.act([1, 7])
        (reward, observation, first), infos = env.observe(), env.get_info()
        assert_same((observation, reward, first, infos), report(theirs))
        reward[:], observation["rgb"][:], first[:] = 9, 0, ~first
        infos[0].clear()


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


def test_infos_are_right_whether_the_program_keeps_changes_or_drops_the_earlier_ones():
    envs, theirs = ProcgenEnv(6, "bigfish", rand_seed=3), official("bigfish", 3, 6)
    rng, kept = np.random.default_rng(0), []
    for _ in range(60):
        actions = rng.integers(-1, 15, 6)
        theirs.act(actions)
        infos, expected = envs.step(actions)[3], report(theirs)[3]
        assert_same(infos, expected)
        assert [list(info) for info in infos] == [list(info) for info in expected]
        keep, add, replace, reorder, remove, _ = rng.permutation(6)
        kept.append((infos[keep], expected[keep]))
        infos[add]["episode"] = 1
        infos[replace]["level_seed"] = np.int32(-1)
        infos[reorder]["prev_level_seed"] = infos[reorder].pop("prev_level_seed")
        del infos[remove]["level_seed"]
    assert_same(*zip(*kept, strict=True))
    assert len({id(info) for info, _ in kept}) == len(kept)
