"""Whatever a program does to the objects of an env, on any layer and at any step, it gets what
gymnasium gives. Each test plays one seeded list of random deeds on both."""

import collections
import copy
import functools
import pickle
import random

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium.vector import AutoresetMode
from random_chains import FAMILIES, wrapped
from sweeps import seeds

import paceline
from paceline._accelerate import chain, cut
from paceline._families.box2d import stand_in, systems
from paceline._families.toy_text.tools import with_uncut_probs

pytestmark = pytest.mark.filterwarnings("ignore")

#: Clocks, the checker's own flags, and what is neither state nor a setting.
UNCOMPARED = {
    *("env", "func", "spec", "metadata", "_saved_kwargs", "_cached_spec", "_ezpickle_kwargs"),
    *("t_start", "episode_start_time", "time_queue", "episode_times", "step", "_action_set"),
    *("checked_step", "checked_data_reuse", "_previous_data"),
    *("_ezpickle_args", "mujoco_renderer", "observation_structure"),
}
#: New values for attributes, given the old ones. Native code cannot follow some of them.
WRITES = {
    "gravity": [lambda g: g * 1.5, lambda g: np.float32(g) if g > 0 else g / 2],
    "m": [lambda m: m + 0.25, np.float64],
    "max_speed": [lambda speed: speed * 0.9],
    "frame_skip": [lambda frames: frames % 3 + 1],
    "_healthy_reward": [lambda reward: reward + 1, np.float64],
    "_healthy_z_range": [lambda heights: [heights[0] + 0.1, heights[1]]],
    "_ctrl_cost_weight": [lambda weight: weight * 2],
    "state": [lambda state: np.array(state) * 0.5],
    "s": [lambda state: state // 2],
    "wind_power": [lambda power: power / 2],
    "game_over": [lambda over: True],
    "hardcore": [lambda hardcore: not hardcore],
    "torque_noise_max": [lambda noise: 0.3],
    "_max_episode_steps": [lambda limit: limit + 3, lambda limit: 2],
    "_elapsed_steps": [lambda steps: 0, lambda steps: steps + 2],
    "_frameskip": [lambda skip: 2],
    "_skip": [lambda skip: 3],
    "noop_max": [lambda most: 4],
    "override_num_noops": [lambda count: 2],
    "lives": [lambda lives: lives + 1],
    "episode_returns": [lambda old: [] if isinstance(old, list) else old + 0.5],
    "episode_lengths": [lambda old: [] if isinstance(old, list) else old + 7],
    "_update_running_mean": [lambda updates: not updates],
    "gamma": [lambda gamma: 0.7],
    "_np_random": [
        lambda old: np.random.default_rng(5),
        lambda old: np.random.Generator(np.random.MT19937(5)),
    ],
}
#: Changes in place, through a reference that the program may have kept for many steps.
MUTATIONS = {
    "init_qpos": lambda start: np.add(start, 0.01, out=start),
    "data": lambda data: np.multiply(data.qvel, 0.5, out=data.qvel),
    "model": lambda model: np.multiply(model.body_mass, 1.1, out=model.body_mass),
    "state": lambda state: isinstance(state, np.ndarray) and np.multiply(state, 0.5, out=state),
    "_np_random": lambda generator: generator.random(),
    "P": lambda table: table[0].update({1: [(1.0, 3, 4, False)]}),
    "player": lambda hand: hand.append(2),
    "obs_rms": lambda moments: setattr(moments, "count", moments.count * 2),
    "return_rms": lambda moments: setattr(moments, "var", moments.var * 2),
    "obs_queue": lambda queue: queue.rotate(1),
    "_obs_buffer": lambda frames: frames.fill(7),
    "return_queue": lambda queue: queue.clear(),
    "ale": lambda ale: ale.setRAM(100, 3),
}


class Curious(gymnasium.Wrapper):
    """A wrapper of the user's, which draws from the env's generator and has state of its own."""

    def __init__(self, env):
        super().__init__(env)
        self.count = 0

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.count += 1
        bonus = self.np_random.random() if self.count % 5 == 0 else 0
        return observation, reward + bonus, terminated, truncated, {**info, "count": self.count}


def layers(env):
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def plain(value):
    """A value in a form that `assert_same` compares."""
    if isinstance(value, np.random.Generator):
        state = value.bit_generator.state
        return {**state, "uinteger": state.get("has_uint32") and state["uinteger"]}
    if isinstance(value, (collections.deque, list)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if type(value).__module__.startswith("Box2D") or hasattr(value, "ReportFixture"):
        names = ("angle", "angularVelocity", "bodyCount", "fraction", "speed")
        return [getattr(value, name, None) for name in names]
    if isinstance(value, tuple) and any(isinstance(item, list) for item in value):
        return plain(list(value))
    if hasattr(value, "getRAM"):
        return value.getRAM(), value.getScreenRGB(), value.lives(), value.getFrameNumber()
    if hasattr(value, "qpos") or hasattr(value, "qpos0"):
        return (value.qpos, value.qvel, value.time) if hasattr(value, "qpos") else value.body_mass
    if isinstance(value, tuple) and not isinstance(value[0] if value else 0, np.ndarray):
        return np.array(value, float)
    if isinstance(value, gymnasium.Space):
        return repr(value)
    if isinstance(value, (int, np.integer)):
        return int(value)
    return dict(vars(value)) if type(value).__name__ == "RunningMeanStd" else value


def same_attribute(name, ours, theirs):
    assert_same(plain(ours), plain(theirs), where=name)


class Deeds:
    """Does the same to the envs on our side and on gymnasium's."""

    def __init__(self, rng, monkeypatch):
        self.rng, self.monkeypatch, self.kept = rng, monkeypatch, []

    def pick(self, ours, theirs, names):
        pairs = zip(layers(ours), layers(theirs), strict=True)
        found = [(*pair, name) for pair in pairs for name in vars(pair[1]) if name in names]
        return self.rng.choice(found) if found else None

    def read(self, ours, theirs):
        names = {name for layer in layers(theirs) for name in vars(layer)} - UNCOMPARED
        mine, reference, name = self.pick(ours, theirs, names)
        same_attribute(name, getattr(mine, name), getattr(reference, name))

    def read_all(self, ours, theirs):
        for mine, reference in zip(layers(ours), layers(theirs), strict=True):
            assert mine.__class__ is type(reference)
            assert vars(mine).keys() == vars(reference).keys()
            for name in vars(reference).keys() - UNCOMPARED:
                same_attribute(name, vars(mine)[name], vars(reference)[name])

    def write(self, ours, theirs):
        if found := self.pick(ours, theirs, WRITES):
            mine, reference, name = found
            new, old = self.rng.choice(WRITES[name]), getattr(reference, name)
            for layer in (mine, reference):
                setattr(layer, name, new(old))

    def keep(self, ours, theirs):
        if found := self.pick(ours, theirs, MUTATIONS):
            self.kept.append((found[2], *(getattr(layer, found[2]) for layer in found[:2])))

    def use_kept(self, ours, theirs):
        if self.kept:
            name, *values = self.kept.pop(0)
            same_attribute(name, *values)
            for value in values:
                MUTATIONS[name](value)

    def patch_object(self, ours, theirs):
        depth = self.rng.randrange(len(layers(theirs)))
        for layer in (layers(ours)[depth], layers(theirs)[depth]):
            if "step" in vars(layer):
                del layer.step
            else:
                layer.step = functools.partial(with_bonus(layer.__class__.step), layer)

    def patch_class(self, ours, theirs):
        kind = type(self.rng.choice(layers(theirs)))
        if self.rng.random() < 0.5:
            self.monkeypatch.undo()
        else:
            self.monkeypatch.setattr(kind, "step", with_bonus(kind.step))

    def do_one(self, ours, theirs):
        deeds = [self.read] * 3 + [self.read_all, self.write, self.keep, self.use_kept] * 2
        self.rng.choice([*deeds, self.patch_object, self.patch_class])(ours, theirs)


def with_bonus(step):
    def patched(self, action):
        observation, reward, *rest = step(self, action)
        return observation, reward + 2, *rest

    return patched


def draw_factories(family, rng, sb3, count):
    """Known, unknown and mixed: each env may get a wrapper of the user's, at any depth."""
    make, wrappers = FAMILIES[family](rng, sb3)
    share, depth = rng.choice([0, 0, 0.5, 1]), rng.randint(0, len(wrappers))
    with_own = [*wrappers[:depth], Curious, *wrappers[depth:]]
    chains = [with_own if rng.random() < share else wrappers for _ in range(count)]
    return [functools.partial(wrapped, make, chain) for chain in chains]


@pytest.fixture
def pushes(monkeypatch):
    """Envs go back to native code at once, and the list grows each time that one does."""
    made, arm = [], chain.Chain.arm
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cut, "_LONGEST_WAIT", 1)
        patch.setattr(chain.Chain, "arm", lambda *given: made.append(arm(*given)))
        # A Box2D env is native by itself, from its reset on.
        use = stand_in.StandIn._use
        patch.setattr(stand_in.StandIn, "_use", lambda *given: made.append(use(*given)))
        yield made


def cases(atari, others):
    return [
        pytest.param(family, *getattr(seed, "values", [seed]), marks=getattr(seed, "marks", ()))
        for family in FAMILIES
        for seed in (seeds(atari, 15) if family == "atari" else seeds(others, 100))
    ]


def reset_alike(ours, theirs, seed=None, mask=None):
    options = [None if mask is None else {"reset_mask": mask} for _ in range(2)]
    expected = theirs.reset(seed=seed, options=options[0])
    assert_same(ours.reset(seed=seed, options=options[1]), expected, where="reset")


def step_alike(ours, theirs):
    actions = theirs.action_space.sample()
    expected = theirs.step(actions)
    assert_same(ours.step(actions), expected, where="step")
    ended = expected[2] | expected[3]
    if theirs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
        reset_alike(ours, theirs, mask=ended)


def can_be_saved(ours):
    """A Box2D env cannot, in an episode in which the program has used its bodies."""
    try:
        return bool(ours.snapshot())
    except TypeError as error:
        assert "until the next reset" in str(error)
        return False


def run_ahead_and_restore(ours, rng):
    if not can_be_saved(ours):
        return
    saved = ours.snapshot()
    ours.reset(seed=rng.randrange(100))
    ours.step(ours.action_space.sample())
    ours.restore(saved)


@pytest.mark.parametrize(("family", "seed"), cases(3, 10))
def test_a_pool_equals_sync_vector_env(family, seed, sb3, pushes, monkeypatch):
    rng = random.Random(seed)
    count, mode = 2 if family == "atari" else rng.randint(1, 4), rng.choice(list(AutoresetMode))
    factories, deeds = draw_factories(family, rng, sb3, count), Deeds(rng, monkeypatch)
    ours = paceline.vectorize(factories, autoreset_mode=mode)
    theirs = with_uncut_probs(gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode))
    theirs.action_space.seed(seed)
    reset_alike(ours, theirs, seed)
    step_alike(ours, theirs)
    assert pushes or ": native" not in ours.explain()
    for _ in range(30):
        for _ in range(rng.choice([0, 1, 2, 8])):
            step_alike(ours, theirs)
        env, chance = rng.randrange(count), rng.random()
        if chance < 0.1:
            reset_alike(
                ours, theirs, rng.choice([None, 3]), rng.choice([None, np.arange(count) == env])
            )
        elif chance < 0.18 and not deeds.kept:
            run_ahead_and_restore(ours, rng)
        elif chance < 0.24 and not deeds.kept and can_be_saved(ours):
            ours = rng.choice([copy.deepcopy, lambda pool: pickle.loads(pickle.dumps(pool))])(ours)
        else:
            deeds.do_one(ours.envs[env], theirs.envs[env])
    ours.close()
    for pair in zip(ours.envs, theirs.envs, strict=True):
        pair[1].close()
        deeds.read_all(*pair)


