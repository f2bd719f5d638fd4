"""The envs that the tests of the native layer run on, and what those tests share."""

import pickle
import subprocess
import sys
import zlib

import numpy as np

#: One id for each kind of native env. Those that are costly run on threads without the GIL.
CHEAP_IDS = [
    "CartPole-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
    "Pendulum-v1",
]
COSTLY_IDS = ["procgen-bigfish-v0", "ALE/Breakout-v5"]
IDS = CHEAP_IDS + COSTLY_IDS

#: Pairs of different envs that can share a pool, each as an id and its keywords.
MIXES = [
    [("CartPole-v1", {}), ("CartPole-v0", {"sutton_barto_reward": True})],
    [("Pendulum-v1", {"g": 2.0}), ("Pendulum-v1", {"g": 12.0})],
    [("starpilot", {}), ("maze", {"distribution_mode": "easy"})],
    [("ALE/Pong-v5", {}), ("ALE/Seaquest-v5", {"frameskip": 3})],
]


def actions_for(envs, steps, seed=0):
    envs.action_space.seed(seed)
    return [envs.action_space.sample() for _ in range(steps)]


def play(envs, actions):
    """The result of each step, and of the resets that disabled autoreset leaves to the caller."""
    results = []
    for batch in actions:
        results.append(envs.step(batch))
        ended = results[-1][2] | results[-1][3]
        if envs.metadata["autoreset_mode"].value == "Disabled" and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


def row(result, index):
    """One env's observation, reward and flags."""
    return [column[index] for column in result[:4]]


def assert_same(ours, theirs):
    """Equal in structure, dtype and every bit, apart from the wall time of an episode."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"t"}:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, (list, tuple)) or getattr(theirs, "dtype", None) == np.dtype(object):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def resealed(snapshot):
    """An altered snapshot with a checksum that fits it."""
    return bytes(snapshot[:-4]) + zlib.crc32(snapshot[:-4]).to_bytes(4, "little")


def in_new_process(function, *arguments):
    """Call a function of this module in a fresh interpreter."""
    code = (
        "import pickle, sys; sys.path[:] = sys.argv[1:]; f, a = pickle.load(sys.stdin.buffer); "
        "pickle.dump(f(*a), sys.stdout.buffer)"
    )
    command, order = [sys.executable, "-c", code, *sys.path], pickle.dumps((function, arguments))
    return pickle.loads(subprocess.check_output(command, input=order, timeout=120))


def resume_all(runs):
    """Play on from each run's pickle, and from its snapshots in a new vector env."""
    import paceline

    results = []
    for spec, pickled, snapshots, actions in runs:
        envs = paceline.make_vec(spec)
        envs.restore(snapshots)
        results.append([play(pickle.loads(pickled), actions), play(envs, actions)])
    return results
