"""Families whose ids are gymnasium's, and whose native envs are configured by reading its own."""

import dataclasses
import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._accelerate import code
from paceline._accelerate.base import Base, Fields, NotKnownError
from paceline._backends.native.family import Family, NativeEnvConfig, NotNativeError, with_defaults
from paceline._vector import arguments
from paceline._versions import BEFORE_1_0


@dataclasses.dataclass(kw_only=True)
class GymnasiumConfig(NativeEnvConfig):
    python_envs: bool = True

    def pool_wide(self) -> dict[str, Any]:
        return {}

    def share_pool(self, kinds: Sequence[Any]) -> None:
        if any(kind.action_space != self.action_space for kind in kinds):
            raise NotNativeError("its pool has envs of another class")

    def reset_options(self, options: dict[str, Any]) -> list[float]:
        """These envs take any options, and use none."""
        return []


class RegisteredFamily(Family):
    """It has those of `ids` that it `serves`, as gymnasium's registry has them now."""

    ids: Collection[str] = gymnasium.registry

    def specs(self) -> Mapping[str, EnvSpec]:
        return {env_id: spec for env_id in self.ids if (spec := self.resolve(env_id))}

    def resolve(self, env_id: str) -> EnvSpec | None:
        name = env_id.removeprefix("gymnasium:").removeprefix("gymnasium.envs:")
        spec = gymnasium.registry.get(name) if name in self.ids else None
        return spec if spec is not None and self.serves(spec) else None


class GymnasiumFamily(RegisteredFamily):
    """It serves every registered id whose entry point is one of `bases`.

    A pool of `make_vec` has no Python envs until a program asks for something that only they have.
    """

    python_fallback = True

    def __init__(self, name: str, bases: Mapping[str, type[Base]]):
        # Before gymnasium 1.0 these envs had other code, which no native env follows.
        self.name, self._bases = name, {} if BEFORE_1_0 else bases

    def bases(self) -> Mapping[str, type[Base]]:
        return self._bases

    def serves(self, spec: EnvSpec) -> bool:
        return isinstance(spec.entry_point, str) and spec.entry_point in self._bases

    def backend_class(self) -> type:
        from paceline._families.on_demand import OnDemandBackend

        return OnDemandBackend

    def make_env(self, create: Any, keywords: dict[str, Any]) -> Any:
        """Gymnasium's env. A family may check the keywords further."""
        return create(**keywords)

    def config(self, spec: EnvSpec, kwargs: dict[str, Any]) -> NativeEnvConfig:
        name, create = str(spec.entry_point), load_env_creator(str(spec.entry_point))
        if not isinstance(create, type) or code.identify(create).name != name:
            raise NotNativeError("its class is edited, patched or of an unknown version")
        defaults = {key: own.default for key, own in inspect.signature(create).parameters.items()}
        if any(default is inspect.Parameter.empty for default in defaults.values()):
            raise NotNativeError("its constructor is patched")
        given = with_defaults(spec, kwargs, **defaults)
        limit = given.pop("max_episode_steps")
        for key, default in defaults.items():
            if type(default) in (bool, float):
                (arguments.flag if type(default) is bool else arguments.real)(key, given[key])
        if given["render_mode"] not in (None, "rgb_array", "ansi"):
            raise NotNativeError(f"it would have to draw at each step, for {given['render_mode']}")
        env = self.make_env(create, given)
        try:
            base = self._bases[name](name, Fields(env))
            base.max_steps = limit
            config = base.config()
        except NotKnownError as error:
            raise NotNativeError(f"it {error}") from None
        config.metadata, config.render_mode = dict(env.metadata), env.render_mode
        return config
