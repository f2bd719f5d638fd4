"""One native env with the interface of `gymnasium.Env`."""

import contextlib
import pkgutil
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded

from paceline import _core
from paceline._accelerate.chain import copy_generator
from paceline._make import ids
from paceline._make.registry import make_vec
from paceline._stored import versions
from paceline._vector import arguments
from paceline._vector.arrays import host_array
from paceline._vector.options import POOL_KEYWORDS
from paceline._versions import AutoresetMode

#: The options of a pool that mean something for one env.
_OWN_POOL_KEYWORDS = ("record_episode_statistics", "reset_pool")


class NativeEnv(gymnasium.Env[Any, Any]):
    """A pool of one native env, without its batch axis and its autoreset. See `paceline.make`.

    The native env's attributes, such as CartPole's `gravity` and `state`, are this object's.
    """

    __module__ = "paceline.envs"

    def __init__(self, id: str | EnvSpec, **kwargs: Any):
        family, spec = ids.require_native(id)
        for name in (*POOL_KEYWORDS, "num_envs", "env_kwargs", "vector_kwargs", "wrappers"):
            if name in kwargs and name not in _OWN_POOL_KEYWORDS:
                raise TypeError(f"{name} is an option of make_vec; make gives a single env")
        given = {name: value for name, value in kwargs.items() if name != "max_episode_steps"}
        defaults = {"preprocessing": "none"} if family.name == "atari" else {}
        pool = {"autoreset_mode": AutoresetMode.DISABLED, "num_threads": 1}
        self._attach(make_vec(id, 1, "native", pool, **{**defaults, **kwargs}), needs_reset=True)
        self.observation_space = self._envs.single_observation_space
        self.action_space = self._envs.single_action_space
        self.render_mode = self._envs.render_mode
        self.metadata = {**self._envs.metadata, "render_modes": ["rgb_array"]}
        del self.metadata["autoreset_mode"]
        self.spec = _spec_for(id, family.name, spec, given)
        self._arguments = {"id": id, **defaults, **given}

    def _attach(self, envs: Any, needs_reset: bool) -> None:
        self._envs, self._pool, self._needs_reset = envs, envs._backend.pool, needs_reset
        self._slot = _core.NativeSlot(self._pool, 0)
        #: The steps of the episode that was restored last, until a `TimeLimit` takes the number.
        self._restored_steps: int | None = None
        #: Whether the native env has a generator that stands for `np_random`.
        self._shares_generator = self._slot.generator() is not None
        #: Whether `_np_random` may be older than the native generator.
        self._generator_is_stale = False
        # Among gymnasium's envs, only Acrobot's noise is drawn outside a reset.
        self._draws_in_steps = envs.call("has_wrapper_attr", "torque_noise_max")[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if np.iterable(seed):
            raise TypeError(f"a seed must be an integer or None, got {seed!r}")
        (seed,) = arguments.seeds(seed, 1)
        if seed is None:
            self._send_generator()
        observations, info = self._envs.reset(seed=seed, options=options)
        super().reset(seed=seed)
        self._needs_reset = False
        self._take_generator()
        return observations[0], _only_row(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._needs_reset:
            raise ResetNeeded("Cannot call env.step() before calling env.reset()")
        if self._draws_in_steps:
            self._send_generator()
        try:
            result = self._envs.step(host_array(action)[None])
        except AssertionError:
            raise AssertionError("the episode has ended; call reset() before step()") from None
        except (TypeError, ValueError) as error:
            raise type(error)(_why_refused(action, self._envs.single_action_space)) from None
        if self._draws_in_steps:
            self._take_generator()
        observations, rewards, terminated, truncated, info = result
        return observations[0], rewards.item(), terminated.item(), truncated.item(), _only_row(info)

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('render() needs render_mode="rgb_array" when the env is made')
            return None
        return self._envs.render()[0]

    def snapshot(self) -> bytes:
        """Save everything that decides the env's future.

        Returns:
            A snapshot, which a vector env of the same kind can restore too.
        """
        if self._needs_reset:
            raise ResetNeeded("snapshot() needs reset() first")
        self._send_generator()
        return self._envs.snapshot()[0]

    def restore(self, snapshot: bytes) -> tuple[Any, dict[str, Any]]:
        """Continue from a snapshot.

        Args:
            snapshot: From this or another env of the same kind, or from a vector env of them.

        Returns:
            The observation and the info.
        """
        with _about_one_env():
            observations, info = self._envs.restore(snapshot)
        self._after_restore()
        return observations[0], _only_row(info)

    def get_state(self) -> bytes:
        """As `snapshot`, under the name that pools of Python envs look for."""
        return self.snapshot()

    def set_state(self, state: bytes) -> None:
        """As `restore`."""
        self.restore(state)
        # A pool of Python envs now puts back a saved `_np_random`, which in the snapshots of
        # version 0.1 is unrelated to the native generator.
        self._generator_is_stale = True

    def _start_from(self, state: bytes) -> None:
        self._send_generator()
        self._envs._backend.reset_from(state)
        self._after_restore()

    def _after_restore(self) -> None:
        self._needs_reset, self._restored_steps = False, self._pool.steps()[0]
        self._take_generator()

    def _start_pool(self) -> None:
        """A pool seeds an env at its first reset, which would undo whatever was set before."""
        self._envs.reset()

    # In gymnasium an env and its wrappers draw from one generator. Here its state is copied to the
    # native env before each call that may draw, and back afterwards.

    @property
    def np_random(self) -> np.random.Generator:
        if self._generator_is_stale:
            self._take_generator()
        return super().np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._np_random, self._np_random_seed, self._generator_is_stale = value, -1, False

    def _pcg64(self) -> np.random.PCG64 | None:
        bits = getattr(self.np_random, "bit_generator", None) if self._shares_generator else None
        return bits if isinstance(bits, np.random.PCG64) else None

    def _send_generator(self) -> None:
        if bits := self._pcg64():
            if self._needs_reset and not self._pool.started()[0]:
                self._start_pool()
            state = bits.state
            spare = state["uinteger"] if state["has_uint32"] else None
            self._slot.set_generator(state["state"]["state"], state["state"]["inc"], spare)

    def _take_generator(self) -> None:
        self._generator_is_stale = False
        if bits := self._pcg64():
            copy_generator(self._slot, bits)

    def _can_hand_over(self) -> bool:
        """Whether another pool may go on with the episode. It takes `_np_random` as it is now."""
        return not (self._needs_reset or self._envs._backend.lent) and self._pcg64() is not None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "_envs" not in vars(self):
            raise AttributeError(f"a native env has no attribute {name!r}")
        with _about_one_env():
            return self._envs.call("get_wrapper_attr", name)[0]

    def __setattr__(self, name: str, value: Any) -> None:
        own = name in vars(self) or hasattr(type(self), name) or name.endswith("_space")
        if own or name.startswith("_") or not hasattr(self, name):
            super().__setattr__(name, value)
        else:
            with _about_one_env():
                self._envs.set_attr(name, [value])

    @property
    def _keywords_in_snapshots(self) -> dict[str, Any] | None:
        """The keywords by which the snapshots of a pool of Python envs name this env."""
        own = self.spec is not None and str(self.spec.entry_point).startswith("paceline.envs:")
        return self._arguments if own or self.spec is None else None

    def __getstate__(self) -> dict[str, Any]:
        if not self._needs_reset:
            self._send_generator()
        return {
            "version": versions.SINGLE_ENV.version,
            "pool": self._envs,
            "arguments": self._arguments,
            "needs_reset": self._needs_reset,
            "np_random": (self._np_random, self._np_random_seed),
            # The spaces, the spec, and whatever the user has attached.
            "attributes": {k: v for k, v in vars(self).items() if not k.startswith("_")},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_envs" in state:
            self._read_version_1(state)
            return
        versions.SINGLE_ENV.check(state["version"])
        self._attach(state["pool"], state["needs_reset"])
        self._arguments = state["arguments"]
        self._np_random, self._np_random_seed = state["np_random"]
        vars(self).update(state["attributes"])

    def _read_version_1(self, state: dict[str, Any]) -> None:
        """That version had no number, and was the object's `__dict__`."""
        envs = state["_envs"]
        if envs.capabilities.family == "atari":
            self.__class__ = pkgutil.resolve_name("paceline.envs:AtariEnv")
        vars(self).update(state, _arguments=state["spec"].kwargs)
        self._attach(envs, needs_reset=not envs._backend.started())
        if not self._needs_reset:
            self._take_generator()


def _spec_for(id: str | EnvSpec, family: str, spec: EnvSpec, given: dict[str, Any]) -> EnvSpec:
    """Gymnasium's spec of an unwrapped env, with an entry point that makes a native one again."""
    entry_point, kwargs = "paceline:make", {"id": id, **given}
    if family in ("atari", "classic_control") and "preprocessing" not in given:
        entry_point = f"paceline.envs:{str(spec.entry_point).rpartition(':')[2]}"
        kwargs = {**spec.kwargs, **given}
        kwargs.pop("disable_env_checker", None)
    return EnvSpec(
        spec.id, entry_point, spec.reward_threshold, spec.nondeterministic, kwargs=kwargs
    )


def _why_refused(action: Any, space: gymnasium.Space[Any]) -> str:
    if isinstance(space, gymnasium.spaces.Discrete):
        return f"action {action!r:.200} is outside {space}"
    return f"an action must be finite numbers of shape {space.shape}, got {action!r:.200}"


@contextlib.contextmanager
def _about_one_env() -> Any:
    """Take the env's index out of the pool's errors."""
    try:
        yield
    except Exception as error:
        if message := vars(error).get("env_message"):
            joined = message[2:] if message.startswith(": ") else f"the env{message}"
            raise type(error)(joined) from None
        raise


def _only_row(info: dict[str, Any]) -> dict[str, Any]:
    row = {}
    for key, column in info.items():
        if key.startswith("_") or key == "env_id":
            continue
        value = _only_row(column) if isinstance(column, dict) else column[0]
        row[key] = value.item() if isinstance(value, np.generic) else value
    return row
