"""Envs that only look like known ones run in Python, and so keep their data."""

import functools
import importlib
import re

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import CartPoleEnv, pendulum
from vectorize_kit import cleanrl_atari, copy_of_sb3, make_atari, pair, play_alike

import paceline
from paceline._accelerate import code, old_wrappers, recognise


def why_not(env):
    return recognise.recognise(env).reason


def changed(env, layer=None, **attributes):
    vars(env if layer is None else layer(env)).update(attributes)
    return env


def cartpole(**base_attributes):
    return changed(gymnasium.make("CartPole-v1"), lambda env: env.unwrapped, **base_attributes)


class Doubled(wrappers.RecordEpisodeStatistics):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


class TimeLimit(gymnasium.Wrapper):
    """A namesake."""

    def step(self, action):
        return self.env.step(1 - action)


class Windy(CartPoleEnv):
    def step(self, action):
        self.state[1] += 0.01
        return super().step(action)


def reads_the_env():
    env = cartpole()
    return wrappers.TransformReward(env, lambda reward: reward + env.unwrapped.state[0])


def reads_the_env_through_an_object():
    class Shaper:
        def __call__(self, reward):
            return reward + self.base.state[2]

    env, shaper = cartpole(), Shaper()
    shaper.base = env.unwrapped
    return wrappers.TransformReward(env, shaper)


class ZooLimit(wrappers.TimeLimit):
    """It overrides nothing that runs."""

    def __init__(self, env):
        super().__init__(env, 9)
        self.note = "anything"


def scaled_by(scale):
    return wrappers.TransformReward(cartpole(), lambda reward, *, scale=scale: reward * scale)


def was_reset():
    env = cartpole()
    env.reset(seed=1)
    return env


def patched_step():
    env = wrappers.RecordEpisodeStatistics(cartpole())
    return changed(env, step=lambda action: env.__class__.step(env, 1 - action))


def other_func():
    return changed(wrappers.FlattenObservation(cartpole()), func=lambda o: o.round(2))


def wider_space():
    env = gymnasium.Wrapper(cartpole()).env
    env.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    return env


def test_what_cannot_change_the_data_keeps_an_env_native():
    for factories in [
        [was_reset, lambda: cartpole(wind=1)],
        [lambda: ZooLimit(gymnasium.Wrapper(cartpole()))],
        [functools.partial(scaled_by, scale) for scale in (1.0, 0.1, 10)],
    ]:
        play_alike(*pair(factories, require_native=True), 30)


CLASSIC = {
    "Doubled is a subclass of RecordEpisodeStatistics": lambda: Doubled(cartpole()),
    "TimeLimit is edited, patched or of an unknown": lambda: TimeLimit(cartpole()),
    "Windy is a subclass of CartPoleEnv": Windy,
    "CartPoleEnv has gravity=": lambda: cartpole(gravity=np.float32(9.7)),
    "RecordEpisodeStatistics has a patched method, step": patched_step,
    "FlattenObservation has a func that may do more": other_func,
    "TimeLimit has another observation space": wider_space,
    "TransformReward has a func that may do more than compute": reads_the_env,
    "may do more than compute": reads_the_env_through_an_object,
}


@pytest.mark.parametrize("reason", CLASSIC)
def test_a_near_miss_falls_back_with_its_data(reason):
    ours, theirs = pair([CLASSIC[reason]] * 2)
    assert ours.backend == "sync"
    assert reason in ours.explain()
    play_alike(ours, theirs, 30)
    ours.close()
    with pytest.raises(ValueError, match=re.escape(reason)):
        paceline.vectorize([CLASSIC[reason]], require_native=True)


@pytest.mark.parametrize(
    ("target", "name", "value"),
    [
        (gymnasium.Wrapper, "step", lambda self, action: self.env.step(action)),
        (wrappers.TimeLimit, "reset", functools.wraps(wrappers.TimeLimit.reset)(lambda self: 0)),
        (wrappers.TimeLimit, "__getattribute__", object.__getattribute__),
        (pendulum, "DEFAULT_Y", 2.0),
        (pendulum, "angle_normalize", lambda x: x),
        (wrappers.utils, "update_mean_var_count_from_moments", lambda *moments: moments[:3]),
    ],
)
def test_patched_classes_and_globals_are_noticed(target, name, value, monkeypatch):
    env = wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1"))
    assert why_not(env) is None
    monkeypatch.setattr(target, name, value, raising=False)
    assert why_not(env)


