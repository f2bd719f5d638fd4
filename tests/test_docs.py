"""The code in the manual and in the docstrings runs, and the manual's links lead somewhere."""

import ast
import doctest
import importlib
import os
import pickle
import re
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from comparison import assert_same

import paceline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def needs(code):
    """What some example code has to have downloaded or started, for the `require` fixture."""
    if re.search(r'"ray"|RayVectorEnv', code):
        return "ray"
    return "procgen" if re.search(r"(?i)procgen|coinrun|starpilot|bigfish", code) else None


# The Ray page's code needs a cluster, and runs among the tests that have one.
RUNNABLE = [page for page in PAGES if blocks(page) and page.name != "ray.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, require):
    require(needs("".join(blocks(page))))
    monkeypatch.chdir(tmp_path)
    # Classes that a page defines can be pickled only if their module can be found.
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), vars(module))


def docstring_examples():
    """They are found in the source, because a public class may give another module as its own."""
    parser, package = doctest.DocTestParser(), Path(paceline.__file__).parent
    for path in sorted(package.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            has_docstring = isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef))
            if has_docstring and ">>>" in (text := ast.get_docstring(node) or ""):
                name = f"{path.relative_to(package)}:{getattr(node, 'name', '')}"
                test = parser.get_doctest(text, {}, name, str(path), getattr(node, "lineno", 0))
                need = needs("".join(example.source for example in test.examples))
                yield pytest.param(test, need, id=name, marks=[pytest.mark.ray] * (need == "ray"))


@pytest.mark.parametrize(("test", "need"), list(docstring_examples()))
def test_the_example_in_a_docstring_gives_what_it_shows(test, need, tmp_path, monkeypatch, require):
    require(need)
    monkeypatch.chdir(tmp_path)
    # As in doctest, an example sees the names of its module.
    parts = Path(test.name.partition(":")[0]).with_suffix("").parts
    module = importlib.import_module(".".join(["paceline", *parts]).removesuffix(".__init__"))
    test.globs = {**vars(module), "gymnasium": gymnasium, "np": np, "paceline": paceline}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test).failed


@pytest.mark.parametrize("mode", ["native", "async"])
def test_the_manuals_run_checkpoints_on_sigterm_and_resumes_exactly(mode, tmp_path):
    (code,) = [block for block in blocks(ROOT / "docs/long-runs.md") if "SIGTERM" in block]
    definitions = code.rpartition("\ntrain(")[0].replace(
        '"CartPole-v1", 8', f'"CartPole-v1", 8, {mode!r}'
    )
    assert repr(mode) in definitions
    script, checkpoint = tmp_path / "train.py", tmp_path / "run.pickle"
    script.write_text(f"{definitions}\ntrain(Path({str(checkpoint)!r}), 10**12)")
    command = [sys.executable, "-u", script]
    # The second job is resumed from the first, and preempted in its turn.
    steps = [0]
    for _ in range(2):
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
            try:
                assert job.stdout.readline().split()[-1] == b"%d" % steps[-1]
                time.sleep(0.2)
                os.killpg(job.pid, signal.SIGTERM)  # As a scheduler does: the workers get it too.
                assert job.wait(60) == 0
            finally:
                job.kill()
        run = pickle.loads(checkpoint.read_bytes())
        run["envs"].close()
        steps.append(run["step"])
    assert steps[1] > 0
    manual, end = {}, steps[-1] + 50
    exec(definitions, manual)
    assert_same(manual["train"](checkpoint, end), manual["train"](tmp_path / "whole.pickle", end))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_their_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
