"""Every platform against Linux on x86-64. Run this file there to record its rollouts."""

import importlib.metadata
import json
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box

import paceline
from paceline._platform import HAS_REFERENCE_BUILDS
from paceline._tools.cli import main

FILE = Path(__file__).with_name("rollouts.json")
NEEDS = {"atari": "ale_py", "box2d": "Box2D", "mujoco": "mujoco", "procgen": "procgen"}
SYSTEM_MATH = ("box2d", "classic_control", "mujoco")
FAMILIES = ["atari", "procgen", "toy_text", *SYSTEM_MATH]


def digest(env_id, num_envs):
    random = np.random.default_rng(0)
    with paceline.make_vec(env_id, num_envs, "native") as envs:
        space, crc = envs.single_action_space, 0
        results = [envs.reset(seed=0)[:1]]
        for _ in range(40):
            if isinstance(space, Box):
                actions = (random.integers(-3, 4, (num_envs, *space.shape)) / 8).astype(np.float32)
            else:
                actions = random.integers(space.n, size=num_envs)
            results.append(envs.step(actions)[:4])
    for result in results:
        for part in result:
            crc = zlib.crc32(np.ascontiguousarray(part), crc)
    return crc


def digests(family):
    ids = paceline.list_envs(family)
    if family == "atari":
        return {env_id: digest(env_id, 1) for env_id in ids if env_id.endswith("-v5")}
    return {env_id: digest(env_id, 2) for env_id in ids}


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("family", FAMILIES)
def test_rollouts_are_those_of_linux_on_x86_64(family, require):
    require(NEEDS.get(family))
    if family in SYSTEM_MATH and sys.platform != "linux":
        pytest.skip("this family follows the system's math library, as its reference does")
    recorded = json.loads(FILE.read_text())
    if family == "mujoco" and importlib.metadata.version("mujoco") != recorded["mujoco release"]:
        pytest.skip("they were recorded with another release of MuJoCo")
    assert digests(family) == recorded[family]


@pytest.mark.skipif(HAS_REFERENCE_BUILDS, reason="here the families' own tests cover this")
@pytest.mark.parametrize(
    ("arguments", "need", "may_differ"),
    [
        ("ALE/Breakout-v5", "ale_py", True),
        ("ALE/Breakout-v5 --set=preprocessing=gymnasium", "cv2", True),
        ("ALE/Breakout-v5 --set=preprocessing=none", "ale_py", False),
        ("Hopper-v5", "mujoco", False),
        ("LunarLander-v3", "Box2D", False),
        ("Pendulum-v1", None, False),
        ("Taxi-v4", None, False),
        ("procgen-maze-v0", "procgen", True),
    ],
)
def test_verify_agrees_or_says_how_this_platforms_reference_differs(
    arguments, need, may_differ, require, capsys
):
    require(need)
    status = main(["verify", *arguments.split(), "--num-envs=1", "--steps=60"])
    printed = "".join(capsys.readouterr())
    assert status == 0 or may_differ, printed
    assert ("x86-64" if status else "agrees") in printed


if __name__ == "__main__":
    recorded = {family: digests(family) for family in FAMILIES}
    recorded["mujoco release"] = importlib.metadata.version("mujoco")
    FILE.write_text(json.dumps(recorded, indent=0) + "\n")
