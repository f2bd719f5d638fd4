"""An upgrade of gymnasium costs no speed unless it changes a step, and never locks a checkpoint."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

PROGRAM = """
import pickle, sys, zlib
import ale_py, gymnasium, paceline
from gymnasium import wrappers

def atari():
    env = wrappers.RecordEpisodeStatistics(gymnasium.make("BreakoutNoFrameskip-v4"))
    return wrappers.FrameStackObservation(wrappers.AtariPreprocessing(env), 4)

def pendulum():
    return wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1", max_episode_steps=9))

def play(envs):
    envs.action_space.seed(0)
    steps = [envs.step(envs.action_space.sample())[:4] for _ in range(25)]
    return zlib.crc32(b"".join(part.tobytes() for step in steps for part in step))

for factory in (atari, pendulum):
    envs, path = paceline.vectorize([factory] * 2), f"{sys.argv[2]}/{factory.__name__}"
    if sys.argv[1] == "save":
        envs.reset(seed=0)
        play(envs)
        open(path, "wb").write(pickle.dumps((envs.snapshot(), envs)))
        print(envs.backend, play(envs))
    else:
        snapshots, loaded = pickle.load(open(path, "rb"))
        envs.restore(snapshots)
        assert (data := play(envs)) == play(loaded)
        print(envs.backend, data)
"""


def run(action, folder, edit=None):
    paths = [os.environ.get("PYTHONPATH", "")]
    if edit:
        copy = folder / str(len(os.listdir(folder))) / "gymnasium"
        shutil.copytree(
            Path(gymnasium.__file__).parent, copy, ignore=shutil.ignore_patterns("*.png")
        )
        text = (copy / "core.py").read_text()
        assert edit[0] in text
        (copy / "core.py").write_text(text.replace(*edit))
        paths.insert(0, str(copy.parent))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [sys.executable, "-c", PROGRAM, action, str(folder)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr.count("does not know this version")


def test_a_checkpoint_resumes_under_an_edited_gymnasium(tmp_path):
    pytest.importorskip("ale_py")
    pytest.importorskip("cv2")
    expected, warnings = run("save", tmp_path)
    assert expected.count("native") == 2 and not warnings
    reworded = (
        "        self.env = env\n",
        "        self.env = inner = env\n        assert inner is env\n",
    )
    assert run("load", tmp_path, reworded) == (expected, 0)
    edited = ("return self.env.step(action)", "return tuple(self.env.step(action))")
    assert run("load", tmp_path, edited) == (expected.replace("native", "sync"), 1)
