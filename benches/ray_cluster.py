"""A Ray cluster of two nodes on this machine that talks to nothing beyond the loopback address."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def two_nodes(cpus_each: int = 1) -> Iterator[None]:
    """Start the cluster and connect to it.

    Left alone, Ray reaches out in four ways:

    - It asks cloud metadata addresses, unless `~/ray_bootstrap_config.yaml` exists.
    - It asks Google's metadata address about any TPU that it finds.
    - It learns its own address by aiming a socket at a public DNS server, and listens on all
      interfaces, unless `RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER` is 0.
    - Even with usage statistics off, it reports that they are off, unless `ray.init` started the
      head node. That rules out `ray start` and `ray.cluster_utils.Cluster`.
    """
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        settings = {
            "HOME": home,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        stack.enter_context(mock.patch.dict(os.environ, settings))

        import ray
        from ray._private import ray_constants
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        # Ray reads this setting when it is imported, which may have happened already.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        size = {
            "num_cpus": cpus_each,
            "num_gpus": 0,
            "resources": {"TPU": 0},
            "object_store_memory": 200 * 2**20,
        }
        earlier = set(psutil.Process().children(recursive=True))
        ours: list[psutil.Process] = []
        stack.callback(_kill, ours)  # Ray's agents can outlive their node by a minute.
        stack.callback(ray.shutdown)
        head = ray.init(
            address="local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            _node_ip_address=LOOPBACK,
            **size,
        )
        parameters = RayParams(
            gcs_address=head.address_info["gcs_address"],
            node_ip_address=LOOPBACK,
            include_log_monitor=False,
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
            **size,
        )
        second = Node(parameters, head=False, shutdown_at_exit=False, spawn_reaper=True)
        stack.callback(second.kill_all_processes, check_alive=False, wait=True)
        stack.callback(ray.shutdown)  # First, or the driver takes the end of the node for a crash.
        stack.callback(lambda: ours.extend({*psutil.Process().children(recursive=True)} - earlier))
        deadline = time.monotonic() + 60
        while ray.cluster_resources().get("CPU", 0) < 2 * cpus_each:
            if time.monotonic() > deadline:
                raise TimeoutError("the second node did not join the cluster")
            time.sleep(0.05)
        yield


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
