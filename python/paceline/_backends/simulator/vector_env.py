"""`paceline.SimulatorVectorEnv`."""

from typing import Any

import gymnasium

from paceline._backends.simulator.backend import SETTINGS, SimulatorBackend
from paceline._stored import versions
from paceline._vector.env import Absent, VectorEnv
from paceline._versions import AutoresetMode


def _of_backend(name: str) -> Any:
    return property(
        lambda self: getattr(self._backend, name),
        lambda self, value: setattr(self._backend, name, value),
    )


# skrl recognises a gymnasium env by its direct bases, so every pool names gymnasium's class again.
class SimulatorVectorEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """A vector env made of a batched simulator, in numpy or torch, and a task to do in it.

    Args:
        simulator: It has `num_envs`, the `action_space` of one env, `step(actions)`,
            `reset(env_ids, random)` and `close()`. With a torch `device`, all arrays are tensors
            there. It may have `render(env_id)`, and `render_fps`.
        task: It has the `observation_space` of one env, and `observation(simulator)`,
            `reward(simulator, actions)` and `terminated(simulator)`, which return a row for each
            env. It may have `reset(simulator, env_ids, random)` and `info(simulator)`.
        max_episode_steps: The step at which an episode is truncated.
        autoreset_mode: Any of gymnasium's three.
        compact_final_obs: Give `info["final_obs"]` as a batch of only the envs that ended, which
            `info["final_env_ids"]` names.
        render_mode: "rgb_array" to have `render()` return pictures.
        copy: With `False`, observations may be views of the simulator's state.

    `random` has `uniform(low, high, shape)`, `normal(mean, std, shape)`, `integers(low, high,
    shape)` and `seeds`. Each has a row per env id, which depends on that env's seed alone.

    Attributes:
        episode_steps: How many steps each env's episode has had.
    """

    __module__ = "paceline"

    _backend: SimulatorBackend  # type: ignore[assignment]

    simulator, task, device = map(_of_backend, ("simulator", "task", "device"))
    episode_steps, max_episode_steps = map(_of_backend, ("episode_steps", "max_episode_steps"))
    compact_final_obs, copy = map(_of_backend, ("compact_final_obs", "copy"))
    autoreset_mode, render_mode = map(_of_backend, ("autoreset_mode", "render_mode"))

    async_reset = send = recv = Absent("a simulator steps all its envs at once; use step()")  # type: ignore[assignment]
    snapshot = restore = set_reset_states = Absent(  # type: ignore[assignment]
        "a simulator keeps its own state, so it has no snapshots; pickle the vector env instead"
    )

    def __init__(
        self,
        simulator: Any,
        task: Any,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        compact_final_obs: bool = False,
        render_mode: str | None = None,
        copy: bool = True,
    ):
        given = locals().copy()
        super().__init__(SimulatorBackend(*(given[name] for name in SETTINGS)))

    def render(self) -> Any:
        """Draw the envs. `simulator.render(env_id)` draws just one.

        Returns:
            A picture of each, or `None` without a `render_mode`.
        """
        pictures = super().render()
        return None if self.render_mode is None else pictures

    def _send(self, actions: Any, env_ids: Any) -> None:
        raise TypeError("a simulator steps all its envs at once, so step() takes no env_ids")

    def __getstate__(self) -> dict[str, Any]:
        with self._guard:
            self._check_idle("pickle")
            ours = ("_backend", "_guard", "_state", "_finish", "capabilities")
            attributes = {name: value for name, value in vars(self).items() if name not in ours}
            attributes |= {name: getattr(self, name) for name in SETTINGS}
            return {
                "version": versions.SIMULATOR.version,
                "attributes": attributes,
                **self._backend.save(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_seeds" in state:
            state = _read_version_1(dict(state))
        versions.SIMULATOR.check(state["version"])
        attributes = dict(state["attributes"])
        VectorEnv.__init__(self, SimulatorBackend(*map(attributes.pop, SETTINGS)))
        vars(self).update(attributes)
        self._backend.load(state)


def _read_version_1(attributes: dict[str, Any]) -> dict[str, Any]:
    """Version 1 was the object's attributes, with no number."""
    seeds = vars(attributes.pop("_seeds"))
    for name in ("_arrays", "_every", "device"):
        del attributes[name]
    return {
        "version": 1,
        "attributes": attributes,
        "episode_steps": attributes.pop("episode_steps"),
        "ended": attributes.pop("_ended"),
        "started": attributes.pop("_started"),
        "seeds": (seeds["_roots"], seeds["_episodes"]),
    }
