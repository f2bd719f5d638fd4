import json
import subprocess
import sys

import pytest
from procgen_engine import procgen_engine  # noqa: F401

import paceline
from paceline._cli import main
from paceline._families import FAMILIES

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
    assert "envpool" in report["results"] | report["missing_peers"]
    rates = {name: row["steps_per_second"] for name, row in report["results"].items()}
    ours = rates.pop("paceline")
    assert ours > 0
    assert report["ratio_to_fastest_peer"] == (ours / max(rates.values()) if rates else None)


def test_bench_says_which_peer_is_missing(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    assert main(["bench", "CartPole-v1", *QUICK]) == 0
    printed = capsys.readouterr().out
    assert "x the fastest peer" in printed and "envpool was not timed" in printed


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
    family = FAMILIES["classic_control"]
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
        (["bench", "Pendulum-v1", "--set", "gg=1"], "'g'"),
    ],
)
def test_a_bad_request_is_one_line_and_status_2(capsys, arguments, message):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
