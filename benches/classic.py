"""Classic control beside EnvPool and gymnasium. The envs are so cheap that this times overhead."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from paceline._bench.native import compare


def measure(
    env_id: str = "CartPole-v1",
    sizes: Sequence[int] = (1, 64, 4096),
    num_threads: int = 2,
    rounds: int = 5,
    seconds: float = 0.3,
) -> dict[str, Any]:
    """What `paceline bench --json` prints, for each number of envs."""
    return {
        str(size): compare(
            env_id, num_envs=size, num_threads=num_threads, rounds=rounds, seconds=seconds
        )
        for size in sizes
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--env-id")
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument("--num-threads", type=int)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seconds", type=float)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
