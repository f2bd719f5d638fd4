"""The keywords of each preprocessing pipeline, checked and turned into the Rust env's options."""

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete

from paceline._accelerate.wrappers import MAX_SIDE
from paceline._backends.native.family import with_defaults
from paceline._families.atari import games, roms
from paceline._families.atari.config import AtariConfig
from paceline._vector import arguments

#: Tests and benchmarks also use "interpreted" and "plain". All give the same data.
EMULATION = "fast"

MAX_STACK = 1024
MAX_OBSERVATION = 2**24
#: A step or a reset cannot be interrupted, so it has to end in good time.
MAX_FRAMES = 10_000

#: The keywords of every pipeline.
COMMON = {
    "game": None,
    "preprocessing": None,
    "rom_dir": None,
    "mode": None,
    "difficulty": None,
    "repeat_action_probability": 0.25,
    "frameskip": 4,
    "max_num_frames_per_episode": None,
    "full_action_space": False,
    "continuous": False,
    "continuous_action_threshold": 0.5,
    "render_mode": None,
    "sound_obs": False,
    "scale_obs": False,
}
_SB3 = {
    "obs_type": "rgb",
    "noop_max": 30,
    "frame_skip": 4,
    "screen_size": 84,
    "terminal_on_life_loss": True,
    "clip_reward": True,
    "action_repeat_probability": 0.0,
    "stack_size": 4,
}
#: The further keywords of each.
OWN: dict[str, dict[str, Any]] = {
    "ale": {
        "img_height": 84,
        "img_width": 84,
        "grayscale": True,
        "stack_num": 4,
        "maxpool": True,
        "noop_max": 30,
        "episodic_life": False,
        "life_loss_info": False,
        "reward_clipping": True,
        "use_fire_reset": True,
    },
    "none": {"obs_type": "rgb", "clip_reward": False},
    "gymnasium": {
        "obs_type": "rgb",
        "noop_max": 30,
        "frame_skip": 4,
        "screen_size": 84,
        "terminal_on_life_loss": False,
        "grayscale_obs": True,
        "grayscale_newaxis": False,
        "stack_size": 4,
        "padding_type": "reset",
        "clip_reward": False,
    },
    "sb3": _SB3,
    "cleanrl": {**_SB3, "gray_formula": "gymnasium"},
    "envpool": {
        "stack_num": 4,
        "frame_skip": 4,
        "noop_max": 30,
        "zero_discount_on_life_loss": False,
        "episodic_life": False,
        "reward_clip": False,
        "use_fire_reset": True,
        "img_height": 84,
        "img_width": 84,
        "use_inter_area_resize": True,
        "gray_scale": True,
    },
}
#: The keywords that EnvPool has under the same names.
ENVPOOL_KEYWORDS = (*OWN["envpool"], "full_action_space", "repeat_action_probability")
#: What EnvPool has in place of the settings of ale-py's ids.
_ENVPOOL_ID = {"frameskip": 1, "repeat_action_probability": 0.0, "max_num_frames_per_episode": None}
ENVPOOL_STEP_LIMIT = 27_000
#: EnvPool uses only the top rows of a taller screen.
ENVPOOL_ROWS = 210


class Keywords(dict[str, Any]):
    """An env's keywords, each checked as it is read."""

    def flag(self, name: str) -> bool:
        return arguments.flag(name, self[name])

    def count(self, name: str, low: int, high: int) -> int:
        return arguments.integer(name, self[name], low, high)

    def choice(self, name: str, options: list[Any]) -> Any:
        return arguments.choice(name, self[name], options)

    def screen_size(self) -> tuple[int, int]:
        """The height and width. A pair is given as width and height, as in OpenCV."""
        size = self["screen_size"]
        pair = size if isinstance(size, (tuple, list)) and len(size) == 2 else (size, size)
        width, height = (arguments.integer("screen_size", side, 1, MAX_SIDE) for side in pair)
        return height, width

    def frameskip(self) -> tuple[int, int]:
        """The range that `AtariEnv` draws its frames a step from."""
        skip = self["frameskip"]
        if isinstance(skip, (tuple, list)) and len(skip) == 2:
            low = arguments.integer("frameskip's lower bound", skip[0], 1, MAX_FRAMES)
            return low, arguments.integer("frameskip's upper bound", skip[1], low + 1, MAX_FRAMES)
        frames = self.count("frameskip", 1, MAX_FRAMES)
        return frames, frames + 1

    def frame_limit(self, low: int) -> int | None:
        name = "max_num_frames_per_episode"
        return None if self[name] is None else self.count(name, low, 2**62)


