"""Races this paceline against another build, in turns, to see whether a change has cost speed.

The other build is a folder that holds its package, as `pip install --target FOLDER` leaves it.
Each build runs in a process of its own, which uses public names only.
"""

import argparse
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import paceline

#: Each race's id, number of envs and `vectorization_mode`.
RACES = {
    "Atari, 64 envs": ("ALE/Breakout-v5", 64, "native"),
    "CartPole, 1 env": ("CartPole-v1", 1, "native"),
    "CartPole, 64 envs": ("CartPole-v1", 64, "native"),
    "CartPole, 4,096 envs": ("CartPole-v1", 4096, "native"),
    "Acrobot, 32 sync": ("Acrobot-v1", 32, "sync"),
    "Acrobot, 32 async": ("Acrobot-v1", 32, "async"),
    "FrozenLake, 32 sync": ("FrozenLake-v1", 32, "sync"),
    "HalfCheetah, 32 async": ("HalfCheetah-v5", 32, "async"),
}
#: Steps before a game is timed, so that its episodes end at their usual rate, one by one.
WARM_UP = 400


def games_of(family: str) -> list[str]:
    from paceline._families.atari.games import ATARI_57, env_id
    from paceline._families.procgen.options import GAMES

    return [env_id(game) for game in ATARI_57] if family == "atari57" else list(GAMES)


def serve(race: str) -> None:
    """For each line of input, step for that many seconds, and answer with the steps a second."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # An env may print.
    with paceline.make_vec(*RACES.get(race, (race, 64))) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        actions = itertools.cycle([envs.action_space.sample() for _ in range(257)])
        for _ in range(0 if race in RACES else WARM_UP):
            envs.step(next(actions))
        for line in sys.stdin:
            steps, seconds, start = 0, float(line), time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                envs.step(next(actions))
                steps += envs.num_envs
            time.sleep(0.01)  # Its workers stop spinning.
            print(steps / elapsed, file=answers)


def run(race: str, folders: list[Path], rounds: int, seconds: float) -> list[list[float]]:
    """Each build's steps a second in each round, after one round to warm up."""
    command = [sys.executable, "-m", "benches.versus", "--serve", race]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    rates: list[list[float]] = [[] for _ in folders]
    with contextlib.ExitStack() as stack:
        variables = [{**os.environ, "PYTHONPATH": str(folder)} for folder in folders]
        root = Path(__file__).parents[1]
        builds = [
            stack.enter_context(subprocess.Popen(command, env=env, cwd=root, **pipes))
            for env in variables
        ]
        for number in range(rounds + 1):
            for turn in (number % 2, 1 - number % 2):
                print(seconds, file=builds[turn].stdin)
                if not (answer := builds[turn].stdout.readline()):
                    raise SystemExit(f"the build in {folders[turn]} could not run {race}")
                rates[turn].append(float(answer))
    return [each[1:] for each in rates]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.versus", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="it holds the other build's package")
    parser.add_argument("--only", default="", help="run the races whose name has this text")
    parser.add_argument("--games", choices=("atari57", "procgen"), help="race these, in 64 envs")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each build in each round")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        serve(given.serve)
        return
    other = given.folder and given.folder.expanduser().resolve()
    if not other or not (other / "paceline" / "__init__.py").is_file():
        parser.error(f"name a folder that holds a paceline package, got {other}")
    folders = [Path(paceline.__file__).parents[1], other]
    print("| Steps/s | This build | The other | Median ratio | Quartiles |\n|---|--:|--:|--:|--:|")
    races, results = games_of(given.games) if given.games else RACES, []
    for race in (name for name in races if given.only.lower() in name.lower()):
        ours, theirs = run(race, folders, max(2, given.rounds), given.seconds)
        low, middle, high = statistics.quantiles([a / b for a, b in zip(ours, theirs, strict=True)])
        speeds = " | ".join(f"{statistics.median(rates):,.0f}" for rates in (ours, theirs))
        print(f"| {race} | {speeds} | {middle:.2f} | {low:.2f} to {high:.2f} |", flush=True)
        results.append((statistics.median(theirs), middle))
    if given.games and results:
        ratios = [ratio for _, ratio in sorted(results)]
        for name, some in (("Geometric mean", ratios), ("The other's five slowest", ratios[:5])):
            print(f"| {name} | | | {statistics.geometric_mean(some):.3f} | |")


if __name__ == "__main__":
    main()
