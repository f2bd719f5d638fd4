"""A pool on two local Ray nodes beside the local pool on the same cores, and its bytes per step."""

import argparse
import json
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import paceline
from paceline._bench.race import Stepper, race, random_play

two_nodes = runpy.run_path(str(Path(__file__).with_name("ray_cluster.py")))["two_nodes"]

LINK_BYTES_PER_SECOND = 10e9 / 8


def measure(
    env_ids: Sequence[str] = ("ALE/Pong-v5",),
    num_envs: int = 256,
    cores_each: int = 1,
    rounds: int = 5,
    seconds: float = 1.0,
) -> dict[str, Any]:
    with two_nodes(cores_each):
        return {
            env_id: _compare(env_id, num_envs, cores_each, rounds, seconds) for env_id in env_ids
        }


class _Blind:
    """Steps a shard and returns nothing, which bounds what any pool on Ray's actors can reach."""

    def __init__(self, env_id: str, count: int, cores: int):
        envs = paceline.make_vec(env_id, count, num_threads=cores)
        self._step = random_play(envs, envs.single_action_space, count)

    def step(self) -> int:
        return self._step()


def _blind_play(env_id: str, count: int, cores: int) -> Stepper:
    import ray

    actor = ray.remote(num_cpus=0, enable_task_events=False, scheduling_strategy="SPREAD")(_Blind)
    actors = [actor.remote(env_id, count // 2, cores) for _ in range(2)]

    def step() -> int:
        return sum(ray.get([actor.step.remote() for actor in actors]))

    step()
    return step


def _compare(env_id: str, count: int, cores: int, rounds: int, seconds: float) -> dict[str, float]:
    with (
        paceline.make_vec(env_id, count, num_threads=2 * cores) as local,
        paceline.make_vec(env_id, count, "ray", num_shards=2, num_threads=cores) as remote,
    ):
        pools = {"local": local, "ray": remote}
        players = {name: random_play(p, p.single_action_space, count) for name, p in pools.items()}
        before, steps = remote._fleet.traffic, 0

        def counted() -> int:
            nonlocal steps
            steps += count
            return players["ray"]()

        blind = _blind_play(env_id, count, cores)
        timings = race({**players, "ray": counted, "blind": blind}, rounds, seconds, env_id)
        per_step = (remote._fleet.traffic - before) / steps
        return {
            "local_steps_per_second": timings["local"].median,
            "ray_steps_per_second": timings["ray"].median,
            "ratio": timings["ray"].median / timings["local"].median,
            "ratio_of_bare_actor_calls": timings["blind"].median / timings["local"].median,
            "observation_bytes": local.single_observation_space.sample().nbytes,
            "bytes_per_env_step": per_step,
            "steps_per_second_at_10_gbit": LINK_BYTES_PER_SECOND / per_step,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("env_ids", nargs="*", default=["ALE/Pong-v5"])
    for option in ("--num-envs", "--cores-each", "--rounds"):
        parser.add_argument(option, type=int)
    parser.add_argument("--seconds", type=float)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
