"""The vector envs that the contract is tested on. A new backend or family adds one line here."""

import dataclasses
import functools
from collections.abc import Callable

import gymnasium
import pytest
from released.envs import ReachZero, Sliders

import paceline
from paceline import wrappers

MODES = ["NextStep", "SameStep", "Disabled"]
ENV_KEYWORDS = ("max_episode_steps", "render_mode")


@dataclasses.dataclass(frozen=True)
class Subject:
    name: str
    #: Takes `num_envs`, the pool's options and `ENV_KEYWORDS`.
    build: Callable
    #: What `envs.backend` must say.
    backend: str
    env_id: str | None = None
    #: For the `require` fixture.
    needs: str | None = None

    def __str__(self):
        return self.name


def from_id(name, env_id, mode, needs=None, **fixed):
    def build(num_envs, **options):
        keywords = {key: options.pop(key) for key in ENV_KEYWORDS if key in options}
        return paceline.make_vec(env_id, num_envs, mode, {**fixed, **options}, **keywords)

    return Subject(name, build, mode, env_id, needs)


def wrapped(inner):
    def build(num_envs, **options):
        envs = wrappers.FrameStackObservation(inner.build(num_envs, **options), 2)
        return wrappers.FlattenObservation(envs)

    return Subject(f"wrapped-{inner}", build, inner.backend)


class Custom(gymnasium.Wrapper):
    """A wrapper that `vectorize` does not know, so its env runs in Python."""

    def step(self, action):
        return self.env.step(action)


def factory(custom, **keywords):
    env = gymnasium.make("Pendulum-v1", **keywords)
    return Custom(env) if custom else gymnasium.wrappers.ClipReward(env, -99, 99)


def vectorized(name, backend, is_custom):
    def build(num_envs, **options):
        keywords = {key: options.pop(key) for key in ENV_KEYWORDS if key in options}
        kinds = [functools.partial(factory, custom, **keywords) for custom in (False, True)]
        return paceline.vectorize([kinds[is_custom(env)] for env in range(num_envs)], **options)

    return Subject(name, build, backend, "Pendulum-v1")


class Endless(ReachZero):
    def terminated(self, simulator):
        return simulator.position[:, 0] > 99


def simulator(num_envs, **options):
    return paceline.SimulatorVectorEnv(Sliders(num_envs), Endless(), **options)


CARTPOLE = from_id("cartpole", "CartPole-v1", "native")
PENDULUM = from_id("pendulum", "Pendulum-v1", "native")
ATARI = from_id("atari", "ALE/Breakout-v5", "native", "ale_py")
PROCGEN = from_id("procgen", "procgen-bossfight-v0", "native", "procgen")
MUJOCO = from_id("mujoco", "Swimmer-v5", "native", "mujoco")
LANDER = from_id("lander", "LunarLander-v3", "native", "Box2D")
SYNC = from_id("sync", "CartPole-v1", "sync")
ASYNC = from_id("async", "Pendulum-v1", "async", num_workers=2)
THREADS = from_id("threads", "CartPole-v1", "async", num_workers=2, threads=True)
VECTORIZED = vectorized("vectorized", "native", lambda env: False)
MIXED = vectorized("mixed", "mixed", lambda env: env % 2 == 1)
SIMULATOR = Subject("simulator", simulator, "simulator")


def on_ray(num_envs, **options):
    shards = {"num_shards": min(2, num_envs), "actor_options": {"num_cpus": 0.01}}
    return from_id("", "CartPole-v1", "ray", **shards).build(num_envs, **options)


RAY = Subject("ray", on_ray, "ray", "CartPole-v1", "ray")

#: Native envs that are slow enough to run on threads without the GIL.
COSTLY = [ATARI, PROCGEN, MUJOCO]
NATIVE = [CARTPOLE, PENDULUM, *COSTLY, LANDER]
#: Native envs that go through the tests of snapshots alone.
OTHER_NATIVE = [
    *(
        from_id(i, i, "native")
        for i in ("Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
    ),
    from_id("walker", "BipedalWalkerHardcore-v3", "native", "Box2D"),
    from_id("taxi", "Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3", "native"),
    from_id("blackjack", "Blackjack-v1", "native"),
]
PYTHON = [SYNC, ASYNC, THREADS]
WRAPPED = [wrapped(CARTPOLE), wrapped(SYNC)]
#: Those with `send`, `recv`, snapshots and every pool option.
POOLS = [*NATIVE, *PYTHON, VECTORIZED, MIXED, *WRAPPED, RAY]
#: Those in which a snapshot of one env fits every other.
UNIFORM = [subject for subject in POOLS if subject is not MIXED]
EVERY = [*POOLS, SIMULATOR]


def on(*subjects, ray_marks=(pytest.mark.sweep,)):
    """Run a test on these subjects. Ray pools take seconds to start, so they go to the sweep."""
    marks = {"ray": [pytest.mark.ray, *ray_marks]}
    values = [pytest.param(s, id=s.name, marks=marks.get(s.backend, ())) for s in subjects]
    return pytest.mark.parametrize("subject", values)
