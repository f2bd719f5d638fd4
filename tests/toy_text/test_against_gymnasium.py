import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium.envs.toy_text import frozen_lake, taxi
from lockstep import MODES, pair, play

import paceline

VARIANTS = {
    "taxi": ("Taxi-v4", {}),
    "fickle taxi": ("Taxi-v4", {"fickle_passenger": True, "fickle_probability": 0.7}),
    "rainy taxi": (
        "Taxi-v4",
        {"is_rainy": True, "fickle_passenger": True, "rainy_probability": 0.6},
    ),
    "lake": ("FrozenLake-v1", {}),
    "large lake": ("FrozenLake8x8-v1", {"success_rate": 0.8, "reward_schedule": (2, -1.5, -0.01)}),
    "dry lake": ("FrozenLake-v1", {"is_slippery": False}),
    "sure lake": ("FrozenLake-v1", {"success_rate": 1}),
    "impossible lake": ("FrozenLake-v1", {"success_rate": 1.4}),
    "own lake": ("FrozenLake-v1", {"desc": ["SFFHS", "FSFFG"]}),
    "cliff": ("CliffWalking-v1", {"max_episode_steps": 60}),
    "slippery cliff": ("CliffWalkingSlippery-v1", {}),
    "blackjack": ("Blackjack-v1", {}),
    "casino": ("Blackjack-v1", {"sab": False}),
    "natural": ("Blackjack-v1", {"sab": False, "natural": True}),
}


def competent(envs):
    """Mostly the best action, so that episodes end in every way."""
    env, rng = envs.envs[0].unwrapped, np.random.default_rng(0)
    if not hasattr(env, "P"):
        return lambda hands: (hands[0] < 17).astype(int)
    rows = [[(own * 3)[:3] for own in row.values()] for row in env.P.values()]
    chance, after, reward, ended = np.moveaxis(np.array(rows, float), -1, 0)
    chance, values = abs(chance) / abs(chance).sum(-1, keepdims=True), np.zeros(len(rows))
    for _ in range(60):
        gains = (chance * (reward + 0.95 * (1 - ended) * values[after.astype(int)])).sum(-1)
        values = gains.max(1)

    def act(states):
        random = envs.action_space.sample()
        return np.where(rng.random(len(states)) < 0.85, gains.argmax(1)[states], random)

    return act


@pytest.mark.parametrize(("name", "mode"), [*zip(VARIANTS, MODES * 5, strict=False)])
def test_episodes_equal_gymnasiums(name, mode):
    env_id, keywords = VARIANTS[name]
    with pair(env_id, 3, mode, **keywords) as (ours, theirs):
        play(ours, theirs, 40)
        assert play(ours, theirs, 200, competent(theirs))


@pytest.mark.sweep
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", VARIANTS)
def test_long_runs_equal_gymnasiums(name, mode):
    env_id, keywords = VARIANTS[name]
    with pair(env_id, 20, mode, seed=100, **keywords) as (ours, theirs):
        play(ours, theirs, 850)
        assert play(ours, theirs, 850, competent(theirs))


def test_prob_is_a_float_where_gymnasium_would_cut_it_down():
    theirs = gymnasium.make_vec("FrozenLake-v1", 2, "sync")
    with paceline.make_vec("FrozenLake-v1", 2) as ours:
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        infos = [[envs.step(np.array([1, 3]))[4] for envs in (ours, theirs)] for _ in range(30)]
    cut = [own["prob"] for own, reference in infos if reference["prob"].tolist() == [1, 0]]
    assert cut and all(prob[0] == 1 and 0.33 < prob[1] < 0.34 for prob in cut)


def test_each_env_draws_its_own_map_and_a_copy_has_the_same():
    with paceline.make_vec("FrozenLake-v1", 3, map_name=None) as ours:
        maps = ours.get_attr("desc")
        assert ours.backend == "native" and len({own.tobytes() for own in maps}) == 3
        factories = [lambda own=own: gymnasium.make("FrozenLake-v1", desc=own) for own in maps]
        theirs = paceline.SyncVectorEnv(factories)
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        play(pickle.loads(pickle.dumps(ours)), theirs, 60)


def test_a_pool_of_different_classes_runs_in_python():
    with paceline.make_vec(["Taxi-v4", "FrozenLake-v1"]) as envs:
        assert envs.backend != "native" and envs.reset(seed=0)[0].tolist() == [314, 0]


def test_an_id_that_a_program_registered_is_native(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Pond-v0", gymnasium.spec("FrozenLake-v1").entry_point, kwargs={"desc": ["SH", "FG"]}
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pair(spec.id, 2) as (ours, theirs):
        assert play(ours, theirs, 30)


@pytest.mark.parametrize(
    ("env_id", "owner", "name", "value"),
    [
        ("Taxi-v4", taxi.TaxiEnv, "action_mask", lambda env, state: np.ones(6, np.int8)),
        ("FrozenLake-v1", frozen_lake, "categorical_sample", lambda chances, generator: 0),
    ],
)
def test_make_vec_follows_a_patch(env_id, owner, name, value, monkeypatch):
    monkeypatch.setattr(owner, name, value)
    theirs = gymnasium.make_vec(env_id, 2, "sync")
    with paceline.make_vec(env_id, 2) as ours:
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        play(ours, theirs, 2)


def test_a_table_that_is_edited_in_place_is_followed():
    def make():
        env = gymnasium.make("FrozenLake-v1")
        env.unwrapped.P[0][1] = [(0.5, 14, 3, False), (0.5, 10, 0.5, False)]
        return env

    ours, theirs = paceline.vectorize([make] * 2), paceline.SyncVectorEnv([make] * 2)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    play(ours, theirs, 20)
    assert ours.backend == "native"
    kept = [envs.envs[0].unwrapped.P[0] for envs in (ours, theirs)]
    play(ours, theirs, 20)
    for row in kept:
        row.update(dict.fromkeys(range(4), ((1.0, 15, 7, True),)))
    assert play(ours, theirs, 120)[7]


@pytest.mark.parametrize(
    ("env_id", "keywords", "error", "text"),
    [
        ("FrozenLake-v1", {"is_slipery": True}, TypeError, "is_slippery"),
        ("FrozenLake-v1", {"is_slippery": "no"}, TypeError, "is_slippery must be True or False"),
        ("FrozenLake-v1", {"map_name": "5x5"}, ValueError, "map_name must be one of"),
        ("FrozenLake-v1", {"desc": ["SF", "G"]}, ValueError, "desc must be"),
        ("FrozenLake-v1", {"desc": "SFFG"}, ValueError, "desc must be"),
        ("FrozenLake-v1", {"success_rate": float("nan")}, ValueError, "success_rate"),
        ("FrozenLake-v1", {"reward_schedule": (1, 0)}, ValueError, "reward_schedule"),
        ("Taxi-v4", {"rainy_probability": "high"}, TypeError, "rainy_probability"),
        ("Blackjack-v1", {"natural": 2}, TypeError, "natural"),
    ],
)
def test_a_bad_keyword_is_refused_by_name(env_id, keywords, error, text):
    with pytest.raises(error, match=text):
        paceline.make_vec(env_id, 2, **keywords)


def test_a_snapshot_of_another_map_is_refused():
    lakes = [paceline.make_vec("FrozenLake-v1", 1, desc=[row]) for row in ("SFHG", "SHFG")]
    lakes[0].reset(seed=0)
    with pytest.raises(ValueError, match='is of "FrozenLake with the table'):
        lakes[1].restore(lakes[0].snapshot())
