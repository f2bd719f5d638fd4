"""Envs that raise or hang and workers that die, with real processes and real signals."""

import copy
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from platform_kit import IS_WINDOWS, KILL, KILLED, START_METHODS, needs_fork, needs_unix_signals
from python_envs.processes import run_script
from python_envs.samples import (
    MODES,
    Counter,
    Sampler,
    TwoArguments,
    Unpicklable,
    assert_same,
    returning,
    sleep_on_three,
)

from paceline._backends.python import parallel

psutil = pytest.importorskip("psutil")


def sleeper():
    return Counter(99, on_step=sleep_on_three)


def local_error():
    class Local(Exception):
        pass

    return lambda: Local("made in a function")


@pytest.mark.parametrize("place", ["constructor", "reset", "step"])
@pytest.mark.parametrize(
    "make_error",
    [
        lambda: ValueError("plain"),
        lambda: KeyError("key"),
        lambda: FileNotFoundError(2, "no such level", "x.map"),
        lambda: TwoArguments(7, "reasons"),
        Unpicklable,
        local_error(),
    ],
)
def test_an_exception_keeps_its_type_and_gains_env_and_traceback(build, backend, place, make_error):
    error = make_error()
    text = str(error)

    def the_faulty_line(*_):
        raise make_error()

    faulty = (
        the_faulty_line
        if place == "constructor"
        else lambda: Counter(**{f"on_{place}": the_faulty_line})
    )
    with pytest.raises(type(error)) as caught:
        envs = build(backend, [Counter, Counter, faulty])
        envs.reset()
        envs.step([0, 0, 0])
    assert type(caught.value) is type(error) and text in str(caught.value)
    assert "env 2" in f"{caught.value} {getattr(caught.value, '__notes__', '')}"
    assert "the_faulty_line" in "".join(traceback.format_exception(caught.value))
    assert getattr(caught.value, "code", 7) == 7


def test_after_an_exception_a_reset_is_needed_and_works(build, backend):
    envs = build(
        backend, [lambda: Counter(on_step=lambda env, action: None if 1 / action else 0)] * 4
    )
    envs.reset()
    with pytest.raises(ZeroDivisionError, match="env 1"):
        envs.step([1, 0, 1, 1])
    with pytest.raises(ResetNeeded):
        envs.step([1] * 4)
    assert not envs.reset()[0].any()
    assert envs.step([1] * 4)[0][:, 0].tolist() == [1] * 4


def test_a_failed_call_leaves_the_episodes_running(build, backend):
    envs = build(backend, [Counter] * 2)
    envs.reset()
    with pytest.raises(AttributeError, match="missing"):
        envs.get_attr("missing")
    assert envs.step([0, 0])[0].all()


def test_an_info_that_cannot_be_pickled_names_its_env(build):
    envs = build("processes", [Counter, lambda: returning(info={"lock": threading.Lock()})()])
    envs.reset()
    with pytest.raises(TypeError, match=r"env 1.*pickle"):
        envs.step([0, 0])


def test_a_failing_constructor_closes_the_envs_already_built(build, backend, tmp_path):
    class Closing(Counter):
        def close(self):
            (tmp_path / "closed").touch()

    with pytest.raises(ZeroDivisionError):
        build(backend, [Closing, lambda: 1 / 0, Counter, Counter])
    assert (tmp_path / "closed").exists()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("context", START_METHODS)
def test_a_killed_worker_is_named_even_while_another_hangs(build, context):
    envs = build("processes", [sleeper] * 4, context=context)
    envs.reset()
    envs.step_async([3, 0, 3, 0])
    os.kill(envs.processes[1].pid, KILL)
    start = time.monotonic()
    for call in (envs.step_wait, envs.reset):
        with pytest.raises(RuntimeError, match=f"envs 2, 3 {KILLED}"):
            call()
    assert time.monotonic() - start < 1


@needs_fork
def test_a_death_is_noticed_when_other_code_has_collected_the_exit_status(build):
    envs = build("processes", [Counter] * 2, context="fork")
    os.kill(envs.processes[1].pid, KILL)
    os.waitpid(envs.processes[1].pid, 0)
    with pytest.raises(RuntimeError, match="env 1 has ended"):
        envs.reset()


def test_a_worker_that_dies_while_starting_is_an_error(build):
    with pytest.raises(RuntimeError, match="env 1 exited with code 3"):
        build("processes", [Counter, lambda: os._exit(3)], restart_workers=True)


def test_a_loss_is_noticed_while_other_workers_fill_every_batch(build):
    envs = build("processes", [sleeper] * 4, batch_size=1)
    envs.reset()
    os.kill(envs.processes[1].pid, KILL)
    start = time.monotonic()
    with pytest.raises(RuntimeError, match=KILLED):
        while time.monotonic() - start < 1:
            envs.step([0])


