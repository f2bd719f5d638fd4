"""The ids `procgen-<game>-v0` of the old `gym`."""

import importlib
from typing import Any

from paceline._vector import arguments
from paceline._versions import old_gym
from paceline.compat.procgen.env import ENV_NAMES, ProcgenGym3Env


def make_env(render_mode: str | None = None, render: bool = False, **kwargs: Any) -> Any:
    """One game as an env of `gym`. It needs `gym3`.

    Args:
        render_mode: "rgb_array" for large pictures, or "human" to show them in a window.
        render: The same as `render_mode="human"`.
        **kwargs: The keywords of `ProcgenGym3Env`.

    Returns:
        A `gym3.ToGymEnv`.
    """
    gym3 = arguments.require("gym3", "Procgen as an env of gym", "gym3")
    shown = render or render_mode == "human"
    mode = "rgb_array" if shown else render_mode
    games = ProcgenGym3Env(1, num_threads=0, render_mode=mode, **kwargs)
    frames = gym3.ExtractDictObWrapper(games, "rgb")
    return gym3.ToGymEnv(gym3.ViewerWrapper(frames, tps=15, info_key="rgb") if shown else frames)


def register_environments() -> None:
    """Give `gym`, if it is installed, each id that it does not have yet."""
    if old_gym.installed() is None:
        return
    envs = importlib.import_module("gym.envs")
    known = getattr(envs.registry, "env_specs", envs.registry)  # It is a dict from gym 0.24 on.
    for game in ENV_NAMES:
        if (env_id := f"procgen-{game}-v0") not in known:
            envs.register(env_id, entry_point=f"{__name__}:make_env", kwargs={"env_name": game})
