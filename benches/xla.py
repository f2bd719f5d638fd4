"""A rollout in `lax.scan` through `xla()`, beside a Python loop and beside `io_callback`."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import paceline
from benches.atari import HEADLINE
from benches.part import Part, markdown
from paceline._tools.bench.contest import Settings
from paceline._tools.bench.race import Stepper, race, random_actions


def scanned(step: Callable[..., Any], handle: Any, obs: Any, actions: Any) -> Stepper:
    """Like the Python loop, it keeps the latest observations and every reward."""
    import jax

    def body(carry: Any, action: Any) -> Any:
        handle, (obs, reward, *_) = step(carry[0], action)
        return (handle, obs), reward

    rollout = jax.jit(lambda carry, actions: jax.lax.scan(body, carry, actions))
    carry, actions = jax.device_put(((handle, obs), actions))

    def run() -> int:
        nonlocal carry
        carry, rewards = jax.block_until_ready(rollout(carry, actions))
        return int(rewards.size)

    run()
    return run


def through_callback(envs: Any, actions: Any) -> Stepper:
    """What any vector env can offer JAX."""
    import jax
    from jax.experimental import io_callback

    def step_on_host(action: Any) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, _ = envs.step(np.asarray(action))
        return obs, reward.astype(np.float32), terminated, truncated

    example = step_on_host(actions[0])
    shapes = tuple(jax.ShapeDtypeStruct(part.shape, part.dtype) for part in example)

    def step(handle: Any, action: Any) -> Any:
        return handle, io_callback(step_on_host, shapes, action, ordered=True)

    return scanned(step, None, example[0], actions)


def compare(env_id: str, length: int, settings: Settings) -> list[float]:
    """The three rates, and the scan's ratio to the other two."""
    count = settings.num_envs
    with contextlib.ExitStack() as stack:
        pools: list[Any] = [
            stack.enter_context(paceline.make_vec(env_id, count, num_threads=settings.num_threads))
            for _ in range(3)
        ]
        obs, *_ = (envs.reset(seed=0)[0] for envs in pools)
        draws = random_actions(pools[0].single_action_space, count)
        actions = np.stack(list(itertools.islice(draws, length)))
        handle, _, step = pools[0].xla()

        def loop() -> int:
            return count * len([pools[1].step(action)[1] for action in actions])

        contenders = {
            "scan": scanned(step, handle, obs, actions),
            "Python loop": loop,
            "io_callback": through_callback(pools[2], actions),
        }
        ours, *others = race(contenders, settings.rounds, settings.seconds, env_id).values()
    return [ours.median, *(other.median for other in others), *map(ours.over, others)]


def measure(settings: Settings) -> dict[str, list[float]]:
    lengths = {HEADLINE: 64, "CartPole-v1": 1024}
    return {env_id: compare(env_id, length, settings) for env_id, length in lengths.items()}


def table(results: dict[str, list[float]]) -> str:
    header = ["Steps/s", "scan", "Python loop", "io_callback", "To the loop", "To io_callback"]
    return markdown(header, [[env_id, *row] for env_id, row in results.items()])


PARTS = {"xla": Part(measure, table, rounds=15, seconds=0.3)}
