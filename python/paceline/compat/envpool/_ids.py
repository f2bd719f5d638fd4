"""EnvPool's ids."""

import functools

from paceline._vector import arguments
from paceline.compat.envpool import _mujoco, _tasks

#: Each gives one family's tasks by id.
_TABLES = [
    functools.cache(table)
    for table in (_tasks.atari, _tasks.procgen, _tasks.gymnasium_envs, _mujoco.tasks)
]


def tasks() -> dict[str, _tasks.Task]:
    return {task_id: task for table in _TABLES for task_id, task in table().items()}


def find(task_id: str) -> _tasks.Task:
    for table in _TABLES:
        if task_id in table():
            return table()[task_id]
    hint = arguments.suggestion(str(task_id), tasks())
    if not hint.startswith("Did you mean"):
        hint = "paceline.make_vec runs any gymnasium env."
    # EnvPool's type for an unknown id.
    raise AssertionError(
        f"{task_id} is not supported; list_all_envs() has the ids that are. {hint}"
    )
