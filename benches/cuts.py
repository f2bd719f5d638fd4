"""CleanRL's Atari chain as programs change it, on one core, beside gymnasium's `SyncVectorEnv`."""

import functools
import tempfile
from collections.abc import Callable
from typing import Any

import gymnasium

import paceline
from benches.part import Part, markdown
from benches.programs import Unknown, cleanrl_atari
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import Stepper, race, random_actions, random_play

ACTIONS = gymnasium.spaces.Discrete(4)


def reset_in_factory(index: int) -> Any:
    env = cleanrl_atari()
    env.reset(seed=index)
    return env


def idle_recorder(index: int) -> Any:
    def record(env: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:  # Nothing is ever written.
            return gymnasium.wrappers.RecordVideo(env, f"{folder}/videos", lambda episode: False)

    return cleanrl_atari() if index else cleanrl_atari(record, render_mode="rgb_array")


#: Each takes the env's index.
FACTORIES: dict[str, Callable[[int], Any]] = {
    "unchanged": lambda index: cleanrl_atari(),
    "an unknown wrapper outermost": lambda index: Unknown(cleanrl_atari()),
    "an unknown wrapper inside the frame skip": lambda index: cleanrl_atari(Unknown),
    "a seeded reset in the factory": reset_in_factory,
    "an idle RecordVideo on env 0": idle_recorder,
}


def play_one(env: Any) -> Stepper:
    actions = random_actions(ACTIONS, 1)
    env.reset()

    def step() -> int:
        if any(env.step(next(actions)[0])[2:4]):
            env.reset()
        return 1

    return step


def compare(name: str, ours: Stepper, theirs: Stepper, settings: Settings) -> list[Any]:
    timings = race({"ours": ours, "theirs": theirs}, settings.rounds, settings.seconds, name)
    return [
        name,
        *(own.median for own in timings.values()),
        timings["ours"].over(timings["theirs"]),
    ]


def measure(settings: Settings) -> list[list[Any]]:
    rows, count = [], settings.num_envs
    for name, factory in FACTORIES.items():
        factories = [functools.partial(factory, index) for index in range(count)]
        pools = [
            paceline.vectorize(factories, num_threads=1),
            gymnasium.vector.SyncVectorEnv(factories, copy=False),
        ]
        ours, theirs = (random_play(pool, ACTIONS, count) for pool in pools)
        rows.append(compare(name, ours, theirs, settings))
        for pool in pools:
            pool.close()
    ours, theirs = map(play_one, (paceline.accelerate(cleanrl_atari()), cleanrl_atari()))
    return [*rows, compare("one env, under accelerate", ours, theirs, settings)]


def table(rows: list[list[Any]]) -> str:
    return markdown(["Steps/s", "paceline", "gymnasium", "Ratio"], rows)


PARTS = {"cuts": Part(measure, table, num_envs=8, rounds=7, seconds=0.3)}
