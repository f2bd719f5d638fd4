"""Snapshots, pickles and start states."""

import copy
import pickle
import random

import numpy as np
import pytest
from comparison import assert_same
from contract.playing import actions_for, in_new_process, play, resume_all, row, stacked
from contract.subjects import (
    ASYNC,
    CARTPOLE,
    COSTLY,
    EVERY,
    MODES,
    OTHER_NATIVE,
    POOLS,
    UNIFORM,
    WRAPPED,
    on,
)


@on(CARTPOLE, *COSTLY, ASYNC, WRAPPED[1])
def test_a_run_resumed_in_a_new_process_equals_the_uninterrupted_one(make):
    runs, expected = [], []
    # After seven steps, a next-step reset is pending.
    for mode, steps in [("NextStep", 0), *((mode, 7) for mode in MODES), ("SameStep", 4)]:
        envs = make(2, autoreset_mode=mode, record_episode_statistics=True)
        actions = actions_for(envs, steps + 10)
        play(envs, actions[:steps])
        runs.append((pickle.dumps(envs), envs.snapshot(), actions[steps:]))
        expected.append([play(envs, actions[steps:])] * 2)
    assert_same(in_new_process(resume_all, runs), expected)


@on(*EVERY, *OTHER_NATIVE)
def test_a_copy_is_independent_and_samples_the_same_actions(make):
    envs = make()
    play(envs, actions_for(envs, 3))
    with copy.deepcopy(envs) as twin:
        runs = [[pool.step(pool.action_space.sample()) for _ in range(12)] for pool in (twin, envs)]
    assert_same(*runs)


@on(*UNIFORM, *OTHER_NATIVE)
def test_one_snapshot_goes_into_many_envs_of_another_pool(make):
    source, target, bystander = make(), make(4, seed=9), make(4, seed=9)
    actions = actions_for(source, 14)
    last = play(source, actions[:3])[-1][0]
    obs, _ = target.restore(source.snapshot([1]), env_ids=[3, 0])
    assert_same(stacked(obs), stacked(last)[[1, 1]])
    for batch in actions[3:]:
        wide = batch[[1, 0, 2, 1]]
        result, expected = target.step(wide), row(source.step(batch), 1)
        assert_same([row(result, 0), row(result, 3)], [expected, expected])
        assert_same(row(result, [1, 2]), row(bystander.step(wide), [1, 2]))


@on(*POOLS)
def test_a_restore_under_another_autoreset_mode_is_refused_or_gives_that_pools_kind_of_step(make):
    deferred, same = (make(1, autoreset_mode=m, max_episode_steps=1) for m in MODES[:2])
    actions = same.action_space.sample()
    same.send(actions)
    with pytest.raises(ValueError, match="autoreset"):  # Its result has no place for `final_obs`.
        deferred.restore(same.snapshot())
    same.recv()
    deferred.step(actions)
    try:
        same.restore(deferred.snapshot())
    except ValueError as refusal:
        assert "autoreset_mode" in str(refusal)
    assert same.step(actions)[3].all()


def mutations(snapshot, count):
    rng = random.Random(0)
    for _ in range(count):
        data = bytearray(snapshot)
        # Most of the structure is near the ends.
        span = min(len(data) - 4, rng.choice([400, len(data)]))
        at = rng.choice([rng.randrange(span), len(data) - 5 - rng.randrange(span)])
        match rng.randrange(5):
            case 0:
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at : at + 8] = rng.choice(
                    [b"\xff" * 8, b"\x7f" * 8, bytes(8), rng.randbytes(8)]
                )
            case 2:
                del data[at:]
            case 3:
                del data[at : at + rng.randint(1, 16)]
            case 4:
                data[at:at] = rng.randbytes(rng.randint(1, 16))
        if data != snapshot:
            yield bytes(data)


@on(*POOLS)
def test_damaged_snapshots_and_other_things_are_refused_and_nothing_moves(make):
    envs, twin = make(), make()
    good = make(seed=5).snapshot()
    for damaged in [b"", b"PACELINE", *mutations(good[1], 100)]:
        with pytest.raises(ValueError, match=r"env 1: .*snapshot|snapshot 1"):
            envs.restore([good[0], damaged, good[2]])
        with pytest.raises(ValueError, match=r"state 1: .*snapshot|snapshot 1"):
            envs.set_reset_states([good[0], damaged])
    for bad in (None, "text", [1, 2, 3], good[:2], []):
        with pytest.raises((TypeError, ValueError), match="snapshot"):
            envs.restore(bad)
    actions = actions_for(envs, 10)
    assert_same(play(envs, actions), play(twin, actions))


def starts(envs, resets):
    """The first observation of each env in each of some resets."""
    return [[obs.tobytes() for obs in envs.reset()[0]] for _ in range(resets)]


@on(*POOLS)
@pytest.mark.parametrize("source", ["reset_pool", "a snapshot after an autoreset"])
def test_under_start_states_final_obs_is_still_the_last_observation(make, source):
    options = {"max_episode_steps": 2, "reset_pool": 1 if source == "reset_pool" else None}
    same, deferred = (make(autoreset_mode=mode, **options) for mode in ("SameStep", "NextStep"))
    actions = actions_for(same, 4)
    if source != "reset_pool":
        play(same, actions[2:])
        states = same.snapshot([0])
        for envs in (same, deferred):
            envs.set_reset_states(states)
            envs.reset(seed=1)
    info, last = play(same, actions[:2])[-1][4], play(deferred, actions[:2])[-1][0]
    assert_same(list(info["final_obs"]), list(last))


@on(*UNIFORM)
def test_start_states_are_drawn_evenly_and_by_each_envs_seed(make):
    source, states = make(1, max_episode_steps=100), {}
    for actions in actions_for(source, 60):
        source.step(actions)
        snapshots = source.snapshot()
        states[source.restore(snapshots)[0].tobytes()] = snapshots[0]
        if len(states) == 3:
            break
    envs, alone = make(seed=[0, 1, 2]), make(1, seed=2)
    for pool in (envs, alone):
        pool.set_reset_states(states.values())
    drawn = starts(envs, 60)
    assert [[each[2]] for each in drawn] == starts(alone, 60)
    assert any(len(set(each)) > 1 for each in drawn)
    _, counts = np.unique([hash(obs) for each in drawn for obs in each], return_counts=True)
    assert len(counts) == 3 and counts.min() > 35


@on(*POOLS)
def test_a_reset_pool_holds_that_many_fresh_starts_also_in_a_copy(make):
    fresh = {obs.tobytes() for obs in make(4).reset(seed=[0, 1, 2, 3])[0]}
    with copy.deepcopy(make(reset_pool=4)) as envs:
        assert {obs for each in starts(envs, 20) for obs in each} == fresh


@on(*POOLS)
def test_unusable_start_states_and_overridden_reset_options_are_refused(make):
    envs = make()
    usable = envs.snapshot()
    play(envs, actions_for(envs, 7))
    with pytest.raises(ValueError, match="had ended"):
        envs.set_reset_states(envs.snapshot())
    with pytest.raises(ValueError, match="at least one"):
        envs.set_reset_states([])
    envs.set_reset_states(usable)
    with pytest.raises((TypeError, ValueError), match="low"):
        envs.reset(options={"low": 0})


@on(*EVERY)
def test_a_pickle_of_a_later_version_asks_for_a_newer_paceline(make):
    envs = make(1)
    with pytest.raises(ValueError, match=r"upgrade paceline|newer paceline"):
        type(envs).__new__(type(envs)).__setstate__({**envs.__getstate__(), "version": 99})
