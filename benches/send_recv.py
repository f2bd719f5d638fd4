"""What send/recv gains over lockstep while a policy thinks, and how it compares with EnvPool's."""

import argparse
import collections
import contextlib
import itertools
import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import paceline
from paceline import _ids
from paceline._bench.race import Stepper, race, random_play
from paceline._families.atari import pipelines, references


def overlapped_play(
    envs: Any, space: Any, batch_size: int, think: Callable[[], None] | None = None
) -> Stepper:
    """Receive a batch, think about it, and send it random actions."""
    space.seed(0)
    actions = itertools.cycle(
        [np.array([space.sample() for _ in range(batch_size)]) for _ in range(31)]
    )
    envs.async_reset()

    def step() -> int:
        env_ids = envs.recv()[4]["env_id"]
        if think:
            think()
        envs.send(next(actions), env_ids)
        return batch_size

    return step


def sleeping_policy(
    env_id: str, batch_size: int, num_threads: int, rounds: int, seconds: float
) -> dict[str, float]:
    """The policy takes `batch_size` observations, and as long as stepping them does.

    Lockstep has that many envs. Send/recv has twice as many, so half can run while it sleeps.
    """
    with (
        paceline.make_vec(env_id, batch_size, num_threads=num_threads) as lockstep,
        paceline.make_vec(
            env_id, 2 * batch_size, batch_size=batch_size, num_threads=num_threads
        ) as overlapped,
    ):
        space = lockstep.single_action_space
        play = random_play(lockstep, space, batch_size)
        # A machine's speed drifts, so the pause follows the latest lockstep steps.
        recent = collections.deque([0.0], maxlen=50)

        def think() -> None:
            time.sleep(sum(recent) / len(recent))

        def think_and_play() -> int:
            think()
            start = time.perf_counter()
            steps = play()
            recent.append(time.perf_counter() - start)
            return steps

        contenders = {
            "lockstep": think_and_play,
            "send_recv": overlapped_play(overlapped, space, batch_size, think),
        }
        rates = {name: t.median for name, t in race(contenders, rounds, seconds, env_id).items()}
    return {**rates, "ratio": rates["send_recv"] / rates["lockstep"]}


def against_envpool(
    env_id: str, batch_size: int, num_threads: int, rounds: int, seconds: float
) -> dict[str, float]:
    """Both libraries with no policy, on an Atari id. EnvPool is given ALE's vector defaults."""
    given, num_envs = pipelines.keywords(_ids.require_native(env_id)[1], {}), 2 * batch_size
    contenders = {}
    with contextlib.ExitStack() as stack:
        for mode, size in (("lockstep", num_envs), ("send_recv", batch_size)):
            pool = {"num_envs": num_envs, "batch_size": size, "num_threads": num_threads}
            ours = paceline.make_vec(env_id, **pool)
            theirs = references.envpool(given, **pool)
            for name, envs in (("paceline", ours), ("envpool", theirs)):
                stack.callback(envs.close)
                play = random_play if mode == "lockstep" else overlapped_play
                contenders[f"{name}_{mode}"] = play(envs, ours.single_action_space, size)
        rates = {name: t.median for name, t in race(contenders, rounds, seconds, env_id).items()}
    modes = ("lockstep", "send_recv")
    return rates | {f"{m}_ratio": rates[f"paceline_{m}"] / rates[f"envpool_{m}"] for m in modes}


def measure(
    env_id: str = "ALE/Breakout-v5",
    batch_size: int = 32,
    num_threads: int = 2,
    rounds: int = 5,
    seconds: float = 0.5,
) -> dict[str, Any]:
    """Steps per second, and their ratios."""
    arguments = (env_id, batch_size, num_threads, rounds, seconds)
    report: dict[str, Any] = {"id": env_id, "batch_size": batch_size, "num_threads": num_threads}
    report["sleeping_policy"] = sleeping_policy(*arguments)
    if _ids.require_native(env_id)[0].name == "atari":
        report["against_envpool"] = against_envpool(*arguments)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--env-id")
    for name in ("--batch-size", "--num-threads", "--rounds"):
        parser.add_argument(name, type=int)
    parser.add_argument("--seconds", type=float)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
