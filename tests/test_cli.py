import functools
import json
import multiprocessing
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv

import paceline
from paceline._families.tools import TOOLS
from paceline._tools import keywords
from paceline._tools.bench import fields, targets
from paceline._tools.bench.contest import Settings
from paceline._tools.cli import main
from paceline._tools.verify import differences

QUICK = ["--num-envs", "4", "--rounds", "2", "--seconds", "0.02"]


def test_the_module_lists_the_ids():
    printed = subprocess.check_output([sys.executable, "-m", "paceline", "list"], text=True)
    assert printed.split() == paceline.list_envs()
    assert {"CartPole-v1", "procgen-coinrun-v0"} <= set(printed.split())


@pytest.mark.parametrize(("family", "count"), [("classic_control", 6), ("procgen", 16)])
def test_list_takes_a_family(capsys, family, count):
    assert main(["list", family]) == 0
    assert len(capsys.readouterr().out.split()) == count


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "maze"])
def test_bench_prints_json_and_accounts_for_every_peer(capsys, env_id, require):
    require("procgen" if env_id == "maze" else None)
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


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home and working folder. What the command imports from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("USERPROFILE" if sys.platform == "win32" else "HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    sys.modules.pop("sleeper", None)


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("sleeper.py", "sleeper"),
        ("sleeper.py", "sleeper.py"),
        ("my envs/sleeper.py", "~/my envs/sleeper.py"),
        ("envs/random.py", "envs/random.py"),  # The name of another module.
        ("sleeper-v1.2.py", "./sleeper-v1.2.py"),
    ],
)
def test_bench_takes_a_users_env_and_recommends_code_that_runs(home, capsys, file, source):
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text(SLEEPER)
    options = ["--set", "seconds=0.001", "--num-threads", "2", "--no-peers", "--json", *QUICK]
    assert main(["bench", f"{source}:Sleeper", *options]) == 0
    report = json.loads(capsys.readouterr().out)
    advice = report["recommendation"]
    assert len(report["results"]) == 4 and report["limits"]["bare loops"]["steps_per_second"] > 0
    names = {"paceline": paceline, "factory": lambda: gymnasium.make("CartPole-v1")}
    with eval(advice["code"], names) as envs:
        assert (envs.num_envs, envs.batch_size) == (4, advice["batch_size"])


def test_a_spawned_worker_is_not_misled_by_a_module_beside_the_env(home):
    (home / "sleeper.py").write_text(SLEEPER)
    (home / "random.py").write_text("raise SystemExit(3)")
    factory = functools.partial(targets.find("sleeper.py:Sleeper")[0], seconds=0)
    with paceline.AsyncVectorEnv([factory], context="spawn") as envs:
        assert len(envs.reset(seed=0)[0]) == 1


@pytest.mark.parametrize(
    ("text", "default", "expected"),
    [
        *((word, True, False) for word in ("false", "False", "FALSE", "no", "Off")),
        *((word, None, True) for word in ("TRUE", "yes", "on")),
        *((word, 3, None) for word in ("None", "none", "null")),
        ("none", "ale", "none"),
        ("off", "auto", "off"),
        ("'off'", None, "off"),
        ("007", 3, 7),
        ("inf", 1.0, float("inf")),
        ("4x4", "8x8", "4x4"),
        ("(1, 7)", 4, (1, 7)),
    ],
)
def test_set_reads_a_value_by_the_type_of_its_default(text, default, expected):
    assert_same(keywords.read([("key", text)], {"key": default}), {"key": expected})


def test_set_leaves_a_path_as_text(home):
    given = keywords.read([("rom_dir", "2600"), ("xml_file", "~/a.xml")], {})
    assert given == {"rom_dir": "2600", "xml_file": str(home / "a.xml")}


@pytest.mark.parametrize(
    ("env_id", "key"), [("FrozenLake-v1", "is_slippery"), ("CartPole-v1", "sutton_barto_reward")]
)
def test_set_means_the_same_for_python_and_native_envs(capsys, env_id, key):
    given = ["--set", f"{key.replace('_', '-')} = NO", "--set", "autoreset_mode=SameStep"]
    assert main(["bench", env_id, *given, "--json", "--no-peers", *QUICK]) == 0
    assert json.loads(capsys.readouterr().out)["kwargs"] == {
        key: False,
        "autoreset_mode": "SameStep",
    }


def test_verify_gives_the_env_and_its_reference_the_same_keywords(capsys):
    given = ["sutton_barto_reward=OFF", "record_episode_statistics=yes", "num_threads=1"]
    given += ["vector_kwargs={'autoreset_mode': 'SameStep'}"]
    assert main(["verify", "CartPole-v1", *(f"--set={each}" for each in given)]) == 0


