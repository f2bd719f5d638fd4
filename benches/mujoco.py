"""MuJoCo beside EnvPool, and beside the library's own `mujoco.batch` and bare `mj_step` calls.

Those two only step the physics, and compute no observations, rewards or resets.
"""

import functools
import itertools

import gymnasium
import numpy as np

import paceline
from benches.part import Part, geometric_mean, markdown, ratio, speed_table
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.bench.fields import native_field
from paceline._tools.bench.race import Stepper

#: A whole episode of the tasks that never terminate, with its reset.
RECORDED_STEPS = 1001
ENVPOOL = ("EnvPool", "EnvPool async")


def record(env_id: str) -> list[tuple]:
    """Random play: each step's action, or `None` for a reset, and the state after it."""
    with paceline.make_vec(env_id, 1) as envs:
        envs.action_space.seed(0)
        envs.reset(seed=0)
        (data,), steps, ended = envs.get_attr("data"), [], True
        for _ in range(RECORDED_STEPS):
            action = envs.action_space.sample()
            flags = envs.step(action)[2:4] if steps else ([False], [False])
            steps.append((None if ended else action[0], data.qpos.copy(), data.qvel.copy()))
            ended = flags[0][0] or flags[1][0]
    return steps


def step_loop(env_id: str, recorded: list[tuple], count: int) -> Stepper:
    """Replays the recording, because the cost of a step depends on the robot's contacts."""
    import mujoco

    env = gymnasium.make(env_id).unwrapped
    model, frames = env.model, env.frame_skip
    players = []
    for index in range(count):
        data, first = mujoco.MjData(model), index * len(recorded) // count
        _, data.qpos, data.qvel = recorded[first - 1]
        players.append((data, data.ctrl, itertools.cycle(recorded[first:] + recorded[:first])))

    def step() -> int:
        for data, controls, steps in players:
            action, qpos, qvel = next(steps)
            if action is None:
                data.qpos, data.qvel = qpos, qvel
            else:
                controls[:] = action
                mujoco.mj_step(model, data, frames)
        return count

    return step


class BatchReplay:
    """Replays the recording as `step_loop` does, on the threads of `mujoco.batch`."""

    def __init__(self, env_id: str, recorded: list[tuple], count: int, cores: int):
        from mujoco.batch import Batch

        env = gymnasium.make(env_id).unwrapped
        self._batch, self._frames = Batch(env.model, count, cores), env.frame_skip
        self._controls, self._qpos, self._qvel = map(self._batch.bind, ("ctrl", "qpos", "qvel"))
        actions, qpos, qvel = zip(*recorded, strict=True)
        moves = np.array([action is not None for action in actions])
        controls = np.array([np.zeros(env.model.nu) if own is None else own for own in actions])
        qpos, qvel = np.array(qpos), np.array(qvel)
        firsts = np.arange(count) * len(recorded) // count
        self._qpos[:], self._qvel[:] = qpos[firsts - 1], qvel[firsts - 1]
        # Each step's arrays are made beforehand, so that only the library's work is timed.
        steps = []
        for places in (firsts + np.arange(len(recorded))[:, None]) % len(recorded):
            resets = np.flatnonzero(~moves[places])
            moving = np.flatnonzero(moves[places]).astype(np.int32) if len(resets) else None
            starts = places[resets]
            steps.append((controls[places], moving, resets, qpos[starts], qvel[starts]))
        self._steps = itertools.cycle(steps)

    def step(self, ignored_actions: object) -> None:
        self._controls[:], moving, resets, qpos, qvel = next(self._steps)
        if moving is not None:
            self._qpos[resets], self._qvel[resets] = qpos, qvel
        self._batch.step(moving, self._frames)

    def reset(self) -> None:
        """The replay begins in the middle of the recording."""

    def close(self) -> None:
        del self._batch


def measure(settings: Settings) -> dict[str, Report]:
    reports = {}
    for env_id in (name for name in paceline.list_envs("mujoco") if name.endswith("-v5")):
        field, recorded = native_field(env_id, {}), record(env_id)
        field.peers = [peer for peer in field.peers if peer.name in ENVPOOL]
        field.peers += [Contender("mujoco.batch", functools.partial(BatchReplay, env_id, recorded))]
        field.limits = {"bare mj_step": functools.partial(step_loop, env_id, recorded)}
        reports[env_id] = contest.run(field, settings)
    return reports


def table(reports: dict[str, Report]) -> str:
    rows = [
        [other, geometric_mean(ratio(report, "paceline", [other]) for report in reports.values())]
        for other in (*ENVPOOL, "mujoco.batch", "bare mj_step")
    ]
    return f"{speed_table('Task', reports, mean=True)}\n\n{markdown(['Against', 'Ratio'], rows)}"


PARTS = {"mujoco": Part(measure, table, num_envs=32, seconds=0.15)}
