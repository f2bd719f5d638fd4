import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from wrapper_kit import MODES, assert_same, dice, gymnasium_sync, play

import paceline
from paceline import wrappers
from paceline._vector.arrays import map_values, to_numpy, to_torch_together

torch = pytest.importorskip("torch")

SPACE = Dict(x=Box(0, 1, (2,)), rest=Tuple([Discrete(3), Box(0, 255, (2, 2), np.uint8)]))
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


def arrays_in(tree):
    found = []
    map_values(found.append, tree)
    return found


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("innermost", [False, True])
def test_tensors_carry_the_same_data_wherever_the_conversion_sits(device, mode, innermost):
    def chain(envs):
        envs = wrappers.FrameStackObservation(wrappers.TimeLimit(envs, 3), 2, past_actions=True)
        return wrappers.DiscountInfo(wrappers.NormalizeReward(wrappers.NormalizeObservation(envs)))

    ours, plain = (dice(gymnasium_sync, mode, 3, SPACE) for _ in range(2))
    if innermost:
        ours = chain(wrappers.NumpyToTorch(ours, device))
    else:
        ours = wrappers.NumpyToTorch(chain(ours), device)
    for index, (kind, given, expected) in enumerate(play(chain(plain), 0, 30)):
        given = torch.as_tensor(given, device=device)
        if kind == "step":
            result = ours.step(given)
        else:
            result = ours.reset(seed=None if index else 0, options={"reset_mask": given})
        assert {value.device.type for value in arrays_in(result)} == {device}
        assert_same(to_numpy(result), expected)


def test_a_cpu_tensor_shares_the_envs_memory():
    inner, returned = paceline.make_vec("CartPole-v1", 4), []
    step = inner.step
    inner.step = lambda actions: returned.append(step(actions)) or returned[-1]
    envs = wrappers.NumpyToTorch(inner)
    envs.reset(seed=0)
    for tensor, array in zip(envs.step(torch.ones(4, dtype=int))[:4], returned[0], strict=False):
        assert tensor.data_ptr() == array.ctypes.data


def test_results_go_to_the_chosen_device():
    envs = wrappers.NumpyToTorch(dice(gymnasium_sync, "SameStep", 8, SPACE), "meta")
    results = [envs.reset(seed=0), *(envs.step([0] * 8) for _ in range(5))]
    assert any("final_obs" in result[-1] for result in results)
    assert {value.device.type for value in arrays_in(results)} == {"meta"}


def test_tensors_with_gradients_or_in_bfloat16_are_actions_too():
    envs, twin = (wrappers.NumpyToTorch(paceline.make_vec("Pendulum-v1", 2)) for _ in range(2))
    envs.reset(seed=0), twin.reset(seed=0)
    actions = torch.full((2, 1), 0.5, dtype=torch.bfloat16, requires_grad=True)
    assert torch.equal(envs.step(actions)[0], twin.step(torch.full((2, 1), 0.5))[0])


def test_send_recv_and_restore_convert_too():
    envs = wrappers.NumpyToTorch(paceline.make_vec("CartPole-v1", 4, batch_size=2))
    _, info = envs.reset(seed=0)
    envs.send(torch.zeros(2, dtype=int), info["env_id"])
    assert all(map(torch.is_tensor, arrays_in([envs.recv(), envs.restore(envs.snapshot())])))


@pytest.mark.parametrize("mode", MODES)
def test_jax_arrays_carry_the_same_data(mode):
    jax = pytest.importorskip("jax")
    ours = wrappers.NumpyToJax(dice(gymnasium_sync, mode, 3, SPACE), "cpu")
    kept = []
    for index, (kind, given, expected) in enumerate(play(dice(gymnasium_sync, mode, 3, SPACE), 0)):
        given = jax.numpy.asarray(given)
        seed, options = None if index else 0, {"reset_mask": given}
        kept.append(
            (
                ours.step(given) if kind == "step" else ours.reset(seed=seed, options=options),
                expected,
            )
        )
    for result, expected in kept:
        assert {value.device for value in arrays_in(result)} == {jax.devices("cpu")[0]}
        assert_same(to_numpy(result), to_numpy(map_values(jax.numpy.asarray, expected)))


def test_an_integer_that_jax_would_wrap_is_refused():
    pytest.importorskip("jax")
    envs = wrappers.NumpyToJax(dice(gymnasium_sync, "NextStep", 1, Discrete(2, start=2**40)))
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        envs.reset()


def test_small_arrays_go_to_a_device_in_one_transfer(monkeypatch):
    small = {"a": np.arange(3, dtype=np.int32), "_a": np.array([True, False, True])}
    tree = (np.ones((3, 99999), np.uint8), np.arange(6.0).reshape(2, 3).T, small, np.empty(0))
    moved = to_torch_together(torch.device("cpu"), tree)
    assert_same(to_numpy(moved), tree)

    transfers, to = [], torch.Tensor.to
    monkeypatch.setattr(torch.Tensor, "to", lambda *given: transfers.append(1) or to(*given))
    envs = wrappers.NumpyToTorch(paceline.make_vec("CartPole-v1", 2), "meta")
    envs.reset(seed=0)
    assert {part.device.type for part in envs.step([0, 1])[:4]} == {"meta"}
    assert len(transfers) == 2
