"""`paceline verify` beside the old libraries."""

import gymnasium
import pytest
from old_stack_kit import gymnasium_has_atari

from paceline._families.tools import TOOLS
from paceline._tools.cli import main
from paceline._tools.verify import differences

pytestmark = pytest.mark.every_stack
SHORT = ["--steps", "25", "--set", "max_episode_steps=9"]


def counted():
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["classic_control", "--all", *SHORT],
        [f"{__file__}:counted", "--steps", "60"],
        pytest.param(
            ["PongNoFrameskip-v4", "--set", "preprocessing=gymnasium", *SHORT],
            marks=gymnasium_has_atari,
        ),
    ],
)
def test_envs_agree_with_the_installed_references(arguments):
    assert main(["verify", *arguments]) == 0


def test_a_difference_is_found(capsys, monkeypatch):
    family = TOOLS["classic_control"]
    reference = family.reference
    monkeypatch.setattr(family, "reference", lambda *given: reference(*given[:3], {"g": 9.9}))
    assert main(["verify", "Pendulum-v1"]) == 1
    assert "DIFFERS at step 1: observation" in capsys.readouterr().out


def test_a_difference_inside_an_envs_own_info_is_found():
    pools = [gymnasium.vector.SyncVectorEnv([counted]) for _ in range(2)]
    infos = [
        pool._add_info({}, {"episode": {"r": n, "l": 1, "t": n}}, 0) for n, pool in enumerate(pools)
    ]
    (text,) = differences("info", *infos)
    assert "['r']" in text


@pytest.mark.parametrize(
    "arguments", [["CartPole-v1", "--set", "autoreset_mode=Disabled"], ["atari", "--all"]]
)
def test_what_has_no_reference_is_named(arguments, capsys):
    assert main(["verify", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "has no" in line
