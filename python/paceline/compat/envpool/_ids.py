"""EnvPool's ids."""

import functools

from paceline._vector import arguments
from paceline.compat.envpool import _mujoco, _tasks


@functools.cache
def tasks() -> dict[str, _tasks.Task]:
    return {**_tasks.atari(), **_tasks.procgen(), **_tasks.classic(), **_mujoco.tasks()}


def find(task_id: str) -> _tasks.Task:
    if task_id not in tasks():
        hint = arguments.suggestion(str(task_id), tasks())
        if not hint.startswith("Did you mean"):
            hint = "paceline.make_vec runs any gymnasium env."
        raise AssertionError(  # EnvPool's type for an unknown id.
            f"{task_id} is not supported. Of EnvPool's envs, paceline offers Atari, Procgen, "
            "classic control, and gymnasium's MuJoCo tasks in v4 and v5; list_all_envs() has the "
            f"ids. {hint}"
        )
    return tasks()[task_id]
