"""`paceline.compat.procgen` beside the official package, over all that it makes public."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from comparison import assert_same

procgen, gym, gym3 = (pytest.importorskip(name) for name in ("procgen", "gym", "gym3"))

from paceline.compat import procgen as ours  # noqa: E402
from paceline.compat.procgen._package import why_left_alone  # noqa: E402

#: These are about the package's own files and its C library.
NOT_OFFERED = {"SCRIPT_DIR", "version_path", "call_c_func"}
#: A value other than the default for each keyword. `resource_root` and `debug` change no data.
KEYWORDS = {
    "center_agent": 0,
    "use_backgrounds": False,
    "use_monochrome_assets": True,
    "restrict_themes": "yes",
    "use_generated_assets": True,
    "paint_vel_info": True,
    "distribution_mode": "easy",
    "rand_seed": -7,
    "num_levels": 3,
    "start_level": 1000,
    "use_sequential_levels": True,
    "debug_mode": 2,
    "num_threads": 0,
    "render_mode": "rgb_array",
}


def public(thing):
    names = {name for name in dir(thing) if not name.startswith("_")} - NOT_OFFERED
    if not inspect.ismodule(thing):
        return names
    # What a module only imports is not its own.
    values = {name: getattr(thing, name) for name in names}
    return {
        name
        for name, value in values.items()
        if not inspect.ismodule(value)
        and getattr(value, "__module__", "procgen").partition(".")[0] == "procgen"
        and name != "build"
    }


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in found if p.kind is p.POSITIONAL_OR_KEYWORD]


def assert_same_members(mine, theirs):
    assert public(theirs) <= set(dir(mine))
    for name in public(theirs):
        own, value = getattr(mine, name), getattr(theirs, name)
        if callable(value):
            assert parameters(own) == parameters(value), name
        elif name == "options":
            assert_same({**own, "resource_root": ""}, {**value, "resource_root": ""})
        elif name != "env":
            assert type(own) is type(value) and own == value, name


def test_every_public_name_and_parameter_is_there():
    assert_same_members(ours, procgen)
    assert_same_members(ours.env, procgen.env)
    assert_same_members(ours.gym_registration, procgen.gym_registration)
    assert ours.__version__ == procgen.__version__.strip()
    mine, theirs = (package.ProcgenEnv(2, "maze", rand_seed=1) for package in (ours, procgen))
    assert_same_members(mine, theirs)
    assert_same_members(mine.env, theirs.env)
    assert isinstance(mine, gym3.ToBaselinesVecEnv) and isinstance(mine.env, gym3.Env)
    taken = dict(parameters(procgen.ProcgenGym3Env) + parameters(procgen.env.BaseProcgenEnv))
    assert taken.keys() - KEYWORDS.keys() == {
        "num",
        "env_name",
        "options",
        "resource_root",
        "debug",
    }


def drive(pair, seed, calls, states=True):
    """Make the same random calls on two `ProcgenEnv` and on their `ProcgenGym3Env`."""
    rng, count = np.random.default_rng(seed), pair[1].num_envs
    saved = []

    def actions():
        values = rng.integers(-1 if rng.random() < 0.2 else 0, 15, count)
        return values.astype(rng.choice(["int8", "int32", "int64", "float32"]))

    def step_async_and_wait(envs, given):
        envs.step_async(given)
        return envs.step_wait()

    # Each has a function that makes its argument, and the call.
    table = {
        "step": (actions, lambda envs, given: envs.step(given)),
        "step_async": (actions, step_async_and_wait),
        "act": (actions, lambda envs, given: envs.env.act(given)),
        "reset": (list, lambda envs, _: envs.reset()),
        "observe": (list, lambda envs, _: envs.env.observe()),
        "get_info": (list, lambda envs, _: envs.env.get_info()),
        "render": (lambda: rng.choice(["human", "rgb_array"]), lambda envs, m: envs.render(m)),
        "close": (list, lambda envs, _: envs.close()),
        "keys_to_act": (
            lambda: [list(rng.choice(["UP", "DOWN", "LEFT", "RIGHT", "D", "E", "X"], 3))],
            lambda envs, keys: envs.env.keys_to_act(keys),
        ),
    }
    if states:
        saved.append(pair[1].env.get_state())
        table["get_state"] = list, lambda envs, _: envs.env.callmethod("get_state")
        table["set_state"] = (
            lambda: saved[rng.integers(len(saved))],
            lambda envs, given: envs.env.callmethod("set_state", given),
        )
    for index, name in enumerate(rng.choice([*table, *["step"] * 5], calls)):
        make_argument, call = table[name]
        argument = make_argument()
        mine, theirs = (call(envs, argument) for envs in pair)
        assert_same(mine, theirs, where=f"call {index}, {name}")
        if name == "get_state":
            saved.append(theirs)
        spoil(mine)


def spoil(value):
    """Change a result in place, which must not reach a later one."""
    if isinstance(value, np.ndarray):
        value[...] = 1
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            spoil(item)
        if isinstance(value, dict):
            value.clear()


def both(*args, **kwargs):
    return [package.ProcgenEnv(*args, **{"rand_seed": 3, **kwargs}) for package in (ours, procgen)]


@pytest.mark.parametrize("game", [*procgen.env.ENV_NAMES, "maze,bigfish"])
def test_random_calls_give_the_same(game):
    drive(both(4, game, num_levels=2), sum(game.encode()), 60)


@pytest.mark.parametrize("name", KEYWORDS)
def test_each_keyword_means_the_same(name):
    pair = both(2, "coinrun", **{"num_levels": 2, name: KEYWORDS[name]})
    assert_same_members(*(envs.env for envs in pair))
    # After a large picture, the official state holds that picture's scale, which nothing reads.
    drive(pair, 0, 25, states=name not in ("use_generated_assets", "render_mode"))


@pytest.mark.parametrize("mode", procgen.env.DISTRIBUTION_MODE_DICT)
def test_each_mode_means_the_same(mode):
    drive(both(2, "leaper" if mode == "extreme" else "heist", distribution_mode=mode), 1, 25)


@pytest.mark.parametrize(
    "name", ["center_agent", "use_backgrounds", "distribution_mode", "num_levels", "debug_mode"]
)
def test_a_state_of_other_options_is_taken_alike(name):
    pair = both(2, "coinrun")
    states = procgen.ProcgenGym3Env(2, "coinrun", **{name: KEYWORDS[name]}).get_state()
    for envs in pair:
        envs.env.set_state(states[::-1])
    drive(pair, 2, 25)


def test_the_base_class_has_the_engines_defaults():
    modules = ours.env, procgen.env
    drive(
        [m.ToBaselinesVecEnv(m.BaseProcgenEnv(2, "ninja", {}, rand_seed=0)) for m in modules], 0, 20
    )


def test_gym3s_wrappers_and_sampling_take_our_env():
    def stack(package):
        games = [package.ProcgenGym3Env(2, game, rand_seed=0) for game in ("maze", "miner")]
        return package.env.ToBaselinesVecEnv(
            gym3.ExtractDictObWrapper(gym3.ConcatEnv(games), "rgb")
        )

    mine, theirs = stack(ours), stack(procgen)
    assert mine.observation_space == theirs.observation_space
    actions = gym3.types_np.sample(mine.env.ac_space, (4,))
    assert_same(mine.step(actions), theirs.step(actions))


def run(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_gyms_ids_give_the_same_with_the_packages_images_alone(tmp_path):
    code = """
