import json
import multiprocessing
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from procgen_engine import procgen_engine  # noqa: F401

import paceline
from paceline._tools.bench import fields
from paceline._tools.bench.contest import Settings
from paceline._tools.cli import main
from paceline._tools.families import TOOLS

QUICK = ["--num-envs", "4", "--rounds", "2", "--seconds", "0.02"]
needs_procgen = pytest.mark.usefixtures("procgen_engine")


def test_the_module_lists_the_ids():
    printed = subprocess.check_output([sys.executable, "-m", "paceline", "list"], text=True)
    assert printed.split() == paceline.list_envs()
    assert {"CartPole-v1", "procgen-coinrun-v0"} <= set(printed.split())


@pytest.mark.parametrize(("family", "count"), [("classic_control", 6), ("procgen", 16)])
def test_list_takes_a_family(capsys, family, count):
    assert main(["list", family]) == 0
    assert len(capsys.readouterr().out.split()) == count


@needs_procgen
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "maze"])
def test_bench_prints_json_and_accounts_for_every_peer(capsys, env_id):
    assert main(["bench", env_id, "--json", *QUICK]) == 0
    report = json.loads(capsys.readouterr().out)
    assert "EnvPool" in report["results"] | report["missing_peers"]
    rounds = {name: row["rounds"] for name, row in report["results"].items()}
    ours = np.array(rounds.pop("paceline"))
    assert len(ours) == 2 and (ours > 0).all()
    expected = np.median(ours / max(rounds.values(), key=np.median)) if rounds else None
    assert report["ratio_to_fastest_peer"] == pytest.approx(expected)


SLEEPER = """
import time

import gymnasium

class Sleeper(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, seconds):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(self.seconds)
        return 0, 0.0, False, False, {}
"""


@pytest.mark.parametrize("target", ["sleeper:Sleeper", "sleeper.py:Sleeper"])
def test_bench_takes_a_users_env_and_recommends_code_that_runs(tmp_path, target):
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    script = Path(sys.executable).with_name("paceline")
    options = ["--set", "seconds=0.001", "--num-threads", "2", "--no-peers", "--json", *QUICK]
    report = json.loads(subprocess.check_output([script, "bench", target, *options], cwd=tmp_path))
    advice = report["recommendation"]
    assert len(report["results"]) == 4 and report["limits"]["bare loops"]["steps_per_second"] > 0
    names = {"paceline": paceline, "factory": lambda: gymnasium.make("CartPole-v1")}
    with eval(advice["code"], names) as envs:
        assert (envs.num_envs, envs.batch_size) == (4, advice["batch_size"])


@pytest.mark.parametrize(
    ("speeds", "expected"),
    [
        ([100, 105, 50, 109], ("sync", 1, 8)),
        ([100, 190, 195, 200], ("async", 2, 8)),
        ([100, 100, 190, 100], ("threads", 2, 8)),
        ([100, 150, 100, 190], ("async", 2, 4)),
    ],
)
def test_the_simplest_backend_that_is_nearly_the_fastest_is_recommended(speeds, expected):
    settings = Settings(num_envs=8, num_threads=2)
    rows = zip(fields.backends(settings), speeds, strict=True)
    advice = fields.recommend({"results": {n: {"steps_per_second": s} for n, s in rows}}, settings)
    assert (advice["backend"], advice["num_workers"], advice["batch_size"]) == expected


def test_bench_races_a_python_env_against_the_installed_peers(capsys):
    assert main(["bench", "FrozenLake-v1", *QUICK]) == 0
    printed = capsys.readouterr().out
    assert "\nSB3 SubprocVecEnv   " in printed and "\ngymnasium async   " in printed
    assert "PufferLib" in printed and "Recommended: " in printed


def test_bench_leaves_no_worker_behind_when_a_library_has_taken_sigterm():
    earlier = set(multiprocessing.active_children())
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        assert main(["bench", "FrozenLake-v1", *QUICK]) == 0
    finally:
        signal.signal(signal.SIGTERM, handler)
    left = set(multiprocessing.active_children()) - earlier
    for process in left:
        process.kill()
    assert not left


def test_the_suite_writes_json_tables_and_plots(tmp_path):
    command = [sys.executable, "-m", "benches", "atari", "classic", "--quick", "--out", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    results = json.loads((tmp_path / "classic.json").read_text())["results"]
    assert results["8"]["results"]["paceline"]["steps_per_second"] > 0
    assert "| SB3 SubprocVecEnv | " in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "atari.png").read_bytes().startswith(b"\x89PNG")


def test_bench_says_which_peer_is_missing(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    assert main(["bench", "CartPole-v1", *QUICK]) == 0
    printed = capsys.readouterr().out
    assert "x the fastest peer" in printed and "EnvPool was not timed" in printed


@needs_procgen
@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(("family", "count"), [("classic_control", 6), ("procgen", 16)])
def test_verify_covers_a_family(capsys, family, count):
    arguments = [
        "--steps",
        "30",
        "--set",
        "autoreset_mode=SameStep",
        "--set",
        "max_episode_steps=9",
    ]
    assert main(["verify", family, "--all", *arguments]) == 0
    assert f"{count} of {count} envs agree" in capsys.readouterr().out


def test_verify_fails_and_says_where_if_the_reference_differs(capsys, monkeypatch):
    family = TOOLS["classic_control"]
    reference = family.reference
    monkeypatch.setattr(family, "reference", lambda *given: reference(*given[:3], {"g": 9.9}))
    assert main(["verify", "Pendulum-v1"]) == 1
    assert "DIFFERS at step 1: observation" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify"], "--all"),
        (["verify", "cartpole-v1"], "CartPole-v1"),
        (["verify", "FrozenLake-v1"], "no native env"),
        (["verify", "CartPole-v1", "--seed", "-1"], "negative"),
        (["verify", "ALE/Pong-v5", "--set", "batch_size=1"], "no batch_size"),
        (["bench", "Pong-v5"], "'ALE/Pong-v5'"),
        (["bench", "json:nothing"], "has no 'nothing'"),
        (["bench", "builtins:dict"], "must return a gymnasium.Env"),
        (["bench", "no_such_module:make"], "no_such_module"),
        (["bench", "Pendulum-v1", "--set", "gg=1"], "'g'"),
    ],
)
def test_a_bad_request_is_one_line_and_status_2(capsys, arguments, message):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
