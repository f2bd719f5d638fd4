"""ROMs as people keep them."""

import io
import os
import pickle
import zipfile

import numpy as np
import pytest

import paceline
from paceline._families.atari import roms
from paceline._tools.verify import verify

pytest.importorskip("ale_py")
PONG = roms.find_rom("pong")
OTHER_DUMP = PONG[:-1] + b"?"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def write(folder, files):
    for name, data in files.items():
        path = folder / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def first_observation(**keywords):
    return paceline.make_vec("ALE/Pong-v5", **keywords).reset(seed=0)[0]


LAYOUTS = {
    "any name": {"Video Olympics (1977).a26": PONG},
    "sub-folder": {"ROMS/v/pong/pong.bin": PONG},
    "Latin-1 name": {b"caf\xe9/vid\xe9o.bin": PONG},
    "beside other dumps": {"pong.bin": OTHER_DUMP, "a.bin": b"", "pong (NTSC).bin": PONG},
    "zip": {"Roms.ZIP": zipped({"ROMS/": b"", "ROMS/pong.bin": OTHER_DUMP, "ROMS/é.bin": PONG})},
    "zip without a suffix": {"download": zipped({"pong.bin": PONG})},
    "zip of zips": {"all.zip": zipped({"pong.zip": zipped({"pong.a26": PONG})})},
    "beside a damaged zip": {"a.zip": zipped({"pong.bin": PONG})[:-30], "z.bin": PONG},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_rom_is_found_wherever_it_lies(layout, tmp_path, monkeypatch):
    expected = first_observation()
    write(tmp_path, LAYOUTS[layout])
    (tmp_path / "loop").symlink_to(tmp_path)
    assert np.array_equal(first_observation(rom_dir=tmp_path), expected)
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path))
    assert roms.find_rom("pong") == PONG
    with pytest.raises(FileNotFoundError, match=r"no breakout\.bin"):
        roms.find_rom("breakout")


def test_rom_dir_may_be_a_zip_or_the_rom_in_any_spelling(tmp_path, monkeypatch):
    write(tmp_path, {"Roms.zip": zipped({"pong.bin": PONG}), "pong.bin": PONG})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for place in ("Roms.zip", "~/pong.bin", b".", tmp_path / "Roms.zip"):
        assert roms.find_rom("pong", place) == PONG


@pytest.mark.parametrize(
    ("files", "place", "error", "message"),
    [
        ({"pong.bin": OTHER_DUMP}, ".", ValueError, "MD5 checksum"),
        ({"game.a26": OTHER_DUMP}, "game.a26", ValueError, "MD5 checksum"),
        ({"a.zip": zipped({"pong.bin": PONG})[:-30]}, ".", FileNotFoundError, r"read .*a\.zip"),
        ({"a.zip": zipped({"x": b""})}, "a.zip", FileNotFoundError, r"a\.zip has no pong\.bin"),
        ({"Roms.rar": bytes(20_000)}, "Roms.rar", FileNotFoundError, "unpack other archives"),
        ({}, "missing", FileNotFoundError, "does not exist"),
    ],
)
def test_a_missing_rom_is_explained(files, place, error, message, tmp_path):
    write(tmp_path, files)
    with pytest.raises(error, match=message):
        paceline.make_vec("ALE/Pong-v5", rom_dir=tmp_path / place)


@pytest.mark.parametrize("preprocessing", ["ale", "none"])
def test_verify_takes_roms_that_ale_py_would_not_find(preprocessing, tmp_path, monkeypatch):
    write(tmp_path, LAYOUTS["zip"])
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path))
    assert verify("ALE/Pong-v5", num_envs=1, steps=3, preprocessing=preprocessing) is None


@pytest.mark.parametrize("make", [paceline.make, paceline.make_vec])
def test_a_pickle_opens_where_the_rom_lies_elsewhere(make, tmp_path):
    write(tmp_path, LAYOUTS["any name"])
    env = make("ALE/Pong-v5", rom_dir=tmp_path)
    env.reset(seed=0)
    saved, action = pickle.dumps(env), env.action_space.sample()
    next(tmp_path.iterdir()).unlink()
    assert np.array_equal(pickle.loads(saved).step(action)[0], env.step(action)[0])