@dataclasses.dataclass
class PipelineOptions:
    """What differs between pipelines. The fields are those of the Rust env's options."""

    steps: str | dict[str, dict[str, Any]]
    colour: str | None
    size: tuple[int, int] | None
    frame_shape: tuple[int, ...]
    stack: tuple[int, bool] | None
    clip_reward: bool
    #: Calls of the inner env in an agent step.
    repeats: int
    #: Use only this many rows from the top of the screen.
    crop: int | None = None
    bilinear: bool = False
    #: The further options of EnvPool's env, which is an engine of its own.
    envpool: dict[str, Any] | None = None


def _ale(given: Keywords, height: int) -> PipelineOptions:
    size = given.count("img_height", 1, MAX_SIDE), given.count("img_width", 1, MAX_SIDE)
    limit, frameskip = given.frame_limit(1), given.count("frameskip", 1, MAX_FRAMES)
    flags = ("maxpool", "use_fire_reset", "episodic_life", "life_loss_info")
    steps = {
        "frameskip": frameskip,
        "noop_max": given.count("noop_max", 0, MAX_FRAMES),
        "max_frames": 2**62 if limit is None else limit,
        **{name: given.flag(name) for name in flags},
    }
    # This pipeline skips and limits frames by itself.
    given.update(frameskip=1, max_num_frames_per_episode=None)
    colour, shape = ("gray", size) if given.flag("grayscale") else ("rgb", (*size, 3))
    stack = given.count("stack_num", 1, MAX_STACK), True
    return PipelineOptions(
        {"ale": steps}, colour, size, shape, stack, given.flag("reward_clipping"), frameskip
    )


def _none(given: Keywords, height: int) -> PipelineOptions:
    kinds: dict[str, tuple[str | None, tuple[int, ...]]] = {
        "rgb": ("rgb", (height, games.WIDTH, 3)),
        "grayscale": ("gray", (height, games.WIDTH)),
        "ram": (None, (128,)),
    }
    colour, shape = kinds[given.choice("obs_type", [*kinds])]
    return PipelineOptions("raw", colour, None, shape, None, given.flag("clip_reward"), 1)


def _wrapper_steps(given: Keywords) -> dict[str, Any]:
    return {
        "noop_max": given.count("noop_max", 0, MAX_FRAMES),
        "frame_skip": given.count("frame_skip", 1, MAX_FRAMES),
        "terminal_on_life_loss": given.flag("terminal_on_life_loss"),
    }


def _gymnasium(given: Keywords, height: int) -> PipelineOptions:
    steps, size = _wrapper_steps(given), given.screen_size()
    gray, new_axis = given.flag("grayscale_obs"), given.flag("grayscale_newaxis")
    given.choice("obs_type", ["rgb", "grayscale"] if gray else ["rgb"])
    if steps["frame_skip"] > 1 and given.frameskip() != (1, 2):
        raise ValueError("with frame_skip above 1, frameskip must be 1, or frames skip twice")
    if not isinstance(given["padding_type"], str):
        raise ValueError(
            'a custom padding_type is not offered; "reset" and "zero" are. Use stack_size=None '
            "under paceline.wrappers.FrameStackObservation."
        )
    zeros = given.choice("padding_type", ["reset", "zero"]) == "zero"
    stack = (
        None if given["stack_size"] is None else (given.count("stack_size", 1, MAX_STACK), zeros)
    )
    shape = (*size, 3) if not gray else (*size, 1) if new_axis else size
    colour, clip = "gray" if gray else "rgb", given.flag("clip_reward")
    return PipelineOptions(
        {"gymnasium": steps}, colour, size, shape, stack, clip, steps["frame_skip"]
    )


