import runpy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from wrapper_kit import MODES, assert_same, assert_same_play, gymnasium_sync, play

import paceline
from paceline import wrappers
from paceline._backends.simulator.random import EpisodeSeeds, ResetRandom
from paceline._vector.arrays import map_values, to_numpy

torch = pytest.importorskip("torch")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = [None, "cpu", pytest.param("cuda", marks=needs_cuda)]


class Walkers:
    action_space = Discrete(3)

    def __init__(self, num_envs, device=None):
        self.num_envs, self.device, self.closes = num_envs, device, 0
        self.place = np.zeros(num_envs, np.int64)
        if device:
            self.place = torch.as_tensor(self.place, device=device)

    def step(self, actions):
        self.place += actions

    def reset(self, env_ids, random):
        self.place[env_ids] = random.integers(0, 5)

    def render(self, env_id):
        return np.full((2, 2, 3), int(self.place[env_id]), np.uint8)

    def close(self):
        self.closes += 1


class ReachSix:
    observation_space = Dict(place=Discrete(9), half=Box(0, 5, (1,)))

    def observation(self, simulator):
        return {"place": simulator.place, "half": simulator.place[:, None] / 2}

    def reward(self, simulator, actions):
        return actions - simulator.place

    def terminated(self, simulator):
        return simulator.place >= 6

    def info(self, simulator):
        return {"far": simulator.place > 3}


class Walker(gymnasium.Env):
    """The same, as an ordinary env."""

    action_space, observation_space = Walkers.action_space, ReachSix.observation_space

    def show(self):
        obs = {"place": np.int64(self.place), "half": np.float32([self.place / 2])}
        return obs, {"far": self.place > 3}

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seeds = EpisodeSeeds(1)
            self.seeds.restart([seed], [True])
        self.place = int(ResetRandom(self.seeds.draw([0]), np.asarray).integers(0, 5)[0])
        return self.show()

    def step(self, action):
        self.place += int(action)
        obs, info = self.show()
        return obs, float(action - self.place), self.place >= 6, False, info


def walkers(count, device=None, task=None, **options):
    return paceline.SimulatorVectorEnv(Walkers(count, device), task or ReachSix(), **options)


def reference(count, mode, limit):
    return gymnasium_sync([lambda: gymnasium.wrappers.TimeLimit(Walker(), limit)] * count, mode)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=15)
@given(st.integers(1, 5), st.integers(0, 2**20), st.integers(1, 5))
def test_it_equals_separate_envs_under_gymnasium(device, mode, count, seed, limit):
    ours, kept = walkers(count, device, autoreset_mode=mode, max_episode_steps=limit), []
    for index, (kind, argument, expected) in enumerate(play(reference(count, mode, limit), seed)):
        if kind == "step":
            kept.append((ours.step(argument), expected))
        else:
            options = {"reset_mask": argument}
            kept.append((ours.reset(seed=None if index else seed, options=options), expected))
    for result, expected in kept:
        assert_same(to_numpy(result), expected)
        if device:
            kinds = set()
            map_values(lambda value, kinds=kinds: kinds.add(value.device.type), result)
            assert kinds == {device}


@pytest.mark.parametrize("mode", MODES)
def test_wrappers_work_on_it(mode):
    ours = wrappers.FrameStackObservation(wrappers.TimeLimit(walkers(4, autoreset_mode=mode), 3), 2)
    assert_same_play(ours, wrappers.FrameStackObservation(reference(4, mode, 3), 2), 0, steps=40)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "wrap", [lambda e: e, lambda e: wrappers.FlattenObservation(wrappers.TimeLimit(e, 3))]
)
def test_compact_final_observations_are_the_rows_that_ended(device, wrap):
    compact, spread = (
        wrap(walkers(6, device, autoreset_mode="SameStep", compact_final_obs=flag))
        for flag in (True, False)
    )
    compact.reset(seed=0), spread.reset(seed=0)
    ends = 0
    for _ in range(12):
        a, b = (to_numpy(envs.step([0, 1, 2] * 2)[-1]) for envs in (compact, spread))
        assert ("final_obs" in a) == ("final_obs" in b)
        if "final_obs" in b:
            assert_same(a["final_env_ids"], np.flatnonzero(b["_final_obs"]))
            finals = b["final_obs"][b["_final_obs"]]
            assert_same(
                a["final_obs"], paceline.spaces.batch(spread.single_observation_space, finals)
            )
            ends += len(finals)
    assert ends > 6


