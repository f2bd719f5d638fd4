"""Drives `paceline.compat.envpool` beside the installed EnvPool, whichever release that is."""

import collections
import inspect

import numpy as np
import pytest
from comparison import assert_same

from paceline._families.atari import games
from paceline.compat import envpool

real = pytest.importorskip("envpool")


def both(task, env_type="gymnasium", **keywords):
    if "Easy" in task:
        # EnvPool's Procgen loads only where Qt 5 is installed.
        pytest.importorskip("envpool.procgen.procgen_envpool", exc_type=ImportError)
    return [library.make(task, env_type, **keywords) for library in (envpool, real)]


def plain(value):
    """Each library has named tuples of its own."""
    if hasattr(value, "_asdict"):
        return {name: plain(item) for name, item in value._asdict().items()}
    return value


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def assert_same_members(ours, theirs):
    """Ours has each public member, and each method takes the same arguments in the same order."""
    assert public(theirs) - public(ours) == set()
    for name in public(theirs):
        member = getattr(theirs, name)
        # Classes, and what is inherited from gym or not offered, are left to other tests.
        if inspect.isroutine(member) and "envpool" in member.__module__ and name != "register":
            given, expected = (
                inspect.signature(f).parameters for f in (getattr(ours, name), member)
            )
            names = [key for key, p in expected.items() if p.kind != p.VAR_KEYWORD]
            assert list(given)[: len(names)] == names, name


def random_call(rng, pool):
    """A function that makes one call, or a few that belong together, on either library's pool."""
    count = len(pool)
    ids = rng.permutation(count)[: rng.integers(count + 1)].astype(rng.choice([np.int32, int]))
    actions = rng.integers(pool.spec.action_space.n, size=count)
    actions = actions.astype(rng.choice([np.int32, np.int64, np.uint8, np.float32]))
    some = actions[: len(ids)]
    as_dict = {"action": some.astype(np.int32), "env_id": ids.astype(np.int32)}
    calls = [
        (150, lambda pool: pool.step(actions)),
        (20, lambda pool: pool.step(some, ids)),
        (5, lambda pool: pool.step(as_dict)),
        (5, lambda pool: pool.step(actions > 0)),
        (5, lambda pool: pool.send(some, env_id=ids) or pool.recv()),
        (2, lambda pool: pool.recv()),
        (2, lambda pool: pool.close()),
        (3, lambda pool: pool.reset(ids)),
        (1, lambda pool: pool.reset()),
        (1, lambda pool: pool.async_reset() or pool.recv(reset=True, return_info=len(ids) > 1)),
    ]
    if hasattr(pool, "is_vector_env"):
        mask = np.isin(range(count), ids) if len(ids) else None
        calls.append((2, lambda pool: pool.reset(options={"reset_mask": mask})))
    weights = np.array([weight for weight, _ in calls])
    return calls[rng.choice(len(calls), p=weights / weights.sum())][1]


def assert_same_play(ours, theirs, steps, seed=0):
    """Seeded random calls, from a pool that has not been reset."""
    rng = np.random.default_rng(seed)
    for _ in range(steps):
        call = random_call(rng, theirs)
        assert_same(plain(call(ours)), plain(call(theirs)))


def rows_by_env(pool, rounds):
    """Each env's results when its actions depend only on its own history."""
    streams = collections.defaultdict(list)
    pool.async_reset()
    for _ in range(rounds):
        *arrays, info = pool.recv()
        for row, env in enumerate(info["env_id"]):
            columns = [*arrays, *(info[key] for key in info if key != "players")]
            streams[int(env)].append([np.array(column[row]) for column in columns])
        ages = np.array([len(streams[env]) // 3 + env for env in info["env_id"]])
        pool.send(ages % pool.action_space.n, info["env_id"])
    return streams


def assert_same_streams(task, rounds, **keywords):
    pools = both(task, "gym", **{**keywords, "num_envs": 3, "batch_size": 2})
    ours, theirs = (rows_by_env(pool, rounds) for pool in pools)
    for env in range(3):
        length = min(len(ours[env]), len(theirs[env]))
        assert_same(ours[env][:length], theirs[env][:length])
    assert sum(min(len(ours[env]), len(theirs[env])) for env in range(3)) > rounds / 2


def random_keywords(rng):
    """An Atari id, with a value for every keyword that the installed release has."""
    game = rng.choice(["breakout", "air_raid", "qbert", "skiing", "space_invaders", "pooyan"])
    task, cartridge = games.envpool_id(game), games.cartridge(str(game))
    flags = "episodic_life reward_clip use_fire_reset gray_scale use_inter_area_resize"
    flags += " full_action_space zero_discount_on_life_loss"
    sizes = [(84, 84), (105, 80), (210, 160), (64, 64), (230, 170), rng.integers(1, 260, 2)]
    height, width = sizes[rng.integers(len(sizes))]
    keywords = {
        **{name: bool(rng.integers(2)) for name in flags.split()},
        "seed": int(rng.integers(-(2**31), 2**31 - 9)),
        "img_height": int(height),
        "img_width": int(width),
        "stack_num": int(rng.integers(1, 6)),
        "frame_skip": int(rng.choice([1, 2, 3, 4, 9])),
        "noop_max": int(rng.choice([1, 30, 200])),
        "max_episode_steps": int(rng.choice([17, 70, 27_000])),
        "repeat_action_probability": float(rng.choice([0, 0.25, rng.random()])),
        "mode": int(rng.choice([-1, *cartridge["modes"][:3]])),
        "difficulty": int(rng.choice([-1, *cartridge["difficulties"]])),
    }
    known = real.make_spec(task).config._fields
    keywords = {name: value for name, value in keywords.items() if name in known}
    if "frame_skip=1" in (envpool._serves(task, "gym", keywords) or ""):
        del keywords["frame_skip"]
    return task, keywords
