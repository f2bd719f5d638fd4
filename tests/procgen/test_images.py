"""The user's own images, damaged ones, and doing without the official library."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.error import DependencyNotInstalled
from procgen_lockstep import official

import paceline
from paceline._families.procgen import files


def link_tree(source, target):
    return shutil.copytree(source, target, copy_function=os.symlink)


def replace(link, data):
    link.unlink()
    link.write_bytes(data)


@pytest.fixture
def own(procgen_engine, tmp_path):
    """Images in which the mouse is a cheese."""
    folder = link_tree(procgen_engine, tmp_path / "my images é")
    replace(
        folder / "kenney/Enemies/mouse_move.png", (folder / "misc_assets/cheese.png").read_bytes()
    )
    return folder


def first_frame(**kwargs):
    return paceline.make_vec("maze", **kwargs).reset(seed=0)[0]


def run(code, **variables):
    command, env = [sys.executable, "-c", f"import paceline\n{code}"], {**os.environ, **variables}
    done = subprocess.run(command, env=env, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def test_own_images_are_drawn_however_their_path_is_given(own, monkeypatch):
    monkeypatch.setenv("HOME", str(own.parent))
    monkeypatch.chdir(own.parent)
    expected = first_frame(resource_root=own)
    assert (expected != first_frame()).any()
    for path in (f"~/{own.name}/", own.name, os.fsencode(own)):
        np.testing.assert_array_equal(first_frame(resource_root=path), expected)


def test_images_that_have_changed_are_read_again(own, procgen_engine):
    first_frame(resource_root=own)
    name = "kenney/Enemies/mouse_move.png"
    replace(own / name, (procgen_engine / name).read_bytes())
    np.testing.assert_array_equal(first_frame(resource_root=own), first_frame())


def test_a_damaged_or_missing_image_is_named(own):
    envs, image = paceline.make_vec("chaser", resource_root=own), next(own.rglob("floortiles.png"))
    replace(image, image.read_bytes()[:-200])
    with pytest.raises(RuntimeError, match=r"floortiles\.png"):
        envs.reset(seed=0)
    with pytest.raises(ValueError, match=r"floortiles\.png, which is damaged"):
        paceline.make_vec("chaser", resource_root=own)
    image.unlink()
    with pytest.raises(ValueError, match=r"floortiles\.png, which is missing"):
        paceline.make_vec("chaser", resource_root=own)


def test_a_checkpoint_opens_where_the_images_lie_elsewhere(own, monkeypatch):
    envs = paceline.make_vec("maze", resource_root=own)
    envs.reset(seed=0)
    checkpoint, expected = pickle.dumps(envs), envs.step([7])[0]
    moved = own.rename(own.with_name("moved"))
    with pytest.raises(FileNotFoundError, match=files.RESOURCE_ROOT_VARIABLE):
        pickle.loads(checkpoint)
    monkeypatch.setenv(files.RESOURCE_ROOT_VARIABLE, str(moved))
    np.testing.assert_array_equal(pickle.loads(checkpoint).step([7])[0], expected)


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_a_checkpoint_opens_only_with_its_images(own, procgen_engine, mode):
    envs, plain = paceline.make_vec("maze", 1, mode, resource_root=own), paceline.make_vec("maze")
    envs.reset(seed=0)
    checkpoint, name = pickle.dumps(envs), "kenney/Enemies/mouse_move.png"
    replace(own / name, (procgen_engine / name).read_bytes())
    with pytest.raises(ValueError, match="other images"):
        pickle.loads(checkpoint)
    frames = plain.reset(seed=3)[0]
    copy = paceline.make_vec("maze", resource_root=own)
    np.testing.assert_array_equal(copy.restore(plain.snapshot())[0], frames)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and reads /proc")
def test_images_are_freed_with_their_pools_and_do_not_hang_a_child(procgen_engine, tmp_path):
    for copy in range(5):
        link_tree(procgen_engine / "misc_assets", tmp_path / str(copy) / "misc_assets")
        for entry in procgen_engine.iterdir():
            if entry.name != "misc_assets":
                (tmp_path / str(copy) / entry.name).symlink_to(entry)
    code = """
