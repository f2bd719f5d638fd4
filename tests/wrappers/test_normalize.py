import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from wrapper_kit import MODES, Counter, assert_same, assert_same_play, dice, gymnasium_sync, play

import paceline
from paceline.wrappers import NormalizeObservation, NormalizeReward

seeds, counts = st.integers(0, 2**20), st.integers(1, 4)


def moments(samples):
    """Over the first axis, with gymnasium's prior: a weight of 1e-4 on mean 0 and variance 1."""
    samples = np.asarray(samples, float)
    weight = len(samples) + 1e-4
    mean = samples.sum(0) / weight
    return mean, (((samples - mean) ** 2).sum(0) + 1e-4 * (1 + mean**2)) / weight


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=20)
@given(counts, seeds, st.sampled_from([np.uint8, np.int32, np.float32]), st.booleans())
def test_observations_are_normalised_by_all_that_were_seen(mode, count, seed, dtype, per_channel):
    space = Dict(image=Box(0, 200, (3, 2, 4), dtype), label=Discrete(3))
    axes = {"image": (1, -1)} if per_channel else ()
    ours = NormalizeObservation(dice(gymnasium_sync, mode, count, space), shared_axes=axes)
    seen = []

    def expect(images, new):
        for image in images[new]:
            seen.extend(image.reshape(3, -1).T[..., None, None] if per_channel else [image])
        mean, variance = moments(seen)
        return np.float32((images - mean) / np.sqrt(variance + 1e-8))

    plain = play(dice(gymnasium_sync, mode, count, space), seed)
    for (kind, mask, a), (*_, b) in zip(play(ours, seed), plain, strict=True):
        if "final_obs" in b[-1]:
            finals, raw = ([o["image"] for o in r[-1]["final_obs"] if o] for r in (a, b))
            assert_same(np.stack(finals), expect(np.stack(raw), slice(None)), 1e-5)
        images = expect(b[0]["image"], mask if kind == "reset" else slice(None))
        assert_same(a[0], {"image": images, "label": b[0]["label"]}, 1e-5)
        assert a[0] in ours.observation_space


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=20)
@given(counts, seeds)
def test_rewards_are_scaled_by_the_returns_of_real_steps(mode, count, seed):
    ours = NormalizeReward(dice(gymnasium_sync, mode, count), gamma=0.9)
    sums, filler, seen = np.zeros(count), np.zeros(count, bool), []
    plain = play(dice(gymnasium_sync, mode, count), seed)
    for (kind, mask, a), (*_, b) in zip(play(ours, seed), plain, strict=True):
        if kind == "reset":
            sums[mask], filler[mask] = 0, False
            continue
        for env in np.flatnonzero(~filler):
            sums[env] = sums[env] * 0.9 * (not b[2][env]) + b[1][env]
            seen.append(sums[env])
        assert_same(a[1], b[1] / np.sqrt(moments(seen)[1] + 1e-8), 1e-9)
        filler = (b[2] | b[3]) & (mode == "NextStep")
        sums[(b[2] | b[3]) & (mode == "SameStep")] = 0


def steps(envs, count=40):
    envs.reset(seed=0)
    return [envs.step(np.zeros(envs.num_envs, int))[:2] for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("NormalizeObservation", "NextStep"),
        ("NormalizeReward", "NextStep"),
        ("NormalizeReward", "SameStep"),
    ],
)
def test_where_gymnasiums_vector_wrapper_works_ours_equals_it(name, mode):
    ours = getattr(paceline.wrappers, name)(dice(gymnasium_sync, mode, 5))
    theirs = getattr(gymnasium.wrappers.vector, name)(dice(gymnasium_sync, mode, 5))
    assert_same(steps(ours), steps(theirs), 1e-5)


def test_the_filler_reward_is_not_counted():
    envs = NormalizeReward(gymnasium_sync([Counter] * 2, "NextStep"))
    steps(envs, 8)
    assert envs.return_rms.count == pytest.approx(2 * 6 + 1e-4)


def test_a_batch_large_enough_for_threads_is_normalised_like_numpy():
    envs = dice(gymnasium_sync, "NextStep", 64, Box(0, 255, (4, 84, 84), np.uint8))
    raw, _ = envs.reset(seed=0)
    mean, variance = moments(raw)
    expected = np.float32((raw - mean) / np.sqrt(variance + 1e-8))
    assert_same(NormalizeObservation(envs).reset(seed=0)[0], expected, 1e-5)


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_saved_statistics_load_and_stay_frozen(wrapper, tmp_path):
    trained, loaded = (wrapper(dice(gymnasium_sync, "SameStep", 3)) for _ in range(2))
    steps(trained)
    trained.save(tmp_path / "statistics")
    loaded.load(tmp_path / "statistics")
    trained.update_running_mean = loaded.update_running_mean = False
    before = steps(loaded)
    assert_same_play(loaded, trained, 1)
    assert_same(steps(loaded), before)
    with pytest.raises(AssertionError):
        assert_same(steps(wrapper(dice(gymnasium_sync, "SameStep", 3))), before)


def test_foreign_or_damaged_statistics_are_refused(tmp_path):
    path, envs = tmp_path / "s.npz", NormalizeObservation(dice(gymnasium_sync, "NextStep", 1))
    NormalizeReward(dice(gymnasium_sync, "NextStep", 1)).save(path)
    with pytest.raises(ValueError, match="statistics of rewards"):
        envs.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="does not hold"):
        envs.load(path)
    np.savez(path, version=3, kind="")
    with pytest.raises(ValueError, match="format version 3"):
        envs.load(path)


def test_statistics_of_format_1_still_load(request):
    envs = NormalizeObservation(dice(gymnasium_sync, "NextStep", 1))
    envs.load(request.path.with_name("statistics_v1.npz"))
    statistics = envs.obs_rms
    assert (statistics.mean.tolist(), statistics.var.tolist()) == ([1.0, -2.0], [4.0, 0.25])
    assert statistics.count == 10


def test_bad_arguments_are_named():
    envs = dice(gymnasium_sync, "NextStep", 1, Dict(x=Box(0, 1, (2,))))
    with pytest.raises(ValueError, match=r"shared axis of shape \(2,\)"):
        NormalizeObservation(envs, shared_axes=(1,))
    with pytest.raises(TypeError, match="shared_axes has no keyword 'y'"):
        NormalizeObservation(envs, shared_axes={"y": 0})
    with pytest.raises(gymnasium.error.InvalidBound, match="gamma"):
        NormalizeReward(envs, gamma=1.5)
    with pytest.raises(gymnasium.error.InvalidBound, match="epsilon"):
        NormalizeReward(envs, epsilon=0)
