"""What send/recv gains over lockstep while a policy thinks, and how it compares with EnvPool's."""

import collections
import functools
import time
from collections.abc import Callable
from typing import Any

import paceline
from benches.atari import HEADLINE
from benches.part import Part, markdown, rates, ratio
from benches.python_envs import ENVS
from paceline._tools.bench import contest
from paceline._tools.bench.contenders import Contender, half
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.bench.fields import native_field
from paceline._tools.bench.race import overlapped_play, race, random_play


def sleeping_policy(make: Callable[..., Any], label: str, settings: Settings) -> list[float]:
    """The policy takes a batch of observations, and as long as stepping them does.

    Lockstep has that many envs. Send/recv has twice as many, so half can run while it sleeps.
    """
    size = half(settings.num_envs)
    with make(size) as lockstep, make(2 * size, batch_size=size) as overlapped:
        space = lockstep.single_action_space
        play = random_play(lockstep, space, size)
        # A machine's speed drifts, so the pause follows the latest lockstep steps.
        recent = collections.deque([0.0], maxlen=50)

        def think() -> None:
            time.sleep(sum(recent) / len(recent))

        def think_and_play() -> int:
            think()
            start = time.perf_counter()
            steps = play()
            recent.append(time.perf_counter() - start)
            return steps

        contenders = {
            "lockstep": think_and_play,
            "send/recv": overlapped_play(overlapped, space, size, think),
        }
        plain, faster = race(contenders, settings.rounds, settings.seconds, label).values()
    return [plain.median, faster.median, faster.over(plain)]


def against_envpool(settings: Settings) -> Report:
    """Both libraries in both modes, with no policy."""

    def make(count: int, cores: int) -> Any:
        return paceline.make_vec(HEADLINE, count, num_threads=cores, batch_size=half(count))

    field = native_field(HEADLINE, {})
    field.ours.append(Contender("paceline send/recv", make, overlapped=True, lingers=0.01))
    field.peers = [peer for peer in field.peers if peer.name.startswith("EnvPool")]
    return contest.run(field, settings)


def measure(settings: Settings) -> dict[str, Any]:
    cores = settings.num_threads
    makers: dict[str, Callable[..., Any]] = {
        name: functools.partial(paceline.make_vec, name, num_threads=cores)
        for name in (HEADLINE, "coinrun")
    }
    for name, factory in ENVS.items():
        makers[f"{name}, in workers"] = lambda count, factory=factory, **options: (
            paceline.AsyncVectorEnv([factory] * count, num_workers=cores, **options)
        )
    return {
        "sleeping_policy": {k: sleeping_policy(make, k, settings) for k, make in makers.items()},
        "against_envpool": against_envpool(settings),
    }


def table(results: dict[str, Any]) -> str:
    rows = [[name, *row] for name, row in results["sleeping_policy"].items()]
    report = results["against_envpool"]
    modes = [
        [mode, rates(report)[ours], rates(report).get(theirs), ratio(report, ours, [theirs])]
        for mode, ours, theirs in (
            ("lockstep", "paceline", "EnvPool"),
            ("send/recv", "paceline send/recv", "EnvPool async"),
        )
    ]
    first = markdown(["With a policy", "Lockstep", "Send/recv", "Ratio"], rows)
    return f"{first}\n\n{markdown(['No policy', 'paceline', 'EnvPool', 'Ratio'], modes)}"


PARTS = {"send_recv": Part(measure, table, rounds=21, seconds=0.15)}
