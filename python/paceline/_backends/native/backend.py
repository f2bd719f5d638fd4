"""The backend of Rust envs on Rust threads."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from paceline._backends.native.envs import EnvRequest, NativeEnvs, build_pool, check_memory
from paceline._backends.native.family import NativeEnvConfig, families
from paceline._backends.native.lent import LentArrays
from paceline._vector import arguments
from paceline._vector.backend import Backend, ResetRequest, Step
from paceline._vector.errors import timed_out
from paceline._vector.memory import check_fits
from paceline._vector.options import PoolOptions
from paceline._vector.spaces import PoolSpaces

#: An env can be far larger than its snapshot, so `reset_pool` builds only this many at a time.
_SCRATCH_ENVS = 256
#: The attributes that every gymnasium env has, and that a config holds under the same names.
COMMON_ATTRIBUTES = ("observation_space", "action_space", "metadata", "render_mode")


class NativeBackend(Backend):
    """Env `i` is of the kind `requests[choices[i]]`."""

    name = "native"

    def __new__(cls, requests: Sequence[EnvRequest], *_: Any, **__: Any) -> "NativeBackend":
        """A family may have a subclass of its own."""
        own = families()[requests[0].family].backend_class() if cls is NativeBackend else None
        return super().__new__(own or cls)

    def __init__(
        self, requests: Sequence[EnvRequest], choices: Sequence[int], options: PoolOptions
    ):
        self.envs = envs = NativeEnvs(requests, choices)
        check_memory(envs.kinds, len(choices))
        self.config, self.details = envs.first, envs.first.details
        self.options, self.capabilities = options, envs.capabilities
        self.metadata, self.render_mode = self.config.metadata, self.config.render_mode
        observations = [config.observation_space for config in envs.configs]
        self.spaces = PoolSpaces(observations, envs.action_spaces, options, mixed=True)
        self.pool = build_pool(envs.kinds, choices, options)
        self.direct_step = self.pool.step if self.config.plain_actions else None
        #: Whether this class never adds anything to its Rust pool's steps.
        self.is_plain = type(self) is NativeBackend and self.config.plain_actions
        #: Whether the front end adds nothing to that pool's `send` and `recv` either.
        self.sends_directly = self.is_plain and not (options.lockstep or options.flat_infos)
        self.lent = LentArrays()
        self._start_states: list[bytes] = []
        if options.reset_pool:
            starts = (state for kind in envs.kinds for state in _fresh_starts(kind, options))
            # Envs that differ only in their time limit have the same starts.
            self.set_start_states(list(dict.fromkeys(starts)))

    def steps_without_python(self) -> bool:
        """Whether compiled code may step `pool` itself, because this class would add nothing."""
        return self.config.plain_actions

    def parse_reset(self, seed: Any, options: Any) -> ResetRequest:
        started = set(self.started()) if self.envs.has_first_seeds else ()
        return self.envs.parse_reset(seed, options, started)

    def reset(self, request: ResetRequest) -> Step:
        seeds, mask, options = self._reset_arguments(request)
        result = self.pool.reset(_encode_seeds(seeds), mask, options)
        self.config.add_reset_info(result[4], seeds)
        return result

    def send_reset(self, request: ResetRequest) -> None:
        seeds, mask, options = self._reset_arguments(request)
        self.pool.send_reset(_encode_seeds(seeds), mask, options)

    def step(self, actions: Any) -> Step:
        self.send_writes(keep=False)
        result = self.direct_step(actions) if self.direct_step else None
        if result is None:
            result = self.pool.step(self._convert(actions, range(self.options.num_envs)))
        assert result is not None
        return result

    def send(self, actions: Any, env_ids: list[int]) -> None:
        self.send_writes(keep=False)
        if not (self.config.plain_actions and self.pool.send(actions, env_ids)):
            self.pool.send(self._convert(actions, env_ids), env_ids)

    def recv(self, timeout: float | None = None) -> Step:
        if timeout is not None and not self.pool.wait(False, timeout):
            raise timed_out("step_wait", timeout)
        return self.pool.recv()

    def last_received(self) -> list[int]:
        """The envs that `recv` returned last, whether to Python or to JAX."""
        return self.pool.last_received()

    def deliveries(self) -> int:
        return self.pool.deliveries()

    def redeliver(self, mark: int) -> None:
        self.pool.redeliver(mark)

    def started(self) -> list[int]:
        return [env for env, flag in enumerate(self.pool.started()) if flag]

    def kinds(self) -> list[str]:
        return self.pool.kinds()

    def snapshot(self, env_ids: list[int]) -> list[bytes]:
        self.send_writes()
        return self.pool.snapshot(env_ids)

    def check_snapshots(self, snapshots: list[bytes], env_ids: list[int]) -> None:
        self.pool.check_snapshots(snapshots, env_ids)

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        self.send_writes(keep=False)
        return self.pool.restore(snapshots, env_ids)

    def set_start_states(self, snapshots: list[bytes]) -> None:
        self.pool.set_start_states(snapshots)
        self._start_states = snapshots

    def reset_from(self, snapshot: bytes) -> None:
        """Reset as if `snapshot` were the only start state."""
        self.pool.set_start_states([snapshot])
        try:
            self.reset(self.parse_reset(None, None))
        finally:
            self.pool.set_start_states(self._start_states)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        self.send_writes()
        if name in ("render", "has_wrapper_attr", "get_wrapper_attr", "set_wrapper_attr"):
            return getattr(self, f"_{name}")(*args, **kwargs)
        values = self._get_wrapper_attr(name)
        return [value(*args, **kwargs) if callable(value) else value for value in values]

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        self.send_writes()
        self._write(name, values)
        self.lent.lend(name, values)

    def send_writes(self, keep: bool = True) -> None:
        """Pass on writes such as `state[0] = 1`. Without `keep`, the arrays become mere copies."""
        if self.lent:
            self.lent.send_writes(self._write, keep)

    def _write(self, name: str, values: Sequence[Any]) -> None:
        if names := self.config.named_values.get(name):
            values = [names.index(arguments.choice(name, value, names)) for value in values]
        if all(isinstance(v, bytes) or getattr(v, "dtype", None) == np.uint8 for v in values):
            return self.pool.set(name, [v if isinstance(v, bytes) else np.ravel(v) for v in values])
        try:
            rows = [np.ravel(v).astype(float, casting="same_kind").tolist() for v in values]
        except TypeError:
            text = f"a native env's attributes are numbers, got {values!r:.200}"
            raise TypeError(text) from None
        if len({len(row) for row in rows}) > 1 or not np.isfinite(rows).all():
            raise ValueError(f"{name} must be finite and of one size in all envs: {values!r:.200}")
        self.pool.set(name, rows)

    def python_state(self) -> Any:
        """What a pickle has to carry besides the snapshots, for `load_python_state`."""
        return None

    def load_python_state(self, state: Any) -> None:
        raise NotImplementedError

    def close(self, timeout: float | None, terminate: bool) -> None:
        self.pool.close()

    # The methods of a gymnasium env that `call` can reach.

    def _render(self) -> Sequence[Any]:
        if not all(self.pool.started()):
            raise ResetNeeded("render() needs reset() first")
        return self.config.render(self.pool, self.envs.configs)

    def _has_wrapper_attr(self, name: str) -> list[bool]:
        try:
            self._get_wrapper_attr(name)
        except AttributeError:
            return [False] * self.options.num_envs
        return [True] * self.options.num_envs

    def _get_wrapper_attr(self, name: str) -> Sequence[Any]:
        envs = self.envs
        if name in self.config.named_values:
            return [self.config.named_values[name][int(value)] for value in self.pool.get(name)]
        if name in self.config.attributes:
            return [config.attributes[name] for config in envs.configs]
        if name in COMMON_ATTRIBUTES:
            return [getattr(config, name) for config in envs.configs]
        if name == "spec":
            specs = [request.full_spec() for request in envs.requests]
            return [specs[choice] for choice in envs.choices]
        return self.lent.read(name, self.pool.get(name))

    def _set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> list[bool]:
        if not (force or self._has_wrapper_attr(name)[0]):
            return [False] * self.options.num_envs
        self.set_attr(name, [value] * self.options.num_envs)
        return [True] * self.options.num_envs

    def _reset_arguments(
        self, request: ResetRequest
    ) -> tuple[list[int | None], list[bool] | None, list[float]]:
        self.send_writes(keep=False)
        seeds, mask, options = request
        encoded = self.config.reset_options(options or {})
        if mask is None:
            return seeds, None, encoded
        return [s if m else None for s, m in zip(seeds, mask, strict=True)], mask.tolist(), encoded

    def _convert(self, actions: Any, env_ids: Sequence[int]) -> NDArray[Any]:
        return self.config.encode_actions(self.envs.action_array(actions, env_ids))


def _encode_seeds(seeds: Sequence[int | None]) -> list[bytes | None]:
    return [None if s is None else s.to_bytes(s.bit_length() // 8 + 1, "little") for s in seeds]


def _fresh_starts(kind: NativeEnvConfig, options: PoolOptions) -> list[bytes]:
    """Snapshots of resets with the seeds from 0 up, so that they depend on nothing else."""
    check_fits(options.reset_pool, 2 * kind.state_bytes + 512, "reset_pool")
    snapshots = []
    for first in range(0, options.reset_pool, _SCRATCH_ENVS):
        seeds = range(options.reset_pool)[first : first + _SCRATCH_ENVS]
        own = dataclasses.replace(options.for_part(len(seeds)), record_episode_statistics=False)
        with contextlib.closing(build_pool([kind], [0] * len(seeds), own)) as pool:
            pool.reset(_encode_seeds(seeds), None, [])
            snapshots += pool.snapshot(range(len(seeds)))
    return snapshots
