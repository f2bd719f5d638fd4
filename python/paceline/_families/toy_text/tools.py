"""The reference and the peers of toy text."""

from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline._tools.family import FamilyTools
from paceline._versions import AutoresetMode


class ToyTextTools(FamilyTools):
    envpool_ids = {"Taxi-v4": "Taxi-v3"}  # noqa: RUF012

    def reference(
        self, spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: dict[str, Any]
    ) -> VectorEnv:
        given = {**spec.kwargs, **kwargs}
        if given.get("map_name", "") is None and given.get("desc") is None:
            raise ValueError("with map_name=None the maps are random, so none can be compared")
        return with_uncut_probs(super().reference(spec, num_envs, autoreset_mode, kwargs))


def with_uncut_probs(envs: Any) -> VectorEnv:
    """Keep a pool of gymnasium's from cutting each `prob` down if the first env's is an integer."""
    add_info = envs._add_info

    def add_without_loss(infos: dict[str, Any], info: dict[str, Any], env: int) -> Any:
        if "prob" in infos and info.get("prob", 0) % 1:
            infos["prob"] = infos["prob"].astype(float)
        return add_info(infos, info, env)

    envs._add_info = add_without_loss
    return envs
