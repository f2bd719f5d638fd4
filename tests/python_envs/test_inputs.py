"""What callers pass: the unusual works, and the wrong is refused before any env moves."""

import os
import threading
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from platform_kit import needs_fork
from python_envs.samples import Counter, Sampler, assert_same

import paceline


def echo(action_space):
    return lambda: Sampler(spaces.Discrete(2), action_space, [], 10**9)


def received(envs, actions):
    return [entry[0] for entry in envs.step(actions)[4]["action"]]


def test_an_env_gets_its_action_in_the_callers_dtype(build, backend):
    envs = build(backend, [echo(spaces.Discrete(4))] * 3)
    envs.reset(seed=0)
    frozen = np.array([1, 2, 3], np.int16)
    frozen.flags.writeable = False
    for actions in (
        [1, 2, 3],
        (1, np.uint8(2), 2**70),
        frozen,
        np.arange(6, dtype=np.uint64)[::2],
        np.array([1, 2, 3], ">i4"),
        np.array([0.5, 99, -1]),
    ):
        assert_same(received(envs, actions), list(actions))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_tensors_arrive_as_arrays(build, library):
    array = np.arange(6, dtype=np.float32).reshape(3, 2)
    envs = build("sync", [echo(spaces.Box(0, 9, (2,)))] * 3)
    envs.reset(seed=0)
    tensor = pytest.importorskip(library).asarray(array)
    if library == "torch":
        tensor.requires_grad_()
    assert_same(received(envs, tensor), list(array))
    assert_same(received(envs, list(tensor)), list(array))


def test_an_env_that_changes_its_action_leaves_the_callers_array_alone(build, backend):
    def make():
        env = Counter(on_step=lambda env, action: action.fill(9))
        env.action_space = spaces.Box(0, 9, (2,))
        return env

    envs, actions = build(backend, [make] * 2), np.zeros((2, 2), np.float32)
    envs.reset()
    envs.step(actions)
    assert not actions.any()


@pytest.mark.parametrize("seed", [0, np.int32(7), 2**63, [4, None, 2**80]])
def test_seeds_of_any_integer_type_and_size_reach_the_envs(build, backend, seed):
    envs = build(backend, [Counter] * 3)
    envs.reset(seed=seed)
    wanted = seed if isinstance(seed, list) else [int(seed) + i for i in range(3)]
    assert all(w in (None, got) for w, got in zip(wanted, envs.np_random_seed, strict=True))


def test_bad_actions_move_no_env(build, backend):
    envs = build(backend, [Counter] * 3)
    envs.reset()
    for actions in ([0, 0], np.zeros(4, int), np.zeros((3, 1), int), 0, None, [0, [0], 0], "abc"):
        with pytest.raises(ValueError, match=r"shape \(3,\).*No env was stepped"):
            envs.step(actions)
    assert envs.step([0, 0, 0])[0][:, 0].tolist() == [1, 1, 1]


