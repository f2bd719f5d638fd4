"""The keywords of a classic control env, checked and turned into the Rust env's config."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline._backends.native.family import NativeEnvConfig, with_defaults
from paceline._core import NativePool
from paceline._families.classic.systems import NAMED_VALUES, SYSTEMS, System
from paceline._vector import arguments


@dataclass(kw_only=True)
class ClassicConfig(NativeEnvConfig):
    system: System
    #: Gymnasium's own env, which draws the pictures.
    painter: Any

    def reset_options(self, options: dict[str, Any]) -> list[float]:
        defaults = self.system.reset_options
        arguments.check_keywords(options, [*defaults, "reset_mask"], "reset(options=...)")
        bounds = [_bound(name, options.get(name, value)) for name, value in defaults.items()]
        if "low" in defaults and bounds[0] > bounds[1]:
            raise ValueError(f"options['low'] is {bounds[0]}, above options['high'], {bounds[1]}")
        if "low" not in defaults and min(bounds) < 0:
            raise ValueError(f"{' and '.join(defaults)} must not be negative, got {bounds}")
        return bounds

    def render(self, pool: NativePool, configs: Sequence[NativeEnvConfig]) -> Sequence[Any]:
        if self.render_mode is None:
            gymnasium.logger.warn('render() draws nothing without render_mode="rgb_array"')
            return [None] * len(configs)
        columns = {name: pool.get(name) for name in ("state", *self.system.drawn)}
        pictures = []
        for env in range(len(configs)):
            for name, column in columns.items():
                absent = name == "last_u" and np.isnan(column[env])
                setattr(self.painter, name, None if absent else column[env])
            pictures.append(self.painter.render())
        return pictures


def _bound(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise ValueError(f"options[{name!r}] must be a number, got {value!r}") from None
    return arguments.real(f"options[{name!r}]", number, -1e300, 1e300)


def make_config(spec: EnvSpec, kwargs: dict[str, Any]) -> ClassicConfig:
    system = SYSTEMS[str(spec.entry_point)]
    given = with_defaults(spec, kwargs, render_mode=None, **system.keywords)
    if given["render_mode"] not in (None, "rgb_array"):
        raise ValueError(
            f"a native env's render_mode is None or 'rgb_array', got {given['render_mode']!r}; "
            'vectorization_mode="sync" has the others'
        )
    keywords = {
        name: (arguments.flag if default is False else arguments.real)(name, given[name])
        for name, default in system.keywords.items()
    }
    create: Any = load_env_creator(str(spec.entry_point))
    env = create(render_mode=given["render_mode"], **keywords)
    named = {name: NAMED_VALUES[name] for name in system.parameters if name in NAMED_VALUES}
    # Gymnasium 0.29's CartPole has no `_sutton_barto_reward`.
    values = {name: getattr(env, name, 0) for name in system.parameters}
    values |= {name: options.index(values[name]) for name, options in named.items()}
    changed = [f"{k}={v}" for k, v in keywords.items() if v != system.keywords[k]]
    return ClassicConfig(
        engine=system.engine,
        engine_config={
            "kind": " ".join([system.name, *changed]),
            "max_steps": given["max_episode_steps"],
            "older": system.older,
            "parameters": {name: float(value) for name, value in values.items()},
        },
        observation_space=env.observation_space,
        action_space=env.action_space,
        state_bytes=512,
        metadata={"render_modes": ["rgb_array"], "render_fps": env.metadata["render_fps"]},
        render_mode=given["render_mode"],
        named_values=named,
        system=system,
        painter=env,
    )
