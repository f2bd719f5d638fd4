"""Each pipeline against the real wrappers, over episode ends, lost lives and truncation."""

import numpy as np
import pytest
from atari_reference import GAMES, env_id
from gymnasium.vector import VectorWrapper
from sweeps import one_in

import paceline
from paceline._families.tools import TOOLS
from paceline._make import ids as _ids
from paceline._tools.verify import first_difference

pytest.importorskip("ale_py")
pytest.importorskip("cv2")

# Paddles, PAL, partial frames, unfinished windows, cartridge RAM, the DPC, and no FIRE action.
VARIED = [
    "breakout", "air_raid", "qbert", "journey_escape", "elevator_action",
    "pitfall2", "ms_pacman", "montezuma_revenge", "robotank", "assault",
]  # fmt: skip


class Ends(VectorWrapper):
    terminations = truncations = 0

    def step(self, actions):
        result = super().step(actions)
        self.terminations += result[2].sum()
        self.truncations += result[3].sum()
        return result


def skip_if_this_platforms_reference_differs(id, kwargs):
    family, spec = _ids.require_native(id)
    if why := TOOLS[family.name].why_different(spec, kwargs):
        pytest.skip(why)


def compare(id, steps, num_envs=1, seed=3, autoreset_mode="NextStep", num_threads=1, **kwargs):
    if kwargs.get("preprocessing") in ("sb3", "cleanrl"):
        pytest.importorskip("stable_baselines3")
    skip_if_this_platforms_reference_differs(id, kwargs)
    options = {"autoreset_mode": autoreset_mode, "num_threads": num_threads}
    ours = Ends(paceline.make_vec(id, num_envs, **options, **kwargs))
    family, spec = _ids.require_native(id)
    theirs = TOOLS[family.name].reference(spec, num_envs, ours.metadata["autoreset_mode"], kwargs)
    assert first_difference(ours, theirs, steps, seed) is None
    return ours


def equals_make_vec(game, num_envs, steps):
    import gymnasium

    skip_if_this_platforms_reference_differs(env_id(game), {})
    ours = paceline.make_vec(env_id(game), num_envs, num_threads=1 + GAMES.index(game) % 3)
    assert first_difference(ours, gymnasium.make_vec(env_id(game), num_envs), steps, 7) is None


@pytest.mark.parametrize("game", one_in(10, GAMES))
def test_default_equals_gymnasium_make_vec(game):
    equals_make_vec(game, 2, 100)


@pytest.mark.sweep
@pytest.mark.parametrize("game", GAMES)
def test_default_equals_gymnasium_make_vec_at_length(game):
    equals_make_vec(game, 3, 1500)


LIFE_LOSS = {
    "ale": {"episodic_life": True},
    "gymnasium": {"terminal_on_life_loss": True},
    "sb3": {"frameskip": 1},
    "cleanrl": {"frameskip": 1},
    "none": {},
}


@pytest.mark.parametrize("preprocessing", LIFE_LOSS)
@pytest.mark.parametrize("game", one_in(2, VARIED))
def test_pipeline_equals_its_wrappers_across_episodes(game, preprocessing):
    index = VARIED.index(game)
    modes = ["NextStep", "SameStep", "Disabled"][: 2 if preprocessing == "ale" else 3]
    ours = compare(
        env_id(game),
        300,
        autoreset_mode=modes[index % len(modes)],
        preprocessing=preprocessing,
        max_num_frames_per_episode=700 + index,
        **LIFE_LOSS[preprocessing],
    )
    assert ours.terminations + ours.truncations > 0


@pytest.mark.parametrize("preprocessing", LIFE_LOSS)
def test_whole_games_end_as_in_the_reference(preprocessing):
    kwargs = {"frameskip": 1} if preprocessing in ("sb3", "cleanrl") else {}
    ours = compare("ALE/Breakout-v5", 450, 2, preprocessing=preprocessing, **kwargs)
    assert ours.terminations >= 2