@pytest.mark.parametrize(
    ("env_id", "needs", "given"),
    [
        ("CartPole-v1", None, "num_workers=1 batch_size=2 reset_pool=0"),
        ("Hopper-v5", "mujoco", "xml_file=own.xml"),
        ("ALE/Pong-v5", "ale_py", "grayscale=0 maxpool=1 max_num_frames_per_episode=None"),
        ("ALE/Pong-v5", "ale_py", "preprocessing=none frameskip=[2,5] mode=1.0 sound_obs=0"),
        ("PongNoFrameskip-v4", "stable_baselines3", "preprocessing=sb3 screen_size=[64,48]"),
    ],
)
def test_verify_takes_what_make_vec_takes(env_id, needs, given, require, monkeypatch, tmp_path):
    require(needs)
    models = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
    (tmp_path / "own.xml").write_bytes((models / "hopper.xml").read_bytes())
    monkeypatch.chdir(tmp_path)
    assert main(["verify", env_id, "--steps=5", *(f"--set={each}" for each in given.split())]) == 0


ROWS, BOTH, FIRST = np.arange(4.0).reshape(2, 2), np.array([True, True]), np.array([True, False])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"final_obs": ROWS}),
        ({"final_obs": ROWS, "_final_obs": BOTH}, {}),
        ({"final_obs": ROWS, "_final_obs": FIRST}, {"final_obs": ROWS}),
        ({"final_obs": ROWS, "_final_obs": FIRST}, {"final_obs": ROWS, "_final_obs": BOTH}),
        ({"final_obs": ROWS * [[1], [2]], "_final_obs": BOTH}, {"final_obs": ROWS}),
        ({"lives": ROWS[0], "_lives": FIRST}, {"lives": ROWS[0], "_lives": BOTH}),
        ({"lives": ROWS[0], "_lives": FIRST}, {"lives": ROWS[0]}),
        ({"lives": ROWS[0]}, {"lives": ROWS[0].astype(np.float32)}),
        ({"lives": ROWS[0] * np.nan}, {"lives": ROWS[0]}),
        ({"final_info": {}}, {"final_info": {"lives": ROWS[0]}}),
    ],
)
def test_both_comparers_see_each_kind_of_difference(ours, theirs):
    assert list(differences("info", ours, theirs, 1e-5, ended=BOTH))
    assert not list(differences("info", theirs, theirs, ended=BOTH))
    with pytest.raises(AssertionError):
        assert_same(ours, theirs, 1e-5)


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


def test_bench_races_the_peers_and_leaves_no_worker_even_if_sigterm_is_taken(capsys, monkeypatch):
    # With its class as the entry point, the env has no native family.
    lake = EnvSpec("Lake-v0", FrozenLakeEnv, max_episode_steps=100)
    monkeypatch.setitem(gymnasium.registry, lake.id, lake)
    earlier = set(multiprocessing.active_children())
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        assert main(["bench", lake.id, *QUICK]) == 0
    finally:
        signal.signal(signal.SIGTERM, handler)
    left = set(multiprocessing.active_children()) - earlier
    for process in left:
        process.kill()
    assert not left
    printed = capsys.readouterr().out
    assert "\nSB3 SubprocVecEnv   " in printed and "\ngymnasium async   " in printed
    assert "PufferLib" in printed and "Recommended: " in printed


def run_the_suite(part, folder):
    command = [sys.executable, "-m", "benches", part, "--quick", "--out", folder]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True)


def test_the_suite_writes_json(tmp_path):
    run_the_suite("classic", tmp_path)
    results = json.loads((tmp_path / "classic.json").read_text())["results"]
    assert results["8"]["results"]["paceline"]["steps_per_second"] > 0


@pytest.mark.sweep
def test_the_suite_writes_tables_and_plots(tmp_path):
    run_the_suite("atari", tmp_path)
    assert "| SB3 SubprocVecEnv | " in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "atari.png").read_bytes().startswith(b"\x89PNG")


def test_bench_says_which_peer_is_missing(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    assert main(["bench", "CartPole-v1", *QUICK]) == 0
    printed = capsys.readouterr().out
    assert "x the fastest peer" in printed and "EnvPool was not timed" in printed


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(("family", "count"), [("classic_control", 6), ("procgen", 16)])
def test_verify_covers_a_family(capsys, family, count, require):
    require("procgen" if family == "procgen" else None)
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
        (["verify", "CarRacing-v3"], "no native env"),
        (["verify", "CartPole-v1", "--seed", "-1"], "negative"),
        (["verify", "ALE/Pong-v5", "--set", "batch_size=1"], "no batch_size"),
        (["verify", "CartPole-v1", "--set", "seed=3"], "use --seed 3"),
        (["verify", "CartPole-v1", "--set", "vectorization_mode=sync"], "vectorization_mode"),
        (["bench", "CartPole-v1", "--set", "num_threads=1"], "use --num-threads 1"),
        (["bench", "FrozenLake-v1", "--set", "num_envs=3"], "use --num-envs 3"),
        (["bench", "FrozenLake-v1", "--set", "is_slippery=nope"], "True or False"),
        (["bench", "CartPole-v1", "--set", "autoreset_mode=Disabled"], "never resets"),
        (["bench", "no/such/file.py:make"], "file.py does not exist"),
        (["bench", "my_env.py"], "my_env.py:make_env"),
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
