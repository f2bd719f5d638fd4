import functools
import hashlib
import http.server
import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from gymnasium.error import DependencyNotInstalled

from paceline._families.procgen import files, install
from paceline._tools.cli import main


@pytest.fixture(scope="module")
def repacked(procgen_engine, tmp_path_factory):
    """A wheel of the installed files, so that these tests fetch nothing."""
    data, path = procgen_engine.parent, tmp_path_factory.mktemp("wheel") / install.WHEEL
    with zipfile.ZipFile(path, "w") as archive:
        about = f"procgen-{files.VERSION}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: procgen\nVersion: {files.VERSION}\n"
        archive.writestr(f"{about}/METADATA", metadata)
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
        for file in data.rglob("*"):
            archive.write(file, f"procgen/data/{file.relative_to(data)}")
    return path


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv(files.FOLDER_VARIABLE, raising=False)
    return files.cache_folder()


@pytest.fixture
def wheel(repacked, monkeypatch):
    monkeypatch.setattr(install, "SHA256", hashlib.sha256(repacked.read_bytes()).hexdigest())
    return repacked


def folders_beside(cache):
    return [path for path in cache.parent.iterdir() if path.is_dir()]


def play(**variables):
    code = "import paceline; print(paceline.make_vec('maze').reset(seed=0)[0].shape)"
    command, env = [sys.executable, "-c", code], {**os.environ, **variables}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def test_without_images_the_error_names_the_command(cache):
    assert "paceline install procgen" in play()


def test_an_offline_install_can_be_played(cache, wheel, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(wheel.parent.parent))
    assert main(["install", "procgen", "--from", f"~/{wheel.parent.name}"]) == 0
    assert str(cache) in capsys.readouterr().out
    assert play() == "(1, 64, 64, 3)\n"


def test_a_failed_download_names_the_offline_way(cache, wheel, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX", raising=False)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(cache.parent))
    with pytest.raises(OSError, match="--from"):
        install.install()
    assert not folders_beside(cache)


def test_the_wheel_comes_from_the_index_that_uv_is_given(cache, wheel, monkeypatch, tmp_path):
    (tmp_path / "simple" / "procgen").mkdir(parents=True)
    (tmp_path / "simple" / "procgen" / wheel.name).symlink_to(wheel)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            index = f"ours=http://127.0.0.1:{server.server_port}/simple"
            monkeypatch.setenv("UV_DEFAULT_INDEX", index)
            assert files.check_images(install.install()).is_dir()
        finally:
            server.shutdown()


def test_any_other_file_is_refused(cache, repacked, capsys):
    assert main(["install", "procgen", "--from", str(repacked)]) == 2
    assert install.SHA256 in capsys.readouterr().err
    assert not cache.exists()


def test_an_interrupted_install_leaves_nothing(cache, wheel, monkeypatch):
    def interrupted(names, **_):
        yield from names[:20]
        raise KeyboardInterrupt

    monkeypatch.setattr(install, "tqdm", interrupted)
    assert main(["install", "procgen", "--from", str(wheel)]) == 130
    assert not folders_beside(cache)


def test_what_a_killed_install_left_is_removed_by_the_next(cache, wheel):
    for name in (".partial-install", ".partial-x1y2"):  # The second time it is installed already.
        (cache.parent / name / "new" / "stray").mkdir(parents=True)
        install.install(wheel)
        assert folders_beside(cache) == [cache] and not (cache / "stray").exists()


def test_installs_at_the_same_time_all_succeed(cache, wheel):
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(install.install, [wheel] * 3)) == [cache] * 3
    assert folders_beside(cache) == [cache]
    assert files.check_images(cache).is_dir()


@pytest.mark.parametrize("pattern", ["cheese.png", "libenv.so"])
def test_a_damaged_install_is_refused_and_then_repaired(cache, wheel, pattern):
    file = next(install.install(wheel).rglob(pattern))
    whole = file.read_bytes()
    middle = len(whole) // 2
    file.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    code = "import paceline; paceline.make_vec('maze', use_generated_assets=True)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert f"{pattern} is damaged" in done.stderr and "paceline install procgen" in done.stderr
    install.install(wheel)
    assert file.read_bytes() == whole


def test_an_installed_package_or_a_named_folder_serves(procgen_engine, cache, tmp_path):
    package = tmp_path / "site" / "procgen"
    package.mkdir(parents=True)
    (package / "data").symlink_to(procgen_engine.parent)
    (package / "__init__.py").write_text("raise ImportError('the package is never imported')")
    path = os.pathsep.join([str(package.parent), *sys.path])
    assert play(PYTHONPATH=path) == "(1, 64, 64, 3)\n"
    assert play(PACELINE_PROCGEN_DIR="~/site/procgen", HOME=str(tmp_path)) == "(1, 64, 64, 3)\n"
    assert "unset PACELINE_PROCGEN_DIR" in play(PACELINE_PROCGEN_DIR=str(tmp_path))
    with pytest.raises(DependencyNotInstalled, match="is a file"):
        files.check_images(package / "__init__.py")
