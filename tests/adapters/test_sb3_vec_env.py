"""`SB3VecEnv` beside `DummyVecEnv` and `SubprocVecEnv`, under the same seeded random calls."""

import copy
import functools
import inspect
import pickle
import threading

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete

import paceline

vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
from stable_baselines3.common import atari_wrappers, env_util  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402

from paceline.adapters import SB3VecEnv, to_sb3  # noqa: E402
from paceline.adapters._sb3_native import NativeSteps  # noqa: E402

ORIGINALS = {"sync": vec_env.DummyVecEnv, "async": vec_env.SubprocVecEnv}


class Odd(gymnasium.Env):
    """Its keys are those that vector envs use, and its types are not those of its spaces."""

    action_space, render_mode = Discrete(2), None

    def __init__(self, keyed=False):
        self.observation_space = Dict(x=Box(0, 1, (2,))) if keyed else Box(0, 1, (2,))
        self.keyed = keyed

    def observe(self):
        values = self.np_random.random(2).astype(self.np_random.choice(["f4", "f4", "f8"]))
        return {"x": values} if self.keyed else values

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {"episode": 3, "options": options, "final_obs": None}

    def step(self, action):
        info = {"env_id": "task", 0: {1: np.float32(2)}, "x": [action], "_x": 1, "final_info": 2.0}
        return self.observe(), int(action), *(self.np_random.random(2) < 0.1), info


class Halved(gymnasium.RewardWrapper):
    def reward(self, reward):
        return np.float32(reward / 2)


def made(env_id, steps=17, **options):
    return gymnasium.make(env_id, max_episode_steps=steps, **options)


def atari():
    env = made("ale_py:BreakoutNoFrameskip-v4", 400, render_mode="rgb_array")
    return atari_wrappers.AtariWrapper(Monitor(env))


def atari_counted_twice():
    """Its games are so short that some end within a reset."""
    env = atari_wrappers.AtariWrapper(Monitor(made("ale_py:BreakoutNoFrameskip-v4", 45)))
    return wrappers.RecordEpisodeStatistics(env, stats_key="life")


def normalized():
    env = wrappers.RecordEpisodeStatistics(made("Hopper-v5"))
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.ClipAction(env)))


#: Each factory, and whether its envs step as one native batch.
FACTORIES = {
    "atari": (atari, True),
    "atari counted twice": (atari_counted_twice, True),
    "cartpole": (lambda: Monitor(made("CartPole-v1")), True),
    "pendulum": (lambda: wrappers.RecordEpisodeStatistics(made("Pendulum-v1")), True),
    "ant": (lambda: Monitor(made("Ant-v5")), True),
    "normalized": (normalized, True),
    "cut": (lambda: Monitor(Halved(made("CartPole-v1"))), False),
    "lake": (lambda: Monitor(made("FrozenLake-v1")), False),
    "odd": (lambda: Monitor(Odd()), False),
    "keyed": (lambda: Odd(keyed=True), False),
}


@pytest.fixture
def batches(monkeypatch):
    """Has an item for each native step of a whole batch."""
    steps, step = [], NativeSteps.step

    def counted(*given):
        result = step(*given)
        steps.extend([1] if result else [])
        return result

    monkeypatch.setattr(NativeSteps, "step", counted)
    return steps


def random_calls(envs, seed, count):
    """Yields each call's name and result."""
    rng, space = np.random.default_rng(seed), copy.deepcopy(envs.action_space)
    space.seed(seed)
    options = [{"low": -0.01}, {}, {"low": 0.01}]
    monitored = envs.has_attr("total_steps")
    calls = [
        lambda ids: envs.reset(),
        lambda ids: (envs.seed(int(rng.integers(99))), envs.reset()),
        lambda ids: (envs.set_options(options), envs.reset()),
        lambda ids: envs.get_attr("total_steps" if monitored else "render_mode", ids),
        lambda ids: envs.env_method("get_episode_rewards", indices=ids) if monitored else None,
        lambda ids: (envs.set_attr("note", [seed], ids), envs.has_attr("note")),
        lambda ids: (envs.env_is_wrapped(Monitor, ids), envs.env_is_wrapped(Halved, ids)),
        lambda ids: [own.random() for own in envs.get_attr("np_random", ids)],
        lambda ids: (envs.get_images(), envs.render()) if envs.render_mode else None,
    ]
    yield "start", (envs.seed(seed), envs.reset(), envs.observation_space, envs.metadata)
    for _ in range(count):
        if rng.random() < 0.06:
            choice = rng.integers(len(calls))
            yield f"call {choice}", calls[choice]([None, 1, [2, 0], [-1]][rng.integers(4)])
        envs.step_async(np.array([space.sample() for _ in range(3)]))
        yield "step", envs.step_wait()
        yield "reset_infos", envs.reset_infos