@pytest.mark.parametrize(("family", "seed"), cases(2, 8))
def test_one_env_equals_itself_without_us(family, seed, sb3, pushes, monkeypatch):
    rng = random.Random(seed)
    (factory,), deeds = draw_factories(family, rng, sb3, 1), Deeds(rng, monkeypatch)
    ours, theirs = paceline.accelerate(factory()), factory()
    theirs.action_space.seed(seed)
    assert_same(ours.reset(seed=seed), theirs.reset(seed=seed))
    for turn in range(40):
        for _ in range(rng.choice([1, 2, 8])):
            action = theirs.action_space.sample()
            expected = theirs.step(action)
            assert_same(ours.step(action), expected, where="step")
            if expected[2] or expected[3]:
                given = rng.choice([{}, {}, {"seed": None, "options": None}, {"seed": 2}])
                assert_same(ours.reset(**given), theirs.reset(**given), where="reset")
        assert turn or pushes or paceline.explain(ours).startswith("Python")
        deeds.do_one(ours, theirs)
    deeds.read_all(ours, theirs)


@pytest.mark.parametrize(("family", "seed"), cases(1, 2))
def test_a_pool_of_processes_equals_async_vector_env(family, seed, sb3):
    rng = random.Random(seed)
    factories, mode = draw_factories(family, rng, sb3, 2), rng.choice(list(AutoresetMode))
    names = {name for layer in layers(factories[0]()) for name in vars(layer)} - UNCOMPARED
    names -= {*systems.LANDER.bodies, *systems.WALKER.bodies}  # They cannot be pickled.
    ours = paceline.vectorize(factories, "async", autoreset_mode=mode)
    theirs = with_uncut_probs(gymnasium.vector.AsyncVectorEnv(factories, autoreset_mode=mode))
    theirs.action_space.seed(seed)
    reset_alike(ours, theirs, seed)
    for _ in range(15):
        for _ in range(rng.choice([1, 2, 8])):
            step_alike(ours, theirs)
        name, chance = rng.choice(sorted(names - {"ale", "count", "_np_random"})), rng.random()
        if chance < 0.15:
            run_ahead_and_restore(ours, rng)
        elif chance < 0.5 and (name := rng.choice(sorted(names & WRITES.keys() - {"_np_random"}))):
            values = [rng.choice(WRITES[name])(old) for old in theirs.get_attr(name)]
            for envs in (ours, theirs):
                envs.set_attr(name, values)
        else:
            for pair in zip(ours.get_attr(name), theirs.get_attr(name), strict=True):
                same_attribute(name, *pair)
                # What comes out of another process is a copy.
                for value in pair if name in MUTATIONS else ():
                    MUTATIONS[name](value)
    ours.close()
    theirs.close()
