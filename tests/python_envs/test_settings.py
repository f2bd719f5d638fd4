"""A saved state sets the episode. It leaves settings, and links to the program's objects, alone."""

import copy
import dataclasses
import functools
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from python_envs.samples import Counter, assert_same, play


class Body:
    def __init__(self, mass):
        self.mass, self.place = mass, np.zeros(1)


class Referee:
    def count(self, env):
        env.moves += 1


class Quest(gymnasium.Env):
    """Has a setting of each shape, and keeps its episode in fields of each shape."""

    observation_space, action_space = spaces.Box(-99, 99, (4,), float), spaces.Discrete(2)

    def __init__(self, prize):
        self.prize, self.goal, self.body = prize, np.array([prize]), Body(prize)
        self.rules, self.trail = {"bonus": prize, "turn": 0}, []
        self.score, self.referees, self.moves = lambda: prize, [Referee()], 0

    def observe(self):
        return np.array([*self.body.place, len(self.trail), self.rules["turn"], self.moves], float)

    def reset(self, *, seed=None, options=None):
        return self.observe(), {}

    def step(self, action):
        np.add(self.body.place, 1, out=self.body.place)
        self.trail.append(action)
        self.rules["turn"] += 1
        self.referees[0].count(self)
        settings = [self.prize, *self.goal, self.body.mass, self.rules["bonus"], self.score()]
        return self.observe(), 0.0, False, False, {"settings": np.array(settings)}

    def promote(self, prize):
        self.prize, self.goal, self.score = prize, np.array([prize]), lambda: prize
        self.body.mass = self.rules["bonus"] = prize


@pytest.mark.parametrize("steps", [0, 2])
def test_a_start_state_sets_the_episode_and_each_env_keeps_its_task(build, backend, steps):
    envs = build(backend, [functools.partial(Quest, prize) for prize in (1.0, 2.0)])
    envs.reset()
    play(envs, steps)
    envs.set_reset_states(envs.snapshot([0]))
    for pool in (envs, copy.deepcopy(envs)):
        for _ in range(2):
            play(pool, 1)
            pool.reset()
            observations, *_, info = pool.step([0, 0])
            assert (observations == steps + 1).all()
            assert info["settings"].tolist() == [[1.0] * 5, [2.0] * 5]
    pool.close()


def test_a_restore_brings_the_whole_env(build):
    envs = build("sync", [functools.partial(Quest, prize) for prize in (1.0, 2.0)])
    envs.reset()
    envs.restore(envs.snapshot([0]))
    assert (envs.step([0, 0])[4]["settings"] == 1).all()


@pytest.mark.parametrize("way", ["set_attr", "call", "apply", "directly"])
def test_a_setting_that_the_program_changes_outlasts_start_states(build, way):
    envs = build("sync", [lambda: Quest(1.0)], reset_pool=1)
    envs.reset()
    if way == "set_attr":
        envs.set_attr("prize", 7.0), envs.set_attr("goal", np.array([7.0]))
    elif way == "directly":
        envs.envs[0].prize, envs.envs[0].goal = 7.0, np.array([7.0])
    else:
        envs.call("promote", 7.0) if way == "call" else envs.apply(lambda env: env.promote(7.0))
    for _ in range(2):
        play(envs, 2)
        envs.reset()
        observations, *_, info = envs.step([0])
        expected = [7, 7] + [7 if way in ("call", "apply") else 1] * 3
        assert (observations == 1).all() and info["settings"].tolist() == [expected]


@dataclasses.dataclass
class Config:
    scale: float


CONFIGS = {
    "dict": (lambda: {"scale": 1.0}, lambda c: c["scale"], lambda c, v: c.update(scale=v)),
    "object": (lambda: Config(1.0), lambda c: c.scale, lambda c, v: setattr(c, "scale", v)),
    "array": (lambda: np.ones(1), lambda c: c[0], lambda c, v: c.fill(v)),
    "list": (lambda: [1.0], lambda c: c[0], lambda c, v: c.__setitem__(0, v)),
}


class Scaled(gymnasium.RewardWrapper):
    def __init__(self, env, config, read):
        super().__init__(env)
        self.holder, self.read = types.SimpleNamespace(config=config), read

    def reward(self, reward):
        return reward * self.read(self.holder.config)


@pytest.mark.parametrize("shape", CONFIGS)
@pytest.mark.parametrize("holder", ["field", "closure"])
@pytest.mark.parametrize("backend", ["sync", "vectorize"])
def test_envs_go_on_using_an_object_that_they_share_with_the_program(build, backend, shape, holder):
    make, read, write = CONFIGS[shape]
    config = make()

    def factory():
        env = gymnasium.make("CartPole-v1")
        if holder == "field":
            return Scaled(env, config, read)
        return wrappers.TransformReward(env, lambda reward: reward * read(config))

    envs = build(backend, [factory] * 2)
    envs.reset(seed=0)
    play(envs, 3)
    saved = envs.snapshot()
    for scale in (2.0, 3.0):
        envs.restore(saved)
        assert read(config) == 1.0
        write(config, scale)
        assert envs.step([0, 0])[1].tolist() == [scale] * 2
    envs.set_reset_states(saved)
    envs.reset()
    assert envs.step([0, 0])[1].tolist() == [3.0] * 2
    write(config, 4.0)
    assert envs.step([0, 0])[1].tolist() == [4.0] * 2


