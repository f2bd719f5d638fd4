"""The README's chart: what the one-line change gains for each kind of user."""

from collections.abc import Callable, Mapping
from typing import Any

from benches.mujoco import ENVPOOL
from benches.part import geometric_mean, ratio


def _mean(reports: Mapping[str, Any]) -> float | None:
    return geometric_mean(report["ratio_to_fastest_peer"] for report in reports.values())


def _mean_against(*peers: str) -> Callable[[Any], float | None]:
    return lambda reports: geometric_mean(ratio(own, "paceline", peers) for own in reports.values())


def _row(name: str) -> Callable[[Any], float | None]:
    return lambda reports: reports[name]["ratio_to_fastest_peer"]


#: Each bar's label, the part that measures it, and how to find its ratio in that part's results.
BARS: list[tuple[str, str, Callable[[Any], float | None]]] = [
    ("CleanRL's Atari factory, against gymnasium", "programs", _row("CleanRL Atari")),
    ("CleanRL's Atari inside a wrapper of one's own", "programs", _row("unknown on Atari")),
    ("CleanRL's CartPole, against gymnasium", "programs", _row("CleanRL CartPole")),
    ("SB3's make_atari_env, against DummyVecEnv", "programs", _row("SB3 Atari")),
    ("CleanRL's HalfCheetah, against gymnasium", "programs", _row("CleanRL HalfCheetah")),
    ("Atari-57, against ALE or EnvPool", "atari57", _mean),
    ("Procgen, against EnvPool or Procgen", "procgen", _mean),
    ("MuJoCo, against EnvPool", "mujoco", _mean_against(*ENVPOOL)),
    ("MuJoCo, against mujoco.batch's bare physics", "mujoco", _mean_against("mujoco.batch")),
    ("Python envs in workers, against gymnasium", "async", _mean),
    ("LunarLander, against EnvPool", "ported", _row("LunarLander")),
]


def speed_ups(results: Mapping[str, Any]) -> dict[str, float]:
    """The bars of the parts that have been measured."""
    found = {label: read(results[part]) for label, part, read in BARS if part in results}
    return {label: value for label, value in found.items() if value}
