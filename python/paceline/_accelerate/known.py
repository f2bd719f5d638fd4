"""The table of known layers, and the recognition of an env by it.

A wrapper's entry reads its attributes, and then gives it to the base env or to a Python layer.
After adding an entry, run `python -m paceline._tools.known_code` to record the class's digest.
"""

import collections
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from paceline._accelerate import code, sharing
from paceline._accelerate.chain import Base, Chain, Fields, NotKnownError, is_integer
from paceline._backends.mixed import layers, statistics
from paceline._backends.python.state import layers as layers_of
from paceline._families.atari.pipelines import MAX_FRAMES, MAX_SIDE
from paceline._families.atari.recognition import AtariBase
from paceline._families.classic.recognition import ClassicBase
from paceline._families.mujoco import recognition as mujoco

_CLASSIC = "gymnasium.envs.classic_control"
_GYM = "gymnasium.wrappers"
_SB3 = "stable_baselines3.common.atari_wrappers"

#: Acrobot is missing: its first observation has numpy's float32 sines, which vary by processor.
BASES: dict[str, type[Base]] = {
    "ale_py.env:AtariEnv": AtariBase,
    f"{_CLASSIC}.cartpole:CartPoleEnv": ClassicBase,
    f"{_CLASSIC}.continuous_mountain_car:Continuous_MountainCarEnv": ClassicBase,
    f"{_CLASSIC}.mountain_car:MountainCarEnv": ClassicBase,
    f"{_CLASSIC}.pendulum:PendulumEnv": ClassicBase,
}

Entry = Callable[[Fields, Chain], None]
WRAPPERS: dict[str, Entry] = {}
# Other code that known wrappers depend on.
RUNNING_MEAN = f"{_GYM}.utils:RunningMeanStd"
RESCALE_BOX = f"{_GYM}.utils:rescale_box"


def recognise(env: Any, recogniser: code.Recogniser) -> Chain:
    """Raises a `NotKnownError` that names the first layer that is not known."""
    chain = None
    for layer in reversed(layers_of(env)):
        mujoco_name = mujoco.name_of(type(layer))
        name = mujoco_name or recogniser.name_of(type(layer))
        bases = {mujoco_name: mujoco.MujocoBase} if mujoco_name else BASES
        try:
            if name is None or name not in (bases if chain is None else WRAPPERS):
                raise NotKnownError(_why_not(type(layer)))
            fields = Fields(layer)
            fields.keep("spec", "metadata", "observation_space", "action_space")
            if chain is None:
                chain = Chain(bases[name](name, fields), recogniser)
            else:
                fields.skip("env", "_action_space", "_observation_space", "_metadata")
                fields.skip("_cached_spec", "_saved_kwargs")
                WRAPPERS[name](fields, chain)
            fields.finish()
            chain.check_spaces(layer)
            chain.readable |= fields.readable
        except NotKnownError as error:
            raise NotKnownError(f"{type(layer).__name__} {error}") from None
    assert chain is not None
    return chain


def _why_not(kind: type) -> str:
    known = {name.partition(":")[2] for name in (*BASES, *WRAPPERS)}
    if kind.__name__ in known:
        return "is edited, patched or of an unknown version"
    parent = next((base.__name__ for base in kind.__mro__ if base.__name__ in known), None)
    return f"is a subclass of {parent}" if parent else "is not known"


def _entry(name: str) -> Callable[[Entry], Entry]:
    return lambda entry: WRAPPERS.setdefault(name, entry)


def _own_function(fields: Fields, maker: Any = None) -> dict[str, Any]:
    """Check that `func` is the one that the constructor made, and return its closure."""
    function, maker = fields.take("func"), maker or type(fields.layer).__init__
    if not (
        type(function) is FunctionType
        and function.__globals__ is maker.__globals__
        and any(function.__code__ is part for part in code.nested(maker.__code__))
    ):
        raise NotKnownError("has another func than its own")
    closure = sharing.closure(function)
    for name, own in (("env", fields.layer.env), ("self", fields.layer)):
        if closure.get(name, own) is not own:
            raise NotKnownError("has the func of another wrapper")
    return closure