def assert_same_calls(ours, theirs, seed, count):
    try:
        pairs = zip(random_calls(ours, seed, count), random_calls(theirs, seed, count), strict=True)
        for (name, a), (_, b) in pairs:
            assert_same(a, b, where=name)
    finally:
        ours.close(), theirs.close()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in (1, 2, 3))]
)
@pytest.mark.parametrize("mode", ORIGINALS)
@pytest.mark.parametrize("name", FACTORIES)
def test_random_calls_give_the_originals_data(name, mode, seed, batches):
    factory, is_native = FACTORIES[name]
    fork = {"start_method": "fork"} if mode == "async" else {}
    ours = SB3VecEnv([factory] * 3, vectorization_mode=mode, **fork)
    assert_same_calls(ours, ORIGINALS[mode]([factory] * 3, **fork), seed, 150)
    assert len(batches) > 30 if is_native else not batches


@pytest.mark.parametrize("mode", ORIGINALS)
def test_every_public_member_of_the_original_is_there(mode):
    fork = {"start_method": "fork"} if mode == "async" else {}
    theirs = ORIGINALS[mode]([Odd], **fork)
    ours = SB3VecEnv([Odd], vectorization_mode=mode, **fork)
    ours.close(), theirs.close()
    pipes = {"remotes", "work_remotes", "processes"}
    for name in (name for name in dir(theirs) if name[0] != "_" and name not in pipes):
        own, other = getattr(ours, name), getattr(theirs, name)
        if inspect.ismethod(other):
            assert [*inspect.signature(own).parameters] == [*inspect.signature(other).parameters]


def test_the_programs_own_objects_are_the_envs(batches):
    def record(kind):
        held = [Monitor(made("CartPole-v1", 500)) for _ in range(2)]
        envs = kind([lambda env=env: env for env in held])
        envs.seed(0)
        seen = [envs.reset()]
        for step in range(400):
            if step == 150:
                held[1].unwrapped.gravity = 3.0
                seen.append(held[0].step(1))
            if step == 300:
                envs.envs[1] = Halved(envs.envs[1])
            seen += [envs.step(np.array([step % 2, 1])), copy.deepcopy(envs.buf_obs)]
            seen += [envs.buf_rews.copy(), envs.buf_dones.copy(), copy.deepcopy(envs.buf_infos)]
        return [*seen, held[0].total_steps, held[1].episode_lengths]

    assert_same(record(SB3VecEnv), record(vec_env.DummyVecEnv))
    assert 200 < len(batches) < 300


@pytest.mark.parametrize("name", ["atari", "cartpole", "ant"])
def test_infos_are_right_whether_the_program_keeps_changes_or_drops_the_earlier_ones(name, batches):
    ours, theirs = (kind([FACTORIES[name][0]] * 5) for kind in (SB3VecEnv, vec_env.DummyVecEnv))
    for envs in (ours, theirs):
        envs.seed(0), envs.action_space.seed(0), envs.reset()
    rng, kept = np.random.default_rng(0), []
    for _ in range(50):
        actions = np.array([theirs.action_space.sample() for _ in range(5)])
        infos, expected = ours.step(actions)[3], theirs.step(actions)[3]
        assert_same(infos, expected)
        keep, add, replace, remove, _ = rng.permutation(5)
        kept.append((infos[keep], expected[keep]))
        infos[add]["note"], infos[replace]["TimeLimit.truncated"] = 1, None
        infos[remove].popitem()
    assert_same(*zip(*kept, strict=True))
    assert len(batches) > 30