@pytest.mark.parametrize("mode", MODES)
def test_a_restarted_workers_envs_are_reported_as_truncated(build, mode):
    envs = build("processes", [sleeper] * 4, restart_workers=True, autoreset_mode=mode)
    envs.set_attr("length", [50, 51, 52, 53])
    envs.reset()
    envs.step([0] * 4)
    os.kill(envs.processes[1].pid, KILL)
    observations, _, terminated, truncated, info = envs.step([0] * 4)
    assert truncated.tolist() == info["restarted"].tolist() == [False, False, True, True]
    ends = info["final_obs"][2:] if mode == "SameStep" else observations[2:]
    assert [end[0] for end in ends] == [1, 1] and not terminated.any()
    if mode == "SameStep":
        assert observations[:, 0].tolist() == [2, 2, 0, 0]
        assert info["_final_obs"].tolist() == truncated.tolist()
    if mode == "Disabled":
        envs.reset(options={"reset_mask": truncated})
    observations, *_, truncated, info = envs.step([0] * 4)
    assert observations[:, 0].tolist() == [3, 3] + [int(mode != "NextStep")] * 2
    assert "restarted" not in info and not truncated.any()
    assert envs.get_attr("length") == (50, 51, 52, 53)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("undelivered", [False, True])
def test_a_checkpoint_after_a_death_reports_the_restart_too(build, mode, undelivered):
    envs = build("processes", [sleeper] * 4, restart_workers=True, autoreset_mode=mode)
    envs.reset()
    if undelivered:
        envs.send([0] * 4)
        envs.snapshot([])
    os.kill(envs.processes[0].pid, KILL)
    with pickle.loads(pickle.dumps(envs)) as twin:
        if undelivered:
            assert envs.recv()[1].tolist() == [1] * 4
        for result in (twin.recv() if undelivered else twin.step([0] * 4), envs.step([0] * 4)):
            truncated, info = result[3:]
            assert truncated.tolist() == info["restarted"].tolist() == [True, True, False, False]


def test_a_lost_episode_ends_on_its_last_observation_whatever_the_caller_did_to_it(build):
    space = spaces.Dict(place=spaces.Box(0, 1, (2,)), name=spaces.Text(5))
    factory = functools.partial(Sampler, space, spaces.Discrete(2), [], 99)
    envs = build("processes", [factory] * 3, restart_workers=True)
    seen = envs.reset(seed=0)[0]
    last = copy.deepcopy(seen)
    seen["place"][:] = 0
    for process in envs.processes:
        os.kill(process.pid, KILL)
    assert_same(envs.step([0] * 3)[0], last)


def test_a_reset_or_call_is_repeated_by_a_workers_successor(build):
    envs = build("processes", [Counter] * 2, restart_workers=True)
    os.kill(envs.processes[0].pid, KILL)
    assert envs.reset(seed=4)[1]["restarted"].tolist() == [True, False]
    assert envs.np_random_seed == (4, 5)
    os.kill(envs.processes[1].pid, KILL)
    assert envs.call("pid") == tuple(process.pid for process in envs.processes)
    assert envs.step([0, 0])[3].tolist() == [False, True]


@pytest.mark.parametrize("batch_size", [6, 2])
def test_kills_at_random_moments_lose_no_result(build, batch_size):
    factories = [lambda: Counter(10**6, shape=(999,))] * 6
    envs = build("processes", factories, restart_workers=True, batch_size=batch_size)
    counts, restarts = np.zeros(6), 0
    envs.reset()
    for delay in np.random.default_rng(0).random(12) / 200:
        envs.call("pid")
        victim = envs.processes[int(delay * 1e6) % 2].pid
        timer = threading.Timer(delay, os.kill, (victim, KILL))
        timer.start()
        before = restarts
        while restarts < before + 3:
            observations, rewards, _, truncated, info = envs.step([0] * batch_size)
            ids = info.get("env_id", np.arange(6))
            counts[ids] = np.where(rewards == 1, counts[ids] + 1, truncated * counts[ids])
            assert (observations == counts[ids, None]).all()
            restarts += truncated.sum()
        timer.join()
    assert restarts == 36


def test_a_worker_that_always_dies_is_not_restarted_for_ever(build):
    envs = build(
        "processes", [lambda: Counter(on_reset=lambda env: os._exit(9))], restart_workers=True
    )
    with pytest.raises(RuntimeError, match="code 9, 3 times"):
        envs.reset()


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_step_timeout_names_the_env_that_hangs_and_close_returns(build, backend):
    envs = build(backend, [sleeper] * 4, step_timeout=0.3)
    envs.reset()
    with pytest.raises(multiprocessing.TimeoutError, match="env 3 has not answered"):
        envs.step([0, 0, 0, 3])
    start = time.monotonic()
    envs.close()
    assert time.monotonic() - start < 3
    assert not any(process.is_alive() for process in envs.processes)


def test_step_timeout_applies_to_each_env_and_not_to_building(build):
    def slow():
        time.sleep(0.1)
        return Counter(on_step=lambda env, action: time.sleep(0.1))

    envs = build("processes", [slow] * 8, num_workers=1, step_timeout=0.5)
    envs.reset()
    assert envs.step([0] * 8)[0].all()


