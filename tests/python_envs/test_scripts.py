"""Scripts that run under gymnasium's default, in-process vector env also run with workers."""

import os
import subprocess
import sys

import pytest
from platform_kit import needs_fork

PRELUDE = """
import multiprocessing, sys
import gymnasium, paceline

print("top", flush=True)

class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        return seed, {}

gymnasium.register("Own-v0", Own)

def run(context=None):
    factories = [lambda: gymnasium.make("Own-v0", disable_env_checker=True)] * 2
    with paceline.AsyncVectorEnv(factories, context=context, num_workers=1) as envs:
        print(envs.reset(seed=3)[0], flush=True)
"""


def run(tmp_path, code, *arguments):
    (tmp_path / "script.py").write_text(PRELUDE + code)
    command = [sys.executable, *(arguments or ["script.py"])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
    )


def output(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("spawn", ["script.py"]), pytest.param("forkserver", ["-m", "script"], marks=needs_fork)],
)
def test_an_unguarded_script_runs_once(tmp_path, method, arguments):
    code = f"multiprocessing.set_start_method({method!r})\nrun()"
    assert output(tmp_path, code, *arguments) == ["top", "[3 4]"]


def test_a_guarded_script_is_imported_by_its_workers_as_in_gymnasium(tmp_path):
    code = "if __name__ == '__main__':\n    run('spawn')"
    assert output(tmp_path, code) == ["top", "top", "[3 4]"]


@needs_fork
def test_a_pool_leaves_the_start_method_open_and_runs_in_a_daemon_process(tmp_path):
    code = """
run()
run("spawn")
print(multiprocessing.get_start_method(allow_none=True), flush=True)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(run, ["fork"])
"""
    assert output(tmp_path, code) == ["top", "[3 4]", "[3 4]", "None", "[3 4]"]


def test_a_module_that_makes_a_pool_on_import_does_not_start_workers_without_end(tmp_path):
    code = "paceline.AsyncVectorEnv([Own], context='spawn')"
    done = run(tmp_path, code, "-c", "import script")
    assert "importing script in a worker makes another pool" in done.stderr.splitlines()[-1]
