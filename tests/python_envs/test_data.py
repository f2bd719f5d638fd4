"""Cases in which a vector env could silently return the wrong data."""

import collections
import functools
import os

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from platform_kit import needs_fork
from python_envs import samples
from python_envs.samples import MODES, Counter, assert_same, play, returning


def test_final_obs_and_info_survive_an_env_that_reuses_its_buffers(build, backend):
    def on_step(env, action):
        env.info.update(seen=env.buffer, inner={"count": env.count})
        return env.buffer, 0, True, False, env.info

    def on_reset(env):
        vars(env).setdefault("info", {}).clear()

    factory = lambda: Counter(on_step=on_step, on_reset=on_reset)  # noqa: E731
    envs = build(backend, [factory] * 2, autoreset_mode="SameStep")
    envs.reset()
    observations, *_, info = envs.step([0, 0])
    assert not observations.any()
    assert (
        np.stack(info["final_obs"]).tolist() == info["final_info"]["seen"].tolist() == [[1, 1]] * 2
    )
    assert info["final_info"]["inner"]["count"].tolist() == [1, 1]


@pytest.mark.parametrize("copy", [True, False])
def test_kept_observations_stay_valid_and_writable_even_after_close(build, backend, copy):
    def make():
        space = spaces.Dict(
            a=Counter().observation_space, b=spaces.Sequence(spaces.Box(0, 99, (2,)))
        )
        return gymnasium.wrappers.TransformObservation(
            Counter(99), lambda o: {"a": o, "b": (o,)}, space
        )

    envs = build(backend, [make] * 3, copy=copy)
    envs.reset()
    kept = [envs.step([0, 0, 0])[0] for _ in range(80)]
    envs.close()
    for count, observation in enumerate(kept, 1):
        assert (observation["a"] == count).all() and (np.array(observation["b"]) == count).all()
        observation["a"][:] = -1


@needs_fork
def test_an_observation_that_a_forked_child_keeps_is_its_own(build, backend):
    envs = build(backend, [lambda: Counter(99, shape=(3000,))] * 2)
    envs.reset()
    kept, scribbled = envs.step([0, 0])[0], envs.step([0, 0])[0]
    readable, writable = os.pipe()
    child = os.fork()
    if child == 0:
        scribbled[:] = -1
        os.read(readable, 1)
        os._exit(int(kept.max()))
    del kept
    for count in range(3, 8):
        assert (envs.step([0, 0])[0] == count).all()
    os.write(writable, b".")
    os.close(readable), os.close(writable)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert (scribbled == 2).all()


@needs_fork
def test_an_observation_that_a_forked_worker_inherited_is_unchanged(build):
    first = build("processes", [lambda: Counter(99)])
    first.reset()
    held = [first.step([0])[0]]
    second = build("processes", [lambda: Counter(length=held[0])], context="fork")
    held.clear()
    play(first, 5)
    assert second.get_attr("length")[0].tolist() == [[1, 1]]


@needs_fork
def test_observations_are_still_lent_after_many_forks(build):
    envs = build("processes", [lambda: Counter(99)] * 2)
    envs.reset()
    addresses = set()
    for count in range(1, 41):
        observations = envs.step([0, 0])[0]
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
        assert (observations == count).all()
        addresses.add(observations.ctypes.data)
    assert len(addresses) == 2


def test_a_steady_loop_reuses_its_observation_memory(build, backend):
    envs = build(backend, [Counter] * 2)
    envs.reset()
    assert len({envs.step([0, 0])[0].ctypes.data for _ in range(50)}) <= 2


def info_column(build, backend, values):
    envs = build(backend, [returning(info={"x": value}) for value in values])
    envs.reset()
    return envs.step([0] * len(values))[4]["x"]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 0.75], np.float64),
        ([True, 2], np.int64),
        ([np.float32(1), 0.1], np.float64),
        ([np.uint8(1), -1], np.int64),
        ([0.5, 1], np.float64),
        ([0.5, None], object),
        ([1, "2"], object),
        ([{"a": 1}, 2], object),
        ([2, {"a": 1}], object),
        ([0.5, 2**53 + 1], object),
        ([1, 2**70], object),
        ([np.ones(2), np.ones(3)], object),
        ([np.ones(2), 1.0], object),
        ([np.ones(2, int), np.full(2, 0.5)], np.float64),
        ([np.array(["a"]), np.array(["long"])], "U4"),
    ],
)
def test_every_value_of_an_uneven_info_survives(build, backend, values, dtype):
    column = info_column(build, backend, values)
    assert column.dtype == dtype
    for got, value in zip(column, values, strict=True):
        assert np.asarray(got).tolist() == np.asarray(value).tolist()


