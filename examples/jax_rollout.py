"""A whole rollout, policy and envs together, as one compiled JAX program.

python examples/jax_rollout.py --env ALE/Breakout-v5 --num-envs 16
"""

import argparse
import time
from typing import Any

import jax
import jax.numpy as jnp

import paceline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1", help="a native env with discrete actions")
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--steps", type=int, default=128, help="the length of a rollout")
    parser.add_argument("--rollouts", type=int, default=5)
    args = parser.parse_args()

    envs: Any = paceline.make_vec(args.env, args.num_envs, record_episode_statistics=True)
    handle, reset, step = envs.xla()
    handle, (obs, _) = reset(handle, seed=0)

    # An untrained linear policy stands for your network.
    key, weights_key = jax.random.split(jax.random.key(0))
    weights = 1e-4 * jax.random.normal(weights_key, (obs[0].size, int(envs.single_action_space.n)))

    @jax.jit
    def rollout(weights: jax.Array, carry: Any, key: jax.Array) -> Any:
        def act(carry: Any, key: jax.Array) -> Any:
            handle, obs = carry
            logits = obs.reshape(args.num_envs, -1).astype(jnp.float32) @ weights
            actions = jax.random.categorical(key, logits)
            handle, (obs, _reward, _terminated, _truncated, info) = step(handle, actions)
            return (handle, obs), (info["episode"]["r"], info["_episode"])

        return jax.lax.scan(act, carry, jax.random.split(key, args.steps))

    for index in range(args.rollouts):
        start = time.perf_counter()
        (handle, obs), (returns, ended) = rollout(
            weights, (handle, obs), jax.random.fold_in(key, index)
        )
        games = int(ended.sum())
        rate = args.steps * args.num_envs / (time.perf_counter() - start)
        mean = float(returns.sum()) / max(games, 1)
        print(f"rollout {index}: {games} games, mean return {mean:.1f}, {rate:,.0f} steps/s")
    envs.close()


if __name__ == "__main__":
    main()
