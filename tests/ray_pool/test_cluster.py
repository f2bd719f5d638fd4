"""RayVectorEnv on two real nodes, beside local pools. An actor takes a second to start, so pools
are few, and the tests marked `sweep` cover the other combinations."""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import re
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.error import (
    AlreadyPendingCallError,
    ClosedEnvironmentError,
    NoAsyncCallError,
    ResetNeeded,
)
from gymnasium.spaces import Box, Dict, Discrete, Text
from interrupts import interrupt_at

import paceline
from paceline._backends.ray import placement

FREE = {"num_shards": 2, "actor_options": {"num_cpus": 0.01}}
GAMES = ["ALE/Breakout-v5"] * 2 + ["ALE/Pong-v5"] * 3


def same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours.keys() - {"t"}:  # The seconds that an episode took.
            same(ours[key], theirs[key])
    elif isinstance(ours, tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for a, b in zip(ours, theirs, strict=True):
            same(a, b)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


class Both:
    """Makes each call on a Ray pool and a local one, and demands the same result."""

    def __init__(self, remote, local):
        self.remote, self.local = remote, local

    def __getattr__(self, name):
        def call(*args, **kwargs):
            ours = getattr(self.remote, name)(*args, **kwargs)
            same(ours, getattr(self.local, name)(*args, **kwargs))
            return ours

        return call

    def play(self, steps):
        """Returns how many episodes ended."""
        self.local.action_space.seed(steps)
        endings = 0
        for _ in range(steps):
            obs, _, terminated, truncated, _ = self.step(self.local.action_space.sample())
            if isinstance(obs, np.ndarray):
                obs[...] = 0  # It is the caller's.
            ended = terminated | truncated
            endings += ended.sum()
            if ended.any() and self.local.autoreset_mode.value == "Disabled":
                self.reset(options={"reset_mask": ended})
        return endings


@contextlib.contextmanager
def pools(*args, ray_options=(), **kwargs):
    options = {**FREE, **dict(ray_options)}
    with (
        paceline.make_vec(*args, vectorization_mode="ray", **options, **kwargs) as remote,
        paceline.make_vec(*args, **kwargs) as local,
    ):
        for name in ("observation_space", "action_space", "single_action_space", "metadata"):
            assert getattr(remote, name) == getattr(local, name)
        yield Both(remote, local)


def counter_class():
    class Counter(gymnasium.Env):
        observation_space = Dict(count=Box(0, 99, (1,), np.int32), name=Text(9))
        action_space = Dict(order=Discrete(3), force=Box(-1, 1, (2,)))
        limit, pid = 3, staticmethod(os.getpid)

        def observe(self):
            return {"count": np.array([self.count], np.int32), "name": f"n{self.count}"}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.count = 0
            return self.observe(), {"options": options}

        def step(self, action):
            if action["order"] == 7:
                raise ZeroDivisionError("seven")
            if action["order"] == 8:
                time.sleep(600)
            self.count += 1
            info = {"force": action["force"], "odd": [0.75, None, {"a": 1}][action["order"]]}
            return self.observe(), self.np_random.random(), self.count >= self.limit, False, info

    return Counter


def orders(*numbers):
    return {"order": np.array(numbers), "force": np.zeros((len(numbers), 2), np.float16)}


@pytest.fixture(scope="module")
def atari(ray):
    """Mixed games. The second shard has no Breakout."""
    options = {"autoreset_mode": "SameStep", "record_episode_statistics": True}
    # Spreading is only a wish, but two such actors do not fit on one node.
    restart = {"restart_workers": True, "actor_options": {"num_cpus": 0.51}}
    with pools(
        GAMES, max_episode_steps=25, render_mode="rgb_array", ray_options=restart, **options
    ) as both:
        yield both


@pytest.fixture(scope="module")
def counters(ray):
    factories = [counter_class()] * 4
    with paceline.RayVectorEnv(factories, restart_workers=True, **FREE) as remote:
        yield Both(remote, paceline.SyncVectorEnv(factories))


def test_the_shards_are_on_two_nodes_of_the_loopback_address(ray, atari):
    where = lambda _: ray.get_runtime_context().get_node_id()  # noqa: E731
    assert len(set(ray.get([a.__ray_call__.remote(where) for a in atari.remote.actors]))) == 2
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
    assert gymnasium.vector.VectorEnv in paceline.RayVectorEnv.__bases__


def test_atari_gives_the_data_of_the_local_pool(atari):
    atari.reset(seed=3)
    assert atari.play(60) >= 10
    atari.reset(seed=9, options={"reset_mask": np.array([0, 0, 0, 1, 1], bool)})
    atari.send([1, 2], [4, 0])
    atari.recv()
    atari.play(5)
    atari.render()
    atari.call("get_action_meanings")


def test_a_step_sends_less_than_one_frame_of_each_stack(atari):
    atari.reset(seed=0)
    before = atari.remote._backend.group.traffic
    atari.play(10)
    assert atari.remote._backend.group.traffic - before < 10 * len(GAMES) * 84 * 84


def test_snapshots_pass_between_ray_and_local_pools_with_undelivered_results(atari):
    atari.reset(seed=1)
    atari.play(24)
    atari.send([1, 1], [3, 1])
    ours, theirs = atari.remote.snapshot(), atari.local.snapshot()
    assert atari.recv()[3].all()
    same(atari.remote.restore(theirs), atari.local.restore(ours))
    assert atari.recv()[4]["env_id"].tolist() == [1, 3]
    atari.restore([ours[2], ours[0]], [4, 1])
    atari.play(5)


def test_start_states_reach_the_envs_of_their_kind(atari):
    atari.reset(seed=2)
    atari.play(8)
    with pytest.raises(ValueError, match=r"state 1: .*not a paceline snapshot"):
        atari.remote.set_reset_states([*atari.local.snapshot([4]), b"nonsense"])
    atari.set_reset_states(atari.local.snapshot([0, 1]))
    atari.reset(seed=5)
    assert atari.play(30)
    atari.set_reset_states(None)


def test_a_refused_call_moves_no_env_in_any_shard(atari):
    atari.reset(seed=0)
    envs, first = atari.remote, atari.local.snapshot()
    atari.play(3)
    with pytest.raises(ValueError, match=r"env 4: action 6 is outside Discrete\(6\)"):
        envs.step([0, 0, 0, 5, 6])
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        envs.step([0] * 4)
    with pytest.raises(ValueError, match=r"env 3: .*breakout"):
        envs.restore([first[0]] * 2, [0, 3])
    with pytest.raises(NoAsyncCallError):
        envs.recv()
    atari.send([0], [4])
    with pytest.raises(AlreadyPendingCallError, match="env 4"):
        envs.step([0] * 5)
    atari.recv()
    atari.play(3)


def test_a_lost_native_shard_is_truncated_on_its_last_observation(ray, atari):
    atari.reset(seed=0)
    last = atari.step([1] * 5)[0]
    ray.kill(atari.remote.actors[1])
    with pytest.raises(ray.exceptions.RayActorError):  # The kill takes a moment.
        while True:
            ray.get(atari.remote.actors[1].__ray_ready__.remote())
    obs, reward, terminated, truncated, info = atari.remote.step([1] * 5)
    assert truncated.tolist() == info["restarted"].tolist() == [False, False, True, True, True]
    assert not terminated.any() and not reward[2:].any() and not obs[2:, :3].any()
    same(info["final_obs"][2:], last[2:])
    same(obs[:2], atari.local.step([1] * 5)[0][:2])
    assert not atari.remote.step([1] * 5)[3].any()


def test_python_envs_give_the_data_of_the_local_pool(counters):
    with pytest.raises(ResetNeeded):
        counters.remote.step(orders(0, 0, 0, 0))
    counters.set_attr("limit", [2, 3, 4, 5])
    assert counters.get_attr("limit") == (2, 3, 4, 5)
    counters.reset(seed=0, options={"depth": 2})
    assert counters.remote.np_random_seed == (0, 1, 2, 3)
    assert counters.play(20) > 10
    counters.reset(options={"reset_mask": np.array([0, 0, 0, 1], bool)})
    counters.send(orders(1, 2), [2, 1])
    counters.recv()
    counters.restore(counters.remote.snapshot([3]), [0])
    counters.play(6)
    assert counters.apply(lambda env: env.limit, [3, 1, 3]) == [5, 3, 5]


def test_an_exception_keeps_its_type_and_names_the_env(counters):
    counters.reset(seed=0)
    with pytest.raises(ZeroDivisionError, match="env 3: seven") as caught:
        counters.remote.step(orders(0, 0, 0, 7))
    assert "in step" in str(caught.value.__cause__)
    with pytest.raises(ResetNeeded):
        counters.remote.step(orders(0, 0, 0, 0))
    counters.reset(seed=1)
    counters.play(3)


def test_a_killed_actor_is_rebuilt_with_its_attributes(counters):
    counters.set_attr("limit", 9)
    counters.reset(seed=0)
    counters.step(orders(0, 0, 0, 0))
    envs = counters.remote
    os.kill(envs.call("pid")[0], signal.SIGKILL)
    obs, _, _, truncated, info = envs.step(orders(0, 0, 0, 0))
    assert truncated.tolist() == info["restarted"].tolist() == [True, True, False, False]
    assert obs["name"] == ("n1", "n1", "n2", "n2")
    obs, _, _, truncated, info = envs.step(orders(0, 0, 0, 0))
    assert obs["name"] == ("n0", "n0", "n3", "n3") and not truncated.any()
    assert envs.step(orders(0, 0, 0, 0))[0]["name"] == ("n1", "n1", "n4", "n4")
    assert envs.get_attr("limit") == (9,) * 4


def test_a_pickle_goes_on_in_small_batches_until_an_actor_is_lost(ray):
    with paceline.make_vec("CartPole-v1", 6, "ray", batch_size=2, **FREE) as original:
        original.async_reset(seed=0)
        pickled = pickle.dumps(original)
    with paceline.make_vec("CartPole-v1", 6) as local:
        expected = [local.reset(seed=0)[0]] + [local.step([0] * 6)[0] for _ in range(60)]
    with pickle.loads(pickled) as envs:
        turns = np.zeros(6, int)
        for _ in range(60):
            obs, *_, info = envs.recv()
            same(obs, np.stack([expected[turns[env]][env] for env in info["env_id"]]))
            turns[info["env_id"]] += 1
            envs.send([0, 0])
        assert turns.min() > 1
        os.kill(ray.get(envs.actors[1].__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
        for _ in range(2):
            with pytest.raises(RuntimeError, match="actor of envs 3 to 5 was lost"):
                envs.reset()
                envs.recv()  # The first shard cannot fill a second batch.
    with pytest.raises(ClosedEnvironmentError):
        envs.reset()


def test_a_pickle_goes_on_exactly_with_autoreset_disabled(ray):
    options = {"autoreset_mode": "Disabled", "max_episode_steps": 6, "reset_pool": 3}
    with pools("CartPole-v1", 3, ray_options={"num_shards": 1}, **options) as both:
        both.set_attr("gravity", [1.0, 2.0, 3.0])
        both.reset(seed=0)
        assert both.play(12) == 6
        for _ in range(6):
            both.step([0, 1, 0] if _ % 2 else [1, 0, 1])
        with pickle.loads(pickle.dumps(both.remote)) as copy:
            for envs in (both.remote, copy):
                with pytest.raises(AssertionError, match="env 0 has finished"):
                    envs.step([0, 0, 0])
            Both(copy, both.local).reset()
            assert Both(copy, both.local).play(8)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"num_shards": 5}, ValueError, "num_shards must be from 1 to 4"),
        ({"vector_kwargs": {"num_shard": 2}}, TypeError, "Did you mean 'num_shards'"),
        ({"step_timeout": 0}, ValueError, "more than 0 seconds"),
        ({"actor_options": {"max_restarts": 1}}, ValueError, "max_restarts"),
        ({"actor_options": {"num_cpus": 99}, "start_timeout": 0.2}, TimeoutError, "envs 0 to 3"),
    ],
)
def test_bad_options_are_refused(ray, options, error, text):
    with pytest.raises(error, match=text):
        paceline.make_vec("CartPole-v1", 4, "ray", **options)


