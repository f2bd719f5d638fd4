import copy
import enum
import gzip
import os
import pickle
import random
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.error import ResetNeeded
from python_envs.samples import MODES, Counter, assert_same, play, stacked_cartpole

import paceline


class Walker(Counter):
    """Cannot be pickled, and leaves its generator out of its own state."""

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.random(2, np.float32)
        return self.place.copy(), {}

    def step(self, action):
        self.place += self.np_random.random(2, np.float32)
        return self.place.copy(), float(action), False, False, {"x": self.place[0]}

    def get_state(self):
        return self.place

    def set_state(self, state):
        self.place[:] = state


class Slotted(Counter):
    __slots__ = ("count",)


class Stateful(Counter):
    def __getstate__(self):
        return self.count, self.buffer

    def __setstate__(self, state):
        self.__init__()
        self.count, self.buffer = state


class Reducing(Stateful):
    def __reduce__(self):
        return Reducing, (), self.__getstate__()


class Dice(Counter):
    """Has generators besides gymnasium's, one of which a helper shares."""

    def reset(self, *, seed=None, options=None):
        if seed is not None or not hasattr(self, "dice"):
            self.dice, self.legacy = random.Random(seed), np.random.RandomState(seed)
        result = super().reset(seed=seed)
        self.helper = [self.np_random]
        return result

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {
            "rolls": np.array([g.random() for g in (self.dice, self.legacy, *self.helper)])
        }


FACTORIES = {
    "wrapped": stacked_cartpole,
    "toy text": lambda: gymnasium.make("FrozenLake-v1"),
    "own state": lambda: wrappers.TimeLimit(Walker(), 5),
    "slots": Slotted,
    "setstate": Stateful,
    "reduce": lambda: gymnasium.Wrapper(Reducing()),
    "generators": Dice,
}


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.parametrize("mode", MODES)
def test_a_restored_env_continues_exactly_from_any_step(build, name, mode):
    options = {"autoreset_mode": mode, "record_episode_statistics": True}
    source = build("processes", [FACTORIES[name]] * 2, **options)
    target = build("sync", [FACTORIES[name]] * 2, **options)
    source.reset(seed=1)
    for seed in range(8):
        last = play(source, 2, seed)[-1]
        observations, info = target.restore(source.snapshot())
        assert_same(observations, last[0])
        assert info["env_id"].tolist() == [0, 1]
        assert_same(play(target, 9, seed), play(source, 9, seed))


