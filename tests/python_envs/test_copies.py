"""Copies of env objects are the same envs, and harm no file."""

import csv
import threading

import gymnasium
import numpy as np
import pytest
from python_envs.samples import Counter, assert_same, play, stacked_cartpole

from paceline._backends.python.copying import dumps_envs, loads_envs


def twin_of(env):
    return loads_envs(dumps_envs([env]))[0]


def run(env, steps):
    env.action_space.seed(0)
    results = []
    for _ in range(steps):
        results.append(env.step(env.action_space.sample()))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


class Probes(gymnasium.Wrapper):
    """Reads and writes the simulation through views that it keeps."""

    def __init__(self):
        super().__init__(gymnasium.make("Ant-v5", max_episode_steps=9))
        model, data = self.unwrapped.model, self.unwrapped.data
        model.body_mass[1] = np.random.uniform(0.2, 0.5)
        self.torso, self.speeds, self.options = data.body("torso"), data.qvel[1::2], model.opt

    def step(self, action):
        self.options.gravity[2] -= 0.1
        *rest, _ = super().step(action)
        return *rest, {"torso": self.torso.xpos.copy(), "speeds": self.speeds.copy()}


@pytest.mark.parametrize("factory", [stacked_cartpole, Probes])
@pytest.mark.parametrize("steps", [None, 5])
def test_a_copy_goes_on_as_its_original(factory, steps):
    env = factory()
    if steps:
        env.reset(seed=0)
        run(env, steps)
    twin = twin_of(env)
    if not steps:
        assert_same(twin.reset(seed=1), env.reset(seed=1))
    assert_same(run(twin, 20), run(env, 20))


def test_copies_share_what_their_originals_shared():
    config = {}
    first, second = loads_envs(dumps_envs([Counter(config), Counter(config)]))
    assert first.length is second.length is not config


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_the_copy_of_an_env_that_has_rendered_renders(name):
    env = gymnasium.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    picture = env.render()
    assert_same(twin_of(env).render(), picture)


def test_an_env_that_cannot_be_copied_is_refused_by_name():
    with pytest.raises(TypeError, match=r"cannot copy Counter.*lock"):
        dumps_envs([Counter(threading.Lock())])


def test_an_original_and_its_copy_both_add_to_a_monitors_log(tmp_path, require):
    require("stable_baselines3")
    from stable_baselines3.common.monitor import Monitor

    def logged():
        comment, *rows = (tmp_path / "monitor.csv").read_text().splitlines()
        assert comment.startswith("#")
        return [int(row["l"]) for row in csv.DictReader(rows)]

    env = Monitor(Counter(2), str(tmp_path))
    env.reset()
    run(env, 4)
    saved = dumps_envs([env])
    (twin,) = loads_envs(saved)
    twin.unwrapped.length = 3
    for each in (twin, env):
        run(each, 6)
        each.close()
    assert logged() == [2, 2, 3, 3, 2, 2, 2]
    (tmp_path / "monitor.csv").unlink()
    with loads_envs(saved)[0] as elsewhere:
        run(elsewhere, 2)
    assert logged() == [2]


def test_a_copy_does_not_write_over_a_video(tmp_path, require):
    require("moviepy")
    env = gymnasium.make("FrozenLake-v1", render_mode="rgb_array")
    env = gymnasium.wrappers.RecordVideo(env, tmp_path / "videos", gc_trigger=None)
    env.reset(seed=0)
    twin = twin_of(twin_of(env))
    env.step(0)
    env.close()
    (video,) = (tmp_path / "videos").iterdir()
    whole = video.read_bytes()
    twin.close()
    assert video.read_bytes() == whole and len(list(video.parent.iterdir())) == 2


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_another_pool_takes_envs_over_with_their_undelivered_results(build, mode):
    options = {"autoreset_mode": mode, "record_episode_statistics": True}
    source = build("sync", [lambda: Counter(2)] * 2, **options)
    source.reset(), source.step([0, 0]), source.send([0, 0])
    twins = loads_envs(dumps_envs(source.envs))
    target = build("sync", [lambda env=env: env for env in twins], **options)
    ending = (np.full(2, 2, np.float32), {}) if mode == "SameStep" else None
    views = [((env.buffer, {}), ending) for env in twins]
    target._backend.take_over([0, 1], source._backend.headers([0, 1]), views)
    assert_same(target.recv(), source.recv())
    assert_same(play(target, 5), play(source, 5))