def _sb3(given: Keywords, height: int) -> PipelineOptions:
    steps, size = _wrapper_steps(given), given.screen_size()
    name = "action_repeat_probability"
    steps[name] = arguments.real(name, given[name], 0, 1)
    given.choice("obs_type", ["rgb"])
    if given.flag("continuous"):
        raise ValueError("continuous=True is not offered with SB3's wrappers, which play indices")
    own = given["preprocessing"] == "sb3"
    colour = "gray_before_resize" if own else "gray_after_resize"
    if not own and given.choice("gray_formula", ["gymnasium", "opencv"]) == "opencv":
        colour = "open_cv_gray_after_resize"
    stack = given.count("stack_size", 1, MAX_STACK), own
    return PipelineOptions(
        {"sb3": steps}, colour, size, size, stack, given.flag("clip_reward"), steps["frame_skip"]
    )


def _envpool(given: Keywords, height: int) -> PipelineOptions:
    for name, instead in (
        ("frameskip", "frame_skip"),
        ("max_num_frames_per_episode", "max_episode_steps"),
    ):
        if given[name] != _ENVPOOL_ID[name]:
            raise TypeError(f'preprocessing="envpool" has no {name}; it has {instead}')
    if given.flag("continuous"):
        raise ValueError('continuous=True is not offered with preprocessing="envpool"')
    size = given.count("img_height", 1, MAX_SIDE), given.count("img_width", 1, MAX_SIDE)
    flags = ("episodic_life", "use_fire_reset", "zero_discount_on_life_loss")
    own = {
        "stack_num": given.count("stack_num", 1, MAX_STACK),
        "frame_skip": given.count("frame_skip", 1, MAX_FRAMES),
        "noop_max": given.count("noop_max", 1, MAX_FRAMES),
        **{name: given.flag(name) for name in flags},
    }
    colour, planes = ("gray", 1) if given.flag("gray_scale") else ("rgb", 3)
    return PipelineOptions(
        steps="raw",
        colour=colour,
        size=size,
        frame_shape=(planes * own["stack_num"], *size),
        stack=None,
        clip_reward=given.flag("reward_clip"),
        repeats=own["frame_skip"],
        crop=ENVPOOL_ROWS,
        bilinear=not given.flag("use_inter_area_resize"),
        envpool=own,
    )


_PIPELINES: dict[str, Callable[[Keywords, int], PipelineOptions]] = {
    "ale": _ale,
    "none": _none,
    "gymnasium": _gymnasium,
    "sb3": _sb3,
    "cleanrl": _sb3,
    "envpool": _envpool,
}


def keywords(spec: EnvSpec, kwargs: dict[str, Any]) -> Keywords:
    """Every keyword of the chosen pipeline, with its value."""
    # Before 0.11, ale-py registered its ids with no vector env, and with `obs_type`.
    standard = games.specs().get(spec.id, spec)
    if spec.kwargs.get("obs_type") == "rgb":
        rest = {key: value for key, value in spec.kwargs.items() if key != "obs_type"}
        spec = dataclasses.replace(spec, kwargs=rest)
    name = {**spec.kwargs, **kwargs}.get("preprocessing")
    if name is None:
        batched = spec.vector_entry_point or (
            standard.vector_entry_point and spec.kwargs == standard.kwargs
        )
        name = "ale" if batched else "none"
    name = arguments.choice("preprocessing", name, [*OWN])
    for keyword in kwargs.keys() - COMMON.keys() - OWN[name].keys():
        others = " or ".join(f'"{other}"' for other in OWN if keyword in OWN[other])
        if others:
            raise TypeError(
                f'{spec.id} has no keyword {keyword!r} under preprocessing="{name}"; it belongs '
                f"to preprocessing={others}. {arguments.suggestion(keyword, OWN[name])}"
            )
    # A pipeline's own settings replace those of ale-py's ids, but not what a user registered.
    replacements: dict[str, dict[str, Any]] = {"ale": {"frameskip": 4}, "envpool": _ENVPOOL_ID}
    replaced = replacements.get(name, {})
    own = {k: v for k, v in replaced.items() if spec.kwargs.get(k) == standard.kwargs.get(k)}
    if name == "gymnasium":
        own["frameskip"] = 1
    if name == "envpool" and spec.max_episode_steps is None:
        spec = dataclasses.replace(spec, max_episode_steps=ENVPOOL_STEP_LIMIT)
    kwargs = {**own, **kwargs, "preprocessing": name}
    return Keywords(with_defaults(spec, kwargs, **COMMON, **OWN[name]))


