"""What calls of Stable-Baselines3's vector env classes give under `paceline run`."""

from typing import Any

from stable_baselines3.common import vec_env

from paceline._launch import report
from paceline._launch.in_workers import WithOwnGenerators
from paceline.adapters._sb3_factories import SB3VecEnv
from paceline.adapters._sb3_frame_stack import VecFrameStack


class _Reported(SB3VecEnv):
    def _open_and_report(self, env_fns: Any, start_method: str | None, mode: str) -> None:
        SB3VecEnv.__init__(self, env_fns, start_method, vectorization_mode=mode)
        report.pool(f"{type(self).__name__} of {self.num_envs}", self.explain())

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """A pickle names the public class."""
        return object.__new__, (SB3VecEnv,), self.__getstate__()


class DummyVecEnv(_Reported):
    def __init__(self, env_fns: Any):
        self._open_and_report(env_fns, None, "sync")


@vec_env.SubprocVecEnv.register
class SubprocVecEnv(_Reported):
    def __init__(self, env_fns: Any, start_method: str | None = None):
        factories = [WithOwnGenerators(fn, start_method or "spawn") for fn in env_fns]
        self._open_and_report(factories, start_method, "async")


def new(name: str, given: dict[str, Any]) -> Any:
    if name == "SubprocVecEnv":  # It is a subclass only by registration, so gets no `__init__`.
        return SubprocVecEnv(**given)
    return object.__new__(DummyVecEnv if name == "DummyVecEnv" else VecFrameStack)
