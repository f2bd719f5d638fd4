"""Atari beside its peers, its scaling, its pipelines and its snapshots."""

import dataclasses
import functools
from typing import Any
from unittest import mock

import paceline
from benches import plots
from benches.part import Part, geometric_mean, markdown, race_table, speed_table
from paceline._families.atari import pipelines
from paceline._families.atari.games import ATARI_57, title
from paceline._make import ids as _ids
from paceline._tools.bench import contest
from paceline._tools.bench.contest import Field, Report, Settings
from paceline._tools.bench.fields import native_field
from paceline._tools.bench.race import Stepper, race, random_play

HEADLINE = "ALE/Breakout-v5"
SIX = ["pong", "breakout", "space_invaders", "seaquest", "ms_pacman", "qbert"]


def env_id(game: str) -> str:
    return f"ALE/{title(game)}-v5"


def lone_pool(name: str, count: int) -> Stepper:
    """A native env has no loop outside a pool, so a pool with one thread stands for one."""
    envs = paceline.make_vec(name, count, num_threads=1)
    return random_play(envs, envs.single_action_space, count)


def ale_loop(count: int) -> Stepper:
    """ALE's emulator alone, four frames a step and no pictures: the limit of every peer."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("frame_skip", 4)
    ale.loadROM(ale_py.roms.get_rom_path(_ids.require_native(HEADLINE)[1].kwargs["game"]))
    choices = ale.getMinimalActionSet()

    def step() -> int:
        for index in range(count):
            ale.act(choices[index % len(choices)])
            if ale.game_over():
                ale.reset_game()
        return count

    return step


def whole_field() -> Field:
    """Peers without an Atari pipeline of their own run gymnasium's, which is the same work."""
    field = native_field(HEADLINE, {})
    field.peers += native_field(HEADLINE, {"preprocessing": "gymnasium", "frameskip": 1}).peers
    return field


def every_peer(settings: Settings) -> Report:
    limits = {"bare loops": functools.partial(lone_pool, HEADLINE), "bare ALE loops": ale_loop}
    return contest.run(dataclasses.replace(whole_field(), limits=limits), settings)


def lockstep_field(name: str) -> Field:
    """EnvPool's async mode is left out: it is no faster without a policy, and slow to start."""
    field = native_field(name, {})
    return dataclasses.replace(field, peers=[peer for peer in field.peers if not peer.overlapped])


def games(settings: Settings) -> dict[str, Report]:
    return {game: contest.run(lockstep_field(env_id(game)), settings) for game in ATARI_57}


def games_table(reports: dict[str, Report]) -> str:
    six = speed_table("Six games", {game: reports[game] for game in SIX}, mean=True)
    return f"{six}\n\n{speed_table('Atari-57', reports, mean=True)}"


def scaling(settings: Settings) -> dict[str, dict[str, Report]]:
    field, usual, cores = lockstep_field(HEADLINE), settings.num_envs, settings.num_threads
    # The last count is more threads than there are cores.
    threads = sorted({*(2**power for power in range(cores.bit_length())), cores, 4 * cores})

    def run(**changes: int) -> Report:
        return contest.run(field, dataclasses.replace(settings, **changes))

    return {
        "envs": {str(n): run(num_envs=n) for n in sorted({1, usual // 8, usual, 10 * usual})},
        "threads": {str(n): run(num_threads=n, num_envs=max(usual, 2 * n)) for n in threads},
    }


def scaling_table(panels: dict[str, dict[str, Report]]) -> str:
    return "\n\n".join(speed_table(name.title(), reports) for name, reports in panels.items())


def pipeline_shares(settings: Settings) -> dict[str, list[float]]:
    """Each pipeline's speed in each game as a share of the default's, at four frames a step."""
    wrapped = ("gymnasium", "sb3", "cleanrl")
    variants: dict[str, tuple[str, dict[str, Any]]] = {
        "ale": ("fast", {}),
        **{name: ("fast", {"preprocessing": name, "frameskip": 1}) for name in wrapped},
        "ale, interpreted": ("interpreted", {}),
    }
    shares: dict[str, list[float]] = {name: [] for name in variants if name != "ale"}
    count, threads = settings.num_envs, settings.num_threads
    for game in SIX:
        contenders = {}
        for name, (emulation, kwargs) in variants.items():
            with mock.patch.object(pipelines, "EMULATION", emulation):
                envs = paceline.make_vec(env_id(game), count, num_threads=threads, **kwargs)
            contenders[name] = random_play(envs, envs.single_action_space, count)
        timings = race(contenders, settings.rounds, settings.seconds, game)
        for name, share in shares.items():
            share.append(timings[name].over(timings["ale"]))
    return shares


def pipelines_table(shares: dict[str, list[float]]) -> str:
    rows = [[name, geometric_mean(each), min(each)] for name, each in shares.items()]
    return markdown(["Pipeline", "Share of the default's speed", "In the worst game"], rows)


def snapshots(settings: Settings) -> dict[str, dict[str, float]]:
    rows = {}
    for game in SIX:
        envs = paceline.make_vec(env_id(game), settings.num_envs, num_threads=settings.num_threads)
        contenders = {
            "step": random_play(envs, envs.single_action_space, envs.num_envs),
            "round trip": lambda envs=envs: len(envs.restore(envs.snapshot())[0]),
        }
        timings = race(contenders, settings.rounds, settings.seconds, game)
        rows[game] = {
            "kilobytes": len(envs.snapshot([0])[0]) / 1000,
            "round_trip_in_steps": timings["step"].over(timings["round trip"]),
        }
    return rows


def snapshots_table(rows: dict[str, dict[str, float]]) -> str:
    header = ["Game", "Snapshot, KB", "Snapshot and restore, in steps"]
    return markdown(header, ([game, *row.values()] for game, row in rows.items()))


PARTS = {
    "atari": Part(every_peer, race_table, plots.bars, rounds=15, seconds=0.3),
    "atari57": Part(games, games_table, plots.ratios, seconds=0.15),
    "scaling": Part(scaling, scaling_table, plots.scaling),
    "pipelines": Part(pipeline_shares, pipelines_table, rounds=7, seconds=0.1),
    "snapshots": Part(snapshots, snapshots_table, rounds=7, seconds=0.1),
}
