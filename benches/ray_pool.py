"""A pool on two local Ray nodes beside the local pool on the same cores, and its bytes per step."""

import paceline
from benches.part import Part, markdown
from benches.ray_cluster import two_nodes
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import Stepper, race, random_play

GAMES = ("ALE/Pong-v5", "ALE/Breakout-v5", "ALE/MsPacman-v5", "ALE/Seaquest-v5")


def measure(settings: Settings) -> dict[str, dict[str, float]]:
    cores = max(1, settings.num_threads // 2)
    with two_nodes(cores):
        return {env_id: _compare(env_id, cores, settings) for env_id in GAMES}


class _Blind:
    """Steps a shard and returns nothing, which bounds what any pool on Ray's actors can reach."""

    def __init__(self, env_id: str, count: int, cores: int):
        envs = paceline.make_vec(env_id, count, num_threads=cores)
        self._step = random_play(envs, envs.single_action_space, count)

    def step(self) -> int:
        return self._step()


def _blind_play(env_id: str, count: int, cores: int) -> Stepper:
    import ray

    actor = ray.remote(num_cpus=0, enable_task_events=False, scheduling_strategy="SPREAD")(_Blind)
    actors = [actor.remote(env_id, count // 2, cores) for _ in range(2)]

    def step() -> int:
        return sum(ray.get([actor.step.remote() for actor in actors]))

    step()
    return step


def _compare(env_id: str, cores: int, settings: Settings) -> dict[str, float]:
    count = settings.num_envs
    with (
        paceline.make_vec(env_id, count, num_threads=2 * cores) as local,
        paceline.make_vec(env_id, count, "ray", num_shards=2, num_threads=cores) as remote,
    ):
        pools = {"local": local, "ray": remote}
        players = {name: random_play(p, p.single_action_space, count) for name, p in pools.items()}
        before, steps = remote._backend.group.traffic, 0

        def counted() -> int:
            nonlocal steps
            steps += count
            return players["ray"]()

        blind = _blind_play(env_id, count, cores)
        contenders = {**players, "ray": counted, "blind": blind}
        timings = race(contenders, settings.rounds, settings.seconds, env_id)
        return {
            "Local steps/s": timings["local"].median,
            "Ray steps/s": timings["ray"].median,
            "Ratio": timings["ray"].over(timings["local"]),
            "Ratio if nothing is sent back": timings["blind"].over(timings["local"]),
            "Bytes per env step": (remote._backend.group.traffic - before) / steps,
        }


def table(rows: dict[str, dict[str, float]]) -> str:
    return markdown(["Game", *rows[GAMES[0]]], ([key, *row.values()] for key, row in rows.items()))


PARTS = {"ray": Part(measure, table, num_envs=256, rounds=9)}