@needs_unix_signals
def test_time_spent_suspended_does_not_count_against_step_timeout():
    code = """
def nap(env, action):
    for tick in range(30):
        if tick == 10:
            print("asleep", flush=True)
        time.sleep(0.01)
envs = build("processes", [lambda: Counter(on_step=nap)], step_timeout=1.5)
envs.reset()
envs.step([0])
"""
    with run_script(code, start_new_session=True) as script:
        assert script.stdout.readline() == "asleep\n"
        os.killpg(script.pid, signal.SIGSTOP)
        time.sleep(1.6)
        os.killpg(script.pid, signal.SIGCONT)
    assert script.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("context", ["fork", "forkserver"])
def test_workers_survive_a_sigterm_that_their_parent_handles(context):
    code = f"""
import signal
def slow():
    return Counter(on_step=lambda env, action: time.sleep(0.2))
envs = build("processes", [slow], context={context!r})
envs.reset()
signal.signal(signal.SIGTERM, lambda *_: None)
os.killpg(0, signal.SIGTERM)
print(envs.step([0])[1], len(envs.snapshot()))
envs.processes[0].terminate()
try:
    envs.step([0])
except RuntimeError:
    print("ended")
"""
    lines = run_script(code, start_new_session=True).communicate(timeout=60)[0].splitlines()
    assert lines == ["[1.] 1", "ended"]


def test_a_reset_interrupts_an_env_that_still_hangs_and_keeps_the_envs(build):
    envs = build("processes", [sleeper] * 4, step_timeout=0.3)
    envs.reset()
    envs.apply(lambda env: setattr(env, "level", 5))
    with pytest.raises(TimeoutError):
        envs.step([0, 0, 3, 0])
    with pytest.warns(UserWarning, match="interrupting env 2"):
        envs.reset()
    assert envs.step([0] * 4)[0][:, 0].tolist() == [1] * 4
    assert envs.get_attr("level") == (5,) * 4


@pytest.mark.filterwarnings("ignore:interrupting", "ignore:rebuilding")
@pytest.mark.parametrize("restart", [False, True])
def test_an_env_that_cannot_be_interrupted_is_replaced_only_on_request(build, restart):
    def hang(env, action):
        signal.signal(signal.SIGINT if IS_WINDOWS else signal.SIGUSR2, signal.SIG_IGN)
        time.sleep(600)

    envs = build("processes", [lambda: Counter(3, hang)], step_timeout=0.2, restart_workers=restart)
    envs.reset()
    with pytest.raises(TimeoutError):
        envs.step([0])
    if restart:
        assert envs.reset()[1]["restarted"].all()
    else:
        with pytest.raises(TimeoutError, match="restart_workers"):
            envs.reset()


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_close_waits_for_a_slow_call_and_a_slow_close(build, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "GRACE", 0.01)

    class Saver(Counter):
        def save(self, name="closed"):
            (tmp_path / "begun").touch()
            time.sleep(0.3)
            (tmp_path / name).touch()

        close = save

    envs = build(backend, [Saver])
    envs.call_async("save", "called")
    while not (tmp_path / "begun").exists():
        time.sleep(0.01)
    with pytest.warns(UserWarning, match="pending call"):
        envs.close()
    assert {path.name for path in tmp_path.iterdir()} == {"begun", "called", "closed"}


def test_close_returns_when_an_envs_close_hangs(build):
    class Stubborn(Counter):
        def close(self):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)

    envs = build("processes", [Stubborn], step_timeout=0.3)
    with pytest.warns(UserWarning, match="gave up closing env 0"):
        envs.close()
    assert envs.processes[0].exitcode == -KILL


@pytest.mark.parametrize(
    ("backend", "seconds"), [("sync", 600), ("threads", 2), ("processes", 600)]
)
@needs_unix_signals
def test_ctrl_c_interrupts_at_once_and_reset_and_close_work(backend, seconds):
    script = run_script(
        f"""
def nap(env, action):
    if action:
        print("asleep", flush=True)
        time.sleep({seconds})
envs = build({backend!r}, [lambda: Counter(on_step=nap)] * 4)
envs.reset()
try:
    envs.step([0, 0, 1, 0])
except KeyboardInterrupt:
    print("interrupted", flush=True)
envs.reset()
print(envs.step([0] * 4)[0][:, 0].tolist())
envs.close()
""",
        start_new_session=True,
    )
    with script:
        assert script.stdout.readline() == "asleep\n"
        start = time.monotonic()
        os.killpg(script.pid, signal.SIGINT)
        assert script.stdout.readline() == "interrupted\n"
        assert time.monotonic() - start < 1
        assert script.stdout.read() == "[1.0, 1.0, 1.0, 1.0]\n"
    assert script.returncode == 0


def test_reset_frees_a_hanging_worker_after_an_interrupt_before_the_wait(build, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    def nap(env, action):
        time.sleep(600 * action)

    envs = build("processes", [lambda: Counter(on_step=nap)], step_timeout=0.3)
    envs.reset()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(envs._backend.executor, "run_pending", lambda: time.sleep(0.2) or interrupt())
        envs.step([1])
    with pytest.warns(UserWarning, match="interrupting env 0"):
        envs.reset()