def test_a_restore_writes_into_no_constant_and_no_network_of_the_program(build):
    torch = pytest.importorskip("torch")
    tables, opponent = [[1.0], [2.0]], torch.nn.Linear(1, 1)

    def factory(table):
        env = Scaled(gymnasium.make("CartPole-v1"), table, lambda table: table[0])
        env.opponent = opponent
        return env

    envs = build("sync", [functools.partial(factory, table) for table in tables])
    envs.reset(seed=0)
    saved = envs.snapshot([0])
    opponent.bias.data.fill_(5)
    envs.restore(saved)
    assert envs.step([0, 0])[1].tolist() == [1, 1] and tables == [[1.0], [2.0]]
    assert envs.envs[0].opponent is opponent and opponent.bias.item() == 5


def test_a_restore_rewinds_a_shared_generator_and_held_statistics_in_place(build):
    rng = np.random.default_rng(0)

    def factory():
        env = Scaled(gymnasium.make("CartPole-v1"), rng, lambda rng: rng.random())
        return wrappers.NormalizeObservation(env)

    envs = build("sync", [factory] * 2)
    envs.reset(seed=0)
    saved, moments = envs.snapshot(), envs.envs[0].obs_rms
    first = play(envs, 4)
    envs.restore(saved)
    assert_same(play(envs, 4), first)
    assert envs.envs[0].obs_rms is moments


def normalized(*outer):
    env = wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
    return functools.reduce(lambda env, wrapper: wrapper(env), outer, env)


def clipped(env):
    return wrappers.TransformObservation(env, lambda o: o.clip(-10, 10), env.observation_space)


def doubled(env):
    return wrappers.TransformObservation(env, lambda o: 2 * o, env.observation_space)


STACKED = functools.partial(wrappers.FrameStackObservation, stack_size=2)


@pytest.mark.parametrize(
    ("source", "outer"),
    [("snapshot", []), ("snapshot", [clipped, STACKED]), ("reset_pool", [doubled, STACKED])],
)
def test_a_starts_observation_is_normalised_as_that_of_a_real_reset(build, source, outer):
    envs = build("sync", [lambda: normalized(*outer)], reset_pool=int(source == "reset_pool"))
    envs.reset(seed=0)
    if source == "snapshot":
        envs.set_reset_states(envs.snapshot())
    play(envs, 30)
    reference = copy.deepcopy(envs.envs[0])
    np.testing.assert_allclose(envs.reset(seed=5)[0][0], reference.reset(seed=0)[0], atol=1e-5)
    action = np.ones(1, np.float32)
    np.testing.assert_allclose(envs.step([action])[0][0], reference.step(action)[0], atol=1e-5)


def test_a_start_whose_observation_cannot_be_normalised_again_is_refused(build):
    envs = build("sync", [lambda: normalized(doubled)])
    envs.reset(seed=0)
    play(envs, 3)
    with pytest.raises(ValueError, match="TransformObservation around it"):
        envs.set_reset_states(envs.snapshot())


def test_mujoco_starts_are_each_envs_own_and_keep_the_programs_parameters(build):
    pytest.importorskip("mujoco")
    heights = iter([2.0, 3.0])

    def factory():
        env = gymnasium.make("Hopper-v5")
        env.unwrapped.init_qpos[1] = next(heights)
        return env

    envs = build("sync", [factory] * 2, reset_pool=2)
    envs.envs[0].unwrapped.model.body_mass[1] = 9.0
    np.testing.assert_allclose(envs.reset(seed=0)[0][:, 0], [2, 3], atol=0.01)
    assert envs.envs[0].unwrapped.model.body_mass[1] == 9.0


def test_an_env_that_builds_a_model_for_each_episode_is_restored_with_it(build):
    mujoco = pytest.importorskip("mujoco")
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    class Stairs(HopperEnv):
        def reset_model(self):
            scene = mujoco.MjSpec.from_file(self.fullpath)
            for stair in range(self.np_random_seed):
                scene.worldbody.add_geom(size=[0.1, 0, 0], pos=[0.1 * stair, 0, 0], conaffinity=1)
            self.model = scene.compile()
            self.data = mujoco.MjData(self.model)
            return super().reset_model()

    envs = build("sync", [Stairs])
    envs.reset(seed=3)
    saved, first = envs.snapshot(), play(envs, 8)
    envs.reset(seed=1)
    envs.restore(saved)
    assert_same(play(envs, 8), first)


