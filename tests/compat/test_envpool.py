"""`paceline.compat.envpool` beside the real EnvPool."""

import unittest

import gymnasium
import numpy as np
import pytest
from atari_reference import GAMES
from comparison import assert_same
from envpool_kit import assert_same_play, assert_same_streams, both, random_keywords, real
from sweeps import one_in

import paceline
from paceline._families.atari import games
from paceline._tools.verify import verify
from paceline.compat import envpool

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
OTHER_FAMILIES = ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "Ant-v5", "HalfCheetah-v4"]


@pytest.mark.parametrize("seed", one_in(20, range(60)))
def test_atari_equals_envpool_under_random_keywords(seed):
    task, keywords = random_keywords(np.random.default_rng(seed))
    env_type = ["gymnasium", "dm"][seed % 2]
    assert envpool._serves(task, env_type, keywords) is None
    assert_same_play(*both(task, env_type, num_envs=3, **keywords), 100, seed)
    assert_same_streams(task, 30, **keywords)


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_every_game_equals_envpool(game):
    keywords = {"episodic_life": True, "repeat_action_probability": 0.25, "max_episode_steps": 150}
    assert_same_play(*both(games.envpool_id(game), **keywords), 200)


def test_lives_and_games_end_as_in_envpool():
    keywords = {"episodic_life": True, "zero_discount_on_life_loss": True, "frame_skip": 7}
    assert_same_play(*both("Breakout-v5", "dm", num_envs=2, **keywords), 200)


def test_a_game_can_end_in_the_no_ops_after_a_lost_life():
    assert_same_play(*both("Frostbite-v5", episodic_life=True, noop_max=4000, frame_skip=9), 40)


def test_a_reset_after_a_lost_life_starts_a_new_game_as_in_envpool():
    results = []
    for pool in both("Breakout-v5", episodic_life=True):
        pool.reset()
        while not pool.step(np.array([1]))[2]:
            pass
        results.append(pool.reset(options={"reset_mask": [True]}))
    assert_same(*results)


def test_steps_before_a_reset_dicts_seed_lists_and_frames_are_envpools():
    results = []
    for pool in both("AirRaid-v5", num_envs=3, seed=[5, -2, 5], render_mode="rgb_array"):
        first = pool.step(np.array([1.0]), np.array([2]))
        pool.send(
            {"action": np.array([1, 2, 3], np.int32), "env_id": np.array([2, 0, 1], np.int32)}
        )
        results.append([first, pool.recv(), pool.render(), pool.render([2, 1, 2])])
        results[-1] += [[pool.step(np.ones(3, int)), pool.render(1)] for _ in range(5)]
    assert_same(*results)


def test_verify_compares_the_pipeline_with_envpool():
    keywords = {"preprocessing": "envpool", "episodic_life": True, "max_episode_steps": 40}
    assert verify("ALE/Breakout-v5", steps=60, **keywords) is None


def test_the_pipeline_reports_whole_games_and_resumes_from_a_snapshot():
    keywords = {"preprocessing": "envpool", "episodic_life": True, "reward_clip": True}
    envs = paceline.make_vec(
        "ALE/SpaceInvaders-v5",
        autoreset_mode="SameStep",
        record_episode_statistics=True,
        **keywords,
    )
    envs.reset(seed=0)
    steps, snapshots = [envs.step([1])], []
    while "episode" not in steps[-1][4]:
        snapshots += envs.snapshot()
        steps.append(envs.step([1]))
    score = sum(step[4].get("final_info", step[4])["reward"][0] for step in steps)
    assert sum(step[2][0] for step in steps) == 3
    assert (steps[-1][4]["episode"]["r"][0], steps[-1][4]["episode"]["l"][0]) == (score, len(steps))
    envs.restore(snapshots[99])
    assert_same([envs.step([1]) for _ in steps[100:]], steps[100:])


def test_the_ids_keywords_and_defaults_are_envpools():
    assert set(envpool.list_all_envs()) <= set(real.list_all_envs())
    assert len(envpool.list_all_envs()) >= 104 + 50 + 6 + 21
    # The Atari games share their defaults, and EnvPool is slow to load them.
    for task_id, task in list(envpool._ids.tasks().items())[len(GAMES) - 2 :]:
        theirs = real.make_spec(task_id).config._asdict()
        assert task.defaults == dict(list(theirs.items())[9:]), task_id


