"""The games and their ids."""

import functools
import json
from typing import Any

from gymnasium.envs.registration import EnvSpec

from paceline import _core
from paceline._vector import arguments

WIDTH = 160

_DIRECTIONS = ["UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT"]
ACTION_MEANINGS = ["NOOP", "FIRE", *_DIRECTIONS, *(f"{name}FIRE" for name in _DIRECTIONS)]

ATARI_57 = """
    alien amidar assault asterix asteroids atlantis bank_heist battle_zone beam_rider berzerk
    bowling boxing breakout centipede chopper_command crazy_climber defender demon_attack
    double_dunk enduro fishing_derby freeway frostbite gopher gravitar hero ice_hockey jamesbond
    kangaroo krull kung_fu_master montezuma_revenge ms_pacman name_this_game phoenix pitfall pong
    private_eye qbert riverraid road_runner robotank seaquest skiing solaris space_invaders
    star_gunner surround tennis time_pilot tutankham up_n_down venture video_pinball wizard_of_wor
    yars_revenge zaxxon
""".split()  # noqa: SIM905

#: The games that also have v0 and v4 ids.
_LEGACY = {*ATARI_57} - {"surround"} | {
    "adventure",
    "air_raid",
    "carnival",
    "elevator_action",
    "journey_escape",
    "pooyan",
}


@functools.cache
def cartridges() -> dict[str, dict[str, Any]]:
    """The emulator's table of games, by ale-py's ROM id."""
    return json.loads(_core.ATARI_CARTRIDGES)


def cartridge(game: Any) -> dict[str, Any]:
    if not isinstance(game, str) or game not in cartridges():
        raise ValueError(f"unknown game {game!r}. {arguments.suggestion(str(game), cartridges())}")
    return cartridges()[game]


def title(game: str) -> str:
    return game.title().replace("_", "")


def env_id(game: str) -> str:
    return f"ALE/{title(game)}-v5"


def envpool_id(game: str) -> str:
    """It differs from ale-py's name in `TicTacToe3d`."""
    return "".join(word.capitalize() for word in game.split("_")) + "-v5"


def legal_actions(cartridge: dict[str, Any]) -> list[int]:
    """ALE's full action set, which in two games lacks FIRE."""
    illegal = cartridge.get("illegal_actions", [])
    return [action for action in range(len(ACTION_MEANINGS)) if action not in illegal]


@functools.cache
def specs() -> dict[str, EnvSpec]:
    """Every id that ale-py registers, the v5 ones first."""

    def spec(name: str, game: str, sticky: float, frameskip: Any) -> EnvSpec:
        kwargs = {
            "game": game,
            "repeat_action_probability": sticky,
            "full_action_space": False,
            "frameskip": frameskip,
            "max_num_frames_per_episode": 108_000,
        }
        vector = "ale_py.vector_env:AtariVectorEnv" if name.endswith("v5") else None
        return EnvSpec(name, "ale_py.env:AtariEnv", kwargs=kwargs, vector_entry_point=vector)

    current = [spec(env_id(game), game, 0.25, 4) for game in cartridges()]
    legacy = [
        spec(f"{title(game)}{suffix}-{version}", game, sticky, frameskip)
        for game in sorted(_LEGACY)
        for suffix, frameskip in (("", (2, 5)), ("NoFrameskip", 1))
        for version, sticky in (("v0", 0.25), ("v4", 0.0))
    ]
    return {entry.id: entry for entry in current + legacy}
