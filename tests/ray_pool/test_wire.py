"""What travels between shards and the driver. None of this needs Ray."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

import paceline
from paceline import _core
from paceline._backends.ray.frames import wire_for
from paceline._vector import infos


@settings(max_examples=60)
@given(
    st.sampled_from([(), (0,), (3,), (1, 300), (4, 9, 9), (3, 101), (2, 16, 8)]),
    st.sampled_from([np.uint8, np.int16, np.float32, np.float64]),
    st.integers(0, 2**32),
)
def test_observations_arrive_bit_for_bit(shape, dtype, seed):
    random, space = np.random.default_rng(seed), Box(0, 1, shape, dtype)
    sender, receiver = wire_for(space, 5), wire_for(space, 5)
    truth, known = np.zeros((5, *shape), dtype), np.zeros(5, bool)
    for _ in range(12):
        ids = random.permutation(5)[: random.integers(1, 6)] if random.random() < 0.5 else None
        ids = np.arange(5) if ids is None else ids
        for env in ids:
            noise = np.frombuffer(random.bytes(truth[env].nbytes), dtype).reshape(shape)
            if len(shape) > 1 and random.random() < 0.8:
                newest = np.where(random.random(shape[1:]) < 0.1, noise[-1], truth[env, -1])
                noise = np.concatenate([truth[env, 1:], newest[None]])
            truth[env] = noise
        receiver.decode(ids, sender.encode(ids, truth[ids], known[ids]))
        known[ids] = True
        gathered = receiver.gather(ids)
        assert (gathered.shape, gathered.dtype) == (truth[ids].shape, dtype)
        assert gathered.tobytes() == truth[ids].tobytes()
        gathered[...] = 1  # It is the caller's.


class Speaker(gymnasium.Env):
    observation_space = action_space = Discrete(1)

    def __init__(self, info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        return 0, self.info


def pool_info(each):
    return paceline.SyncVectorEnv([lambda info=info: Speaker(info) for info in each]).reset()[1]


def plain(info):
    return {k: plain(v) if isinstance(v, dict) else v.tolist() for k, v in info.items()}


VALUES = st.sampled_from([1, 0.75, True, None, "text", {"a": 1}, {"a": 0.5, "b": {"c": "d"}}])


@given(st.lists(st.dictionaries(st.sampled_from(["x", "y", "_z"]), VALUES), min_size=2, max_size=6))
def test_infos_of_two_shards_merge_into_those_of_one_pool(each):
    ids, half = np.arange(len(each)), len(each) // 2
    parts = [infos.split(pool_info(each[s]), ids[s]) for s in (slice(half), slice(half, None))]
    assert plain(infos.merge(parts, ids, len(ids))) == plain(pool_info(each))


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_flags_are_where_the_pools_write_them(mode):
    with paceline.make_vec("CartPole-v1", 1, mode, max_episode_steps=2) as envs:
        envs.reset(seed=0)
        envs.send([0])
        waiting = envs.snapshot()[0]
        envs.recv()
        delivered = envs.snapshot()[0]
        envs.step([0])
        assert _core.with_snapshot_flags(delivered, undelivered=True) == waiting != delivered
        assert _core.snapshot_flags(delivered) == (False, True, False)
        over = envs.snapshot()[0]
        assert _core.snapshot_flags(over) == (True, False, False)
