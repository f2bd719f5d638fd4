"""Everything that a user can store: how it is made, stored, opened and played on.

Both the current code and each release run this module, so it uses public names only.
"""

import contextlib
import dataclasses
import functools
import lzma
import pickle
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from released import chains
from released import envs as user

import paceline
from paceline import scenarios, wrappers

SAMPLES = Path(__file__).with_name("samples")
PROCGEN_GAMES = [
    "bigfish", "bossfight", "caveflyer", "chaser", "climber", "coinrun", "dodgeball", "fruitbot",
    "heist", "jumper", "leaper", "maze", "miner", "ninja", "plunder", "starpilot",
]  # fmt: skip


@dataclasses.dataclass
class Case:
    build: Callable
    #: An optional package, or "procgen".
    needs: str | None = None
    #: The steps before it is stored, and after.
    steps: tuple[int, int] = (5, 14)
    #: Is it stored between `send` and `recv`?
    pending: bool = False
    #: An attribute to set. With one, it is also given start states.
    attribute: tuple[str, float] | None = None
    #: For floats that depend on the platform's mathematics.
    tolerance: float = 0.0
    #: Are its snapshots also used as start states?
    starts: bool = False


def pool(*args, **kwargs):
    pool_options = {"record_episode_statistics": kwargs.pop("statistics", True)}
    options = {"max_episode_steps": 7, "vector_kwargs": pool_options, **kwargs}
    return functools.partial(paceline.make_vec, *args, **options)


def from_factories(name, env, **options):
    factories = [env, functools.partial(env, stride=0.5)]
    return lambda: getattr(paceline, name)(factories, record_episode_statistics=True, **options)


def wrapped(name, inner, *args, **kwargs):
    return lambda: getattr(wrappers, name)(inner(), *args, **kwargs)


def single(*args, **kwargs):
    return lambda: paceline.make(*args, **kwargs)


def simulator(mode, device=None, **options):
    return lambda: paceline.SimulatorVectorEnv(
        user.Sliders(3, device),
        user.ReachZero(),
        max_episode_steps=7,
        autoreset_mode=mode,
        **options,
    )


def _native_cases():
    for env_id in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"):
        yield env_id, Case(pool(env_id, 2), tolerance=1e-6)
    for mode in ("NextStep", "SameStep", "Disabled"):
        build = pool("Pendulum-v1", env_kwargs=[{"g": 2.0}, {"g": 9.0}], autoreset_mode=mode)
        yield f"Pendulum-{mode}", Case(build, steps=(7, 14), tolerance=1e-6)
    cartpoles = pool("CartPole-v1", 2, autoreset_mode="SameStep")
    yield "native-pending", Case(cartpoles, steps=(6, 9), pending=True, tolerance=1e-6)
    yield "native-start-states", Case(cartpoles, attribute=("gravity", 3.0), tolerance=1e-6)
    yield "native-reset-pool", Case(pool("CartPole-v1", 2, reset_pool=3), tolerance=1e-6)

    long = {"max_episode_steps": 60}
    for game in PROCGEN_GAMES:
        yield f"procgen-{game}", Case(pool(game, 1, **long), "procgen", (35, 45))
    easy = {"distribution_mode": "easy", "num_levels": 20, "autoreset_mode": "SameStep"}
    yield "procgen-mixed", Case(pool(["maze", "coinrun"], **easy), "procgen", (7, 14))

    for pipeline in ("ale", "none", "gymnasium", "sb3", "cleanrl"):
        env_id = "ALE/Breakout-v5" if pipeline in ("ale", "none") else "BreakoutNoFrameskip-v4"
        build = pool(env_id, 1, preprocessing=pipeline, **long)
        yield f"atari-{pipeline}", Case(build, "ale_py", (35, 45))
    build = pool(["ALE/Pong-v5", "ALE/Seaquest-v5"], autoreset_mode="SameStep")
    yield "atari-mixed", Case(build, "ale_py", (7, 14))