NUMBERS = st.one_of(
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.integers(0, 2**64 - 1).map(np.uint64),
    st.integers(-128, 127).map(np.int8),
    st.floats(width=16, allow_nan=False).map(np.float16),
    st.complex_numbers(allow_nan=False),
)


@given(st.lists(NUMBERS, min_size=1, max_size=4))
def test_no_mix_of_numbers_is_cast_with_loss(values):
    def exact(items):
        return [item.item() if isinstance(item, np.generic) else item for item in items]

    assert exact(info_column(samples.build, "sync", values)) == exact(values)


def test_info_keys_are_told_apart_as_a_dict_does(build, backend):
    infos = [{"a": 1, 1: 2, "b": 3}, {"b": 4, True: 5, np.str_("a"): 6, (1, 2): 7}]
    factories = [returning(info=info) for info in infos]
    ours, theirs = build(backend, factories), gymnasium.vector.SyncVectorEnv(factories)
    ours.reset(), theirs.reset()
    got, expected = ours.step([0, 0])[4], theirs.step([0, 0])[4]
    for key in ("a", "b", 1, (1, 2), "_a", "_b", "_(1, 2)"):
        assert_same(got[key], expected[key])


def test_an_error_in_comparing_info_keys_is_raised(build):
    class Touchy:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            raise ArithmeticError("not comparable")

    envs = build("sync", [returning(info={Touchy(): 1}) for _ in range(2)])
    envs.reset()
    with pytest.raises(ArithmeticError, match="not comparable"):
        envs.step([0, 0])


def test_statistics_are_in_the_final_info_too(build, backend):
    options = {"autoreset_mode": "SameStep", "record_episode_statistics": True}
    envs = build(backend, [lambda: Counter(1), Counter], **options)
    envs.reset()
    info = envs.step([0, 0])[4]
    assert info["final_info"]["_episode"].tolist() == [True, False]
    assert_same(info["final_info"]["episode"], info["episode"])


@pytest.mark.parametrize("name", ["level", "novel", "np_random"])
def test_a_refused_set_attr_changes_no_env(build, backend, name):
    class Picky(gymnasium.Wrapper):
        def __init__(self, refuses):
            super().__init__(Counter())
            self.refuses, self.env.level = refuses, 1

        def set_wrapper_attr(self, name, value, **keywords):
            if self.refuses:
                raise ValueError("refused")
            return super().set_wrapper_attr(name, value, **keywords)

    def look(env):
        return env.unwrapped.level, env.has_wrapper_attr("novel"), env.np_random_seed

    envs = build(backend, [functools.partial(Picky, env == 3) for env in range(4)])
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="env 3: refused") as caught:
        envs.set_attr(name, np.random.default_rng(0))
    assert (caught.value.env_index, caught.value.env_message) == (3, ": refused")
    assert envs.apply(look) == [(1, False, seed) for seed in range(4)]


def test_odd_infos_arrive(build, backend):
    loop = {}
    loop["again"] = loop
    large = np.arange(500_000)
    info = collections.OrderedDict(loop=loop, large=large, inner=collections.Counter(a=2))
    envs = build(backend, [returning(info=info)] * 3)
    envs.reset()
    got = envs.step([0, 0, 0])[4]
    assert (got["large"] == large).all() and got["inner"]["a"].tolist() == [2, 2, 2]
    assert got["loop"]["_again"].all()


@pytest.mark.parametrize("mode", MODES)
def test_statistics_of_three_step_episodes_say_three_and_three(build, backend, mode):
    envs = build(backend, [Counter] * 2, autoreset_mode=mode, record_episode_statistics=True)
    envs.reset()
    episodes = [r[-1]["episode"] for r in play(envs, 12) if "episode" in r[-1]]
    assert len(episodes) == (3 if mode == "NextStep" else 4)
    for episode in episodes:
        assert_same((episode["r"], episode["l"]), (np.full(2, 3.0), np.full(2, 3)))


def test_masked_reset_leaves_the_other_envs_mid_episode(build, backend):
    factory = lambda: gymnasium.wrappers.TimeLimit(Counter(99), 3)  # noqa: E731
    envs = build(backend, [factory] * 2, record_episode_statistics=True)
    envs.reset()
    play(envs, 2)[-1][0][:] = -1
    observations, _ = envs.reset(options={"reset_mask": np.array([False, True])})
    assert observations[:, 0].tolist() == [2, 0]
    *_, truncated, info = envs.step([0, 0])
    assert truncated.tolist() == info["_episode"].tolist() == [True, False]
    assert info["episode"]["l"].tolist() == [3, 0]