def layout(value):
    if isinstance(value, (dict, tuple)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [(key, layout(item)) for key, item in items]
    return value.dtype, value.shape


@pytest.mark.parametrize("task", ["Pong-v5", "CoinrunEasy-v0", "Humanoid-v5", *OTHER_FAMILIES])
def test_the_spaces_and_the_layout_of_results_are_envpools(task, require):
    require("procgen" if "Easy" in task else None)
    ours, theirs = both(task, num_envs=2)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert {**ours.config, "base_path": 0} == {**theirs.config, "base_path": 0}
    for name in ("state_array_spec", "action_array_spec"):
        specs = [getattr(pool.spec, name) for pool in (ours, theirs)]
        assert layout(specs[0]) == layout(specs[1])
    assert ours.spec.action_spec() == theirs.spec.action_spec()
    assert ours.spec.observation_spec()._fields == theirs.spec.observation_spec()._fields
    assert layout(ours.reset()) == layout(theirs.reset())
    actions = np.stack([ours.action_space.sample()] * 2)
    assert layout(ours.step(actions)) == layout(theirs.step(actions))


@pytest.mark.parametrize(
    ("task", "keywords", "in_gymnasium"),
    [
        ("CartPole-v1", {}, {}),
        ("Pendulum-v1", {}, {}),
        ("HalfCheetah-v4", {"ctrl_cost_weight": 0.3}, {"ctrl_cost_weight": 0.3}),
        ("Hopper-v5", {"healthy_z_min": 1.2}, {"healthy_z_range": (1.2, np.inf)}),
        ("Hopper-v4", {"healthy_angle_max": 0.01}, {"healthy_angle_range": (-0.2, 0.01)}),
        ("Reacher-v5", {"dist_cost_weight": 2.0}, {"reward_dist_weight": 2.0}),
    ],
)
def test_other_families_give_gymnasiums_data(task, keywords, in_gymnasium):
    pool = envpool.make_gymnasium(task, num_envs=2, seed=7, max_episode_steps=15, **keywords)
    reference = gymnasium.make_vec(task, 2, "sync", max_episode_steps=15, **in_gymnasium)
    assert_same(pool.reset()[0], reference.reset(seed=7)[0], 1e-6)
    pool.action_space.seed(0)
    elapsed, done = np.zeros(2, np.int32), np.zeros(2, bool)
    for _ in range(60):
        actions = np.stack([pool.action_space.sample() for _ in range(2)])
        *ours, info = pool.step(actions)
        obs, reward, terminated, truncated, theirs = reference.step(actions)
        elapsed, done = (elapsed + 1) * ~done, terminated | truncated
        assert_same(
            ours, [obs, reward.astype(np.float32), terminated & ~truncated, truncated], 1e-6
        )
        assert_same(info["elapsed_step"], elapsed)
        for key in info.keys() & theirs.keys():
            assert_same(info[key], theirs[key], 1e-9)


@pytest.mark.parametrize("seeding", [{"seed": 3}, {"env_seed": [9, 8, 7]}])
def test_procgen_plays_envpools_levels(seeding, require):
    require("procgen")
    keywords = {"num_envs": 3, "num_levels": 50, "render_mode": "rgb_array", **seeding}
    ours, theirs = both("BigfishEasy-v0", **keywords)
    rng, ends = np.random.default_rng(0), 0
    for _ in range(300):
        actions = rng.integers(15, size=3)
        (obs, *rest, info), (expected, *flags, their_info) = (
            ours.step(actions),
            theirs.step(actions),
        )
        assert_same([rest, info], [flags, their_info])
        # EnvPool draws the frame of a death, which the official engine never does.
        assert_same(obs[~rest[1]], expected[~rest[1]])
        ends += rest[1].sum()
    assert ends
    assert_same(ours.render([2, 0]), theirs.render([2, 0]))


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        ("Blackjack-v1", {"natural": True, "sab": False}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("FrozenLake8x8-v1", {}),
        ("Taxi-v3", {}),
        ("LunarLanderContinuous-v2", {}),
        ("BipedalWalker-v3", {"hardcore": True}),
    ],
)
def test_toy_text_and_box2d_have_envpools_layout_and_gymnasiums_data(task, keywords):
    keywords = {"num_envs": 3, "max_episode_steps": 9, **keywords}
    ours, theirs = both(task, seed=5, **keywords)
    reference = gymnasium.make_vec(ours.spec._task.env_id, vectorization_mode="sync", **keywords)
    assert ours.action_space == theirs.action_space
    assert layout(ours.reset()) == layout(theirs.reset())
    reference.reset(seed=5)
    reference.action_space.seed(0)
    order = np.array([2, 0, 1])
    for _ in range(30):
        actions = reference.action_space.sample()
        result, (obs, reward, *_) = ours.step(actions[order], order), reference.step(actions)
        assert layout(result) == layout(theirs.step(actions))
        assert result[0][0] in ours.observation_space
        obs = np.stack(obs, axis=1) if isinstance(obs, tuple) else obs
        np.testing.assert_array_equal(result[0], obs[order])
        assert_same(result[1], reward[order].astype(np.float32))


