import contextlib

import gymnasium
import numpy as np
import pytest

import paceline


@pytest.mark.parametrize("env_id", ["coinrun", "procgen-coinrun-v0", "procgen:procgen-coinrun-v0"])
def test_each_spelling_names_the_game(env_id):
    assert paceline.make_vec(env_id).get_attr("env_name") == ("coinrun",)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"distribution_mode": "extreme"}, "easy.*hard.*exploration"),
        ({"distribution_mode": 1}, "distribution_mode"),
        ({"distribution_mode": "exploration", "num_levels": 3}, "fixes num_levels"),
        ({"env_name": "coinrun_old"}, "bigfish"),
        ({"num_levels": -1}, "num_levels"),
        ({"num_levels": 1.5}, "num_levels"),
        ({"start_level": -1}, "start_level"),
        ({"start_level": 2**31 - 5, "num_levels": 5}, "from 0 to 4"),
        ({"rand_seed": 2**31}, "rand_seed"),
        ({"center_agent": "no"}, "center_agent"),
        ({"use_background": False}, "use_backgrounds"),
        ({"render_mode": "human"}, "rgb_array"),
        ({"render": True}, "rgb_array"),
        ({"debug": True}, "prebuilt"),
        ({"resource_root": "no such folder"}, "PNG.*missing"),
        ({"resource_root": __file__}, "is a file"),
        ({"resource_root": 3}, "must be a path"),
        ({"direct_seeds": True, "use_generated_assets": True}, "cannot be combined"),
    ],
)
def test_a_bad_option_is_refused(kwargs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        paceline.make_vec("coinrun", **kwargs)


def test_levels_stay_in_their_range():
    first = 2**31 - 4
    envs = paceline.make_vec("maze", 32, start_level=first, num_levels=np.int64(3))
    assert set(envs.reset(seed=0)[1]["level_seed"]) == {first, first + 1, first + 2}


def test_generated_images_refuse_snapshots_and_play_on():
    envs = paceline.make_vec("maze", use_generated_assets=True)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="use_generated_assets"):
        envs.snapshot()
    assert envs.step([0])[0].any()


def test_python_wrappers_run_around_the_native_env():
    wrappers = [gymnasium.wrappers.GrayscaleObservation]
    with contextlib.closing(paceline.make_vec("maze", 2, "sync", wrappers=wrappers)) as envs:
        obs, info = envs.reset(seed=4)
    assert obs.shape == (2, 64, 64)
    expected = paceline.make_vec("maze", 2).reset(seed=4)[1]
    assert info["level_seed"].tolist() == expected["level_seed"].tolist()