def test_actions_that_a_pool_refuses_are_left_to_the_envs():
    def record(kind):
        envs = kind([functools.partial(made, "Pendulum-v1")] * 2)
        envs.seed(0)
        envs.reset()
        given = [np.ones((2, 1))] * 3 + [np.ones((3, 1)), np.ones((2, 2)), np.ones((2, 1))]
        return [envs.step(actions) for actions in given]

    assert_same(record(SB3VecEnv), record(vec_env.DummyVecEnv))


def test_a_subclass_keeps_its_own_code():
    def record(kind):
        class Negated(kind):
            def _save_obs(self, env_idx, obs):
                super()._save_obs(env_idx, -obs)

        envs = Negated([FACTORIES["cartpole"][0]] * 2)
        return [envs.seed(0), envs.reset(), *(envs.step(np.ones(2, int)) for _ in range(5))]

    assert_same(record(SB3VecEnv), record(vec_env.DummyVecEnv))


@pytest.mark.parametrize("options", [{}, {"start_method": "fork"}, {"num_workers": 1}])
@pytest.mark.parametrize("wrapper", [None, Halved])
def test_a_pickle_goes_on_as_the_original_does_and_keeps_the_log(options, wrapper, tmp_path):
    arguments = {"monitor_dir": str(tmp_path), "wrapper_class": wrapper, "vec_env_kwargs": options}
    envs = env_util.make_vec_env("CartPole-v1", 2, 0, vec_env_cls=SB3VecEnv, **arguments)

    def play(envs):
        return [(envs.step(np.zeros(2, int)), copy.copy(envs.reset_infos)) for _ in range(35)]

    def episodes():
        return len((tmp_path / "1.monitor.csv").read_text().splitlines()) - 2

    envs.reset()
    play(envs)
    saved, before = pickle.dumps(envs), episodes()
    expected = play(envs)
    envs.close()
    logged, resumed = episodes(), pickle.loads(saved)
    assert episodes() == logged > before > 0
    assert_same(play(resumed), expected)
    resumed.close()
    assert episodes() == 2 * logged - before


class Locked(Odd):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def action_masks(self):
        return [True, False]


def test_action_masks_are_found_without_pickling_the_env():
    """These are the calls that MaskablePPO makes."""
    for envs in (
        SB3VecEnv([Locked] * 2, num_workers=2),
        to_sb3(paceline.AsyncVectorEnv([Locked] * 2)),
    ):
        assert envs.has_attr("action_masks") and not envs.has_attr("other")
        assert envs.env_method("action_masks") == [[True, False]] * 2
        envs.close()


def test_bad_keywords_and_unknown_envs_are_named():
    with pytest.raises(ValueError, match="num_workers is for workers"):
        SB3VecEnv([Odd], vectorization_mode="sync", num_workers=2)
    with pytest.raises(TypeError, match="batch_size"):
        SB3VecEnv([Odd], batch_size=1)
    with pytest.raises(ValueError, match="Halved is not known"):
        SB3VecEnv([FACTORIES["cut"][0]], require_native=True)
    assert "Python" not in SB3VecEnv([FACTORIES["cartpole"][0]], require_native=True).explain()


@pytest.mark.parametrize(
    "first", ["step", *(pytest.param(name, marks=pytest.mark.sweep) for name in ("reset", "call"))]
)
def test_async_envs_do_not_see_a_later_patch(first, monkeypatch):
    factories = [lambda: made("Pendulum-v1")] * 2
    pools = [kind(factories, "fork") for kind in (SB3VecEnv, vec_env.SubprocVecEnv)]
    kind, actions = type(factories[0]().unwrapped), np.ones((2, 1), np.float32)
    calls = {
        "step": lambda envs: envs.step(actions),
        "reset": lambda envs: envs.reset(),
        "call": lambda envs: envs.env_method("step", actions[0]),
    }
    for envs in pools:
        envs.seed(0)
        envs.reset()
        for _ in range(3):
            envs.step(actions)
    monkeypatch.setattr(kind, "_get_obs", lambda self: np.zeros(3, np.float32))
    for name in [first, *["step"] * 20, "reset"]:
        assert_same(*map(calls[name], pools))
    for envs in pools:
        envs.close()
