import subprocess
import sys


def test_importing_paceline_loads_no_optional_package():
    optional = {"ale_py", "cv2", "envpool", "jax", "ray", "stable_baselines3", "torch"}
    code = "import sys, paceline; paceline.list_envs(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "paceline._core" in loaded.stdout.split()
    assert not optional & set(loaded.stdout.split())
