"""Other libraries' Atari wrappers, and code that uses `ale`, over `paceline.make`."""

import pickle

import gymnasium
import numpy as np
import pytest
from comparison import assert_same

import paceline

gymnasium.register_envs(pytest.importorskip("ale_py"))


def assert_same_program(program, env_id="BreakoutNoFrameskip-v4", **kwargs):
    ours, theirs = (list(program(lib.make(env_id, **kwargs))) for lib in (paceline, gymnasium))
    assert theirs
    assert_same(ours, theirs)


def play(env, steps=120):
    yield env.reset(seed=1)
    env.action_space.seed(0)
    for _ in range(steps):
        yield (step := env.step(env.action_space.sample()))
        if step[2] or step[3]:
            yield env.reset()


@pytest.mark.parametrize("gray", [True, False])
def test_gymnasiums_preprocessing(gray):
    pytest.importorskip("cv2")
    wrap = gymnasium.wrappers.AtariPreprocessing
    assert_same_program(lambda env: play(wrap(env, terminal_on_life_loss=True, grayscale_obs=gray)))


@pytest.mark.parametrize("env_id", ["BreakoutNoFrameskip-v4", "Breakout-v0"])
def test_sb3s_wrappers(env_id):
    sb3 = pytest.importorskip("stable_baselines3.common.atari_wrappers")
    assert_same_program(
        lambda e: play(sb3.AtariWrapper(e, action_repeat_probability=0.2), 60), env_id
    )


def test_torchrls_end_of_life_transform():
    torch, envs = pytest.importorskip("torch"), pytest.importorskip("torchrl.envs")
    from tensordict.nn import TensorDictModule

    def program(env):
        env = envs.GymWrapper(env, frame_skip=4, categorical_action_encoding=True)
        env = envs.TransformedEnv(env, envs.EndOfLifeTransform())
        env.set_seed(0)
        rollout = env.rollout(40, TensorDictModule(lambda: torch.tensor(1), [], ["action"]))["next"]
        assert rollout["end-of-life"].any()
        return [rollout[key].numpy() for key in ("lives", "end-of-life", "pixels")]

    assert_same_program(program)


@pytest.mark.sweep
def test_tianshous_wrappers():
    tianshou = pytest.importorskip("tianshou.env.atari.atari_wrapper")
    assert_same_program(lambda env: play(tianshou.wrap_deepmind(env)))


def test_the_members_are_those_of_ale_pys_env():
    def program(env):
        env = env.unwrapped
        names = "_game _game_mode _game_difficulty _obs_type _frameskip continuous sound_obs"
        yield [getattr(env, name) for name in names.split()]
        yield [action.value for action in env._action_set], env.get_keys_to_action()
        yield env.ale.lives(), env.ale.getScreenRGB(), env._get_info()
        yield env.seed_game(4), env.load_game(), env.np_random.random()
        yield env.reset(), env.step(1), env._get_obs()
        yield env.reset(seed=2), env.ale.getInt("random_seed")

    assert_same_program(program, "ALE/Seaquest-v5", obs_type="grayscale", difficulty=1)


def test_a_search_can_restore_a_state_after_the_game_has_ended():
    def program(env):
        env.reset(seed=0)
        env.unwrapped.ale.setRAM(57, 1)  # One life.
        state = env.unwrapped.clone_state(include_rng=True)
        for _ in range(2):
            while not (step := env.step(1))[2]:
                yield step
            yield step, env.step(1)
            env.unwrapped.restore_state(state)

    assert_same_program(program, "ALE/Breakout-v5")


def change_settings(env):
    ale = env.unwrapped.ale
    ale.setFloat("repeat_action_probability", 0.7)
    ale.setInt("max_num_frames_per_episode", 30)
    yield env.reset(seed=0)
    ale.setMode(ale.getAvailableModes()[2])
    yield env.reset()


def test_settings_made_through_ale_take_effect_and_survive_a_pickle():
    ours, theirs = (library.make("BreakoutNoFrameskip-v4") for library in (paceline, gymnasium))
    assert_same(list(change_settings(ours)), list(change_settings(theirs)))
    ours = pickle.loads(pickle.dumps(ours))
    for action in np.random.default_rng(0).integers(4, size=30):
        assert_same(ours.step(action), last := theirs.step(action))
    assert last[3]
    assert_same(ours.reset(), theirs.reset())


def test_a_pipeline_has_the_ale_of_its_own_game():
    env = paceline.make("ALE/Breakout-v5", preprocessing="envpool")
    env.reset(seed=0)
    info = env.step(1)[4]
    assert_same(env.ale.getRAM(), info["ram"])


def test_what_would_have_no_effect_is_refused():
    env = paceline.make("ALE/Pong-v5")
    with pytest.raises(AttributeError, match="pass frameskip= to make"):
        env._frameskip = 1
    with pytest.raises(ValueError, match="not by an env's `ale`"):
        env.ale.setInt("frame_skip", 4)
    with pytest.raises(ValueError, match="this env plays pong"):
        env.ale.loadROM(pytest.importorskip("ale_py").roms.get_rom_path("breakout"))