@pytest.mark.parametrize("backend", ["sync", "vectorize"])
@pytest.mark.parametrize("outer", [[], [clipped]])
def test_a_constant_and_a_scripts_global_outlast_start_states(build, backend, outer):
    script = {"__name__": "__main__", "scale": 1.0}
    exec("function = lambda reward: reward * scale", script)

    def factory():
        env = wrappers.TransformReward(gymnasium.make("CartPole-v1"), script["function"])
        return functools.reduce(lambda env, wrapper: wrapper(env), outer, env)

    envs = build(backend, [factory] * 2)
    envs.reset(seed=0)
    play(envs, 4)
    envs.restore(envs.snapshot())
    envs.set_reset_states(envs.snapshot())
    envs.envs[0].unwrapped.gravity, script["scale"] = 1.0, 2.0
    envs.reset()
    assert envs.step([0, 0])[1].tolist() == [2, 2] and envs.get_attr("gravity") == (1.0, 9.8)


def advance(env):
    env.place += 1


HANDLERS = {0: advance}


class Dispatcher(Counter):
    """Its step gets to the assignment by a way that no name in it shows."""

    def __init__(self, way):
        super().__init__()
        self.way, self.place = way, 0

    def on_0(self):
        self.place += 1


class ByTable(Dispatcher):
    def step(self, action):
        HANDLERS[action](self)
        return self.buffer, self.place, False, False, {}


class ByName(Dispatcher):
    def step(self, action):
        getattr(self, f"on_{action}")()
        return self.buffer, self.place, False, False, {}


@pytest.mark.parametrize("cls", [ByTable, ByName])
def test_a_field_that_a_step_assigns_indirectly_belongs_to_the_episode(build, cls):
    envs = build("sync", [lambda: cls(None)], reset_pool=1)
    envs.set_attr("way", "mine")
    for _ in range(2):
        envs.reset()
        assert [envs.step([0])[1].item() for _ in range(2)] == [1, 2]
    assert envs.get_attr("way") == ("mine",)


class Configured(gymnasium.Env):
    """Reaches its fields by computed names, so its code shows neither settings nor episode."""

    observation_space, action_space = spaces.Box(-99, 99, (6,), float), spaces.Discrete(2)

    def __init__(self):
        self.prize, self.body, self.goal, self.extras, self.ranks = 1, Body(1), np.ones(1), {}, [1]
        self.moves = 0

    def observe(self):
        settings = self.prize, self.body.mass, *self.goal, self.extras.get("bonus", 1), *self.ranks
        return np.array([*settings, self.moves], float)

    def reset(self, *, seed=None, options=None):
        return self.observe(), {}

    def step(self, action):
        for name in ["moves"]:
            setattr(self, name, getattr(self, name) + 1)
        return self.observe(), 0.0, False, False, {}

    def promote(self, prize):
        self.prize = self.body.mass = self.goal[0] = self.extras["bonus"] = self.ranks[0] = prize


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize(
    ("backend", "directly"), [("sync", True), ("vectorize", True), ("processes", False)]
)
def test_a_write_between_steps_is_a_setting_whatever_the_code(build, backend, directly, early):
    envs = build(backend, [lambda: wrappers.OrderEnforcing(Configured())] * 2)
    envs.reset()
    play(envs, 1)
    saved = envs.snapshot([0])
    if not early:
        envs.set_reset_states(saved)
    for prize in (7, 8):
        play(envs, 2)
        for env in envs.envs if directly else ():
            env.unwrapped.promote(prize)
        if not directly:
            envs.call("promote", prize)
        play(envs, 2)
        envs.set_reset_states(saved)
        envs.reset()
        assert envs.step([0, 0])[0].tolist() == [[prize] * 5 + [2]] * 2


def test_a_field_that_a_wrapper_draws_by_name_belongs_to_the_episode(build):
    class Randomised(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            for name in ["gravity"]:
                setattr(self.unwrapped, name, self.np_random.uniform(5, 15))
            return result

    envs = build("vectorize", [lambda: Randomised(gymnasium.make("CartPole-v1"))] * 2)
    envs.reset(seed=0)
    drawn = envs.get_attr("gravity")[0]
    envs.set_reset_states(envs.snapshot([0]))
    envs.envs[1].unwrapped.length = 2.0
    play(envs, 3)
    envs.reset(seed=5)
    assert (envs.get_attr("gravity"), envs.get_attr("length")) == ((drawn, drawn), (0.5, 2.0))


def test_what_a_reset_builds_around_a_shared_object_holds_that_object_after_a_start(build):
    config = {"prize": 1.0}

    def deal(env):
        env.games = [types.SimpleNamespace(rules=env.length)]

    def pay(env, action):
        return env.buffer, env.games[0].rules["prize"], False, False, {}

    class Dealer(Counter):
        step = pay

    envs = build("sync", [lambda: Dealer(config, on_reset=deal)], reset_pool=1)
    envs.reset()
    config["prize"] = 2.0
    assert envs.step([0])[1].item() == 2.0