def _users_function(fields: Fields, chain: Chain) -> Any:
    """What tells an elementwise `func` from others, or `None` if it is not elementwise."""
    function = fields.take("func")
    effects = sharing.effects_of(function, layers_of(fields.layer))
    if effects is sharing.Effects.MAY_READ_ENV:
        raise NotKnownError("has a func that may look at the env")
    chain.ordered |= effects is sharing.Effects.SIDE_EFFECTS
    return sharing.elementwise(function)


# What `gymnasium.make` adds.


@_entry(f"{_GYM}.common:PassiveEnvChecker")
def _checker(fields: Fields, chain: Chain) -> None:
    fields.expect(checked_reset=False)
    fields.skip("checked_step", "checked_render", "close_called")
    fields.skip("checked_data_reuse", "_previous_data")


@_entry(f"{_GYM}.common:OrderEnforcing")
def _order(fields: Fields, chain: Chain) -> None:
    fields.expect(_has_reset=False, _disable_render_order_enforcing=False)


@_entry(f"{_GYM}.common:TimeLimit")
def _time_limit(fields: Fields, chain: Chain) -> None:
    fields.expect(_elapsed_steps=None)
    limit = fields.integer("_max_episode_steps", 1, 2**62)
    # The native env runs every limit. Statistics inside this one must not see its truncations.
    for index, layer in enumerate(chain.layers):
        if layer.kind.changes == "info" and layer.arguments == (None,):
            if chain.base.truncates:
                raise NotKnownError(f"is outside {type(layer.wrapper).__name__}")
            chain.layers[index] = layer._replace(arguments=(chain.base.max_steps or 2**62,))
    chain.base.absorb("TimeLimit", fields, limit=limit)


# Statistics.


def _statistics(fields: Fields, chain: Chain, kind: type[layers.Layer], key: str) -> None:
    chain.keys.append(key)
    if not chain.absorb("Statistics", fields, "reward info", key=key, kind=kind):
        chain.add(kind, fields, None)


@_entry(f"{_GYM}.common:RecordEpisodeStatistics")
def _record_statistics(fields: Fields, chain: Chain) -> None:
    fields.expect(episode_returns=0.0, episode_lengths=0)
    fields.keep("episode_returns", "episode_lengths")
    fields.skip("episode_start_time")
    fields.integer("episode_count", 0, 2**62)
    for name in ("time_queue", "return_queue", "length_queue"):
        fields.check(name, lambda queue: type(queue) is collections.deque)
    key = fields.check("_stats_key", lambda key: statistics.is_free(key) and key not in chain.keys)
    _statistics(fields, chain, statistics.RecordEpisodeStatistics, key)


@_entry("stable_baselines3.common.monitor:Monitor")
def _monitor(fields: Fields, chain: Chain) -> None:
    fields.expect(rewards=[], needs_reset=True, total_steps=0, current_reset_info={})
    fields.expect(episode_returns=[], episode_lengths=[], episode_times=[])
    fields.number("t_start")
    fields.check("allow_early_resets", lambda allowed: allowed is True)
    for name in ("reset_keywords", "info_keywords"):
        fields.check(name, lambda keywords: type(keywords) in (tuple, list) and not keywords)
    fields.keep("results_writer", "total_steps", "get_total_steps", "get_episode_rewards")
    fields.keep("episode_returns", "episode_lengths", "episode_times")
    fields.keep("get_episode_lengths", "get_episode_times")
    _statistics(fields, chain, statistics.Monitor, "episode")


# Observations.


@_entry(f"{_GYM}.transform_observation:TransformObservation")
def _transform_observation(fields: Fields, chain: Chain) -> None:
    key, space = _users_function(fields, chain), fields.layer.observation_space
    if key is None and chain.base.shares_observations:
        raise NotKnownError("has a func that could write to the env's state")
    chain.add(layers.TransformObservation, fields, key)
    chain.shape, chain.dtype = space.shape, space.dtype


@_entry(f"{_GYM}.transform_observation:FlattenObservation")
def _flatten(fields: Fields, chain: Chain) -> None:
    _own_function(fields)
    # A user's function may return another dtype than its space's, which flattening casts to.
    if len(chain.shape) != 1 or any(layer.kind.changes == "observation" for layer in chain.layers):
        chain.add(layers.FlattenObservation, fields, chain.dtype)
    chain.shape = (int(np.prod(chain.shape)),)


