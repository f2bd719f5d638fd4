"""`paceline run` beside the old libraries."""

import pytest
from launch_kit import same_output


@pytest.mark.every_stack
def test_own_preprocessing():
    assert "ALEInterface playing breakout: native" in same_output("own_preprocessing")


def test_pools():
    assert "SyncVectorEnv of 2: native" in same_output("pools")


@pytest.mark.every_stack
def test_a_careless_env():
    assert any("AsyncVectorEnv of 3: envs 0-2" in line for line in same_output("careless_pools"))


def test_envpool():
    assert "EnvPool of Breakout-v5: native" in same_output("envpool")


def test_procgen():
    assert same_output("procgen") == ["2 x Procgen: native"]