@pytest.mark.parametrize(
    "kwargs",
    [
        {"life_loss_info": True, "autoreset_mode": "SameStep"},
        {"life_loss_info": True, "max_num_frames_per_episode": 97},
        {"life_loss_info": True, "episodic_life": True},
        {"maxpool": False, "episodic_life": True, "autoreset_mode": "SameStep"},
        {"frameskip": 1, "stack_num": 1, "episodic_life": True},
        {"frameskip": 2, "episodic_life": True},
        {"frameskip": 3, "stack_num": 7, "episodic_life": True},
        {"grayscale": False, "img_height": 64, "img_width": 96, "episodic_life": True},
        {"img_height": 210, "img_width": 160, "reward_clipping": False},
        {"img_height": 224, "img_width": 224},
        {"noop_max": 0, "use_fire_reset": False, "max_num_frames_per_episode": 50},
        {"noop_max": 1, "max_num_frames_per_episode": 1},
        {"noop_max": 900, "max_num_frames_per_episode": 200},
        {"full_action_space": True, "repeat_action_probability": 0.7654321},
        {"continuous": True},
        {"continuous": True, "continuous_action_threshold": 0.2},
    ],
    ids=str,
)
def test_keywords_of_the_ale_pipeline(kwargs):
    compare("ALE/Breakout-v5", 200, **kwargs)


@pytest.mark.parametrize(
    ("id", "kwargs"),
    [
        ("Pong-v0", {}),
        ("Seaquest-v4", {"obs_type": "ram"}),
        ("AirRaidNoFrameskip-v0", {"obs_type": "grayscale", "scale_obs": True}),
        ("Breakout-v4", {"continuous": True, "max_episode_steps": 40}),
        ("Skiing-v4", {"continuous": True}),
        ("Skiing-v4", {"full_action_space": True, "clip_reward": True}),
        ("SpaceInvaders-v4", {"mode": 9, "difficulty": 1, "frameskip": (1, 7)}),
    ],
    ids=str,
)
def test_keywords_of_the_bare_env(id, kwargs):
    compare(id, 150, **kwargs)


@pytest.mark.parametrize(
    ("preprocessing", "kwargs"),
    [
        ("gymnasium", {"grayscale_obs": False, "screen_size": (96, 64), "padding_type": "zero"}),
        ("gymnasium", {"grayscale_newaxis": True, "scale_obs": True, "stack_size": 2}),
        ("gymnasium", {"frame_skip": 1, "frameskip": 3, "terminal_on_life_loss": True}),
        ("gymnasium", {"frame_skip": 5, "noop_max": 0, "stack_size": None, "continuous": False}),
        ("gymnasium", {"noop_max": 60, "max_num_frames_per_episode": 45}),
        ("sb3", {"action_repeat_probability": 0.3, "clip_reward": False, "screen_size": 64}),
        ("sb3", {"terminal_on_life_loss": False, "frame_skip": 1, "noop_max": 0}),
        ("sb3", {"frameskip": 4, "frame_skip": 2, "scale_obs": True}),
        ("sb3", {"max_num_frames_per_episode": 30}),
        ("cleanrl", {"max_num_frames_per_episode": 131, "stack_size": 2, "screen_size": 100}),
    ],
    ids=str,
)
def test_keywords_of_the_wrapper_pipelines(preprocessing, kwargs):
    steps = 40 if kwargs.get("max_num_frames_per_episode", 99) < 50 else 200
    compare("BreakoutNoFrameskip-v4", steps, preprocessing=preprocessing, **kwargs)


@pytest.mark.parametrize("seed", [5, np.array([9, 4]), None])
def test_masked_reset_seeds_as_ales_vector_env_does(seed):
    import gymnasium

    skip_if_this_platforms_reference_differs("ALE/Pong-v5", {})
    results = []
    for make in (paceline.make_vec, gymnasium.make_vec):
        envs = make("ALE/Pong-v5", 3)
        envs.reset(seed=0)
        envs.step(np.array([2, 3, 2]))
        first = envs.reset(seed=seed, options={"reset_mask": np.array([False, True, True])})
        results.append((first, envs.step(np.array([2, 3, 2]))))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_array_equal(ours[0], theirs[0])
        np.testing.assert_equal({key: ours[-1][key] for key in theirs[-1]}, theirs[-1])