@_entry(f"{_GYM}.transform_observation:GrayscaleObservation")
def _gray(fields: Fields, chain: Chain) -> None:
    _own_function(fields)
    keeps_axis = "expand_dims" in fields.layer.func.__code__.co_names
    fields.keep("keep_dim")
    chain.shape = (*chain.shape[:2], 1) if keeps_axis else chain.shape[:2]
    if not chain.absorb("Gray", fields, "observation", shape=chain.shape):
        chain.add(layers.TransformObservation, fields, None)


@_entry(f"{_GYM}.transform_observation:ResizeObservation")
def _resize(fields: Fields, chain: Chain) -> None:
    _own_function(fields)
    size = fields.check("shape", _is_size)
    fields.check("cv2_shape", lambda swapped: _is_size(swapped) and swapped == size[::-1])
    if chain.shape[2:] == (1,) and "reshape" not in fields.layer.func.__code__.co_names:
        raise NotKnownError("drops the last axis, as it does before gymnasium 1.4")
    chain.shape = (*map(int, size), *chain.shape[2:])
    if not chain.absorb("Resize", fields, "observation", shape=chain.shape):
        chain.add(layers.TransformObservation, fields, None)


def _is_size(size: Any) -> bool:
    return type(size) is tuple and len(size) == 2 and all(is_integer(n, 1, MAX_SIDE) for n in size)


@_entry(f"{_GYM}.stateful_observation:FrameStackObservation")
def _frame_stack(fields: Fields, chain: Chain) -> None:
    depth = fields.integer("stack_size", 1, 1024)
    repeats = fields.check("padding_type", lambda kind: type(kind) is str) == "reset"
    fields.check("obs_queue", lambda q: type(q) is collections.deque and q.maxlen == depth)
    padding = fields.check("padding_value", lambda value: np.shape(value) == chain.shape)
    chain.shape = (depth, *chain.shape)
    fields.check("stacked_obs", lambda out: (out.shape, out.dtype) == (chain.shape, chain.dtype))
    fields.readable -= {"obs_queue", "padding_value", "stacked_obs"}
    plain = repeats or not np.any(padding)
    if not (plain and chain.absorb("Stack", fields, "observation", depth=depth, zeros=not repeats)):
        chain.add(layers.FrameStackObservation, fields, chain.shape, chain.dtype, repeats)


def _normaliser(fields: Fields, chain: Chain, name: str) -> None:
    def is_plain(moments: Any) -> bool:
        known = chain.recogniser.name_of(type(moments)) == RUNNING_MEAN
        return known and vars(moments).keys() == {"mean", "var", "count"}

    fields.check(name, is_plain)
    if sharing.is_held_elsewhere(fields.layer, name):
        raise NotKnownError(f"shares its {name}")
    fields.number("epsilon")
    fields.flag("_update_running_mean")
    fields.keep("update_running_mean")


@_entry(f"{_GYM}.stateful_observation:NormalizeObservation")
def _normalize_observation(fields: Fields, chain: Chain) -> None:
    _normaliser(fields, chain, "obs_rms")
    chain.add(layers.NormalizeObservation, fields)
    chain.dtype = np.dtype(np.float32)


# Rewards.


@_entry(f"{_GYM}.stateful_reward:NormalizeReward")
def _normalize_reward(fields: Fields, chain: Chain) -> None:
    _normaliser(fields, chain, "return_rms")
    fields.number("gamma")
    fields.expect(discounted_reward=np.zeros(1))
    fields.keep("discounted_reward")
    chain.add(layers.NormalizeReward, fields)
    chain.reward_type = np.float64


@_entry(f"{_GYM}.transform_reward:TransformReward")
def _transform_reward(fields: Fields, chain: Chain) -> None:
    key = _users_function(fields, chain)
    chain.add(layers.TransformReward, fields, key, chain.reward_type)
    if key is not None and sharing.calls_numpy(fields.layer.func):
        chain.reward_type = np.float64


@_entry(f"{_GYM}.transform_reward:ClipReward")
def _clip_reward(fields: Fields, chain: Chain) -> None:
    bounds = tuple(_own_function(fields).values())
    plain = all(bound is None or type(bound) in (int, float) for bound in bounds)
    chain.add(layers.TransformReward, fields, bounds if plain else None, chain.reward_type)
    chain.reward_type = np.float64


