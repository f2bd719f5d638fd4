"""The parts of an Atari env's interface that are not plain arrays in and out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline._backends.native.family import NativeEnvConfig
from paceline._families.atari.games import ACTION_MEANINGS
from paceline._vector import arguments

#: ALE's action for each horizontal direction, vertical direction and state of the button.
_JOYSTICK = np.array(
    [
        [
            [ACTION_MEANINGS.index(vertical + horizontal + fire or "NOOP") for fire in ("", "FIRE")]
            for vertical in ("DOWN", "", "UP")
        ]
        for horizontal in ("LEFT", "", "RIGHT")
    ]
)


@dataclass(kw_only=True)
class AtariConfig(NativeEnvConfig):
    continuous_action_threshold: float
    #: Whether a seeded reset reports `AtariEnv`'s `info["seeds"]`.
    reports_seeds: bool

    def pool_wide(self) -> dict[str, Any]:
        threshold = None if self.plain_actions else self.continuous_action_threshold
        return {**super().pool_wide(), "continuous_action_threshold": threshold}

    def encode_actions(self, actions: NDArray[Any]) -> NDArray[Any]:
        """From radius, angle and fire to ALE's action and the paddle's strength.

        numpy does this, because its float32 sine and cosine decide the borderline cases.
        """
        if self.plain_actions:
            return actions
        radius, angle, fire = actions.T
        limit = self.continuous_action_threshold
        x, y = (
            1 + (value > limit).astype(int) - (value < -limit)
            for value in (radius * np.cos(angle), radius * np.sin(angle))
        )
        chosen = _JOYSTICK[x, y, (fire > limit).astype(int)]
        return np.stack([chosen, radius.clip(-1e6, 1e6)], axis=1).astype(np.float32)

    def seeds(self, seed: Any, num_envs: int, mask: NDArray[np.bool_] | None) -> list[int | None]:
        if not self.dense_infos:
            return super().seeds(seed, num_envs, mask)
        # AtariVectorEnv takes -1 in an array for no seed, and counts only the envs being reset.
        if isinstance(seed, np.ndarray) and seed.ndim == 1:
            seed = [None if entry == -1 else entry for entry in seed]
        if mask is None or (isinstance(seed, (list, tuple)) and len(seed) == num_envs):
            return super().seeds(seed, num_envs, mask)
        chosen = iter(arguments.seeds(seed, int(mask.sum())))
        return [next(chosen) if reset else None for reset in mask]

    def reset_options(self, options: dict[str, Any]) -> list[float]:
        # A reset with any options starts a new game, even under `episodic_life`. Since EnvPool 1.0,
        # so does every reset that is asked for. "keep_game" is for the stand-in of earlier ones.
        if self.engine_config["envpool"] and options == {"keep_game": True}:
            return []
        return [*super().reset_options(options), *([1.0] if self.engine_config["envpool"] else [])]

    def add_reset_info(self, info: dict[str, Any], seeds: Sequence[int | None]) -> None:
        seeded = np.array([seed is not None for seed in seeds])
        if self.reports_seeds and seeded.any():
            info["seeds"], info["_seeds"] = np.full(len(seeds), None), seeded
            for env in np.flatnonzero(seeded).tolist():
                info["seeds"][env] = tuple(np.random.SeedSequence(seeds[env]).generate_state(2))