def test_bad_nested_actions_name_the_part(build):
    space = spaces.Dict(move=spaces.Discrete(2), say=spaces.Tuple([spaces.Text(2)]))
    envs = build("processes", [echo(space)] * 2)
    envs.reset()
    for actions, message in [
        ({"move": [0, 1]}, "keys"),
        ([{"move": 0, "say": ("a",)}] * 2, "dict of batches"),
        ({"move": [0], "say": (("a", "b"),)}, r"actions\['move'\]"),
        ({"move": [0, 1], "say": (("a",),)}, r"actions\['say'\]\[0\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            envs.step(actions)


def test_an_action_that_cannot_be_pickled_moves_no_env(build):
    envs = build("processes", [Counter] * 2)
    envs.reset()
    with pytest.raises(TypeError, match="pickle"):
        envs.step([0, threading.Lock()])
    assert envs.step([0, 0])[0][:, 0].tolist() == [1, 1]


def test_steps_out_of_turn_raise_gymnasiums_types(build, backend):
    envs = build(backend, [lambda: Counter(9), lambda: Counter(1)], autoreset_mode="Disabled")
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="env 1"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    ended = envs.step([0, 0])[2]
    with pytest.raises(AssertionError, match="env 1"):
        envs.step([0, 0])
    envs.reset(options={"reset_mask": ended})
    assert envs.step([0, 0])[0][:, 0].tolist() == [2, 1]
    envs.close()
    for call in (envs.reset, envs.render, envs.recv, envs.snapshot, lambda: envs.step([0, 0])):
        with pytest.raises(ClosedEnvironmentError):
            call()


@pytest.mark.parametrize(
    ("factories", "options", "error", "message"),
    [
        ([], {}, ValueError, "at least 1"),
        (range(10**12), {}, ValueError, "GiB"),
        ([Counter()], {}, TypeError, r"env_fns\[0\]"),
        ([lambda: None], {}, TypeError, "must return an env"),
        ([lambda: Counter(shape=(2000, 2000))] * 10**5, {}, ValueError, "GiB"),
        ([Counter] * 2, {"batch_size": 3}, ValueError, "from 0 to 2"),
        ([Counter], {"batch_sise": 1}, TypeError, "Did you mean 'batch_size'"),
        ([Counter], {"autoreset_mode": "next"}, ValueError, "NextStep"),
        ([Counter], {"observation_mode": "other"}, ValueError, "observation_mode"),
        ([Counter], {"observation_mode": (1, 2)}, TypeError, "Spaces"),
    ],
)
def test_bad_arguments_are_refused(build, backend, factories, options, error, message):
    with pytest.raises(error, match=message):
        build(backend, factories, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": -1},
        {"step_timeout": 0},
        {"max_concurrency": 0},
        {"max_concurrency": 1.5},
        {"context": "thread"},
        {"threads": True, "restart_workers": True},
    ],
)
def test_bad_worker_arguments_are_refused(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        paceline.AsyncVectorEnv([Counter], **options)


@needs_fork
def test_a_forked_child_is_refused_and_cannot_harm_the_parents_env(build, backend):
    envs = build(backend, [Counter] * 2)
    envs.reset()
    child = os.fork()
    if child == 0:
        code = 1
        try:
            with pytest.raises(RuntimeError, match="forked"):
                envs.step([0, 0])
            envs.close()
            code = 0
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0
    assert envs.step([0, 0])[0][:, 0].tolist() == [1, 1]


def test_a_second_thread_is_refused_while_a_call_runs(build, backend, tmp_path):
    def wait_for_the_test(env, action):
        (tmp_path / "entered").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.005)

    envs = build(backend, [lambda: Counter(on_step=wait_for_the_test)] * 2)
    envs.reset()
    first = threading.Thread(target=envs.step, args=([0, 0],))
    first.start()
    while not (tmp_path / "entered").exists():
        time.sleep(0.005)
    for call in (envs.reset, envs.close, lambda: envs.step([0, 0])):
        with pytest.raises(RuntimeError, match="another thread"):
            call()
    (tmp_path / "go").touch()
    first.join()
    assert envs.step([0, 0])[0][:, 0].tolist() == [2, 2]


def test_the_callers_options_are_not_modified(build, backend):
    envs = build(backend, [lambda: Counter(on_reset=lambda env: env.options.clear())] * 2)
    envs.reset(options={"level": 1})
    options = {"reset_mask": np.array([True, False]), "level": 2}
    envs.reset(options=options)
    assert list(options) == ["reset_mask", "level"]


def test_an_env_spec_and_a_module_prefix_are_ids():
    for env_id in (gymnasium.spec("FrozenLake-v1"), "gymnasium.envs:FrozenLake-v1"):
        with paceline.make_vec(env_id, 2) as envs:
            assert isinstance(envs, paceline.VectorEnv)
            assert envs.spec.id == "FrozenLake-v1"


@pytest.mark.parametrize(
    ("keyword", "hint"),
    [("is_slipery", "Did you mean 'is_slippery'"), ("seed", "reset")],
)
def test_an_unknown_keyword_of_make_vec_gets_a_hint(keyword, hint):
    with pytest.raises(TypeError, match=hint):
        paceline.make_vec("FrozenLake-v1", 2, **{keyword: 1})