import os, signal, time, psutil
sizes = []
for copy in range(5):
    with paceline.make_vec("coinrun", 8, resource_root=f"{os.environ['ROOT']}/{copy}") as envs:
        envs.reset(seed=0)
    sizes.append(psutil.Process().memory_info().rss >> 20)
assert sizes[4] - sizes[1] < 40, sizes

envs = paceline.make_vec("coinrun", 8, num_threads=2)
envs.async_reset(seed=0)
time.sleep(0.01)  # A worker is now decoding a background, and holds its lock.
if not (pid := os.fork()):
    signal.alarm(60)
    paceline.make_vec("coinrun", 8).reset(seed=0)
    os._exit(0)
assert os.waitpid(pid, 0)[1] == 0
"""
    run(code, ROOT=str(tmp_path))


def test_on_another_processor_the_library_is_refused_by_that_name(monkeypatch):
    monkeypatch.setattr(files.platform, "machine", lambda: "aarch64")
    with pytest.raises(DependencyNotInstalled, match=r"only for x86-64.*is aarch64"):
        paceline.make_vec("maze", use_generated_assets=True)


@pytest.mark.parametrize("name", ["prebuilt/libenv.so", "assets/misc_assets/fishTile_072.png"])
def test_a_file_that_is_damaged_before_the_first_picture_ends_nothing(
    procgen_engine, tmp_path, name
):
    code = """
import os, pathlib, pytest
envs = paceline.make_vec("maze", render_mode="rgb_array")
envs.reset(seed=0)
file = pathlib.Path(os.environ["FILE"])
data = bytearray(file.read_bytes())
data[len(data) // 20 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 20)
file.unlink()
file.write_bytes(data)
with pytest.warns(UserWarning, match="not smoothed.*paceline install procgen"):
    assert envs.render()[0].shape == (512, 512, 3)
"""
    folder = link_tree(procgen_engine.parent, tmp_path / "data")
    run(code, PACELINE_PROCGEN_DIR=str(folder), FILE=str(folder / name))


def test_without_the_library_the_large_picture_is_our_own(procgen_engine, tmp_path):
    (tmp_path / "assets").mkdir()
    for entry in procgen_engine.iterdir():
        (tmp_path / "assets" / entry.name).symlink_to(entry)
    code = """
import sys, gymnasium, pytest
with pytest.raises(gymnasium.error.DependencyNotInstalled, match="libenv.* is missing"):
    paceline.make_vec("maze", use_generated_assets=True)
envs = paceline.make_vec("coinrun", render_mode="rgb_array")
envs.reset(seed=2)
sys.stdout.buffer.write(envs.render()[0].tobytes())
"""
    ours = np.frombuffer(run(code, PACELINE_PROCGEN_DIR=str(tmp_path)), np.uint8)
    theirs = official("coinrun", 2, render_mode="rgb_array").pictures().ravel()
    assert 0 < np.abs(ours.astype(int) - theirs).mean() < 4  # It is not smoothed.


def test_the_library_works_from_a_path_that_is_not_ascii(procgen_engine, tmp_path):
    folder = link_tree(procgen_engine.parent, tmp_path / os.fsdecode(b"donn\xc3\xa9es \xff"))
    code = """
for generated in (True, False):
    print(paceline.make_vec("maze", use_generated_assets=generated).reset(seed=0)[0].sum())
"""
    sums = run(code, PACELINE_PROCGEN_DIR=str(folder), LC_ALL="C").split()
    assert list(map(int, sums)) == [
        first_frame(use_generated_assets=g).sum() for g in (True, False)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_limit_on_address_space_gives_errors_and_no_exit():
    code = """
import resource, pytest
envs = paceline.make_vec("coinrun", 64, num_threads=1)
drawn = paceline.make_vec("maze", render_mode="rgb_array", num_threads=1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (50 << 20),) * 2)
with pytest.raises((MemoryError, ValueError)):
    paceline.make_vec("maze", use_generated_assets=True, num_threads=1)
drawn.reset(seed=0)
print(drawn.render()[0].shape)
with pytest.raises(MemoryError):
    envs.reset(seed=0)
"""
    assert run(code) == b"(512, 512, 3)\n"
