import json
import sys

import pytest

from paceline._tools.cli import main

SCRIPT = """
import itertools

import gymnasium

calls = itertools.count()


def make_env(env_id, drifts=False):
    def thunk():
        env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(env_id))
        drifting = gymnasium.wrappers.TransformReward(env, lambda r: r + next(calls))
        return drifting if drifts else env

    return thunk
"""


@pytest.fixture
def target(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "train.v1.py").write_text(SCRIPT)
    return [f"{tmp_path / 'train.v1.py'}:make_env", "--set", "env_id=CartPole-v1"]


def test_verify_compares_a_factory_under_vectorize_with_gymnasium(target, capsys):
    assert main(["verify", *target, "--steps", "60", "--set", "autoreset_mode=SameStep"]) == 0
    assert "envs 0-1: native, CartPoleEnv in" in capsys.readouterr().out
    # The two pools share the counter, so their rewards differ.
    assert main(["verify", *target, "--set", "drifts=true"]) == 1
    assert "DIFFERS at step 1: reward" in capsys.readouterr().out


def test_bench_races_vectorize(target, capsys):
    quick = ["--num-envs", "2", "--num-threads", "1", "--rounds", "1", "--seconds", "0.01"]
    assert main(["bench", *target, *quick, "--no-peers", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["results"]["paceline vectorize"]["steps_per_second"] > 0
    assert report["vectorize"].startswith("env 0: native")
