import contextlib
import copy
import pickle
import random

import pytest
from gymnasium.error import NoAsyncCallError
from native.cases import (
    IDS,
    actions_for,
    assert_same,
    in_new_process,
    play,
    resealed,
    resume_all,
    row,
)


def test_a_run_resumed_in_a_new_process_equals_the_uninterrupted_one(make):
    runs, expected = [], []
    for env_id in IDS:
        for mode in ("NextStep", "SameStep", "Disabled"):
            # After seven steps, a next-step reset is pending.
            for steps in (0, 4, 7):
                envs = make(env_id, 2, autoreset_mode=mode, record_episode_statistics=True)
                actions = actions_for(envs, steps + 18)
                play(envs, actions[:steps])
                runs.append((envs.spec, pickle.dumps(envs), envs.snapshot(), actions[steps:]))
                expected.append([play(envs, actions[steps:])] * 2)
                envs.close()
    assert_same(in_new_process(resume_all, runs), expected)


def test_a_copy_is_independent_and_keeps_its_start_states(make, env_id):
    envs = make(env_id, reset_pool=4)
    play(envs, actions_for(envs, 3))
    with copy.deepcopy(envs) as twin:
        runs = [[pool.step(pool.action_space.sample()) for _ in range(30)] for pool in (twin, envs)]
    assert_same(*runs)


def test_an_env_that_was_never_reset_keeps_its_attributes_in_a_pickle(make):
    envs = make("Pendulum-v1", seed=None)
    envs.set_attr("m", [1, 2, 3])
    assert pickle.loads(pickle.dumps(envs)).get_attr("m") == (1, 2, 3)


def test_one_snapshot_goes_into_many_other_envs(make, env_id):
    source, target, bystander = make(env_id), make(env_id, 4, seed=9), make(env_id, 4, seed=9)
    actions = actions_for(source, 20)
    last = play(source, actions[:3])[-1][0]
    obs, _ = target.restore(source.snapshot([1]), env_ids=[3, 0])
    assert_same(obs, last[[1, 1]])
    for batch in actions[3:]:
        wide = batch[[1, 0, 2, 1]]
        result, expected = target.step(wide), row(source.step(batch), 1)
        assert_same([row(result, 0), row(result, 3)], [expected, expected])
        assert_same(row(result, [1, 2]), row(bystander.step(wide), [1, 2]))


def test_taking_and_restoring_a_snapshot_changes_no_byte_of_it(make, env_id):
    envs, twin = make(env_id), make(env_id, seed=None)
    play(envs, actions_for(envs, 5))
    snapshots = envs.snapshot()
    twin.restore(snapshots)
    assert twin.snapshot() == snapshots == envs.snapshot()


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


def test_a_damaged_snapshot_is_refused_and_nothing_moves(make, env_id):
    envs, twin = make(env_id), make(env_id)
    good = make(env_id, seed=5).snapshot()
    for damaged in [b"", b"PACELINE", *mutations(good[1], 400)]:
        with pytest.raises(ValueError, match=r"env 1: .*snapshot"):
            envs.restore([good[0], damaged, good[2]])
        with pytest.raises(ValueError, match=r"state 0: .*snapshot"):
            envs.set_reset_states([damaged])
    actions = actions_for(envs, 10)
    assert_same(play(envs, actions), play(twin, actions))


@pytest.mark.parametrize("steps", [2, 7])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_damage_under_a_fitting_checksum_is_refused_or_playable(make, env_id, mode, steps):
    envs = make(env_id, 1, autoreset_mode=mode, record_episode_statistics=True)
    actions = actions_for(envs, steps)
    play(envs, actions)
    refused = accepted = 0
    for damaged in map(resealed, mutations(envs.snapshot()[0], 300)):
        try:
            envs.restore(damaged)
        except ValueError as error:
            assert "snapshot" in str(error)
            refused += 1
        else:
            # A snapshot may claim that its result has yet to be received.
            with contextlib.suppress(NoAsyncCallError):
                envs.recv()
            play(envs, actions[:2])
            accepted += 1
    assert refused and accepted
    assert_same(envs.reset(seed=0)[0], make(env_id, 1).reset(seed=0)[0])


def test_a_start_state_that_is_accepted_never_fails_a_reset(make, env_id):
    envs = make(env_id, 1)
    refused = 0
    for damaged in map(resealed, mutations(envs.snapshot()[0], 150)):
        try:
            envs.set_reset_states([damaged])
        except ValueError as error:
            assert "state 0" in str(error)
            refused += 1
        envs.reset()
    assert refused


def test_foreign_snapshots_are_refused_by_name(make):
    for ours, theirs in [
        (make("CartPole-v1"), make("Acrobot-v1")),
        (make("Pendulum-v1"), make("Pendulum-v1", g=3)),
        (make("maze"), make("heist")),
        (make("maze"), make("maze", num_levels=5)),
    ]:
        for call in (ours.restore, ours.set_reset_states):
            with pytest.raises(ValueError, match=r"is of .*, but this env is"):
                call(theirs.snapshot())


def test_other_things_than_snapshots_are_refused(make, env_id):
    envs = make(env_id)
    snapshots = envs.snapshot()
    for bad in (None, "text", [1, 2, 3], snapshots[:2], []):
        with pytest.raises((TypeError, ValueError), match="snapshot"):
            envs.restore(bad)


def test_newer_formats_ask_for_a_newer_paceline(make):
    envs = make("CartPole-v1", 1)
    (snapshot,) = envs.snapshot()
    with pytest.raises(ValueError, match="newer paceline"):
        envs.restore(resealed(snapshot[:8] + b"\x63" + snapshot[9:]))
    with pytest.raises(ValueError, match="upgrade paceline"):
        envs.__setstate__({**envs.__getstate__(), "version": 99})
