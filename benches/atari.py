"""Atari against ALE's vector env and EnvPool, and the costs around a step.

python benches/atari.py six         # the six games of the headline
python benches/atari.py atari57
python benches/atari.py pipelines   # each 84 x 84 pipeline, and the interpreter
python benches/atari.py startup     # making and first resetting 256 envs
python benches/atari.py costs       # snapshots and memory
"""

import argparse
import json
import statistics
import time
from unittest import mock

import gymnasium
import psutil

import paceline
from paceline._bench import native
from paceline._bench.race import race, random_play
from paceline._families.atari.games import ATARI_57, title

SIX = ["pong", "breakout", "space_invaders", "seaquest", "ms_pacman", "qbert"]
WRAPPED = ["gymnasium", "sb3", "cleanrl"]
ENVS, THREADS = 64, 2


def env_id(game: str) -> str:
    return f"ALE/{title(game)}-v5"


def against_peers(games: list[str], rounds: int, seconds: float) -> dict:
    rows = {}
    for game in games:
        report = native.compare(
            env_id(game), num_envs=ENVS, num_threads=THREADS, rounds=rounds, seconds=seconds
        )
        rates = {name: row["steps_per_second"] for name, row in report["results"].items()}
        rows[game] = {**rates, "ratio": report["ratio_to_fastest_peer"]}
        rows[game].update(dict.fromkeys(report["missing_peers"]))
    columns = [name for name, value in rows[games[0]].items() if value is not None]
    means = {name: statistics.geometric_mean(r[name] for r in rows.values()) for name in columns}
    return {"games": rows, "geometric_mean": means}


def pipelines(rounds: int, seconds: float) -> dict:
    """Each pipeline's speed as a share of the default's, with four frames a step in all."""
    variants = {
        "ale": ("fast", {}),
        **{name: ("fast", {"preprocessing": name, "frameskip": 1}) for name in WRAPPED},
        "ale, interpreted": ("interpreted", {}),
    }
    shares: dict[str, dict[str, float]] = {name: {} for name in variants if name != "ale"}
    for game in SIX:
        contenders = {}
        for name, (emulation, kwargs) in variants.items():
            with mock.patch("paceline._families.atari.pipelines.EMULATION", emulation):
                envs = paceline.make_vec(env_id(game), ENVS, num_threads=THREADS, **kwargs)
            contenders[name] = random_play(envs, envs.single_action_space, ENVS)
        timings = race(contenders, rounds, seconds, game)
        for name, share in shares.items():
            share[game] = timings[name].median / timings["ale"].median
    return {
        name: {**share, "geometric_mean": statistics.geometric_mean(share.values())}
        for name, share in shares.items()
    }


def startup() -> dict:
    """Seconds to make 256 envs and reset them. Unseeded, because a seed makes ALE load twice."""
    import ale_py

    gymnasium.register_envs(ale_py)
    seconds = {}
    for name, make in (("paceline", paceline.make_vec), ("ALE vector env", gymnasium.make_vec)):
        start = time.perf_counter()
        envs = make("ALE/Pong-v5", 256, num_threads=THREADS)
        envs.reset()
        seconds[name] = time.perf_counter() - start
        envs.close()
    return {"seconds": seconds, "ratio": seconds["ALE vector env"] / seconds["paceline"]}


def costs(rounds: int, seconds: float) -> dict:
    rows, kept = {}, []
    for game in SIX:
        before = psutil.Process().memory_info().rss
        envs = paceline.make_vec(env_id(game), 256, num_threads=THREADS)
        step = random_play(envs, envs.single_action_space, 256)
        for _ in range(50):
            step()
        grown = psutil.Process().memory_info().rss - before
        kept.append(envs)  # Otherwise the next game would reuse this memory.

        envs = paceline.make_vec(env_id(game), ENVS, num_threads=THREADS)
        contenders = {
            "step": random_play(envs, envs.single_action_space, ENVS),
            "round trip": lambda envs=envs: len(envs.restore(envs.snapshot())[0]),
        }
        timings = race(contenders, rounds, seconds, game)
        rows[game] = {
            "kilobytes_per_env_with_outputs": grown / 256 / 1000,
            "snapshot_kilobytes": len(envs.snapshot([0])[0]) / 1000,
            "snapshot_and_restore_in_steps": timings["step"].median / timings["round trip"].median,
        }
    return rows


def measure(part: str, rounds: int = 5, seconds: float = 0.5) -> dict:
    if part in ("six", "atari57"):
        return against_peers(SIX if part == "six" else ATARI_57, rounds, seconds)
    if part == "startup":
        return startup()
    return {"pipelines": pipelines, "costs": costs}[part](rounds, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["six", "atari57", "pipelines", "startup", "costs"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=1))


if __name__ == "__main__":
    main()