def _python_cases():
    for mode, name in (("sync", "SyncVectorEnv"), ("async", "AsyncVectorEnv")):
        inner = [gymnasium.wrappers.NormalizeObservation]
        build = pool("CartPole-v1", 2, mode, wrappers=inner)
        yield f"{mode}-make-vec", Case(build, tolerance=1e-6)
        yield f"{mode}-factories", Case(from_factories(name, user.Walk))
        yield f"{mode}-callbacks", Case(from_factories(name, user.Callbacks))
        build = from_factories(name, user.OwnState, autoreset_mode="SameStep")
        yield f"{mode}-pending", Case(build, pending=True)
        yield f"{mode}-start-states", Case(build, attribute=("stride", 2.0))
    yield "threads", Case(from_factories("AsyncVectorEnv", user.Walk, threads=True))
    yield "sync-reset-pool", Case(from_factories("SyncVectorEnv", user.Walk, reset_pool=3))
    yield "default-mode", Case(pool("FrozenLake-v1", 2))
    singles = [functools.partial(paceline.make, "CartPole-v1")] * 2
    yield "sync-of-native", Case(lambda: paceline.SyncVectorEnv(singles), tolerance=1e-6)
    yield "mujoco", Case(pool("HalfCheetah-v5", 2), "mujoco", tolerance=1e-6)
    build = pool("Hopper-v5", 2, "sync", wrappers=[user.Physics])
    yield "mujoco-own-state", Case(build, "mujoco", tolerance=1e-6)

    shards = {"num_shards": 2, "actor_options": {"num_cpus": 0.01}}
    yield "ray-native", Case(pool("CartPole-v1", 3, "ray", **shards), "ray", tolerance=1e-6)
    factories = [functools.partial(gymnasium.make, "FrozenLake-v1")] * 2
    yield "ray-factories", Case(lambda: paceline.RayVectorEnv(factories, **shards), "ray")

    yield "simulator", Case(simulator("NextStep"))
    yield "simulator-compact", Case(simulator("SameStep", compact_final_obs=True))
    yield "simulator-torch", Case(simulator("Disabled", "cpu"), "torch")


def _vectorize_cases():
    def case(factories, needs=None, steps=(9, 14), pending=False, attribute=None, **options):
        build = functools.partial(paceline.vectorize, factories, **options)
        return Case(build, needs, steps, pending, attribute, 1e-5, starts=not pending)

    sb3, same = "stable_baselines3", {"autoreset_mode": "SameStep"}
    pendulum = functools.partial(chains.cleanrl_continuous, "Pendulum-v1")
    hopper = functools.partial(chains.cleanrl_continuous, "Hopper-v5")
    ant = functools.partial(gymnasium.make, "Ant-v5", max_episode_steps=7)
    mixed = [chains.unknown_cartpole, chains.counted_cartpole, chains.counted_cartpole]
    cases = {
        "cleanrl-atari": case([chains.cleanrl_atari] * 2, sb3, (45, 150)),
        "sb3-atari": case([chains.sb3_atari] * 2, sb3, (35, 45), **same),
        "preprocessed-atari": case([chains.preprocessed_atari], "ale_py", (35, 45)),
        "bare-atari": case([chains.bare_atari], "ale_py", (25, 25), autoreset_mode="Disabled"),
        "normalized-atari": case([chains.normalized_atari] * 2, "ale_py", (12, 14)),
        "atari-pending": case([chains.preprocessed_atari], "ale_py", (29, 9), True, **same),
        "cartpole": case([chains.cartpole] * 2, record_episode_statistics=True),
        "counted-cartpole": case([chains.counted_cartpole] * 2),
        "monitored-cartpole": case([chains.monitored_cartpole] * 2, sb3, **same),
        "stacked-car": case([chains.stacked_car] * 2, autoreset_mode="Disabled"),
        "pendulum": case([pendulum] * 2),
        "pending": case([pendulum] * 2, steps=(6, 9), pending=True, **same),
        "start-states": case([chains.counted_cartpole] * 2, attribute=("gravity", 3.0), **same),
        "reset-pool": case([chains.counted_cartpole] * 2, reset_pool=3),
        "hopper": case([hopper] * 2, "mujoco", **same),
        "ant": case([ant], "mujoco"),
        "mixed": case(mixed),
        "mixed-pending": case(mixed, steps=(6, 9), pending=True, **same),
        "python": case([user.Walk] * 2, num_workers=0),
        "workers": case([user.Walk] * 2, num_workers=2),
    }
    cases["ended"] = dataclasses.replace(case([pendulum] * 2, steps=(7, 14)), starts=False)
    return [(f"vectorize-{name}", case) for name, case in cases.items()]


