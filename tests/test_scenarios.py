import functools
import pickle

import gymnasium
import numpy as np
import pytest
from wrapper_kit import Counter, assert_same

import paceline
from paceline import wrappers
from paceline.scenarios import atari_scenario, gym_scenario

IDS = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1"]


def listed(stream):
    return [(experience.env_id, experience.task_label) for experience in stream]


@pytest.mark.parametrize(
    ("count", "labels"), [(None, [0, 1, 2]), (2, [0, 1]), (5, [0, 1, 2, 0, 1])]
)
def test_the_stream_is_cut_or_cycled_and_evaluation_has_each_task_once(count, labels):
    scenario = gym_scenario(IDS, num_experiences=count)
    assert listed(scenario.train) == [(IDS[label], label) for label in labels]
    assert [experience.index for experience in scenario.train] == list(range(len(labels)))
    assert listed(scenario.eval) == listed(scenario.train)[:3]


def test_evaluation_tasks_share_labels_with_training():
    scenario = gym_scenario(IDS[:2], num_envs=4, eval_env_ids=IDS[:0:-1], num_eval_envs=2)
    assert listed(scenario.eval) == [("Acrobot-v1", 2), ("Pendulum-v1", 1)]
    sizes = [
        scenario.train[0].make_vec(),
        scenario.eval[0].make_vec(),
        scenario.eval[0].make_vec(3),
    ]
    assert [envs.num_envs for envs in sizes] == [4, 2, 3]


def test_keywords_and_wrappers_are_global_or_per_id():
    stack = functools.partial(wrappers.FrameStackObservation, stack_size=2)
    scenario = gym_scenario(
        IDS[:2],
        num_envs=2,
        max_episode_steps=1,
        env_kwargs={"Pendulum-v1": {"g": 3.0}},
        eval_kwargs={"max_episode_steps": 2},
        vector_wrappers={"CartPole-v1": [stack]},
    )
    for stream, truncated in [(scenario.train, True), (scenario.eval, False)]:
        cartpoles, pendulums = (experience.make_vec() for experience in stream)
        assert [envs.reset()[0].shape for envs in (cartpoles, pendulums)] == [(2, 2, 4), (2, 3)]
        assert pendulums.get_attr("g") == (3, 3)
        assert cartpoles.step([0, 0])[3].all() == truncated


def test_a_seeded_sample_repeats_and_can_be_made():
    draws = [listed(gym_scenario(IDS, sample=2, seed=seed).train) for seed in range(8)]
    assert draws[0] == listed(gym_scenario(IDS, sample=2, seed=0).train)
    assert len({tuple(draw) for draw in draws}) > 2
    assert all(draw[0][0] != draw[1][0] for draw in draws)


def test_a_sample_of_the_registry_skips_envs_that_cannot_be_made(monkeypatch):
    for env_id in set(gymnasium.registry) - {*IDS, "Ant-v2"}:
        monkeypatch.delitem(gymnasium.registry, env_id)
    for seed in range(4):
        assert sorted(e.env_id for e in gym_scenario(sample=3, seed=seed).train) == sorted(IDS)
    with pytest.raises(ValueError, match="more than the 3 different tasks"):
        gym_scenario(sample=4)


@pytest.mark.parametrize("keywords", [{"num_workers": 1}, {"render_mode": "ansi_list"}])
def test_a_task_takes_the_keywords_for_which_make_vec_gives_python_envs(keywords):
    (experience,) = gym_scenario(["FrozenLake-v1"], **keywords).train
    with experience.make_vec() as ours, paceline.make_vec("FrozenLake-v1", **keywords) as theirs:
        assert ours.backend == theirs.backend != "native"
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))


def test_mistakes_show_before_any_env_is_made():
    for error, message, arguments in [
        (gymnasium.error.Error, "Did you mean 'CartPole-v1'", {"env_ids": ["cartpole-v1"]}),
        (ValueError, "Did you mean 'Pendulum-v1'", {"env_kwargs": {"Pendulum-v0": {"g": 1}}}),
        (ValueError, "not among the tasks", {"wrappers": {"Taxi-v3": []}}),
        (TypeError, "CartPole-v1 has no keyword 'g'", {"g": 1.0}),
        (ValueError, "at least one task", {"env_ids": []}),
        (ValueError, "num_experiences must be at least 1", {"num_experiences": 0}),
        (TypeError, "a task is an env id", {"env_ids": [3]}),
        (ValueError, "is an env already", {"env_ids": [Counter()], "length": 2}),
    ]:
        with pytest.raises(error, match=message):
            gym_scenario(**{"env_ids": IDS, **arguments})


