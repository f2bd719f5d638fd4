"""`paceline.accelerate`, and the words for how much of an env is native."""

import functools
from typing import Any, TypeVar

from paceline._accelerate import cut
from paceline._accelerate.chain import Chain
from paceline._accelerate.recognise import recognise, whole_chain
from paceline._vector.options import PoolOptions

AnyEnv = TypeVar("AnyEnv")


def accelerate(env: AnyEnv) -> AnyEnv:
    """Make one env as native as it can be, with the same data.

    Its known layers, from the base env outwards, take one native step. The objects stay as they
    are: whatever a program reads or writes on any layer, it gets what it would have got.

    Args:
        env: An env of gymnasium, with all its wrappers.

    Returns:
        That same env.

    Example:
        >>> env = paceline.accelerate(gymnasium.make("CartPole-v1"))
        >>> obs, info = env.reset(seed=0)
        >>> obs, reward, terminated, truncated, info = env.step(0)
    """
    cut.attach(_checked(env))
    return env


def explain(env: Any) -> str:
    """Say how much of an env `accelerate` makes native, and name the first layer that is not.

    Args:
        env: One env, or a pool from `vectorize`.

    Returns:
        Text for people to read.

    Example:
        >>> paceline.explain(paceline.accelerate(gymnasium.make("CartPole-v1")))
        'native, CartPoleEnv in PassiveEnvChecker in OrderEnforcing in TimeLimit.'
    """
    if hasattr(type(env), "explain"):
        return env.explain()
    chain, reason, _ = recognise(_checked(env), alone=True)
    return _sentence(chain, reason)


def _checked(env: AnyEnv) -> AnyEnv:
    if isinstance(env, type) or not (hasattr(env, "step") and hasattr(env, "reset")):
        raise TypeError(f"expected an env, such as gymnasium.make returns, got {env!r:.200}")
    if hasattr(getattr(env, "unwrapped", env), "num_envs"):
        raise TypeError("this is a vector env; give its functions to paceline.vectorize instead")
    return env


def explain_pool(backend: Any) -> str:
    """A line for each kind of env in a backend of `vectorize`."""
    grouped = backend.name in ("native", "mixed")
    describe = functools.partial(_in_pool, backend.options if grouped else None)
    lines: dict[str, list[int]] = {}
    for env, line in enumerate(backend.apply(describe, list(range(backend.options.num_envs)))):
        lines.setdefault(line, []).append(env)
    text = [f"{_name_envs(envs)}: {line}" for line, envs in lines.items()]
    if any("Python" in line for line in lines):
        workers = getattr(backend, "workers", None)
        kind = workers and ("worker threads" if workers.threads else "worker processes")
        text.append(f"The Python parts run in {kind or 'this process'}.")
    return "\n".join(text)


def _in_pool(options: PoolOptions | None, env: Any) -> str:
    found = whole_chain(env, options) if options else recognise(env).reason
    if isinstance(found, Chain):
        return _sentence(found, None)
    chain, reason, _ = recognise(env, alone=True)
    return _sentence(chain, reason and (found or reason))


def _sentence(chain: Chain | None, reason: str | None) -> str:
    if chain is None:
        return f"Python, because {reason}."
    names = [fields.layer.__class__.__name__ for fields in chain.fields]
    if reason is not None:
        return f"native up to {names[-1]}, and then Python, because {reason}."
    in_numpy = ", ".join(stage.wrapper.__class__.__name__ for stage in chain.stages)
    return f"native, {' in '.join(names)}." + (f" On batches: {in_numpy}." if in_numpy else "")


def _name_envs(envs: list[int]) -> str:
    runs: list[list[int]] = []
    for env in envs:
        if runs and runs[-1][-1] == env - 1:
            runs[-1][1:] = [env]
        else:
            runs.append([env])
    return f"env{'s' * (len(envs) > 1)} {', '.join('-'.join(map(str, run)) for run in runs)}"
