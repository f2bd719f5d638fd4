"""An env for skrl's torch trainers."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Tuple
from gymnasium.vector import VectorEnv
from skrl import config
from skrl.envs.wrappers.torch import Wrapper
from skrl.trainers.torch import ParallelTrainer, Trainer
from skrl.utils.spaces.torch import flatten_tensorized_space, unflatten_tensorized_space

from paceline.adapters._stepper import Stepper
from paceline.adapters._tensors import Tensors
from paceline.spaces._tree import map_leaves

#: The key in `infos` of the observations that the step really led to.
NEXT_OBSERVATIONS = "next_observations"


class SkrlEnv(Wrapper):
    """skrl uses one tensor both as a transition's end and as the input of the next action.

    Where an episode ends, those differ. `step` returns the one to act on, and an attached agent
    records the other.
    """

    def __init__(self, envs: VectorEnv, device: Any):
        super().__init__(envs)
        self._stepper = Stepper(envs, "to_skrl", on_device=True)
        if device is None:
            device = getattr(envs, "device", None) or getattr(envs.unwrapped, "device", None)
        self._device = config.torch.parse_device(device)
        self._tensors = Tensors(envs, self._device)
        self._latest: tuple[torch.Tensor, dict[str, Any]] | None = None

    @property
    def observation_space(self) -> Space[Any]:
        return self._env.single_observation_space

    @property
    def action_space(self) -> Space[Any]:
        return self._env.single_action_space

    def attach(self, agent: Any, scope: tuple[int, int] | None = None) -> None:
        """Make `agent` record an episode's last observation, rather than the next one's first.

        skrl's trainers need no such call, except for a `ParallelTrainer` of several agents.
        `scope` is the range of envs that the agent plays, if not all.
        """
        record = agent.record_transition
        record = record.record if isinstance(record, _Recorder) else record
        agent.record_transition = _Recorder(record, slice(*scope) if scope else slice(None))

    def reset(self) -> tuple[torch.Tensor, dict[str, Any]]:
        """Start the envs. Later calls return where they are, since they reset themselves."""
        self._attach_callers_agents()
        if self._latest is None:
            observations, info = self._stepper.reset(config.torch.key)
            self._latest = self._flat(self._tensors.observations(observations)), info
        return self._latest

    def step(self, actions: torch.Tensor) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        tensors = self._tensors
        actions = unflatten_tensorized_space(self.action_space, actions)
        outcome = self._stepper.step(tensors.actions(actions))
        parts = tensors.observations(outcome.observations)
        observations, info = self._flat(parts), dict(outcome.info)
        if len(outcome.ended):
            info[NEXT_OBSERVATIONS] = self._flat(tensors.with_finals(parts, outcome))
        self._latest = observations, info
        # skrl bootstraps wherever `truncated` is set, even from a terminal state.
        truncated = outcome.truncated & ~outcome.terminated
        return (
            observations,
            tensors.column(outcome.rewards.astype("float32"), torch.float32),
            tensors.column(outcome.terminated, torch.bool),
            tensors.column(truncated, torch.bool),
            info,
        )

    def state(self) -> None:
        return None

    def render(self, *args: Any, **kwargs: Any) -> Any:
        # skrl's trainers call this on every step unless they are told to be headless.
        return None if self._env.render_mode is None else self._env.render()

    def close(self) -> None:
        self._env.close()

    def _flat(self, parts: Any) -> torch.Tensor:
        def cast(leaf: Space[Any], part: torch.Tensor) -> torch.Tensor:
            discrete = not (nested or isinstance(leaf, Box))
            return part.to(torch.int32 if discrete else torch.float32).reshape(len(part), -1)

        nested = isinstance(self.observation_space, (Dict, Tuple))
        return flatten_tensorized_space(map_leaves(cast, self.observation_space, parts))

    def _attach_callers_agents(self) -> None:
        """skrl gives an env no way to reach its agents, but their trainer calls `reset` first."""
        frame = inspect.currentframe()
        while frame is not None and not isinstance(frame.f_locals.get("self"), Trainer):
            frame = frame.f_back
        if frame is None:
            return
        trainer = frame.f_locals["self"]
        agents = trainer.agents if isinstance(trainer.agents, (list, tuple)) else [trainer.agents]
        for agent, scope in zip(agents, trainer.scopes, strict=True):
            if isinstance(agent.record_transition, _Recorder):
                continue
            if isinstance(trainer, ParallelTrainer) and len(agents) > 1:
                raise RuntimeError(
                    "ParallelTrainer has already sent its agents to other processes; call "
                    "env.attach(agent, scope) for each of them before training"
                )
            self.attach(agent, scope)


class _Recorder:
    """An agent's `record_transition`, given the observations that the step really led to."""

    def __init__(self, record: Callable[..., None], rows: slice):
        self.record, self._rows = record, rows

    def __call__(self, **transition: Any) -> None:
        if NEXT_OBSERVATIONS in transition["infos"]:
            transition["next_observations"] = transition["infos"][NEXT_OBSERVATIONS][self._rows]
        self.record(**transition)
