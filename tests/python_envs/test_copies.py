"""Copies of env objects are the same envs, and harm no file."""

import copy
import csv
import itertools
import pickle
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from python_envs.samples import Counter, assert_same, play, stacked_cartpole

from paceline._backends.python import stored_envs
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


#: A simulator that lives outside its envs.
PLACES = {}
HANDLES = itertools.count()


class Remote(Counter):
    def __init__(self):
        super().__init__()
        self.handle = next(HANDLES)

    def reset(self, *, seed=None, options=None):
        PLACES[self.handle] = 0
        return super().reset(seed=seed)

    def step(self, action):
        PLACES[self.handle] += self.speed
        return self.buffer, PLACES[self.handle], False, False, {}

    def get_state(self):
        return PLACES[self.handle]

    def set_state(self, state):
        PLACES[self.handle] = state


def drawn(name):
    """An env whose time limit, reward scale and physics are drawn anew by each call."""
    rng = np.random.default_rng()
    env = Remote() if name == "remote" else gymnasium.make(name)
    env.unwrapped.m = env.unwrapped.speed = env.unwrapped.gravity = -rng.uniform(1, 2)
    scale = rng.uniform(1, 2)
    env = gymnasium.wrappers.TransformReward(env, lambda reward: reward * scale)
    return gymnasium.wrappers.TimeLimit(env, int(rng.integers(2, 9)))


@pytest.mark.parametrize(
    ("name", "started"),
    [*itertools.product(["Pendulum-v1", "remote"], [False, True]), ("LunarLander-v3", False)],
)
def test_a_copy_of_a_pool_has_its_envs_whatever_the_factories_draw(build, backend, name, started):
    if name == "LunarLander-v3":
        pytest.importorskip("Box2D")
    envs = build(backend, [lambda: drawn(name)] * 2)
    assert_a_copy_goes_on_alike(envs, started, 12)


def assert_a_copy_goes_on_alike(envs, started, steps):
    if started:
        envs.reset(seed=0)
        play(envs, 3)
    with copy.deepcopy(envs) as first, pickle.loads(pickle.dumps(first)) as twin:
        if not started:
            assert_same(twin.reset(seed=0), envs.reset(seed=0))
        assert_same(play(twin, steps), play(envs, steps))


class Guarded:
    def __init__(self, level):
        self.level, self.lock = level, threading.Lock()


class Arm:
    def __init__(self, owner, reach):
        self.owner, self.reach = owner, reach


class Levelled(Counter):
    """It cannot be pickled, and pays by all that it was given."""

    def __init__(self, level):
        super().__init__()
        self.level, self.name, self.walls = level, f"level {level}", [0, level]
        self.game, self.lock = Guarded(level), threading.Lock()

    def step(self, action):
        given = self.level + int(self.name[6:]) + sum(self.walls) + self.game.level
        return self.buffer, given, False, False, {}


class LevelledRemote(Remote):
    def __init__(self, level):
        super().__init__()
        self.level, self.goal, self.arm = level, level, Arm(self.handle, -level)

    def step(self, action):
        PLACES[self.arm.owner] += self.level + self.goal - self.arm.reach
        return self.buffer, PLACES[self.handle], False, False, {}

    def get_state(self):
        return PLACES[self.handle], self.goal

    def set_state(self, state):
        PLACES[self.handle], self.goal = state


LEVELS = itertools.count(1000)


@pytest.mark.parametrize(
    ("kind", "started"), [(Levelled, False), (LevelledRemote, False), (LevelledRemote, True)]
)
def test_an_env_that_is_built_again_has_its_data_and_handles_of_its_own(build, kind, started):
    envs = build("sync", [lambda: kind(next(LEVELS))] * 2)
    assert_a_copy_goes_on_alike(envs, started, 5)


def test_a_copy_is_refused_if_a_sealed_part_may_come_from_another_draw(build):
    def make(level):
        env = Counter()
        env.level, env.prizes = level, (level for _ in itertools.count())
        return env

    copy.deepcopy(build("sync", [lambda: make(1)])).close()
    with pytest.raises(
        ValueError, match="prizes cannot be pickled, and its function now gives lev"
    ):
        copy.deepcopy(build("sync", [lambda: make(next(LEVELS))]))


def test_envs_outside_a_pool_are_stored_with_their_state():
    factories = [lambda: drawn("remote"), lambda: drawn("Pendulum-v1")]
    envs = [factory() for factory in factories]
    for env in envs:
        env.reset(seed=0)
        run(env, 1)
    twins, _ = stored_envs.load_envs(stored_envs.dump_envs(envs, factories, started=True))
    assert_same([run(twin, 9) for twin in twins], [run(env, 9) for env in envs])


def test_a_copy_keeps_the_starts_of_a_reset_pool_and_what_a_call_changed(build):
    envs = build("sync", [lambda: gymnasium.make("Pendulum-v1")], reset_pool=2)
    envs.set_attr("g", 1.0)
    envs.apply(lambda env: setattr(env.unwrapped, "g", 2.0))
    with copy.deepcopy(envs) as twin:
        assert_same(*([each.reset(seed=0), play(each, 3)] for each in (twin, envs)))
        assert twin.get_attr("g") == (2.0,)


def test_a_pickle_from_before_copies_leaves_a_monitors_log_whole(tmp_path, monkeypatch, require):
    require("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    log = tmp_path / "run.monitor.csv"
    log.write_text("#{}\nr,l,t\n7.0,7,0.1\n")
    with pickle.loads(
        (Path(__file__).with_name("saved") / "monitor.v2.pickle").read_bytes()
    ) as envs:
        envs.reset(seed=0)
        play(envs, 8)
    header, columns, *rows = log.read_text().splitlines()
    assert (header, columns) == ("#{}", "r,l,t") and [row[:6] for row in rows] == ["7.0,7,"] * 2


def test_stored_envs_open_under_other_versions_of_their_libraries(build, monkeypatch):
    mujoco = pytest.importorskip("mujoco")
    envs = build("sync", [Probes])
    envs.reset(seed=0)
    play(envs, 3)
    # As if an earlier gymnasium had not had this field.
    limit = envs.envs[0].env
    saved_flag = vars(limit.env).pop("_disable_render_order_enforcing")
    pickled, snapshots = pickle.dumps(envs), envs.snapshot()
    monkeypatch.setattr(gymnasium, "__version__", "99.0.0")
    monkeypatch.setattr(mujoco, "mj_version", lambda: 0)
    fresh = build("sync", [Probes])
    fresh.restore(snapshots)
    expected = play(envs, 12)
    with pickle.loads(pickled) as twin:
        for resumed in (twin, fresh):
            assert resumed.get_attr("_disable_render_order_enforcing") == (saved_flag,)
            assert_same(play(resumed, 12), expected)
