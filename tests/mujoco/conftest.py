import pytest


@pytest.fixture(autouse=True)
def mujoco(tmp_path, monkeypatch):
    """The package. It writes its warnings to a file in the working directory."""
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("mujoco._structs")  # Without the package, this folder would pass for it.
    return pytest.importorskip("mujoco")