def test_draws_have_their_distributions_and_depend_on_the_seed_alone():
    def draws(seeds):
        random = ResetRandom(np.array(seeds, np.uint64), np.asarray)
        return random.uniform(-1, 3, 2), random.normal(1, 2, (2, 1)), random.integers(-1, 3)

    uniform, normal, integers = draws(range(20_000))
    assert (uniform.shape, normal.shape) == ((20_000, 2), (20_000, 2, 1))
    moments = [uniform.mean(), uniform.std(), normal.mean(), normal.std()]
    assert moments == pytest.approx([1, 4 / 12**0.5, 1, 2], abs=0.04)
    assert np.bincount(integers + 1) / 20_000 == pytest.approx([0.25] * 4, abs=0.02)
    columns = [*uniform.T, *normal[..., 0].T, np.roll(uniform[:, 0], 1), np.roll(uniform[:, 1], 1)]
    assert np.abs(np.corrcoef(columns) - np.eye(6)).max() < 0.03
    assert_same(draws([17]), (uniform[17:18], normal[17:18], integers[17:18]))


def test_seeds_of_any_size_repeat_and_no_seed_does_not():
    envs = walkers(64)
    starts = [envs.reset(seed=s)[0]["place"].tolist() for s in (2**70, 2**70, 0, None, None)]
    assert starts[0] == starts[1]
    assert len({tuple(start) for start in starts}) == 4
    assert walkers(64).reset()[0]["place"].tolist() != walkers(64).reset()[0]["place"].tolist()


def test_misuse_is_refused_before_the_simulator_moves():
    envs = walkers(2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])
    start = envs.reset(seed=0)[0]["place"]
    with pytest.raises(ValueError, match=r"of shape \(2,\)"):
        envs.step([1])
    assert_same(envs.step([0, 0])[0]["place"], start)
    with pytest.raises(AssertionError, match="env 0 has finished"):
        envs.step([1, 1])
    envs.close(), envs.close()
    assert envs.simulator.closes == 1
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.reset()
    with pytest.raises(TypeError, match="lacks observation_space, observation"):
        walkers(2, task=object())


@pytest.mark.parametrize("device", DEVICES)
def test_a_task_that_returns_the_wrong_thing_is_named(device):
    task = ReachSix()
    envs = walkers(2, device, task)
    envs.reset(seed=0)
    task.reward = lambda simulator, actions: 1.0
    with pytest.raises(ValueError, match=r"task.reward\(\) must have shape \(2,\)"):
        envs.step([0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])
    task.observation = lambda simulator: {"place": [1, 1.5], "half": [[0], [0]]}
    with pytest.raises(ValueError, match=r"env 1: Discrete\(9\) cannot hold"):
        envs.reset()


def test_rendering_and_attributes():
    envs = walkers(3, render_mode="rgb_array")
    obs, _ = envs.reset(seed=0)
    assert [frame[0, 0, 0] for frame in envs.render()] == obs["place"].tolist()
    envs.set_attr("closes", 5)
    assert envs.simulator.closes == 5
    assert envs.get_attr("closes") == (5, 5, 5)


def test_the_torch_example_reaches_its_goals(request):
    example = runpy.run_path(str(request.config.rootpath / "examples" / "torch_simulator.py"))
    reached, timed_out = example["main"](num_envs=64, steps=120)
    assert reached >= 64
    assert timed_out == 0


def test_a_step_of_some_envs_is_refused():
    envs = walkers(2)
    envs.reset(seed=0)
    with pytest.raises(TypeError, match="env_ids"):
        envs.step(envs.action_space.sample()[:1], [0])
