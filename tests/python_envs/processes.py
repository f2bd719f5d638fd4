"""Starting scripts, and waiting for real processes."""

import os
import subprocess
import sys
import time

import pytest

psutil = pytest.importorskip("psutil")


def within(seconds, condition):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_script(code, **keywords):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    prelude = "import paceline, time\nfrom python_envs.samples import *\n"
    command = [sys.executable, "-c", prelude + code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, **keywords)
