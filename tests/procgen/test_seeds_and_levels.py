"""Which levels a pool plays: by its seed, and by choice."""

import pickle

import numpy as np
import pytest
from procgen_lockstep import official

import paceline
from paceline._families.procgen import options

COUNT = 5


def official_levels(seed, count=COUNT):
    return official("maze", seed, count).infos["level_seed"].tolist()


def pool(**kwargs):
    return paceline.make_vec("maze", COUNT, **kwargs)


def by_reset(envs, seed):
    return envs.reset(seed=seed)[0]


def by_recv(envs, seed):
    envs.async_reset(seed)
    frames, *_, info = envs.recv()
    return frames[np.argsort(info["env_id"])]


def by_wrappers(envs, seed):
    return by_reset(paceline.wrappers.TimeLimit(paceline.wrappers.ClipReward(envs, 0, 1), 9), seed)


def by_sb3(envs, seed):
    pytest.importorskip("stable_baselines3")
    adapted = paceline.adapters.to_sb3(envs)
    adapted.seed(seed)
    return adapted.reset()


def by_torchrl(envs, seed):
    pytest.importorskip("torchrl")
    adapted = paceline.adapters.to_torchrl(envs)
    adapted.set_seed(seed)
    return adapted.reset()["observation"].numpy()


def by_xla(envs, seed):
    jax = pytest.importorskip("jax")
    handle, reset, _ = envs.xla()
    return np.asarray(jax.jit(reset)(handle, seed)[1][0])


@pytest.mark.parametrize("route", [by_reset, by_recv, by_wrappers, by_sb3, by_torchrl, by_xla])
def test_one_integer_seeds_a_pool_as_the_official_package_does(route):
    envs = pool(autoreset_mode="SameStep")
    np.testing.assert_array_equal(route(envs, 7), official("maze", 7, COUNT).frames)


@pytest.mark.ray
@pytest.mark.parametrize("seeds", [{"seed": 7}, {"rand_seed": 7}])
def test_ray_shards_take_their_draws_from_one_seed(ray, seeds):
    keywords = {"vectorization_mode": "ray", "num_shards": 2, "actor_options": {"num_cpus": 0}}
    with pool(rand_seed=seeds.get("rand_seed"), **keywords) as envs:
        assert envs.reset(seed=seeds.get("seed"))[1]["level_seed"].tolist() == official_levels(7)


@pytest.mark.parametrize("seed", [0, 2**31 - 1])
def test_rand_seed_seeds_only_the_first_reset(seed):
    envs, theirs = pool(rand_seed=seed), official("maze", seed, COUNT)
    for _ in range(2):
        np.testing.assert_array_equal(envs.reset()[0], theirs.frames)
        theirs.act(-1)


def test_an_env_gets_its_own_draw_in_a_masked_reset_and_in_a_large_pool():
    envs, mask = paceline.make_vec("maze", 700, use_backgrounds=False), np.arange(700) % 233 == 0
    envs.reset(seed=0)
    envs.reset(seed=7, options={"reset_mask": mask})
    draws = np.array(options.official_seeds(7, 700))[mask].tolist()
    direct = paceline.make_vec("maze", len(draws), direct_seeds=True, use_backgrounds=False)
    expected = direct.reset(seed=draws)[1]["level_seed"]
    np.testing.assert_array_equal(np.array(envs.get_attr("level_seed"))[mask], expected)
    assert envs.np_random_seed == 7


def test_a_list_gives_each_env_a_rand_seed_of_its_own():
    levels = pool().reset(seed=list(range(3, 3 + COUNT)))[1]["level_seed"]
    assert levels.tolist() == [official_levels(seed, 1)[0] for seed in range(3, 3 + COUNT)]


@pytest.mark.parametrize("kwargs", [{}, {"use_generated_assets": True}])
@pytest.mark.parametrize("first", [1, 2**31 - 1, 2**70])
def test_neighbouring_seeds_share_no_level(first, kwargs):
    envs = pool(**kwargs)
    levels = [envs.reset(seed=seed)[1]["level_seed"] for seed in (first, first + 1)]
    assert len(np.unique(levels)) == 2 * COUNT


@pytest.mark.parametrize("game", options.GAMES)
def test_a_chosen_level_is_the_official_one_whatever_came_before(game):
    envs = paceline.make_vec(game, 2, num_levels=1, use_backgrounds=False)
    theirs = official(game, 0, num_levels=1, start_level=2**31 - 2, use_backgrounds=False)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(15, size=(40, 2))
    for pair in actions[:5]:
        envs.step(pair)
    envs.set_attr("next_level", [-1, 2**31 - 2])
    frames, info = envs.reset()
    assert info["level_seed"].tolist() == [0, 2**31 - 2]
    for pair in actions:
        np.testing.assert_array_equal(frames[1], theirs.frames[0])
        frames = envs.step(pair)[0]
        theirs.act(pair[1])
        if theirs.firsts[0]:
            break


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_pending_requests_are_saved_and_used_once(mode):
    envs, restored = (paceline.make_vec("maze", 2, num_levels=1, autoreset_mode=mode) for _ in "ab")
    envs.reset(seed=0)
    envs.set_attr("abandon_level", True)
    envs.set_attr("next_level", [55, -1])
    restored.restore(envs.snapshot())
    for each in (pickle.loads(pickle.dumps(envs)), restored, envs):
        *_, truncated, info = each.step([4, 4])
        assert truncated.all()
        if mode != "SameStep":
            info = (each.step([4, 4]) if mode == "NextStep" else each.reset())[-1]
        assert info["level_seed"].tolist() == [55, 0]
        for later in (pickle.loads(pickle.dumps(each)), each):
            assert not later.step([4, 4])[3].any()
            assert later.reset()[1]["level_seed"].tolist() == [0, 0]


@pytest.mark.parametrize("level", [-2, 1.5, 2**31, np.array([1, 2])])
def test_a_bad_level_is_refused(level):
    with pytest.raises(ValueError, match="next_level is a level"):
        pool().set_attr("next_level", level)