def as_ale_float(value: float) -> float:
    """ALE keeps a float setting as text with six digits, and reads that as a float32."""
    return float(np.float32(f"{np.float32(value):.6g}"))


def config(spec: EnvSpec, kwargs: dict[str, Any]) -> AtariConfig:
    given = keywords(spec, kwargs)
    name, game = given["preprocessing"], given["game"]
    cartridge = games.cartridge(game)
    if given.flag("sound_obs"):
        raise ValueError("sound_obs is not offered: the emulator makes no sound")
    if given["render_mode"] == "human":
        raise ValueError(
            'render_mode="human" is not offered; put gymnasium.wrappers.vector.HumanRendering '
            'around render_mode="rgb_array"'
        )
    pipeline = _PIPELINES[name](given, cartridge["height"])
    frameskip = given.frameskip()
    skips_twice = frameskip[0] > 1 and pipeline.repeats > 1
    if name in ("sb3", "cleanrl") and skips_twice and "frameskip" not in kwargs:
        warnings.warn(
            f"{spec.id} skips frames by itself, and {name}'s wrappers skip again. That is what "
            "they do on this id, but most people want frameskip=1 or a NoFrameskip id.",
            stacklevel=1,
        )
    mode, difficulty = (
        None if given[key] is None else given.choice(key, cartridge[plural])
        for key, plural in (("mode", "modes"), ("difficulty", "difficulties"))
    )
    sticky = arguments.real("repeat_action_probability", given["repeat_action_probability"], 0, 1)
    continuous, scaled = given.flag("continuous"), given.flag("scale_obs")
    full = given.flag("full_action_space") or continuous
    actions = games.legal_actions(cartridge) if full else cartridge["minimal_actions"]
    shape = (pipeline.stack[0], *pipeline.frame_shape) if pipeline.stack else pipeline.frame_shape
    if math.prod(shape) > MAX_OBSERVATION:
        raise ValueError(f"an observation may have at most {MAX_OBSERVATION:,} values, got {shape}")
    space = Box(0, 1, shape, np.float32) if scaled else Box(0, 255, shape, np.uint8)
    variant = (
        f"mode {cartridge['modes'][0] if mode is None else mode}, difficulty {difficulty or 0}"
    )
    options = {
        # This text is stored in snapshots, and must not change.
        "kind": f"Atari {game} ({variant}, {name}, {space.dtype} {'x'.join(map(str, shape))})",
        "settings": {
            "game": game,
            "rom": list(roms.find_rom(game, given["rom_dir"])),
            "emulation": EMULATION,
            "mode": mode,
            "difficulty": difficulty,
            "sticky": as_ale_float(sticky),
            "max_frames": given.frame_limit(0) or None,
        },
        "full_action_space": full,
        "continuous": continuous,
        "frameskip": frameskip,
        "scale_obs": scaled,
        "max_episode_steps": given["max_episode_steps"],
        **vars(pipeline),
    }
    polar = np.array([[0, -np.pi, 0], [1, np.pi, 1]], np.float32)
    threshold = "continuous_action_threshold"
    return AtariConfig(
        engine="atari_envpool" if pipeline.envpool else "atari",
        engine_config={"options": options, "envpool": options.pop("envpool")},
        details={"preprocessing": name},
        observation_space=space,
        action_space=Box(polar[0], polar[1]) if continuous else Discrete(len(actions)),
        state_bytes=150_000 + 2 * space.low.nbytes,
        metadata={"render_modes": ["rgb_array"], "render_fps": 30},
        render_mode=given.choice("render_mode", [None, "rgb_array"]),
        attributes={"get_action_meanings": lambda: [games.ACTION_MEANINGS[a] for a in actions]},
        frames_per_step=pipeline.repeats * (sum(frameskip) - 1) / 2,
        dense_infos=name == "ale",
        plain_actions=not continuous,
        signals_life_loss=bool(given.get("life_loss_info") and not given["episodic_life"]),
        continuous_action_threshold=arguments.real(threshold, given[threshold]),
        reports_seeds=name not in ("ale", "envpool"),
    )