def _toy_text_cases():
    """The first release ran these in Python."""
    same, fickle = {"autoreset_mode": "SameStep"}, {"is_rainy": True, "fickle_passenger": True}
    yield "Taxi", Case(pool("Taxi-v4", 2, **fickle), starts=True)
    yield "Blackjack-pending", Case(pool("Blackjack-v1", 3, **same), pending=True)
    yield "CliffWalking-start-states", Case(pool("CliffWalking-v1", 2), attribute=("s", 25))
    yield "make-FrozenLake", Case(single("FrozenLake-v1", map_name="8x8"))
    lakes = [functools.partial(gymnasium.make, "FrozenLake-v1")] * 2
    yield "vectorize-FrozenLake", Case(lambda: paceline.vectorize(lakes))


def _box2d_cases():
    windy = {"continuous": True, "enable_wind": True}
    landers = pool("LunarLander-v3", 2, max_episode_steps=200, **windy)
    yield "LunarLander", Case(landers, "Box2D", (70, 14), tolerance=1e-4, starts=True)
    yield (
        "BipedalWalker",
        Case(pool("BipedalWalkerHardcore-v3", 1), "Box2D", (12, 9), tolerance=1e-4),
    )
    walkers = [functools.partial(gymnasium.make, "BipedalWalker-v3", max_episode_steps=7)]
    build = functools.partial(paceline.vectorize, walkers)
    yield "walker-objects", Case(build, "Box2D", (12, 9), tolerance=1e-4)


def _sb3_cases():
    def case(factory, steps=(9, 14), **options):
        def build():
            return paceline.adapters.SB3VecEnv([factory] * 2, **options)

        return Case(build, sb3, steps, tolerance=1e-5)

    sb3, cartpoles = "stable_baselines3", pool("CartPole-v1", 2, autoreset_mode="SameStep")
    yield "SB3VecEnv-atari", case(chains.sb3_atari, (35, 45))
    yield "SB3VecEnv-cartpole", case(chains.monitored_cartpole)
    yield "SB3VecEnv-hopper", case(functools.partial(chains.cleanrl_continuous, "Hopper-v5"))
    yield "SB3VecEnv-python", case(chains.unknown_cartpole)
    yield "SB3VecEnv-workers", case(chains.unknown_cartpole, start_method="fork")
    yield "to_sb3", Case(lambda: paceline.adapters.to_sb3(cartpoles()), sb3, tolerance=1e-6)


def _later_cases():
    """Forms that a pool's pickle or snapshot takes only in unusual cases."""

    def handed_over():
        envs = pool("Hopper-v5", 2)()
        envs.set_attr("control_cost", user.no_cost)
        return envs

    def procgen_env():
        from paceline.compat.procgen import ProcgenEnv

        return ProcgenEnv(3, "bigfish", rand_seed=4, distribution_mode="easy", num_levels=50)

    yield "ProcgenEnv", Case(procgen_env, "procgen", (90, 90))
    yield "mujoco-in-python", Case(handed_over, "mujoco", tolerance=1e-6)
    yield "rebuilt", Case(lambda: paceline.SyncVectorEnv([user.locked_walk] * 2))
    counted = wrapped("TimeLimit", pool("Pendulum-v1", 2), 4)
    yield "TimeLimit-statistics", Case(counted, steps=(6, 14), tolerance=1e-5)


