"""Running a native MuJoCo pool beside gymnasium's."""

import pathlib

import gymnasium
import numpy as np

import paceline
from paceline._accelerate import trap

ASSETS = pathlib.Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


def pair(env_id, count=2, mode="NextStep", **kwargs):
    """Our native pool, and gymnasium's of the same envs."""
    ours = paceline.make_vec(env_id, count, "native", autoreset_mode=mode, **kwargs)
    own = kwargs.pop("env_kwargs", [{}] * count)
    ids = env_id if isinstance(env_id, list) else [env_id] * count
    envs = [gymnasium.make(name, **kwargs, **more) for name, more in zip(ids, own, strict=True)]
    factories = [lambda env=env: env for env in envs]
    return ours, gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=ours.autoreset_mode)


def assert_same_info(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        if isinstance(expected, dict):
            assert_same_info(ours[key], expected)
        elif key == "final_obs":
            for env in np.flatnonzero(theirs["_final_obs"]):
                assert ours[key][env].tobytes() == expected[env].tobytes()
        else:
            assert (ours[key].dtype, ours[key].shape) == (expected.dtype, expected.shape), key
            assert np.abs(ours[key] * 1.0 - expected).max(initial=0) <= 1e-9, key


def assert_same(ours, theirs):
    """The results of a reset or a step: rewards and infos within 1e-9, and the rest bit for bit."""
    assert (ours[0].dtype, ours[0].shape) == (theirs[0].dtype, theirs[0].shape)
    assert ours[0].tobytes() == theirs[0].tobytes()
    if len(ours) == 5:
        assert np.abs(ours[1] - theirs[1]).max() <= 1e-9
        assert (ours[2].tolist(), ours[3].tolist()) == (theirs[2].tolist(), theirs[3].tolist())
    assert_same_info(ours[-1], theirs[-1])


def reset_both(ours, theirs, seed=None):
    assert_same(ours.reset(seed=seed), theirs.reset(seed=seed))


def play_both(ours, theirs, steps, dtype=np.float32):
    """Step both with the same actions, some out of range. Returns how many episodes ended."""
    rng, space, endings = np.random.default_rng(steps), ours.action_space, 0
    for _ in range(steps):
        actions = rng.uniform(1.2 * space.low, 1.2 * space.high).astype(dtype)
        result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        ended = result[2] | result[3]
        endings += ended.sum()
        if ours.autoreset_mode.value == "Disabled" and ended.any():
            assert_same(*(envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)))
    return endings


def rollout(envs, steps):
    """The bytes of everything that some fixed actions lead to."""
    space, rng = envs.single_action_space, np.random.default_rng(0)
    rows = []
    for _ in range(steps):
        action = rng.uniform(space.low, space.high).astype(np.float32)
        *arrays, info = envs.step(np.tile(action, (envs.num_envs, 1)))
        rows.append([array.tobytes() for array in (*arrays, *(info[key] for key in sorted(info)))])
    return rows


def assert_stepped_natively(*envs):
    """An env whose state is in native code has something to wake."""
    assert all(trap.attributes_of(env.unwrapped).wake for env in envs)


def edited_xml(folder, name, *replacements):
    """The path of a copy of one of gymnasium's models, with some text replaced."""
    text = (ASSETS / name).read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    path = folder / f"model {len(list(folder.iterdir()))}.xml"
    path.write_text(text)
    return str(path)
