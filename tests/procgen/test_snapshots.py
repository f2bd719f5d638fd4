"""Procgen's snapshot formats. The crate's own tests mutate the states field by field."""

import contextlib
import hashlib
import json
import lzma
import zlib
from pathlib import Path

import numpy as np
import pytest
from gymnasium.error import NoAsyncCallError

import paceline
from paceline._families.procgen import options

HERE = Path(__file__).parent
FORMAT_1 = HERE.parent / "released" / "earlier" / "procgen-bigfish-v0.v1.snapshot.gz"
FORMAT_2 = HERE / "format_2.json.xz"
FORMAT_3 = HERE / "format_3.json.xz"


def all_games():
    return paceline.make_vec(list(options.GAMES), num_levels=3)


def digest_of_play(envs, steps=60):
    digest = hashlib.sha256()
    for step in range(steps):
        for array in envs.step((step // 3 * 7 + np.arange(envs.num_envs)) % 15)[:4]:
            digest.update(array.tobytes())
    return digest.hexdigest()


def test_saved_snapshots_of_format_2_go_on_as_they_did():
    sample, envs = json.loads(lzma.decompress(FORMAT_2.read_bytes())), all_games()
    envs.restore([bytes.fromhex(snapshot) for snapshot in sample["snapshots"]])
    assert digest_of_play(envs) == sample["digest"]


def test_saved_snapshots_of_format_3_go_on_as_they_did():
    sample = json.loads(lzma.decompress(FORMAT_3.read_bytes()))
    envs = paceline.make_vec(["maze", "bigfish"], num_levels=3)
    envs.restore([bytes.fromhex(snapshot) for snapshot in sample["snapshots"]])
    assert (envs.get_attr("abandon_level"), envs.get_attr("next_level")) == ((1, 0), (77, -1))
    assert digest_of_play(envs) == sample["digest"]


def test_states_of_several_envs_load_and_one_of_other_options_is_not_called_damaged():
    envs, twin = all_games(), all_games()
    frames, _ = envs.reset(seed=0)
    twin.reset(seed=1)
    twin.set_attr("state", envs.get_attr("state"))
    np.testing.assert_array_equal(twin.get_attr("observation"), frames)
    other = paceline.make_vec(list(options.GAMES), num_levels=3, start_level=8)
    with pytest.raises(ValueError, match="was saved with start_level 0, but this env has 8"):
        other.set_attr("state", envs.get_attr("state"))


def mutated(snapshot, rng):
    """A few changed bytes, mostly after the generators, under a checksum that is right."""
    body = bytearray(snapshot[:-4])
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(12 if rng.random() < 0.3 else min(5200, len(body) - 1), len(body))
        body[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, body[at] ^ 1 << rng.integers(8)])
    if rng.random() < 0.05:
        del body[rng.integers(len(body)) :]
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


@pytest.mark.parametrize("game", options.GAMES)
@pytest.mark.parametrize("rounds", [60, pytest.param(3000, marks=pytest.mark.sweep)])
def test_a_mutated_snapshot_is_refused_or_plays_on(game, rounds):
    envs, rng = paceline.make_vec(game, use_backgrounds=False), np.random.default_rng(0)
    envs.reset(seed=0)
    digest_of_play(envs, 20)
    (snapshot,), refused = envs.snapshot(), 0
    for _ in range(rounds):
        try:
            envs.restore([mutated(snapshot, rng)])
        except ValueError as error:
            assert "snapshot" in str(error)
            refused += 1
        else:
            with contextlib.suppress(NoAsyncCallError):
                envs.recv()  # A snapshot may claim that its result has yet to be received.
            digest_of_play(envs, 4)
    assert 0 < refused < rounds


def test_an_altered_state_of_format_1_is_refused():
    snapshot, rng = zlib.decompress(FORMAT_1.read_bytes(), wbits=31), np.random.default_rng(0)
    envs = paceline.make_vec("bigfish")
    envs.restore([snapshot])
    for at in rng.integers(snapshot.rindex(b"bigfish"), len(snapshot) - 4, 200):
        body = bytearray(snapshot[:-4])
        body[at] ^= 0x40
        with pytest.raises(ValueError, match="not as the engine wrote it"):
            envs.restore([bytes(body) + zlib.crc32(body).to_bytes(4, "little")])
