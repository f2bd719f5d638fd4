"""The other ways into a pool, each behind as much of a vector env's interface as it can have."""

import functools

import numpy as np
import pytest
from contract.subjects import CARTPOLE, MUJOCO, PENDULUM, PROCGEN, Subject
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

import paceline
from paceline.compat import envpool


class Route:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Compiled(Route):
    """A native pool whose envs move only through `xla()`. Its other calls are the pool's own."""

    def __init__(self, envs):
        self.envs, self.jax = envs, pytest.importorskip("jax")
        self.calls = envs._xla_calls(np.float64, masks=True)

    def __getattr__(self, name):
        return getattr(self.envs, name)

    def __reduce__(self):
        return Compiled, (self.envs,)

    def run(self, call, in_python, *arguments):
        jax = self.jax
        try:
            # Older releases of JAX have this under `experimental`.
            with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
                return jax.tree.map(np.asarray, call(self.calls.handle, *arguments))
        except (RuntimeError, ValueError) as refusal:
            # Python must refuse too, with its own types. Only it can deliver a part of a batch.
            result = in_python()
            assert "recv() waits for" in str(refusal)
            return None, result

    def reset(self, *, seed=None, options=None):
        in_python = functools.partial(self.envs.reset, seed=seed, options=options)
        mask = (options or {}).get("reset_mask")
        obs, info = self.run(self.calls.reset, in_python, seed, mask)[1]
        return obs, reported(info)

    def step(self, actions):
        *arrays, info = self.run(self.calls.step, lambda: self.envs.step(actions), actions)[1]
        return *arrays, reported(info)

    def send(self, actions, env_ids):
        self.run(self.calls.send, lambda: self.envs.send(actions, env_ids), actions, env_ids)

    def recv(self):
        *arrays, info = self.run(self.calls.recv, self.envs.recv)[1]
        return *arrays, reported(info)


def reported(info):
    """Without the keys that no env has on this step, which a compiled call cannot leave out."""
    absent = {key for key in info if key[0] == "_" and not info[key].any()}
    kept = (key for key in info if key not in absent and f"_{key}" not in absent)
    return {key: reported(info[key]) if isinstance(info[key], dict) else info[key] for key in kept}


def compiled(inner):
    def build(num_envs, **options):
        return Compiled(inner.build(num_envs, **options))

    return Subject(f"xla-{inner}", build, "native", inner.env_id, inner.needs)


class EnvPoolRoute(Route):
    """EnvPool takes its seed when it is made, so a reset makes a new pool."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, task, num_envs, autoreset_mode="NextStep", **keywords):
        assert autoreset_mode == "NextStep"
        self.make = functools.partial(envpool.make_gymnasium, task, num_envs=num_envs, **keywords)
        self.action_space = batch_space(envpool.make_spec(task).action_space, num_envs)

    def reset(self, seed):
        self.pool = self.make(seed=seed)
        return self.pool.reset()

    def step(self, actions):
        *arrays, info = self.pool.step(actions)
        return *arrays, {**info, "players": info["players"]["env_id"]}

    def close(self):
        self.pool = None


class ProcgenRoute(Route):
    """`ProcgenEnv`, which has no time limit to set."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs, **_):
        from paceline.compat.procgen import ProcgenEnv

        self.make = functools.partial(ProcgenEnv, num_envs, "bigfish")
        self.action_space = paceline.make_vec("bigfish", num_envs).action_space

    def reset(self, seed):
        self.envs = self.make(rand_seed=seed)
        return self.envs.reset()["rgb"], {}

    def step(self, actions):
        obs, rewards, dones, infos = self.envs.step(actions)
        columns = {key: np.array([info[key] for info in infos]) for key in infos[0]}
        return obs["rgb"], rewards, dones, np.zeros_like(dones), columns

    def close(self):
        self.envs = None


def through_envpool(task, needs=None):
    return Subject(f"envpool-{task}", functools.partial(EnvPoolRoute, task), "native", None, needs)


# The default pipeline follows ale-py's `xla()`, which has other dtypes than its `step`.
BREAKOUT = functools.partial(paceline.make_vec, "ALE/Breakout-v5", preprocessing="envpool")
ATARI = Subject("atari", BREAKOUT, "native", "ALE/Breakout-v5", "ale_py")
COMPILED = [compiled(inner) for inner in (CARTPOLE, PENDULUM, ATARI, PROCGEN, MUJOCO)]
ENVPOOL = [
    through_envpool("Breakout-v5", "ale_py"),
    through_envpool("CartPole-v1"),
    through_envpool("Swimmer-v5", "mujoco"),
    through_envpool("BigfishEasy-v0", "procgen"),
]
PROCGEN_ENV = Subject("ProcgenEnv", ProcgenRoute, "native", None, "procgen")