def _single_cases():
    cartpole = single("CartPole-v1", max_episode_steps=9)
    yield "make-CartPole", Case(cartpole, tolerance=1e-6)
    yield "make-Pendulum", Case(single("Pendulum-v1", g=3.0), tolerance=1e-6)
    yield "make-atari", Case(single("ALE/Pong-v5"), "ale_py")
    yield "make-atari-sb3", Case(single("PongNoFrameskip-v4", preprocessing="sb3"), "ale_py")
    yield "make-procgen", Case(single("maze", distribution_mode="easy"), "procgen")
    for name in ("OneHotAction", "DiscountInfo"):
        yield f"make-{name}", Case(wrapped(name, cartpole), tolerance=1e-6)
    yield (
        "make-ImageObservation",
        Case(wrapped("ImageObservation", single("ALE/Pong-v5")), "ale_py"),
    )


def _wrapper_cases():
    walks = from_factories("SyncVectorEnv", user.Walk, autoreset_mode="SameStep")
    pendulums = pool("Pendulum-v1", 2, statistics=False)
    stack = wrapped("FrameStackObservation", pendulums, 5, copy=False)
    builds = {
        "FrameStackObservation": wrapped("FrameStackObservation", walks, 3, past_actions=True),
        "FrameStackObservation-views": stack,
        "NormalizeObservation": wrapped("NormalizeObservation", pendulums),
        "NormalizeObservation-dict": wrapped("NormalizeObservation", walks),
        "NormalizeReward": wrapped("NormalizeReward", pendulums, gamma=0.9),
        "ClipReward": wrapped("ClipReward", walks, -0.5, 0.5),
        "RecordEpisodeStatistics": wrapped("RecordEpisodeStatistics", pendulums),
        "TimeLimit": wrapped("TimeLimit", walks, 3),
        "TimeLimit-next-step": wrapped("TimeLimit", pendulums, 5),
        "FlattenObservation": wrapped("FlattenObservation", walks),
        "FlattenAction": wrapped("FlattenAction", walks),
        "ContinuousObservation": wrapped("ContinuousObservation", walks),
        "ImageObservation": wrapped("ImageObservation", stack, 4),
        "OneHotAction": wrapped("OneHotAction", walks),
        "DiscountInfo": wrapped("DiscountInfo", walks),
    }
    builds["both-normalizers"] = wrapped("NormalizeReward", builds["NormalizeObservation"])
    for name, build in builds.items():
        yield name, Case(build, tolerance=1e-5)
    yield "wrapper-pending", Case(builds["FrameStackObservation"], pending=True)
    yield "NumpyToTorch", Case(wrapped("NumpyToTorch", pendulums, "cpu"), "torch", tolerance=1e-6)
    yield "NumpyToJax", Case(wrapped("NumpyToJax", pendulums), "jax", tolerance=1e-6)


def _scenario_cases():
    tasks = {"pole": "CartPole-v1", "lake": gymnasium.spec("FrozenLake-v1"), "walk": user.Walk}
    options = {"num_envs": 2, "vector_wrappers": [wrappers.DiscountInfo]}
    yield "gym-scenario", Case(lambda: scenarios.gym_scenario(tasks, **options), tolerance=1e-6)
    games = ["ALE/Pong-v5", "ALE/Breakout-v5"]
    yield "atari-scenario", Case(lambda: scenarios.atari_scenario(games, scale_obs=True), "ale_py")


GROUPS = [
    _native_cases, _python_cases, _vectorize_cases, _sb3_cases, _single_cases, _wrapper_cases,
    _scenario_cases, _toy_text_cases, _box2d_cases, _later_cases,
]  # fmt: skip
CASES = {name: case for group in GROUPS for name, case in group()}


def is_vec_env(envs):
    return hasattr(envs, "env_method") or is_procgen_env(envs)


def is_procgen_env(envs):
    return type(envs).__name__ == "ToBaselinesVecEnv"


