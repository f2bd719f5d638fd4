"""Ways to play a vector env and to take its results apart."""

import pickle
import subprocess
import sys

import numpy as np


def actions_for(envs, steps, seed=0):
    envs.action_space.seed(seed)
    return [envs.action_space.sample() for _ in range(steps)]


def only(count, *env_ids):
    """The options of a reset of just these envs."""
    return {"reset_mask": np.isin(range(count), env_ids)}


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
    return [stacked(column)[index] for column in result[:4]]


def stacked(column):
    """A tuple's parts as the columns of one array."""
    return np.stack(column, axis=1) if isinstance(column, tuple) else column


def info_row(info, index):
    """The entries that one env has in a batched info, apart from its id."""
    entries = {}
    for key, column in info.items():
        absent = f"_{key}" in info and not info[f"_{key}"][index]
        if not (key.startswith("_") or key == "env_id" or absent):
            entries[key] = info_row(column, index) if isinstance(column, dict) else column[index]
    return entries


def in_new_process(function, *arguments):
    """Call a function of an importable module in a fresh interpreter."""
    code = (
        "import pickle, sys; sys.path[:] = sys.argv[1:]; f, a = pickle.load(sys.stdin.buffer); "
        "out, sys.stdout = sys.stdout, sys.stderr; pickle.dump(f(*a), out.buffer)"
    )
    command, order = [sys.executable, "-c", code, *sys.path], pickle.dumps((function, arguments))
    return pickle.loads(subprocess.check_output(command, input=order, timeout=240))


def resume_all(runs):
    """Load each run's pickle and play on. Then go back by its snapshots, and play again."""
    results = []
    for pickled, snapshots, actions in runs:
        with pickle.loads(pickled) as envs:
            first = play(envs, actions)
            envs.restore(snapshots)
            results.append([first, play(envs, actions)])
    return results
