"""Play each Atari game translated and interpreted, compare the data, and count instructions.

A count covers the whole `step` call of one env with the default pipeline, Python included.
"""

import os
import statistics
import sys
from unittest import mock

import numpy as np

import paceline
from paceline._families.atari import games, pipelines

STEPS = 100
COUNT = np.memmap(os.environ["INSTRUCTION_COUNT"], np.uint64, "r")


def play(game: str, emulation: str) -> tuple[list[bytes], float]:
    """Return all that the steps gave, and the mean instructions of one."""
    with mock.patch.object(pipelines, "EMULATION", emulation):
        envs = paceline.make_vec(f"ALE/{games.title(game)}-v5", num_threads=1)
    envs.reset(seed=1)
    envs.action_space.seed(1)
    data, instructions = [], 0
    for _ in range(STEPS):
        actions = envs.action_space.sample()
        before = COUNT.item()
        *columns, _ = envs.step(actions)
        instructions += COUNT.item() - before
        data += [column.tobytes() for column in (*columns, *envs.get_attr("ram"))]
    envs.close()
    return data, instructions / STEPS


def main() -> None:
    shares = []
    print(f"{'game':20} {'translated':>11} {'interpreted':>11}  share")
    for game in sys.argv[1:] or games.cartridges():
        (ours, translated), (theirs, interpreted) = play(game, "fast"), play(game, "interpreted")
        shares.append(translated / interpreted)
        print(f"{game:20} {translated:11,.0f} {interpreted:11,.0f}  {shares[-1]:.3f}", flush=True)
        if ours != theirs:
            sys.exit(f"{game}: the translated code and the interpreter give different data")
        if shares[-1] > 0.95:
            sys.exit(f"{game} does not seem to have been translated")
    mean = statistics.mean(shares)
    print(f"The mean share is {mean:.3f}; {sum(s > 1 / 3 for s in shares)} games are above 1/3.")
    if mean > 1 / 3:
        sys.exit("A translated step must take at most a third of the interpreter's instructions.")


if __name__ == "__main__":
    main()