def reset(envs, seed):
    if is_procgen_env(envs):
        return envs.reset()
    if not is_vec_env(envs):
        return envs.reset(seed=seed)
    envs.seed(seed)
    return envs.reset()


def sample_action(envs):
    if is_vec_env(envs):
        return np.array([envs.action_space.sample() for _ in range(envs.num_envs)])
    return envs.action_space.sample()


def load_sample(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


def condensed(value):
    """A copy of some results in numpy, with a checksum in place of each image."""
    if isinstance(value, dict):
        return {key: condensed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [condensed(item) for item in value]
    if not hasattr(value, "__array__") or isinstance(value, np.generic):
        return value
    array = np.asarray(value).copy()
    if array.dtype == object:
        return condensed(list(array))
    if array.size > 500:
        return f"{array.dtype}{list(array.shape)} with CRC {zlib.crc32(array.tobytes())}"
    return array if isinstance(value, np.ndarray) else [type(value).__name__, array]


def play(envs, actions):
    """The condensed result of each step, and of the resets that are left to the caller."""
    results = []
    for action in actions:
        result = envs.step(action)
        results.append(condensed(result))
        if is_vec_env(envs):
            continue
        ended = np.asarray(result[2] | result[3])
        if not isinstance(envs, VectorEnv):
            if ended:
                results.append(condensed(envs.reset()))
        elif ended.any() and envs.metadata["autoreset_mode"].value == "Disabled":
            results.append(condensed(envs.reset(options={"reset_mask": ended})))
    return results


def play_scenario(scenario):
    results = []
    for experience in (*scenario.train, *scenario.eval):
        with experience.make_vec() as envs:
            start = condensed(envs.reset(seed=experience.index))
            steps = play(envs, [np.ones(envs.num_envs, int)] * 4)
        results.append([experience.env_id, experience.task_label, start, steps])
    return results


def _statistics(envs):
    with tempfile.TemporaryDirectory() as folder:
        envs.save(Path(folder, "statistics.npz"))
        return Path(folder, "statistics.npz").read_bytes()


#: How to store a started env in each form. Not every env has every form.
STORE = {
    "pickle": lambda envs: pickle.dumps(envs, 4),
    "snapshot": lambda envs: envs.snapshot(),
    "start states": lambda envs: envs.snapshot(),
    "spec": lambda envs: pickle.dumps(envs.spec or _missing("spec"), 4),
    "spec as JSON": lambda envs: envs.spec.to_json(),
    "spec for gymnasium": lambda envs: pickle.dumps(envs.spec or _missing("spec"), 4),
    "statistics": _statistics,
}


def _missing(name):
    raise AttributeError(f"it has no {name}")


def resume(case, form, stored, sample):
    """Open what was stored, and return what it goes on to produce."""
    results = []
    if form.endswith("pickle"):
        envs = pickle.loads(stored)
        if isinstance(envs, scenarios.Scenario):
            return play_scenario(envs)
    elif form.startswith("spec"):
        spec = EnvSpec.from_json(stored) if form == "spec as JSON" else pickle.loads(stored)
        make = gymnasium.make if form == "spec for gymnasium" else paceline.make
        envs = paceline.make_vec(spec) if sample["is_vector"] else make(spec)
    else:
        envs = case.build()
    with contextlib.closing(envs):
        if form == "snapshot":
            results.append(condensed(envs.restore(stored)))
        elif form == "start states":
            envs.set_reset_states(stored)
        elif form == "statistics":
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "statistics.npz").write_bytes(stored)
                envs.load(Path(folder, "statistics.npz"))
        if form not in ("pickle", "snapshot"):
            # In 0.1.0 an integer gave Procgen's env `i` the seed `seed + i`.
            listed = case.needs == "procgen" and isinstance(envs, VectorEnv)
            seed = list(range(1, 1 + envs.num_envs)) if listed else 1
            results.append(condensed(reset(envs, seed)))
        elif case.pending:
            results.append(condensed(envs.recv()))
        return results + play(envs, sample["actions"])
