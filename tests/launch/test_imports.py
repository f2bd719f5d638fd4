import importlib
import importlib.machinery
import sys

import pytest

from paceline._imports import when_imported


@pytest.fixture
def source(tmp_path, monkeypatch):
    path = tmp_path / "waited_for.py"
    path.write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    yield path
    sys.modules.pop("waited_for", None)


def test_the_callback_runs_once_after_the_import_or_at_once(source):
    seen = []
    when_imported("waited_for", lambda module: seen.append(module.value))
    assert not seen
    module = importlib.reload(importlib.import_module("waited_for"))
    assert seen == [1]
    assert type(module.__loader__) is importlib.machinery.SourceFileLoader
    when_imported("waited_for", seen.append)
    assert seen == [1, module]


def test_a_cancelled_callback_does_not_run(source):
    seen = []
    when_imported("waited_for", seen.append)()
    importlib.import_module("waited_for")
    assert not seen


def test_the_callback_waits_for_an_import_that_succeeds(source):
    seen = []
    when_imported("waited_for", lambda module: seen.append(module.value))
    source.write_text("raise ImportError('not yet')")
    with pytest.raises(ImportError, match="not yet"):
        importlib.import_module("waited_for")
    source.write_text("value = 2")
    importlib.import_module("waited_for")
    assert seen == [2]