def test_acrobots_state_holds_its_angles():
    reference = gymnasium.make("Acrobot-v1")
    reference.reset(seed=42)
    state = envpool.make_gym("Acrobot-v1").reset()[1]["state"]
    assert_same(state[0], reference.unwrapped.state[:2], 1e-6)


@pytest.mark.parametrize("task", ["Breakout-v5", "CartPole-v1", "Hopper-v5"])
def test_one_envs_stream_passes_dm_envs_checks(task):
    dm_env, tree = pytest.importorskip("dm_env"), pytest.importorskip("tree")
    test_utils = pytest.importorskip("dm_env.test_utils")

    class OneEnv(dm_env.Environment):
        def __init__(self):
            self.pool = envpool.make_dm(task, max_episode_steps=8)
            self.reward_spec, self.discount_spec = self.pool.reward_spec, self.pool.discount_spec

        def row(self, batch):
            step_type, reward, discount, observation = tree.map_structure(lambda x: x[0], batch)
            if step_type == dm_env.StepType.FIRST:  # A batch has no place for `None`.
                assert (reward, discount) == (0, 1)
                return dm_env.restart(observation)
            return dm_env.TimeStep(dm_env.StepType(step_type), reward, discount, observation)

        def reset(self):
            return self.row(self.pool.reset())

        def step(self, action):
            return self.row(self.pool.step(np.array([action])))

        def observation_spec(self):
            return self.pool.observation_spec()

        def action_spec(self):
            return self.pool.action_spec()

    class Checks(test_utils.EnvironmentTestMixin, unittest.TestCase):
        def make_object_under_test(self):
            return OneEnv()

    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Checks).run(result)
    assert result.testsRun >= 4
    assert not result.errors + result.failures


@pytest.mark.sweep
@pytest.mark.parametrize("task", ["CartPole-v1", "Breakout-v5"])
def test_tianshous_collector_takes_it(task):
    data, random = (
        pytest.importorskip(f"tianshou.{name}") for name in ("data", "algorithm.algorithm_base")
    )

    def collect(pool):
        policy = random.RandomActionPolicy(pool.action_space)
        pool.action_space.seed(0)
        collector = data.Collector(policy, pool, data.VectorReplayBuffer(600, 3))
        stats = collector.collect(n_episode=5, random=True, reset_before_collect=True)
        assert stats.n_collected_episodes == 5
        return stats.lens, collector.buffer.obs

    ours, theirs = map(collect, both(task, num_envs=3, max_episode_steps=30))
    if task == "Breakout-v5":
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("task", "keywords", "error", "message"),
    [
        ("CarRacing-v3", {}, AssertionError, "CarRacing-v3 is not supported"),
        ("ALE/Pong-v5", {}, AssertionError, "Did you mean 'Pong-v5'"),
        ("Pong-v5", {"frameskip": 4}, TypeError, "Did you mean 'frame_skip'"),
        ("Pong-v5", {"noop_max": 0}, ValueError, "noop_max must be from 1"),
        ("Pong-v5", {"max_num_players": 2}, ValueError, "max_num_players=2 is not offered"),
        ("Pong-v5", {"render_mode": "human"}, ValueError, "render_mode"),
        ("Pong-v5", {"seed": [1, 2]}, ValueError, "one for each of 1 envs"),
        ("Pong-v5", {"batch_size": 2}, ValueError, "batch_size"),
        ("Ant-v5", {"frame_stack": 4}, ValueError, "frame_stack=4 is not offered"),
        ("Ant-v5", {"from_pixels": True}, ValueError, "from_pixels=True is not offered"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(task, keywords, error, message):
    with pytest.raises(error, match=message):
        envpool.make_gymnasium(task, **keywords)


def test_a_refused_call_moves_no_env():
    ours, theirs = both("Pong-v5", num_envs=2)
    with pytest.warns(UserWarning, match="pass seed to make"):
        ours.reset(seed=1)
    theirs.reset()
    for actions, ids in (([0, 6], None), ([0.5, 0], None), ([0, 0], [1, 1]), ([0], [2])):
        with pytest.raises((ValueError, TypeError)):
            ours.step(np.array(actions), ids)
    assert_same(ours.step(np.array([2, 3])), theirs.step(np.array([2, 3])))


def test_a_late_mujoco_callback_is_refused_and_the_steps_are_still_counted():
    mujoco = pytest.importorskip("mujoco")
    pool, actions = envpool.make_gymnasium("Swimmer-v5", num_envs=2), np.zeros((2, 2))
    pool.reset()
    mujoco.set_mjcb_control(lambda model, data: None)
    try:
        with pytest.raises((RuntimeError, ValueError), match="mjcb_control") as caught:
            pool.step(actions)
        assert "xla" not in str(caught.value)
    finally:
        mujoco.set_mjcb_control(None)
    assert pool.step(actions)[4]["elapsed_step"].tolist() == [1, 1]
