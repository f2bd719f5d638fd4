"""Installs a wheel, a source package or a git URL into an empty environment, and runs it."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

#: A script as people write it, with no `__main__` guard. Its envs run in worker processes.
PYTHON_ENVS = """
import gymnasium, paceline
ours = paceline.make_vec("FrozenLake-v1", 4, "async")
theirs = gymnasium.make_vec("FrozenLake-v1", 4)
with ours:
    assert (ours.reset(seed=0)[0] == theirs.reset(seed=0)[0]).all()
    for step in range(200):
        actions = theirs.action_space.sample()
        for mine, reference in zip(ours.step(actions)[:4], theirs.step(actions)[:4]):
            assert (mine == reference).all(), step
print("FrozenLake-v1 agrees with gymnasium on", ours)
"""


def check(source: str) -> None:
    url = source if "://" in source else Path(source).expanduser().resolve().as_uri()
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)
        scripts = Path(folder, "env", "Scripts" if os.name == "nt" else "bin")
        variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}

        def run(program: str, *arguments: str) -> None:
            subprocess.run([scripts / program, *arguments], cwd=folder, env=variables, check=True)

        run("python", "-m", "pip", "install", "--quiet", f"paceline[atari] @ {url}")
        run("paceline", "bench", "ALE/Pong-v5", "--num-envs=8", "--rounds=2", "--seconds=0.2")
        # ale-py's other builds draw no-ops differently, so only the bare game has to agree there.
        run("paceline", "verify", "ALE/Pong-v5", "--set=preprocessing=none")
        run("paceline", "verify", "CartPole-v1")
        Path(folder, "python_envs.py").write_text(PYTHON_ENVS)
        run("python", "python_envs.py")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f"usage: {sys.argv[0]} SOURCE...")
    for argument in sys.argv[1:]:
        check(argument)
