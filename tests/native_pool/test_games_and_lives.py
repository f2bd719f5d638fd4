"""Statistics and the step limit describe whole games, however many lives those have."""

import numpy as np
import pytest

MODES = ["NextStep", "SameStep", "Disabled"]


def rows(envs, steps):
    """The info of each result of one env, and whether an agent step produced it."""
    ended = False
    for _ in range(steps):
        if ended and envs.autoreset_mode.value == "Disabled":
            yield envs.reset()[1], False
            ended = False
        *_, terminated, truncated, info = envs.step([1])
        is_filler = ended and envs.autoreset_mode.value == "NextStep"
        ended = bool(terminated[0] or truncated[0])
        yield info, not is_filler


@pytest.mark.parametrize("mode", MODES)
def test_the_step_limit_spans_lost_lives(make, mode):
    options = {"autoreset_mode": mode, "record_episode_statistics": True}
    envs = make("BreakoutNoFrameskip-v4", 1, preprocessing="sb3", max_episode_steps=50, **options)
    infos = [info for info, _ in rows(envs, 160)]
    assert min(info["lives"][0] for info in infos) < 4
    assert [info["episode"]["l"][0] for info in infos if "episode" in info] == [50] * 3


@pytest.mark.parametrize("mode", MODES)
def test_a_game_that_ends_inside_a_reset_is_reported_there(make, mode):
    options = {"autoreset_mode": mode, "record_episode_statistics": True, "max_episode_steps": -1}
    envs = make(
        "BreakoutNoFrameskip-v4", 1, preprocessing="sb3", max_num_frames_per_episode=128, **options
    )
    steps, frame, starts, games, ended_in_reset = 0, 0, 0, 0, 0
    for info, is_step in rows(envs, 300):
        steps += is_step
        starts += info["episode_frame_number"][0] < frame
        frame = info["episode_frame_number"][0]
        if "episode" in info:
            assert info["episode"]["l"][0] == steps
            ended_in_reset += info.get("final_info", info)["episode_frame_number"][0] < 128
            steps, games = 0, games + 1
    assert ended_in_reset > 0 and games - starts in (0, 1)


def test_a_refused_attribute_changes_no_env(make):
    envs = make("ALE/Pong-v5", 2)
    before = envs.get_attr("ram")
    with pytest.raises(ValueError, match="env 1: RAM is") as caught:
        envs.set_attr("ram", [np.zeros(128), np.full(128, 300)])
    assert str(caught.value) == f"env {caught.value.env_index}{caught.value.env_message}"
    np.testing.assert_array_equal(envs.get_attr("ram"), before)