@_entry(f"{_SB3}:ClipRewardEnv")
def _reward_sign(fields: Fields, chain: Chain) -> None:
    if not chain.absorb("ClipReward", fields, "reward info"):
        chain.add(layers.RewardSign, fields)
    chain.reward_type = np.float64


# Actions.


@_entry(f"{_GYM}.transform_action:ClipAction")
def _clip_action(fields: Fields, chain: Chain) -> None:
    _own_function(fields)
    chain.add(layers.ClipAction, fields, fields.layer.env.action_space.dtype)


@_entry(f"{_GYM}.transform_action:RescaleAction")
def _rescale_action(fields: Fields, chain: Chain) -> None:
    maker = type(fields.layer).__init__.__globals__["rescale_box"]
    if not code.is_known_function(maker, RESCALE_BOX):
        raise NotKnownError("uses a rescale_box that is patched or of an unknown version")
    closure = _own_function(fields, maker)
    if fields.layer.func.__name__ != "backward" or not isinstance(chain.actions, Box):
        raise NotKnownError("has another func than its own")
    chain.add(layers.RescaleAction, fields, closure["gradient"].dtype)


# The Atari wrappers.


@_entry(f"{_GYM}.atari_preprocessing:AtariPreprocessing")
def _atari_preprocessing(fields: Fields, chain: Chain) -> None:
    fields.expect(lives=0, game_over=False)
    width, height = map(int, fields.check("screen_size", _is_size))
    gray, new_axis = fields.flag("grayscale_obs"), fields.flag("grayscale_newaxis")
    screen = chain.shape[:2] if gray else chain.shape
    if [np.shape(frame) for frame in fields.take("obs_buffer")] != [screen, screen]:
        raise NotKnownError("has a changed obs_buffer")
    chain.shape = (height, width, *([3] if not gray else [1] if new_axis else []))
    scaled = fields.flag("scale_obs")
    chain.dtype = np.dtype(np.float32 if scaled else np.uint8)
    chain.control(
        "AtariPreprocessing",
        fields,
        noop_max=fields.integer("noop_max", 0, MAX_FRAMES),
        frame_skip=fields.integer("frame_skip", 1, MAX_FRAMES),
        terminal_on_life_loss=fields.flag("terminal_on_life_loss"),
        gray=gray,
        scaled=scaled,
        shape=chain.shape,
    )


@_entry(f"{_SB3}:AtariWrapper")
def _atari_wrapper(fields: Fields, chain: Chain) -> None:
    """It only holds the others."""


@_entry(f"{_SB3}:StickyActionEnv")
def _sticky_action(fields: Fields, chain: Chain) -> None:
    chain.control(
        "StickyAction", fields, probability=float(fields.number("action_repeat_probability"))
    )


@_entry(f"{_SB3}:NoopResetEnv")
def _noop_reset(fields: Fields, chain: Chain) -> None:
    fields.expect(override_num_noops=None, noop_action=0)
    chain.control("NoopReset", fields, noop_max=fields.integer("noop_max", 1, MAX_FRAMES))


@_entry(f"{_SB3}:MaxAndSkipEnv")
def _max_and_skip(fields: Fields, chain: Chain) -> None:
    fields.expect(_obs_buffer=np.zeros((2, *chain.shape), np.uint8))
    chain.control("MaxAndSkip", fields, skip=fields.integer("_skip", 1, MAX_FRAMES))
    chain.reward_type = float


@_entry(f"{_SB3}:EpisodicLifeEnv")
def _episodic_life(fields: Fields, chain: Chain) -> None:
    fields.expect(lives=0, was_real_done=True)
    chain.control("EpisodicLife", fields)


@_entry(f"{_SB3}:FireResetEnv")
def _fire_reset(fields: Fields, chain: Chain) -> None:
    chain.control("FireReset", fields)


@_entry(f"{_SB3}:WarpFrame")
def _warp_frame(fields: Fields, chain: Chain) -> None:
    chain.shape = (fields.integer("height", 1, MAX_SIDE), fields.integer("width", 1, MAX_SIDE), 1)
    if not chain.absorb("Warp", fields, "observation", shape=chain.shape):
        chain.add(layers.TransformObservation, fields, None)
