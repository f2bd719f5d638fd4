"""Envs that only look like known ones run in Python, and so keep their data."""

import functools
import re
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import CartPoleEnv, pendulum
from vectorize_kit import cleanrl_atari, copy_of_sb3, make_atari, pair, play_alike

import paceline
from paceline._accelerate import code, known
from paceline._accelerate.chain import NotKnownError


def why_not(env):
    with pytest.raises(NotKnownError) as raised:
        known.recognise(env, code.Recogniser())
    return str(raised.value)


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


class Plain(CartPoleEnv):
    pass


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


def was_reset():
    env = cartpole()
    env.reset(seed=1)
    return env


def patched_step():
    env = wrappers.RecordEpisodeStatistics(cartpole())
    return changed(env, step=lambda action: type(env).step(env, 1 - action))


def other_func():
    return changed(wrappers.FlattenObservation(cartpole()), func=lambda o: -o)


def wider_space():
    env = gymnasium.Wrapper(cartpole()).env
    env.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    return env


CLASSIC = {
    "Doubled is a subclass of RecordEpisodeStatistics": lambda: Doubled(cartpole()),
    "TimeLimit is edited, patched or of an unknown": lambda: TimeLimit(cartpole()),
    "Plain is a subclass of CartPoleEnv": Plain,
    "AcrobotEnv is not known": lambda: gymnasium.make("Acrobot-v1"),
    "CartPoleEnv has an unknown attribute, wind": lambda: cartpole(wind=1),
    "CartPoleEnv has gravity=": lambda: cartpole(gravity=np.float32(9.7)),
    "CartPoleEnv has been used": was_reset,
    "RecordEpisodeStatistics has a patched method, step": patched_step,
    "FlattenObservation has another func": other_func,
    "TimeLimit has another observation space": wider_space,
    "TransformReward has a func that may look at the env": reads_the_env,
    "may look at the env": reads_the_env_through_an_object,
}


@pytest.mark.parametrize("reason", CLASSIC)
def test_a_near_miss_falls_back_with_its_data(reason):
    ours, theirs = pair([CLASSIC[reason]] * 2)
    assert ours.backend == "sync" or ours.backend == "async"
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
    known.recognise(env, code.Recogniser())
    monkeypatch.setattr(target, name, value, raising=False)
    assert why_not(env)


@pytest.fixture(scope="module")
def breakout():
    return make_atari("BreakoutNoFrameskip-v4")


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_copy_counts_and_an_edited_copy_does_not(in_a_file, breakout, tmp_path):
    folder = tmp_path if in_a_file else None
    renamed = copy_of_sb3(edit=("WarpFrame", "Warp"), folder=folder)
    known.recognise(renamed.Warp(renamed.EpisodicLifeEnv(breakout)), code.Recogniser())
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


def test_changes_to_ale_and_to_its_wrappers_are_noticed(monkeypatch):
    sb3 = copy_of_sb3()
    env = cleanrl_atari(sb3, "ALE/Breakout-v5")
    ale, noop = env.unwrapped.ale, env
    while not isinstance(noop, sb3.NoopResetEnv):
        noop = noop.env
    for change, name, value, old in [
        (ale.setFloat, "repeat_action_probability", 0.5, 0.25),
        (ale.setBool, "color_averaging", True, False),
        (ale.setInt, "frame_skip", 2, 1),
        (ale.setInt, "max_num_frames_per_episode", 99, 108_000),
    ]:
        change(name, value)
        assert name in why_not(env)
        change(name, old)
    for target, name, value, reason in [
        (noop, "override_num_noops", 3, "override_num_noops"),
        (env.unwrapped, "_action_set", env.unwrapped._action_set[::-1], "_action_set"),
        (env.unwrapped, "_np_random", np.random.default_rng(2**40), "generator"),
        (sys.modules["ale_py"], "__version__", "0.13.0", "ale-py 0.13.0"),
        (type(ale), "lives", lambda self: 3, "ALEInterface"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(target, name, value)
            assert reason in why_not(env)
    known.recognise(env, code.Recogniser())
    assert "in this order" in why_not(sb3.EpisodicLifeEnv(env))
    ale.act(0)
    assert "played" in why_not(env)
    ale.setDifficulty(1)
    assert "difficulty" in why_not(env)


def test_an_opencv_that_rounds_otherwise_does_the_resizing_itself(monkeypatch):
    cv2 = pytest.importorskip("cv2")
    resize = cv2.resize
    monkeypatch.setattr(cv2, "resize", lambda *args, **kwargs: resize(*args, **kwargs) | 1)
    ours, theirs = pair([functools.partial(cleanrl_atari, copy_of_sb3())], require_native=True)
    play_alike(ours, theirs, 5)


def test_the_digests_are_those_of_the_installed_libraries():
    recogniser = code.Recogniser()
    for name in known.WRAPPERS:
        module, _, short = name.partition(":")
        file = f"{module.rpartition('.')[2]}.py"
        home = sys.modules[module] if module.startswith("gymnasium") else copy_of_sb3(file)
        assert recogniser.name_of(getattr(home, short)) == name