def test_a_step_after_an_ending_and_a_reset_is_a_real_step(build, backend):
    envs = build(backend, [lambda: Counter(1)] * 2)
    envs.reset()
    envs.step([0, 0])
    envs.reset()
    assert envs.step([0, 0])[1].tolist() == [1, 1]


def test_metadata_belongs_to_the_instance(build, backend):
    class Own(Counter):
        metadata = {"render_modes": []}  # noqa: RUF012

    first, second = (build(backend, [Own], autoreset_mode=mode) for mode in MODES[:2])
    assert [e.metadata["autoreset_mode"].value for e in (first, second)] == MODES[:2]
    assert "autoreset_mode" not in Own.metadata


def test_rewards_of_any_form_become_float64(build, backend):
    rewards = [np.array([0.5]), np.array(2, np.int8), np.float16(1.5), [3], np.True_]
    envs = build(backend, [returning(reward=reward) for reward in rewards])
    envs.reset()
    assert_same(envs.step([0] * 5)[1], np.array([0.5, 2, 1.5, 3, 1]))


def test_set_attr_reaches_the_inner_env(build, backend):
    class Revealing(Counter):
        def reveal(self):
            return self.length, self.novel

    envs = build(backend, [lambda: gymnasium.Wrapper(Revealing())] * 2)
    envs.set_attr("length", [5, 6])
    envs.set_attr("novel", "old")
    envs.set_attr("novel", "new")
    assert envs.call("reveal") == ((5, "new"), (6, "new"))


def test_unseeded_envs_differ_and_a_seed_repeats(build, backend):
    envs = build(backend, [lambda: gymnasium.make("CartPole-v1")] * 4)
    assert len(np.unique(envs.reset()[0], axis=0)) == 4
    first = [envs.reset(seed=5), *play(envs, 30)]
    assert_same([envs.reset(seed=5), *play(envs, 30)], first)


def observing(space, observation):
    def make():
        env = returning(observation)()
        env.observation_space, env.on_reset = space, lambda env: (space.sample(), {})
        return env

    return make


BYTES, FLOATS = spaces.Box(0, 255, (2,), np.uint8), spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (FLOATS, np.zeros(1, np.float32)),
        (FLOATS, np.zeros((1, 2), np.float32)),
        (FLOATS, 0.0),
        (FLOATS, np.array([1e300, 0])),
        (FLOATS, np.array([1j, 0])),
        (FLOATS, ["1", "2"]),
        (FLOATS, [None, 1]),
        (FLOATS, [[1], 2]),
        (BYTES, np.array([256, 0])),
        (BYTES, np.array([-1, 0], np.int8)),
        (BYTES, np.array([0.5, 0])),
        (BYTES, np.array([np.nan, 0])),
        (spaces.Discrete(3), 2**63),
        (spaces.Discrete(3), np.array([1])),
        (spaces.Dict(a=FLOATS), {"b": np.zeros(2)}),
        (spaces.Tuple([FLOATS] * 2), (np.zeros(2),)),
        (spaces.Tuple([FLOATS] * 2), (np.zeros(2),) * 3),
    ],
)
@pytest.mark.parametrize("backend", ["sync", "processes"])
def test_an_observation_that_does_not_fit_names_its_env(build, backend, space, observation):
    envs = build(backend, [observing(space, space.sample()), observing(space, observation)])
    envs.reset()
    with pytest.raises((ValueError, TypeError), match="env 1: the observation"):
        envs.step([0, 0])


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (FLOATS, np.array([0.1, -np.inf])),
        (FLOATS, [0.1, 1]),
        (FLOATS, np.arange(4, dtype=np.float32)[::2]),
        (FLOATS, np.array([0.5, 1], ">f4")),
        (BYTES, np.array([255, 0])),
        (spaces.Box(0, 1, (2,), np.bool_), np.array([True, False])),
        (spaces.Discrete(3), np.int8(2)),
        (spaces.Discrete(3), True),
    ],
)
def test_an_observation_of_another_dtype_is_converted(build, space, observation):
    envs = build("sync", [observing(space, observation)])
    envs.reset()
    assert_same(envs.step([0])[0], np.array([observation], space.dtype))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((np.zeros(2), 0, False, {}), "got 4 values"),
        ((np.zeros(2), None, False, False, {}), "reward"),
        ((np.zeros(2), "1", False, False, {}), "reward"),
        ((np.zeros(2), np.ones(2), False, False, {}), "reward"),
        ((np.zeros(2), 0, False, False, None), "info"),
    ],
)
def test_a_malformed_step_result_is_explained(build, result, message):
    envs = build("sync", [Counter, lambda: Counter(on_step=lambda env, action: result)])
    envs.reset()
    with pytest.raises((ValueError, TypeError), match=f"env 1: .*{message}"):
        envs.step([0, 0])
