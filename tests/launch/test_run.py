"""`paceline run` and `paceline.patch`, on programs that know nothing of paceline."""

import multiprocessing
import os
import signal

import pytest
from launch_kit import PROGRAMS, RUN, python, report_of, same_output
from platform_kit import IS_ARM, needs_fork

ABOUT_ITSELF = """
import signal, sys
print(sys.argv, sys.path, __name__, __file__, __spec__ and __spec__.name, sorted(globals()))
print([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE)])
print({"numpy", "gymnasium", "cv2", "ale_py", "torch"} & set(sys.modules), sys.stdin.read())
print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
sys.exit(7)
"""


@pytest.mark.parametrize("start", [["my train.py"], ["-m", "my train"]])
def test_a_program_sees_what_it_sees_under_python(tmp_path, start):
    (tmp_path / "my train.py").write_text(ABOUT_ITSELF)
    (tmp_path / "sitecustomize.py").touch()
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    variables = {**os.environ, "PYTHONPATH": path, "TMPDIR": str(tmp_path / "temporary")}
    arguments = [*start, "--help", "--", "-m", "a b"]
    plain, patched = (
        python(*prefix, *arguments, cwd=tmp_path, input="typed", env=variables)
        for prefix in ((), RUN)
    )
    assert (patched.returncode, patched.stdout) == (7, plain.stdout)
    assert str(tmp_path / "sitecustomize.py") in patched.stdout
    assert patched.stderr.startswith("paceline: nothing ran natively")


def test_an_error_and_a_signal_end_the_program_as_usual(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("1 / 0")
    assert python(*RUN, script).stderr.startswith(python(script).stderr)
    script.write_text("import os; os.kill(os.getpid(), 15)")
    assert python(*RUN, script).returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required: program"),
        (["-m"], "required: program"),
        (["missing.py"], "no script or command 'missing.py'"),
        (["--fast", str(PROGRAMS)], "unrecognized arguments: --fast"),
        (["-m", "missing"], "No module named missing"),
    ],
)
def test_a_bad_request_is_named(arguments, message):
    done = python(*RUN, *arguments)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_children_are_reached_and_counted_under_every_start_method(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    count = len(multiprocessing.get_all_start_methods()) + 1
    assert same_output("children") == [
        f"{count} x ALEInterface playing breakout: native",
        f"{count} x cv2.resize of screens: native",
    ]
    assert not list(tmp_path.iterdir())


def test_patch_reaches_what_was_imported_before_it():
    done = python(
        "-c",
        "from ale_py import ALEInterface, roms; from cv2 import resize, INTER_AREA\n"
        "import paceline; paceline.patch(); paceline.patch()\n"
        "ale = ALEInterface(); ale.loadROM(roms.get_rom_path('pong'))\n"
        "resize(ale.getScreenRGB(), dsize=(64, 64), interpolation=INTER_AREA)",
    )
    assert report_of(done) == ["ALEInterface playing pong: native", "cv2.resize of screens: native"]


def test_gymnasiums_pools_keep_their_data_classes_and_subclasses():
    report = "\n".join(same_output("pools"))
    assert "SyncVectorEnv of 2: native" in report
    assert "Halved is not known" in report
    assert "left to gymnasium, because Unknown is not known" in report


def test_a_careless_env_has_the_data_that_gymnasiums_pools_give_it():
    assert any("AsyncVectorEnv of 3: envs 0-2" in line for line in same_output("careless_pools"))


def test_toy_texts_prob_is_cut_down_as_gymnasium_cuts_it():
    assert "6 x SyncVectorEnv of 3: native" in same_output("toy_text")


@needs_fork
def test_a_sync_pool_goes_on_in_a_forked_child():
    assert "2 x SyncVectorEnv of 2: native" in same_output("forked_pools")


def test_a_sync_pool_takes_every_call_that_gymnasiums_takes():
    assert "4 x SyncVectorEnv of 2: native" in same_output("calls_that_paceline_refuses")


def test_ale_pys_own_pool():
    (report,) = same_output("ale_pys_pool")
    outcome = "left to ale-py, because this platform's ale-py" if IS_ARM else "native"
    assert report.startswith(f"AtariVectorEnv of 2 x breakout: {outcome}")


def test_sound_is_left_to_ale_py_and_a_subclass_is_served():
    report = same_output("sound")
    assert any("left to ale-py, because it has the setting sound_obs" in line for line in report)
    assert "ALEInterface playing breakout: native" in report


@pytest.mark.sweep
def test_envpool_keeps_the_envs_whose_episodes_differ():
    pytest.importorskip("envpool")
    atari, classic = same_output("envpool")
    assert atari == "EnvPool of Breakout-v5: native"
    assert classic.startswith("EnvPool of CartPole-v1: left to EnvPool")


def test_stable_baselines():
    pytest.importorskip("stable_baselines3")
    assert any(line.endswith(": native") for line in same_output("sb3"))


def test_a_missing_package_is_supplied_only_to_a_program_that_needs_it(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import importlib.util\n"
        "try:\n    import procgen\nexcept ImportError:\n    print('optional')\n"
        "print(importlib.util.find_spec('procgen'))\n"
        "from procgen.env import ENV_NAMES\n"
        "print(len(ENV_NAMES))\n"
    )
    if python(script).returncode == 0:
        pytest.skip("procgen is installed")
    assert python(*RUN, script).stdout.split() == ["optional", "None", "16"]