import gym, zlib, {}
env = gym.make("procgen-bossfight-v0", rand_seed=0, num_levels=1)
print(env.observation_space, env.metadata, zlib.crc32(env.reset().tobytes()))
for step in range(200):
    observation, *rest = env.step(step % 15)
    print(zlib.crc32(observation.tobytes()), [repr(value) for value in rest])
print(type(env.unwrapped.env.env).__module__)
"""
    *mine, module = run(code.format(ours.__name__), XDG_CACHE_HOME=str(tmp_path)).splitlines()
    assert module == ours.env.__name__
    assert mine == run(code.format("procgen")).splitlines()[:-1]
    assert any("True" in line for line in mine)


def test_only_calls_that_we_can_serve_are_ours():
    assert why_left_alone(4, "maze,heist", False, rand_seed=-1, num_threads=2) is None
    assert "use_generated_assets" in why_left_alone(1, "maze", use_generated_assets=True)
    assert "resource_root" in why_left_alone(num=1, env_name="maze", resource_root="images/")
    assert "coinrun_old" in why_left_alone(1, "coinrun_old")
    assert "its_own" in why_left_alone(1, "maze", its_own=1)


@pytest.mark.parametrize(
    "name", ["env.py", "data/prebuilt/libenv.so", "data/assets/misc_assets/cheese.png"]
)
def test_an_edited_package_is_left_alone(name, tmp_path):
    source = Path(procgen.__file__).parent
    edited = shutil.copytree(source, tmp_path / "procgen", copy_function=os.symlink) / name
    edited.unlink()
    edited.write_bytes((source / name).read_bytes() + b"\n")
    code = "from paceline.compat.procgen._package import *; print(why_left_alone(1, 'maze'))"
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert "not the official procgen" in run(code, PYTHONPATH=path)