def test_the_manual_runs(ray, monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *args, **kwargs: None)  # The cluster is up already.
    page = (Path(__file__).parents[2] / "docs" / "ray.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(block.replace("num_shards=2", "num_shards=2, actor_options={'num_cpus': 0}"), names)


@pytest.mark.sweep
def test_a_hanging_env_times_out_and_reset_rebuilds_it(ray):
    with paceline.RayVectorEnv(
        [counter_class()] * 4, step_timeout=1, restart_workers=True, **FREE
    ) as envs:
        envs.reset()
        with pytest.raises(TimeoutError, match="envs 2 to 3"):
            envs.step(orders(0, 0, 8, 0))
        with pytest.warns(UserWarning, match="rebuilding envs 2 to 3"):
            envs.reset()
        assert envs.step(orders(0, 0, 0, 0))[0]["name"] == ("n1",) * 4


def test_the_envs_of_a_shard_are_apart_obey_timeouts_and_finish_closing(ray, tmp_path, monkeypatch):
    monkeypatch.setattr("paceline._backends.ray.actors.GRACE", 0.01)
    monkeypatch.setattr(placement, "place", lambda ray, own, *_: ({"num_cpus": 0.01}, 1))

    class Slow(gymnasium.Env):
        observation_space = action_space = Discrete(9)
        resets = 0

        def reset(self, *, seed=None, options=None):
            self.nap()
            type(self).resets += 1
            return self.resets, {}

        def step(self, action):
            self.nap()
            return 0, 0.0, False, False, {}

        def nap(self):
            time.sleep(0.3)

        def close(self):
            self.nap()
            (tmp_path / str(os.getpid())).touch()

    with paceline.RayVectorEnv([Slow] * 2) as envs:
        for name, arguments in [("reset", ()), ("step", ([0, 0],)), ("call", ("nap",))]:
            getattr(envs, f"{name}_async")(*arguments)
            with pytest.raises(multiprocessing.TimeoutError, match=f"{name}_wait"):
                getattr(envs, f"{name}_wait")(timeout=0.01)
            resets = envs.reset()[0]
        assert resets.tolist() == [4, 4]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("ALE/Breakout-v5", {"life_loss_info": True, "max_episode_steps": 70}),
        ("ALE/Breakout-v5", {"preprocessing": "gymnasium", "max_episode_steps": 30}),
        ("coinrun", {"rand_seed": 4, "max_episode_steps": 30}),
        ("Pendulum-v1", {"max_episode_steps": 30}),
        ("Blackjack-v1", {}),
    ],
)
def test_every_family_in_every_autoreset_mode(ray, env_id, keywords, mode, request):
    if env_id == "coinrun":
        request.getfixturevalue("procgen_engine")
    options = {"autoreset_mode": mode, "record_episode_statistics": True}
    with pools(env_id, 3, vector_kwargs=options, **keywords) as both:
        both.reset(seed=None if "rand_seed" in keywords else 0)
        assert both.play(100)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_an_actor_that_dies_with_steps_on_their_way_truncates_each_env_once(ray, mode):
    options = {"autoreset_mode": mode, "batch_size": 2, "restart_workers": True, **FREE}
    with paceline.RayVectorEnv([counter_class()] * 4, **options) as envs:
        envs.set_attr("limit", 99)
        envs.async_reset(seed=0)
        envs.recv(), envs.recv()
        pid = envs.call("pid")[3]
        envs.send(orders(8, 0), [3, 2])
        os.kill(pid, signal.SIGKILL)
        obs, _, _, truncated, info = envs.recv()
        assert sorted(info["env_id"]) == [2, 3] and truncated.all() and info["restarted"].all()
        assert obs["name"] == ("n0", "n0") and ("final_obs" in info) == (mode == "SameStep")
        if mode == "Disabled":
            with pytest.raises(AssertionError, match="has finished"):
                envs.send(orders(0, 0))
            envs.async_reset(options={"reset_mask": np.arange(4) >= 2})
            envs.recv()
        obs, _, _, truncated, info = envs.step(orders(0, 0))
        assert obs["name"] == ("n0" if mode == "NextStep" else "n1",) * 2
        assert not truncated.any() and "restarted" not in info


