"""Frame stacking for a whole batch."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Dict
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from paceline import spaces
from paceline._vector import arguments
from paceline._vector.arrays import to_numpy
from paceline._vector.foreign import capabilities_of
from paceline._vector.memory import check_fits
from paceline._versions import BEFORE_1_0, VECTOR_WRAPPERS, create_zero_array
from paceline.spaces._batching import as_rows
from paceline.spaces._tree import leaf_paths, leaves, map_leaves, require_arrays
from paceline.wrappers._base import Wrapper
from paceline.wrappers._batch import Batch, Ids, Index, Mask, per_row, take_rows
from paceline.wrappers._histories import Ring, Window


class FrameStackObservation(Wrapper):
    """Stack each env's last observations along a new axis after the batch axis, oldest first.

    Args:
        env: The vector env.
        stack_size: How many observations a stack holds.
        padding_type: What stands for the time before an episode: "reset" repeats its first
            observation, "zero" is zeros, and an observation of one env is itself.
        past_actions: Also give the action that led to each frame, under the key "past_actions".
            An observation that is not a Dict moves to the key "observation".
        default_action: What stands in `past_actions` where no action was taken. Zero by default.
        copy: With `False`, stacks are read-only views that hold until the next call. The default
            is the env's own `copy`.

    Example:
        >>> envs = paceline.wrappers.FrameStackObservation(paceline.make_vec("CartPole-v1", 8), 3)
        >>> envs.reset(seed=0)[0].shape
        (8, 3, 4)
    """

    _stateful = True
    _helpers = ("_frames", "_past", "_all")

    def __init__(
        self,
        env: VectorEnv,
        stack_size: int,
        *,
        padding_type: Any = "reset",
        past_actions: bool = False,
        default_action: Any = None,
        copy: bool | None = None,
    ):
        super().__init__(env)
        self.stack_size = arguments.integer("stack_size", stack_size, 1)
        self.past_actions = arguments.flag("past_actions", past_actions)
        inherited = bool(getattr(env.unwrapped, "copy", True))
        self.copy = inherited if copy is None else arguments.flag("copy", copy)
        space, action_space = env.single_observation_space, env.single_action_space
        if isinstance(padding_type, str):
            self.padding_type = arguments.choice("padding_type", padding_type, ["reset", "zero"])
            padding = _constant("padding_type", space, None)
        else:
            self.padding_type = "_custom"
            padding = _constant("padding_type", space, padding_type, required=True)
        self._was_reset = False

        if self.past_actions:
            if isinstance(space, Dict) and "past_actions" in space.spaces:
                raise ValueError("the observation already has the key 'past_actions'")
            self._default = _constant("default_action", action_space, default_action)
            self._latest = spaces.batch(action_space, [self._default] * env.num_envs)
        elif default_action is not None:
            raise ValueError("default_action has no use without past_actions=True")
        self._make_histories(padding)
        self._observe_through(self._stacked_space)

    def _make_histories(self, padding: Any) -> None:
        space, action_space = self.env.single_observation_space, self.env.single_action_space
        self._frames = self._histories(space, padding, self.padding_type != "reset")
        self._all = leaves(space, self._frames)
        if self.past_actions:
            self._past = self._histories(action_space, self._default, True)
            self._all += leaves(action_space, self._past)

    def _describe_helpers(self) -> Any:
        space, every = self.env.single_observation_space, np.arange(self.num_envs)
        padding = map_leaves(lambda _, history: history.blank(), space, self._frames)
        return padding, self._save(every)

    def _rebuild_helpers(self, description: Any) -> None:
        self._make_histories(description[0])
        self._load(np.arange(self.num_envs), description[1])

    def _labels(self) -> list[str]:
        actions = leaf_paths(self.env.single_action_space) if self.past_actions else []
        return leaf_paths(self.env.single_observation_space) + 2 * [
            p and f"action{p}" for p in actions
        ]

    def _histories(self, space: Space[Any], blanks: Any, padded: bool) -> Any:
        def make(_: Space[Any], blank: NDArray[Any]) -> Ring | Window:
            # The history itself, the arrays handed out and the bounds of the batched space.
            check_fits(self.num_envs, 8 * self.stack_size * blank.nbytes)
            if self.copy or not self._lockstep:
                return Ring(self.num_envs, self.batch_size, self.stack_size, blank, padded)
            return Window(self.num_envs, self.stack_size, blank, padded)

        return map_leaves(make, space, blanks)

    def _stacked_space(self, space: Space[Any]) -> Space[Any]:
        stacked = spaces.batch_space(space, self.stack_size)
        if not self.past_actions:
            return stacked
        parts = stacked.spaces if isinstance(stacked, Dict) else {"observation": stacked}
        actions = spaces.batch_space(self.env.single_action_space, self.stack_size)
        return Dict([*parts.items(), ("past_actions", actions)])

    def _actions(self, actions: Any) -> Any:
        if not (self._was_reset or self._starting.any()):
            raise ResetNeeded("FrameStackObservation has no frames yet: call reset() on it first")
        return actions

    def _sent(self, actions: Any, envs: Index) -> None:
        def note(leaf: Any, latest: NDArray[Any], part: Any) -> None:
            latest[envs] = np.reshape(part, (-1, *leaf.shape))

        if self.past_actions:
            map_leaves(note, self.env.single_action_space, self._latest, to_numpy(actions))

    def _process(self, batch: Batch) -> None:
        self._was_reset = True
        restart = batch.started
        if self._same_step:
            restart = restart | batch.ended
            if finals := batch.finals(self.env.single_observation_space):
                rows, every = finals[0], np.ones(len(finals[0]), bool)
                ids = np.arange(self.num_envs)[batch.envs][rows]
                stacks = self._advance(ids, every, ~every, finals[1])
                if not self.copy:  # A final observation outlives the restart that follows.
                    stacks = take_rows(self.single_observation_space, stacks, np.arange(len(ids)))
                batch.set_finals(self.single_observation_space, rows, stacks)
        frames = to_numpy(batch.observations)
        batch.observations = self._advance(batch.envs, batch.stepped, restart, frames)

    def _advance(self, envs: Index, push: Mask, restart: Mask, frames: Any) -> Any:
        def add_frame(leaf: Space[Any], history: Ring, part: Any) -> NDArray[Any]:
            return history.advance(envs, push, restart, as_rows(leaf, part))

        def add_action(_: Space[Any], history: Ring, latest: Any, default: Any) -> NDArray[Any]:
            actions = np.where(per_row(restart, latest), default, latest[envs])
            return history.advance(envs, push, restart, actions)

        stacks = map_leaves(add_frame, self.env.single_observation_space, self._frames, frames)
        if not self.past_actions:
            return stacks
        space = self.env.single_action_space
        parts = stacks if isinstance(stacks, dict) else {"observation": stacks}
        actions = map_leaves(add_action, space, self._past, self._latest, self._default)
        return {**parts, "past_actions": actions}

    def _latest_actions(self) -> list[NDArray[Any]]:
        return leaves(self.env.single_action_space, self._latest) if self.past_actions else []

    def _save(self, ids: Ids) -> list[NDArray[Any]]:
        return [h.save(ids) for h in self._all] + [a[ids] for a in self._latest_actions()]

    def _load(self, ids: Ids, state: list[NDArray[Any]]) -> None:
        for history, stacks in zip(self._all, state, strict=False):
            history.load(ids, stacks)
        for latest, actions in zip(self._latest_actions(), state[len(self._all) :], strict=True):
            latest[ids] = actions


def stack_depth(env: Any) -> int:
    """How many frames the outermost stack in a vector env or a single env holds, or 0 for none."""
    for name in ("stack_size", "num_stack"):  # The second is that of gym's and many a copied one.
        if isinstance(depth := vars(env).get(name), (int, np.integer)):
            return int(depth)
    if isinstance(env, (*VECTOR_WRAPPERS, gymnasium.Wrapper)):
        return stack_depth(env.env)  # type: ignore[attr-defined]
    if isinstance(env, VectorEnv) and hasattr(env, "envs"):
        return stack_depth(env.envs[0])
    if capabilities_of(env).python_envs:
        return env.apply(stack_depth, [0])[0]
    if isinstance(env, gymnasium.vector.AsyncVectorEnv) and not BEFORE_1_0:
        return (
            env.get_attr("stack_size")[0] if all(env.call("has_wrapper_attr", "stack_size")) else 0
        )
    # Our Atari envs, and ale-py's vector env, stack frames themselves.
    atari = capabilities_of(getattr(env, "_envs", env)).family == "atari"
    if atari or type(env).__module__.startswith("ale_py."):
        shape = getattr(env, "single_observation_space", env.observation_space).shape
        return shape[0] if len(shape) > 2 and shape[0] < shape[1] else 0
    return 0


def _constant(name: str, space: Space[Any], value: Any, required: bool = False) -> Any:
    """`value`, or else the value of `space` nearest to zero, as arrays of the space's dtypes."""
    require_arrays(space, "FrameStackObservation")
    if value is None and not required:
        zero = create_zero_array(space)
        return map_leaves(lambda leaf, part: np.array(part, leaf.dtype), space, zero)
    refusal = ValueError(f"{name} must be a value of {space}, got {value!r}")
    try:
        rows = spaces.batch(space, [value])
    except (ValueError, TypeError, LookupError) as error:
        raise refusal from error
    if spaces.unbatch(space, rows)[0] not in space:
        raise refusal
    return map_leaves(lambda _, part: part[0, ...], space, rows)
