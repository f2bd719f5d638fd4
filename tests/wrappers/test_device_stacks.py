"""Of a frame stack, only new frames go to a device. torch copies to "cpu:0" as to any other."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from wrapper_kit import MODES, assert_same, dice, gymnasium_sync, play

import paceline
from paceline import wrappers
from paceline._vector.arrays import to_numpy

torch = pytest.importorskip("torch")
pytest.importorskip("ale_py")


@pytest.fixture
def sent(monkeypatch):
    """The size of each transfer."""
    sizes, to = [], torch.Tensor.to
    monkeypatch.setattr(torch.Tensor, "to", lambda t, *a: sizes.append(t.nbytes) or to(t, *a))
    return sizes


def breakout(mode, **options):
    return paceline.make_vec("ALE/Breakout-v5", 4, autoreset_mode=mode, num_threads=1, **options)


class Scribble(gymnasium.vector.VectorWrapper):
    """A user's wrapper that now and then changes an old frame, in a buffer that it reuses."""

    def __init__(self, env):
        super().__init__(env)
        self.buffer, self.rng = env.observation_space.sample(), np.random.default_rng(0)

    def step(self, actions):
        self.buffer[:], *rest = self.env.step(actions)
        if self.rng.random() < 0.2:
            self.buffer[tuple(self.rng.integers(self.buffer.shape))] += 1
        return self.buffer, *rest


def size(value):
    """The bytes of the arrays in a result."""
    parts = value.values() if isinstance(value, dict) else value
    if isinstance(value, (dict, tuple)) or getattr(value, "dtype", None) == np.dtype(object):
        return sum(map(size, parts))
    return getattr(value, "nbytes", 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("preprocessing", ["ale", "gymnasium"])
@pytest.mark.parametrize("between", [lambda envs: envs, Scribble])
def test_the_tensors_are_the_arrays_for_30_percent_of_the_bytes(mode, preprocessing, between, sent):
    def make():
        envs = breakout(mode, preprocessing=preprocessing, max_episode_steps=25)
        return between(envs)

    ours, whole = wrappers.NumpyToTorch(make(), "cpu:0"), 0
    for index, (kind, given, expected) in enumerate(play(make(), 0, 60)):
        if kind == "step":
            result = ours.step(given)
        else:
            masked = {} if given.all() else {"options": {"reset_mask": given}}
            result = ours.reset(seed=None if index else 0, **masked)
        assert_same(to_numpy(result), expected)
        result[0].fill_(7)  # The tensors are the caller's.
        whole += size(expected)
    assert 0 < sum(sent) <= 0.3 * whole


def test_send_recv_restores_and_copies_give_the_arrays(sent):
    class Spy(wrappers.Wrapper):
        def _process(self, batch):
            self.seen = batch.observations

    envs = wrappers.NumpyToTorch(Spy(breakout("SameStep", batch_size=2)), "cpu:0")
    with torch.inference_mode():
        envs.reset(seed=0)
    saved = envs.snapshot()
    for step in range(60):
        envs.send(torch.tensor([1, 2 + step % 2]))
        assert_same(envs.recv()[0].numpy(), envs.env.seen)
    assert sum(sent) <= 0.3 * 61 * envs.env.seen.nbytes
    for each in (envs, copy.deepcopy(envs)):
        assert_same(each.restore(saved[:3], [3, 0, 1])[0].numpy(), each.env.seen)


def test_a_transfer_that_fails_does_not_spoil_later_stacks(monkeypatch):
    plain, envs = breakout("NextStep"), wrappers.NumpyToTorch(breakout("NextStep"), "cpu:0")
    plain.reset(seed=0), envs.reset(seed=0), plain.step([2] * 4)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(torch.Tensor, "to", lambda *_: 1 / 0)
        envs.step([2] * 4)
    assert_same(to_numpy(envs.step([2] * 4)), plain.step([2] * 4))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_channels_that_only_look_like_a_stack_arrive_whole(dtype):
    ours, plain = (dice(gymnasium_sync, "SameStep", 2, Box(0, 9, (3, 32, 32), dtype)) for _ in "ab")
    ours = wrappers.NumpyToTorch(ours, "cpu:0")
    assert_same(to_numpy(ours.reset(seed=0)), plain.reset(seed=0))
    for _ in range(40):
        assert_same(to_numpy(ours.step([0, 1])), plain.step([0, 1]))