@pytest.fixture(scope="module")
def breakout():
    return make_atari("BreakoutNoFrameskip-v4")


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_copy_counts_and_an_edited_copy_does_not(in_a_file, breakout, tmp_path):
    folder = tmp_path if in_a_file else None
    renamed = copy_of_sb3(edit=("WarpFrame", "Warp"), folder=folder)
    assert why_not(renamed.Warp(renamed.EpisodicLifeEnv(breakout))) is None
    for name, edit in [
        ("EpisodicLifeEnv", ("0 < lives < self.lives", "0 <= lives < self.lives")),
        ("NoopResetEnv", ("integers(1,", "integers(2,")),
        ("MaxAndSkipEnv", (".max(axis=0)", ".min(axis=0)")),
        ("FireResetEnv", ("self.env.step(2)", "self.env.step(2.0)")),
        ("ClipRewardEnv", ("import numpy as np", "import numpy as np; float = int")),
        ("WarpFrame", ("INTER_AREA", "INTER_LINEAR")),
    ]:
        env = getattr(copy_of_sb3(edit=edit, folder=folder), name)(breakout)
        assert why_not(env).startswith(f"{name} is edited")


def test_the_loaded_code_counts_and_not_what_its_file_now_says(breakout, tmp_path):
    edited = copy_of_sb3(edit=("0 < lives <", "1 < lives <"), folder=tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text().replace("1 < lives <", "0 < lives <"))
    assert why_not(edited.EpisodicLifeEnv(breakout))


def test_an_edit_that_shows_only_at_a_lost_life_keeps_its_data():
    sb3 = copy_of_sb3(edit=("info = self.env.step(0)", "info = self.env.step(3)"))
    ours, theirs = pair([functools.partial(cleanrl_atari, sb3)])
    assert "EpisodicLifeEnv is edited" in ours.explain()
    assert play_alike(ours, theirs, 70) > 0


@pytest.mark.parametrize(
    "change",
    [
        lambda ale: ale.setFloat("repeat_action_probability", 0.5),
        lambda ale: ale.setBool("color_averaging", True),
        lambda ale: ale.setInt("frame_skip", 2),
        lambda ale: ale.setInt("max_num_frames_per_episode", 99),
        lambda ale: ale.setDifficulty(1),
        lambda ale: ale.act(1),
    ],
)
def test_changes_to_ale_are_followed(change, sb3):
    ours, theirs = pair([functools.partial(cleanrl_atari, sb3, "ALE/Breakout-v5", frameskip=1)])
    play_alike(ours, theirs, 3)
    for envs in (ours, theirs):
        change(envs.envs[0].unwrapped.ale)
        envs.envs[0].set_wrapper_attr("was_real_done", True)
    play_alike(ours, theirs, 30, seed=1)


def test_a_patched_ale_py_is_left_in_place(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("ale_py").ALEInterface, "lives", lambda self: 3)
    ours, theirs = pair([lambda: make_atari("ALE/Breakout-v5")])
    assert "patched ALEInterface" in ours.explain()
    play_alike(ours, theirs, 5)


def test_an_opencv_that_rounds_otherwise_does_the_resizing_itself(monkeypatch):
    cv2 = pytest.importorskip("cv2")
    resize = cv2.resize
    monkeypatch.setattr(cv2, "resize", lambda *args, **kwargs: resize(*args, **kwargs) | 1)
    ours, theirs = pair([functools.partial(cleanrl_atari, copy_of_sb3())], require_native=True)
    play_alike(ours, theirs, 5)


def test_the_digests_are_those_of_the_installed_libraries():
    for name in recognise.known_wrappers():
        module, _, short = name.partition(":")
        if name in old_wrappers.WRAPPERS or module.startswith("gym."):
            continue  # tests/old_stack has those.
        file = f"{module.rpartition('.')[2]}.py"
        home = copy_of_sb3(file) if module.startswith("stable") else importlib.import_module(module)
        assert code.identify(getattr(home, short)).name == name