@pytest.mark.sweep
def test_the_spec_rebuilds_the_pool_and_sb3_trains_on_it(ray):
    sb3 = pytest.importorskip("stable_baselines3")
    options = {"autoreset_mode": "SameStep", "record_episode_statistics": True}
    with paceline.make_vec("CartPole-v1", 4, "ray", **options, **FREE) as first:
        spec = first.spec
    with paceline.make_vec(spec) as envs:
        assert (type(envs), envs.num_envs, envs.num_shards) == (paceline.RayVectorEnv, 4, 2)
        model = sb3.PPO("MlpPolicy", paceline.adapters.to_sb3(envs), n_steps=64, n_epochs=1)
        episodes = model.learn(256).ep_info_buffer
        assert episodes and all(episode["r"] == episode["l"] for episode in episodes)


@pytest.mark.sweep
def test_an_interrupted_step_moves_all_envs_or_none_or_asks_for_a_reset(ray):
    actions, outcomes = np.ones(4, int), set()
    with paceline.make_vec("CartPole-v1", 4) as local:
        local.reset(seed=0)
        expected = [local.step(actions)[0].tobytes() for _ in range(2)]
    with paceline.make_vec("CartPole-v1", 4, vectorization_mode="ray", **FREE) as envs:
        for point in itertools.count():
            envs.reset(seed=0)
            if not interrupt_at(point, lambda: envs.step(actions), under=paceline.__path__[0]):
                break
            try:
                outcomes.add(envs.step(actions)[0].tobytes())
            except ResetNeeded:
                outcomes.add(ResetNeeded)
    assert outcomes == {*expected, ResetNeeded}