def test_a_pickle_resumes_in_a_new_process(build, backend, tmp_path):
    factories = [lambda: stacked_cartpole()] * 3
    envs = build(backend, factories, record_episode_statistics=True, reset_pool=3)
    envs.reset(seed=0)
    play(envs, 7)
    (tmp_path / "saved").write_bytes(pickle.dumps(envs))
    code = """
import pickle, pathlib
from python_envs.samples import play
envs = pickle.loads(pathlib.Path("saved").read_bytes())
pathlib.Path("played").write_bytes(pickle.dumps(play(envs, 30)))
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert_same(pickle.loads((tmp_path / "played").read_bytes()), play(envs, 30))


def test_a_deep_copy_is_independent_and_keeps_local_classes(build, backend):
    class Side(enum.Enum):
        LEFT, RIGHT = range(2)

    class Flipper(Counter):
        side = Side.LEFT

        def step(self, action):
            self.side = Side.RIGHT if self.side is Side.LEFT else Side.LEFT
            return self.buffer, self.side.value * self.length, False, False, {}

    envs = build(backend, [Flipper] * 2)
    with copy.deepcopy(envs) as unstarted, pytest.raises(ResetNeeded):
        unstarted.step([0, 0])
    envs.set_attr("length", [4, 5])
    envs.reset()
    play(envs, 2)
    with copy.deepcopy(envs) as twin:
        assert_same(play(twin, 5), play(envs, 5))


def test_results_that_were_on_their_way_are_delivered_after_a_restore(build, backend):
    options = {"batch_size": 2, "autoreset_mode": "SameStep"}
    envs = build(backend, [lambda: Counter(1)] * 4, **options)
    envs.async_reset()
    envs.recv(), envs.recv()
    envs.send([0, 0], [3, 0])
    with copy.deepcopy(envs) as twin:
        result = twin.recv()
        assert set(result[4].pop("env_id")) == {0, 3} and result[4]["_final_obs"].all()
        original = envs.recv()
        del original[4]["env_id"]
        assert_same(result, original)


def test_one_snapshot_goes_into_many_envs(build, backend):
    envs = build(backend, [stacked_cartpole] * 4)
    first = envs.reset(seed=0)[0]
    observations, info = envs.restore(envs.snapshot([1]), [3, 0])
    assert info["env_id"].tolist() == [3, 0] and (observations == first[1]).all()
    for _ in range(20):
        observations = envs.step([1] * 4)[0]
        assert [(row == observations[1]).all() for row in observations] == [True, True, False, True]


def test_an_env_that_has_rendered_can_be_saved_and_renders_again(build):
    pytest.importorskip("pygame")
    envs = build("sync", [lambda: gymnasium.make("FrozenLake-v1", render_mode="rgb_array")] * 2)
    envs.reset(seed=0)
    play(envs, 2)
    pictures = envs.render()
    assert_same(copy.deepcopy(envs).render(), pictures)


def test_an_env_that_cannot_be_saved_is_refused_by_name(build, backend):
    class Rebuilder(Counter, gymnasium.utils.EzPickle):
        def __init__(self):
            Counter.__init__(self)
            gymnasium.utils.EzPickle.__init__(self)

    for factory, message in [
        (lambda: gymnasium.Wrapper(Rebuilder()), "Rebuilder is an EzPickle"),
        (lambda: Counter(length=Rebuilder()), "Rebuilder is an EzPickle"),
        (lambda: Counter(length=threading.Lock()), "Counter: cannot pickle"),
    ]:
        envs = build(backend, [Counter, factory])
        with pytest.raises(ResetNeeded):
            envs.snapshot()
        envs.reset()
        for save in (envs.snapshot, lambda: pickle.dumps(envs)):  # noqa: B023
            with pytest.raises(TypeError, match=f"env 1: .*{message}.*get_state"):
                save()


@pytest.mark.parametrize("name", ["Ant-v5", "Humanoid-v5", "Pusher-v5", "Reacher-v4"])
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_mujoco_env_resumes_exactly_with_no_wrapper(build, name):
    pytest.importorskip("mujoco")
    factories = [lambda: gymnasium.make(name, max_episode_steps=25)] * 2
    source, target = build("processes", factories), build("sync", factories)
    source.reset(seed=0)
    for seed in range(2):
        play(source, 18, seed)
        target.restore(source.snapshot())
        assert_same(play(target, 12), play(source, 12))


class Randomised(gymnasium.Wrapper):
    """Changes the model on each reset, and holds parts of the simulation."""

    def __init__(self):
        super().__init__(gymnasium.make("Ant-v5"))
        self.parts = [self.unwrapped.model, self.unwrapped.data]

    def reset(self, *, seed=None, options=None):
        self.torso = self.unwrapped.data.body("torso").xpos
        result = super().reset(seed=seed)
        self.parts[0].body_mass[1] = self.np_random.uniform(0.2, 0.5)
        self.parts[0].opt.gravity[2] = self.np_random.uniform(-12, -8)
        return result

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"torso": self.torso.copy(), "time": self.parts[1].time}


class WithOwnState(Randomised):
    def get_state(self):
        return self.unwrapped.state_vector()

    def set_state(self, state):
        self.unwrapped.set_state(*np.split(state, [self.unwrapped.model.nq]))


@pytest.mark.parametrize("factory", [Randomised, WithOwnState])
def test_a_mujoco_envs_model_is_restored_and_views_into_it_stay_live(build, factory):
    pytest.importorskip("mujoco")
    envs = build("sync", [factory])
    envs.reset(seed=0)
    play(envs, 5)
    fresh = build("sync", [factory])
    fresh.restore(envs.snapshot())
    with copy.deepcopy(envs) as twin:
        expected = play(envs, 10)
        assert_same([play(twin, 10), play(fresh, 10)], [expected] * 2)


def test_a_saved_snapshot_of_payload_version_2_opens(build):
    pytest.importorskip("mujoco")
    saved = Path(__file__).with_name("saved") / "InvertedPendulum-v5.payload-v2.snapshot.gz"
    envs = build("processes", [lambda: gymnasium.make("InvertedPendulum-v5")])
    envs.reset(seed=0)
    play(envs, 2)
    expected = play(envs, 3)
    envs.restore(gzip.decompress(saved.read_bytes()))
    np.testing.assert_allclose([r[0] for r in play(envs, 3)], [r[0] for r in expected], atol=1e-9)
    assert envs.apply(lambda env: np.random.random()) == [np.random.RandomState(7).random()]


def test_a_snapshot_names_nothing_of_paceline(build):
    envs = build("sync", [lambda: Counter(length=3)])
    envs.set_attr("itself", envs.envs)
    envs.reset()
    (snapshot,) = envs.snapshot()
    assert b"paceline." not in snapshot
    envs.restore(snapshot)
    assert envs.envs[0].itself is envs.envs[0]


@pytest.mark.parametrize("source", ["reset_pool", "fresh", "after an autoreset"])
def test_final_obs_under_start_states_is_that_of_the_episode_that_ended(build, backend, source):
    def make():
        return Counter(2, on_step=lambda env, action: env.buffer.fill(10 * env.count + action))

    options = {"autoreset_mode": "SameStep", "reset_pool": int(source == "reset_pool")}
    envs = build(backend, [make], **options)
    envs.reset()
    if source == "after an autoreset":
        envs.step([0]), envs.step([0])
    if source != "reset_pool":
        envs.set_reset_states(envs.snapshot())
    for action in (1, 2):
        envs.step([0])
        assert envs.step([action])[4]["final_obs"][0].tolist() == [20 + action] * 2


def test_a_restore_under_another_autoreset_mode_gives_that_modes_steps_or_is_refused(build):
    next_step, same_step = (
        build("sync", [lambda: Counter(1)], autoreset_mode=mode) for mode in MODES[:2]
    )
    next_step.reset(), next_step.step([0])
    assert not same_step.restore(next_step.snapshot())[0].any()
    assert same_step.step([0])[1].tolist() == [1]
    same_step.send([0])
    with pytest.raises(ValueError, match=r"env 0: .*SameStep"):
        next_step.restore(same_step.snapshot())


def test_a_damaged_or_foreign_snapshot_moves_no_env(build, backend):
    envs = build(backend, [Counter] * 2)
    envs.reset()
    good = envs.snapshot()[0]
    envs.step([0, 0])
    other = build("sync", [stacked_cartpole])
    other.reset()
    rng = np.random.default_rng(0)
    bad = [b"", *other.snapshot(), *(good[:n] for n in rng.integers(len(good), size=100))]
    for index in rng.integers(len(good), size=200):
        bad.append(good[:index] + bytes([good[index] ^ rng.integers(1, 256)]) + good[index + 1 :])
    for snapshot in bad:
        with pytest.raises(ValueError, match=r"env 1: .*snapshot"):
            envs.restore([good, snapshot])
        with pytest.raises(ValueError, match=r"state 1: .*snapshot"):
            envs.set_reset_states([good, snapshot])
    assert envs.step([0, 0])[0][:, 0].tolist() == [2, 2]


@pytest.mark.parametrize("mode", MODES)
def test_resets_start_from_the_chosen_states_until_they_are_cleared(build, backend, mode):
    envs = build(backend, [lambda: wrappers.TimeLimit(Counter(99), 4)] * 2, autoreset_mode=mode)
    envs.reset()
    states = [play(envs, 1) and envs.snapshot([0])[0] for _ in range(3)]
    envs.set_reset_states(states[1:])
    starts = [envs.reset(seed=seed)[0][:, 0].tolist() for seed in range(12)]
    assert {start for pair in starts for start in pair} == {2, 3}
    assert [pair[1] for pair in starts[:-1]] == [pair[0] for pair in starts[1:]]
    results = [result for result in play(envs, 14) if len(result) == 5]
    assert [result[3].all() for result in results[:4]] == [False, False, False, True]
    assert min(result[0].min() for result in results) >= 2
    with pytest.raises(ValueError, match="'level'"):
        envs.reset(options={"level": 2})
    envs.set_reset_states(None)
    assert not envs.reset()[0].any()


@pytest.mark.parametrize("name", ["own state", "generators"])
def test_envs_keep_their_own_generators_under_a_start_state(build, backend, name):
    envs = build(backend, [FACTORIES[name]] * 2)
    envs.reset(seed=0)
    envs.set_reset_states(envs.snapshot([0]))
    draws = []
    for seed in (7, None, 7):
        observations = envs.reset(seed=seed)[0]
        assert (observations[0] == observations[1]).all()
        draws.append(next(iter(envs.step([0, 0])[4].values())))
    assert (draws[0] == draws[2]).all()
    assert len(np.unique(draws[:2])) == 2 * draws[0].size


def test_an_ended_episode_is_no_start_state(build):
    envs = build("sync", [lambda: Counter(1)])
    envs.reset()
    envs.step([0])
    with pytest.raises(ValueError, match="had ended"):
        envs.set_reset_states(envs.snapshot())
    with pytest.raises(ValueError, match="at least one"):
        envs.set_reset_states([])


def test_a_reset_pool_replaces_resets_and_is_the_same_on_every_backend(build, backend):
    def make():
        env = gymnasium.make("CartPole-v1", max_episode_steps=2)
        return wrappers.TransformObservation(env, lambda o: o, env.observation_space)

    envs = build(backend, [make] * 3, reset_pool=4, autoreset_mode="SameStep")
    results = [envs.reset(seed=5), *play(envs, 40)]
    resets = {row.tobytes() for result in results[::2] for row in result[0]}
    assert resets == {make().reset(seed=seed)[0].tobytes() for seed in range(4)}
    alone = build("sync", [make] * 3, reset_pool=4, autoreset_mode="SameStep")
    assert_same([alone.reset(seed=5), *play(alone, 40)], results)


def test_a_reset_pool_keeps_each_envs_own_keywords():
    keywords = [{"g": 1.0}, {"g": 9.0}]
    options = {"vector_kwargs": {"reset_pool": 2}, "env_kwargs": keywords}
    with paceline.make_vec("Pendulum-v1", 2, "sync", **options) as envs:
        for seed in range(4):
            envs.reset(seed=seed)
            assert envs.get_attr("g") == (1.0, 9.0)
