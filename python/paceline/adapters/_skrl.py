"""An env for skrl's torch trainers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Tuple
from gymnasium.vector import VectorEnv
from skrl import config
from skrl.agents.torch import Agent
from skrl.envs.wrappers.torch import Wrapper
from skrl.utils.spaces.torch import flatten_tensorized_space, unflatten_tensorized_space

from paceline.adapters._stepper import Stepper
from paceline.adapters._tensors import Tensors
from paceline.spaces._tree import map_leaves

#: The key in `infos` of the observations that the step really led to.
NEXT_OBSERVATIONS = "next_observations"
#: The key in `infos`, and the attribute of the returned observations, that holds an `_Ending`.
_ENDING = "_paceline_ending"


class SkrlEnv(Wrapper):
    """skrl uses one tensor both as a transition's end and as the input of the next action.

    Where an episode ends, those differ. `step` returns the one to act on, and skrl's agents
    record the other.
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
        """Do for an agent that is no `skrl.agents.torch.Agent` what those get by themselves."""
        _record_endings(type(agent))

    def reset(self) -> tuple[torch.Tensor, dict[str, Any]]:
        """Start the envs. Later calls return where they are, since they reset themselves."""
        _record_endings(Agent)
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
            info[_ENDING] = _Ending(observations.detach(), info[NEXT_OBSERVATIONS])
            setattr(observations, _ENDING, info[_ENDING])  # For a loop that drops the infos.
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


class _Ending:
    """A step on which episodes ended: the observations that it returned, and those it led to."""

    def __init__(self, returned: torch.Tensor, led_to: torch.Tensor):
        self._returned, self._led_to = returned, led_to
        _record_endings(Agent)

    def __reduce__(self) -> tuple[Any, ...]:
        """A `ParallelTrainer` sends the infos to other processes, whose agents need mending too."""
        return _Ending, (self._returned, self._led_to)

    def correct(self, given: torch.Tensor) -> torch.Tensor:
        """What `given` led to, if it is the returned batch, a copy, or one agent's slice of it."""
        returned = self._returned
        offset = given.storage_offset() - returned.storage_offset()
        first = offset // max(returned.stride(0), 1) if len(given) < len(returned) else 0
        rows = slice(first, first + len(given))
        own = returned[rows].to(given)
        same = own.shape == given.shape and torch.allclose(own, given, 0, 0, equal_nan=True)
        return self._led_to[rows].to(given) if same else given


def _record_endings(kind: type) -> None:
    """Wrap `record_transition` in a class and its subclasses. skrl gives an env no other way in."""
    record = vars(kind).get("record_transition")
    if record is not None and not hasattr(record, _ENDING):
        setattr(kind, "record_transition", _with_endings(record))  # noqa: B010
    subclass: type
    for subclass in type.__subclasses__(kind):
        _record_endings(subclass)


def _with_endings(record: Callable[..., Any]) -> Callable[..., Any]:
    """The transitions of any other env pass through unchanged."""

    @functools.wraps(record)
    def record_transition(*args: Any, **transition: Any) -> Any:
        given, infos = transition.get("next_observations"), transition.get("infos")
        ending = infos.get(_ENDING) if isinstance(infos, dict) else None
        if (ending := getattr(given, _ENDING, ending)) and torch.is_tensor(given):
            transition["next_observations"] = ending.correct(given)
        return record(*args, **transition)

    setattr(record_transition, _ENDING, True)
    return record_transition