@pytest.mark.parametrize("mode", ["sync", None])
def test_factories_and_instances_give_envs_of_their_own(mode):
    instance, made = Counter(5), []

    def short(length=2):
        made.append(length)
        return Counter(length)

    scenario = gym_scenario(
        [short, instance],
        num_envs=2,
        env_kwargs={"short": {"length": 4}},
        wrappers=[lambda env: gymnasium.wrappers.TransformReward(env, lambda r: 2 * r)],
        vectorization_mode=mode,
    )
    assert (listed(scenario.train), made) == ([("short", 0), ("Counter", 1)], [])
    for train, evaluate, length in zip(scenario.train, scenario.eval, (4, 5), strict=True):
        with train.make_vec() as first, evaluate.make_vec() as second:
            first.reset(), second.reset(), first.step([0, 0])
            assert first.get_attr("length") == (length, length)
            assert_same(second.step([0, 0])[:2], (np.ones((2, 1), np.float32), np.full(2, 2.0)))
    assert instance.count == 0


def test_copies_of_a_seeded_instance_play_different_episodes():
    instance = gymnasium.make("CartPole-v1")
    instance.reset(seed=0)
    (experience,) = gym_scenario(instance, num_envs=2, vectorization_mode="sync").train
    obs, _ = experience.make_vec().reset()
    assert experience.env_id == "CartPole-v1"
    assert (obs[0] != obs[1]).all()


def test_atari_experiences_equal_make_vec_and_evaluate_whole_games():
    pytest.importorskip("ale_py")
    games = ["ALE/SpaceInvaders-v5", "ALE/Pong-v5"]
    options = {"stack_num": 2, "scale_obs": True, "use_fire_reset": False, "noop_max": 3}
    scenario = atari_scenario(
        games, 3, 2, episodic_life=True, vector_wrappers=[wrappers.DiscountInfo], **options
    )
    assert listed(scenario.train) == [(games[0], 0), (games[1], 1), (games[0], 0)]
    for stream, training in [(scenario.train, True), (scenario.eval, False)]:
        shaping = {"episodic_life": training, "reward_clipping": training}
        theirs = paceline.make_vec(games[0], 2, full_action_space=True, **options, **shaping)
        ours = stream[0].make_vec()
        assert_same(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
        best, ends = 0, 0
        for _ in range(250):
            result = ours.step([1, 11])
            assert_same(result[:4], theirs.step([1, 11])[:4])
            best, ends = max(best, *result[1]), ends + (result[4]["discount"] == 0).sum()
        assert (best == 1, ends > 0) == (training, training)


def test_atari_games_can_be_sampled_and_other_envs_are_refused():
    pytest.importorskip("ale_py")
    ids = [experience.env_id for experience in atari_scenario(sample=5, seed=0).train]
    assert len(set(ids) & set(paceline.list_envs("atari"))) == 5
    with pytest.raises(ValueError, match="CartPole-v1 is not an Atari game"):
        atari_scenario(["CartPole-v1"])


@pytest.mark.parametrize(
    ("env_id", "package", "read"),
    [
        ("Hopper-v5", "mujoco", lambda env: (env.frame_skip, env.model.opt.gravity[2])),
        ("LunarLander-v3", "Box2D", lambda env: (env.frame_skip, env.gravity)),
    ],
)
def test_an_env_whose_own_copy_is_rebuilt_keeps_its_changes(env_id, package, read):
    pytest.importorskip(package)
    env = gymnasium.make(env_id)
    env.unwrapped.frame_skip, env.unwrapped.gravity = 7, -1.5
    if package == "mujoco":
        env.unwrapped.model.opt.gravity[2] = -1.5
    (experience,) = gym_scenario([env], num_envs=2, vectorization_mode="sync").train
    for each in (experience, pickle.loads(pickle.dumps(experience))):
        with each.make_vec() as envs:
            assert [read(one.unwrapped) for one in envs.envs] == [(7, -1.5)] * 2
            assert (envs.reset()[0].std(axis=0) > 0).any()
