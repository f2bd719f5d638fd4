"""The real libraries that each pipeline must equal, and those that it is raced against."""

import contextlib
import functools
import io
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from paceline._families.atari import envpool_reference as atari_envpool
from paceline._families.atari import other_builds, pipelines, roms
from paceline._families.atari.pipelines import COMMON, OWN, Keywords
from paceline._tools.bench.contenders import Contender, envpool_contenders, python_contenders
from paceline._tools.family import FamilyTools
from paceline._vector import arguments
from paceline._versions import AutoresetMode, get_wrapper_attr
from paceline._versions.references import atari_env, sync_pool, wrappers

_NOT_ATARI_ENV = ("preprocessing", "rom_dir", "scale_obs")
_NOT_VECTOR_ENV = ("mode", "difficulty", "render_mode", "sound_obs")
#: The keywords that ALE's vector env shares with EnvPool.
_SHARED = ("img_height", "img_width", "stack_num", "noop_max", "episodic_life", "use_fire_reset")


def _ale_py() -> Any:
    ale_py = arguments.require("ale_py", "The Atari reference", "ale-py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return ale_py


@contextlib.contextmanager
def _rom_for_ale_py(given: Keywords, folder: str) -> Iterator[None]:
    """Put the ROM that paceline found where ale-py looks, and under the only name that it takes."""
    Path(folder, f"{given['game']}.bin").write_bytes(roms.find_rom(given["game"], given["rom_dir"]))
    # ale-py announces the folder on every load.
    silence = contextlib.redirect_stdout(io.StringIO())
    with mock.patch.dict(os.environ, ALE_ROMS_DIR=folder), silence:
        yield


def _plain_keywords(spec: EnvSpec, kwargs: dict[str, Any]) -> Keywords:
    """The values that paceline has accepted, in the only types that the references take."""
    given = pipelines.keywords(spec, kwargs)
    defaults = COMMON | OWN[given["preprocessing"]]

    def plain(name: str, value: Any) -> Any:
        if isinstance(defaults.get(name), bool):
            return bool(value)
        if name in ("mode", "difficulty") and value is not None:
            return int(value)
        if name == "frameskip" and given.frameskip() == (1, 2):
            return 1
        return tuple(value) if isinstance(value, list) else value

    return Keywords({name: plain(name, value) for name, value in given.items()})


def _vector_env(given: Keywords, num_envs: int, **options: Any) -> VectorEnv:
    if not hasattr(_ale_py(), "AtariVectorEnv"):
        raise ValueError(
            f"ale-py {_ale_py().__version__} has no vector env to compare with; "
            "use --set preprocessing=none, gymnasium, sb3 or cleanrl"
        )
    names = [n for n in (*COMMON, *OWN["ale"]) if n not in _NOT_ATARI_ENV + _NOT_VECTOR_ENV]
    keywords = {name: given[name] for name in names}
    if keywords["max_num_frames_per_episode"] is None:
        keywords["max_num_frames_per_episode"] = 2**31 - 1
    folder = tempfile.TemporaryDirectory()
    with _rom_for_ale_py(given, folder.name):
        envs = _ale_py().AtariVectorEnv(num_envs=num_envs, **keywords, **options)
    weakref.finalize(envs, folder.cleanup)  # It reads the ROM again at every seeded reset.
    envs.metadata = dict(envs.metadata)  # Its instances share one dict.
    return envs


def single_env(given: Keywords) -> gymnasium.Env[Any, Any]:
    def only(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names}

    name, steps = given["preprocessing"], ("noop_max", "frame_skip", "terminal_on_life_loss")

    _ale_py()
    taken = only("obs_type", *(n for n in COMMON if n not in _NOT_ATARI_ENV))
    installed, taken = atari_env(taken, COMMON)

    class AtariEnv(installed):  # type: ignore[misc,valid-type]
        def load_game(self) -> None:
            with tempfile.TemporaryDirectory() as folder, _rom_for_ale_py(given, folder):
                super().load_game()

    env: Any = AtariEnv(**taken)
    if given.get("noop_max") and env.get_action_meanings()[0] != "NOOP":
        raise ValueError(
            f"the first action of {given['game']} is not NOOP, so the reference's wrappers refuse "
            "noop_max; compare with noop_max=0 or full_action_space=True"
        )
    if name == "gymnasium":
        image = ("screen_size", "grayscale_obs", "grayscale_newaxis", "scale_obs")
        env = wrappers.AtariPreprocessing(env, **only(*steps, *image))
        if given["stack_size"] is not None:
            env = wrappers.FrameStackObservation(env, **only("stack_size", "padding_type"))
    elif name != "none":
        env = _sb3_chain(env, given)
    if given["scale_obs"] and name != "gymnasium":
        space = Box(0, 1, env.observation_space.shape, np.float32)
        env = wrappers.TransformObservation(env, lambda obs: obs.astype(np.float32) / 255, space)
    if given["clip_reward"] and name in ("none", "gymnasium"):
        env = wrappers.ClipReward(env, -1, 1)
    limit = given["max_episode_steps"]
    return env if limit is None else wrappers.TimeLimit(env, limit)


def _sb3_chain(env: gymnasium.Env[Any, Any], given: Keywords) -> gymnasium.Env[Any, Any]:
    module = "stable_baselines3.common.atari_wrappers"
    sb3 = arguments.require(module, "This reference", "stable-baselines3 opencv-python")
    if given["preprocessing"] == "sb3":
        names = OWN["sb3"].keys() - {"obs_type", "stack_size", "screen_size"}
        env = warp = sb3.AtariWrapper(env, **{name: given[name] for name in names})
        # `AtariWrapper` takes only one side, but its `WarpFrame` has two.
        while not isinstance(warp, sb3.WarpFrame):
            warp = warp.env
        height, width = given.screen_size()
        warp.__init__(warp.env, width, height)
        env = wrappers.ReshapeObservation(env, (height, width))
        return wrappers.FrameStackObservation(env, given["stack_size"], padding_type="zero")
    fires = "FIRE" in get_wrapper_attr(env, "get_action_meanings")()
    sticky, is_opencv = given["action_repeat_probability"], given["gray_formula"] == "opencv"
    for wanted, wrapper, *keywords in (
        (sticky, sb3.StickyActionEnv, sticky),
        (given["noop_max"], sb3.NoopResetEnv, given["noop_max"]),
        (given["frame_skip"] > 1, sb3.MaxAndSkipEnv, given["frame_skip"]),
        (given["terminal_on_life_loss"], sb3.EpisodicLifeEnv),
        (fires, sb3.FireResetEnv),
        (given["clip_reward"], sb3.ClipRewardEnv),
        (True, wrappers.ResizeObservation, given.screen_size()),
        (True, _opencv_gray if is_opencv else wrappers.GrayscaleObservation),
        (True, wrappers.FrameStackObservation, given["stack_size"]),
    ):
        env = wrapper(env, *keywords) if wanted else env
    return env


def _opencv_gray(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """What `GrayScaleObservation` does in gymnasium 0.29."""
    cv2 = arguments.require("cv2", "This reference", "opencv-python")
    space = wrappers.GrayscaleObservation(env).observation_space
    return wrappers.TransformObservation(env, lambda o: cv2.cvtColor(o, cv2.COLOR_RGB2GRAY), space)


class AtariTools(FamilyTools):
    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        given = _plain_keywords(spec, kwargs)
        if given["preprocessing"] == "envpool":
            return atari_envpool.Reference(given, num_envs, autoreset_mode)
        if given["preprocessing"] == "ale":
            for name in ("mode", "difficulty", "scale_obs", "max_episode_steps"):
                if given[name] not in (None, False):
                    raise ValueError(f"ale-py's vector env has no {name}, so there is no reference")
            return _vector_env(given, num_envs, autoreset_mode=autoreset_mode)
        if given["preprocessing"] in ("sb3", "cleanrl") and given["max_episode_steps"]:
            raise ValueError("SB3's wrappers have no max_episode_steps, so there is no reference")
        factories = [functools.partial(single_env, given)] * num_envs
        return sync_pool(factories, autoreset_mode)

    def peers(self, spec: EnvSpec, kwargs: dict[str, Any]) -> list[Contender]:
        """ALE's vector env and EnvPool have one pipeline each. The others run as Python envs."""
        given = _plain_keywords(spec, kwargs)
        if given["preprocessing"] == "envpool":
            return envpool_contenders(atari_envpool.task(given), **atari_envpool.keywords(given))
        if given["preprocessing"] != "ale":
            return python_contenders(functools.partial(single_env, given))

        def ale(num_envs: int, cores: int) -> VectorEnv:
            return _vector_env(given, num_envs, num_threads=cores)

        envpool = envpool_contenders(
            atari_envpool.task(given),
            repeat_action_probability=given["repeat_action_probability"],
            full_action_space=given["full_action_space"],
            frame_skip=given["frameskip"],
            gray_scale=given["grayscale"],
            reward_clip=given["reward_clipping"],
            **{name: given[name] for name in _SHARED},
        )
        return [Contender("ALE vector env", ale), *envpool]

    def why_different(self, spec: EnvSpec, kwargs: dict[str, Any]) -> str | None:
        given = pipelines.keywords(spec, kwargs)
        if given["preprocessing"] == "envpool":
            return None
        if difference := other_builds.game_difference(given["game"]):
            return difference
        if given["preprocessing"] == "ale":
            return other_builds.ale_py_difference(_ale_py())
        return None if given["preprocessing"] == "none" else other_builds.opencv_difference()

    def verified_ids(self) -> list[str]:
        return [env_id for env_id in self.family.specs() if env_id.endswith("-v5")]
