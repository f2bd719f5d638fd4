"""The table of known wrappers that suit any env. A family may know more.

An entry reads a wrapper's settings, and then gives it to the base env or to a stage on batches.
After adding one, run `python -m paceline._tools.known_code` to record the class's digest.
"""

import collections
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from paceline._accelerate import code, purity, stages, statistics, trap
from paceline._accelerate.base import Fields, NotKnownError, NotNowError, is_integer
from paceline._accelerate.chain import Chain
from paceline._versions import BEFORE_1_0, TRANSFORM_FUNCTION

Entry = Callable[[Fields, Chain], None]

_GYM = "gymnasium.wrappers"
SB3_ATARI = "stable_baselines3.common.atari_wrappers"
TRANSFORM_OBSERVATION = f"{_GYM}.transform_observation:TransformObservation"
WARP_FRAME = f"{SB3_ATARI}:WarpFrame"
GRAY = f"{_GYM}.transform_observation:GrayscaleObservation.<lambda>"
RESIZE = f"{_GYM}.transform_observation:ResizeObservation.<lambda>"

#: By the name of a class.
WRAPPERS: dict[str, Entry] = {}
#: By what it is applied to, and the name of the `func` that a subclass gives a `Transform` wrapper.
FUNCTIONS: dict[str, dict[str, Entry]] = {"observation": {}, "reward": {}, "action": {}}
#: The classes of the moments that normalisers keep.
RUNNING_MEANS = [f"{_GYM}.utils:RunningMeanStd", f"{_GYM}.normalize:RunningMeanStd"]

#: The longest side of an image that a native env makes.
MAX_SIDE = 2048


def entry(name: str, table: dict[str, Entry] = WRAPPERS) -> Callable[[Entry], Entry]:
    return lambda read: table.setdefault(name, read)


def is_size(size: Any) -> bool:
    return type(size) is tuple and len(size) == 2 and all(is_integer(n, 1, MAX_SIDE) for n in size)


def _read_known_function(fields: Fields, chain: Chain, kind: str) -> bool:
    """Pass a wrapper on to the entry for its `func`, if that is a library's own for this `kind`."""
    function = fields.take(TRANSFORM_FUNCTION)
    name = code.identify(function).name if hasattr(function, "__code__") else None
    if chain.trusting and name is None and hasattr(function, "__code__"):
        maker = function.__qualname__.partition(".")[0]
        name = f"{function.__module__}:{maker}.{function.__name__}"
    if name not in FUNCTIONS[kind]:
        return False
    closure = purity.closure(function)
    for variable, own in (("env", fields.layer.env), ("self", fields.layer)):
        if closure.get(variable, own) is not own:
            raise NotKnownError("has the func of another wrapper")
    chain.identities.append(code.identify(function))
    FUNCTIONS[kind][name](fields, chain)
    return True


def _try_users_function(fields: Fields, chain: Chain, sample: Any) -> tuple[Any, Any]:
    """What tells an elementwise `func` from others, if it is one, and its result for `sample`."""
    function = fields.take(TRANSFORM_FUNCTION)
    if chain.trusting:
        return None, sample
    if not purity.is_pure(function):
        raise NotKnownError("has a func that may do more than compute")
    try:
        with np.errstate(all="ignore"):
            return purity.elementwise(function), function(sample)
    except Exception:
        raise NotKnownError("has a func that raises") from None


# What `gymnasium.make` adds.


@entry("gymnasium.core:Wrapper")
@entry("paceline.envs:Passthrough")
def _holder(fields: Fields, chain: Chain) -> None:
    """A wrapper that overrides nothing, such as SB3's `AtariWrapper`."""


@entry(f"{_GYM}.common:PassiveEnvChecker")
def _checker(fields: Fields, chain: Chain) -> None:
    done = {"checked_step": True, "checked_data_reuse": True, "_previous_data": None}

    def skip_checks() -> None:
        """They look at the first steps, which for a known env have been tested."""
        if not fields.take("checked_reset"):
            raise NotNowError("has not been reset")
        fields.values.update({name: done[name] for name in done.keys() & fields.values.keys()})

    chain.before_push.append(skip_checks)


@entry(f"{_GYM}.common:OrderEnforcing")
def _order(fields: Fields, chain: Chain) -> None:
    chain.before_push.append(lambda: fields.expect(_has_reset=True))


@entry("paceline.envs:TimeLimit")
def _own_time_limit(fields: Fields, chain: Chain) -> None:
    # It takes its count from a `restore` when that is next read.
    chain.before_push.append(lambda: fields.layer._elapsed_steps)
    _time_limit(fields, chain)


@entry(f"{_GYM}.common:TimeLimit")
def _time_limit(fields: Fields, chain: Chain) -> None:
    limit = fields.integer("_max_episode_steps", 1, 2**62)
    fields.add_state("_elapsed_steps")
    # The native env runs every limit. Statistics inside this one must not see its truncations.
    for index, stage in enumerate(chain.stages):
        if stage.kind.changes == "info" and stage.arguments[0] is None:
            if chain.base.truncates:
                raise NotKnownError(f"is outside {stage.wrapper.__class__.__name__}")
            arguments = (chain.base.max_steps or 2**62, *stage.arguments[1:])
            chain.stages[index] = stage._replace(arguments=arguments)
    chain.base.absorb("TimeLimit", fields, limit=limit)


@entry(f"{_GYM}.rendering:RecordVideo")
def _record_video(fields: Fields, chain: Chain) -> None:
    fields.expect(step_trigger=None)
    if not chain.alone:
        raise NotKnownError("calls its trigger at each reset")
    if fields.take("recording"):
        raise NotNowError("is recording")
    chain.control("IdleRecorder", fields, state={"step_id": int})


# Statistics.


def add_statistics(fields: Fields, chain: Chain, kind: type[statistics.Statistics]) -> None:
    key = kind.key(fields.values)
    if key in chain.keys and (kind.report_dtypes or chain.reports_arrays):
        raise NotKnownError("reports under the same key as a wrapper inside it")
    chain.keys.append(key)
    chain.reports_arrays |= bool(kind.report_dtypes)
    own = {"key": key, "kind": kind, "reward_type": chain.reward_type}
    if not chain.absorb("Statistics", fields, "reward info", **own):
        fields.add_state(*kind.counted)
        chain.add(kind, fields, None, chain.reward_type)


@entry(f"{_GYM}.common:RecordEpisodeStatistics")
def _record_statistics(fields: Fields, chain: Chain) -> None:
    fields.integer("episode_count", 0, 2**62)
    for name in ("time_queue", "return_queue", "length_queue"):
        fields.check(name, lambda queue: type(queue) is collections.deque)
    fields.check("_stats_key", lambda key: statistics.is_free(key) and key not in chain.keys)
    add_statistics(fields, chain, statistics.RecordEpisodeStatistics)


@entry("stable_baselines3.common.monitor:Monitor")
def _monitor(fields: Fields, chain: Chain) -> None:
    fields.expect(current_reset_info={}, allow_early_resets=True)
    for name in ("reset_keywords", "info_keywords"):
        fields.check(name, lambda keywords: type(keywords) in (tuple, list) and not keywords)
    add_statistics(fields, chain, statistics.Monitor)


# Observations.


@entry(TRANSFORM_OBSERVATION)
def _transform_observation(fields: Fields, chain: Chain) -> None:
    chain.require_arrays()
    if _read_known_function(fields, chain, "observation"):
        return
    space = fields.layer.observation_space
    sample = np.zeros(chain.shape, chain.true_dtype or chain.dtype)
    key, result = _try_users_function(fields, chain, sample)
    if not (chain.trusting or (type(result) is np.ndarray and result.shape == space.shape)):
        raise NotKnownError("has a func whose result does not fit its space")
    chain.add(stages.TransformObservation, fields, key)
    # Any other function may read a number whose type the program changes.
    chain.true_dtype = result.dtype if key and chain.true_dtype else None
    chain.shape, chain.dtype = space.shape, space.dtype


@entry(f"{_GYM}.transform_observation:FlattenObservation.<lambda>", FUNCTIONS["observation"])
def _flatten(fields: Fields, chain: Chain) -> None:
    # A user's function may return another dtype than its space's, which flattening casts to.
    if len(chain.shape) != 1 or chain.has_stage_for("observation"):
        chain.add(stages.FlattenObservation, fields, chain.dtype)
    chain.shape, chain.true_dtype = (math.prod(chain.shape),), chain.dtype


@entry(GRAY, FUNCTIONS["observation"])
def _gray(fields: Fields, chain: Chain) -> None:
    keeps_axis = "expand_dims" in fields.layer.func.__code__.co_names
    chain.shape = (*chain.shape[:2], 1) if keeps_axis else chain.shape[:2]
    if not chain.absorb("Gray", fields, "observation", shape=chain.shape):
        chain.add(stages.TransformObservation, fields, None)
    chain.true_dtype = chain.dtype


@entry(RESIZE, FUNCTIONS["observation"])
def _resize(fields: Fields, chain: Chain) -> None:
    size = fields.check("cv2_shape", is_size)[::-1]
    if chain.shape[2:] == (1,) and "reshape" not in fields.layer.func.__code__.co_names:
        raise NotKnownError("drops the last axis, as it does before gymnasium 1.4")
    chain.shape = (*map(int, size), *chain.shape[2:])
    if not chain.absorb("Resize", fields, "observation", shape=chain.shape):
        chain.add(stages.TransformObservation, fields, None)


@entry(WARP_FRAME)
def _warp_frame(fields: Fields, chain: Chain) -> None:
    chain.require_arrays()
    chain.shape = (fields.integer("height", 1, MAX_SIDE), fields.integer("width", 1, MAX_SIDE), 1)
    if not chain.absorb("Warp", fields, "observation", shape=chain.shape):
        chain.add(stages.WarpFrame, fields, None)


@entry(f"{_GYM}.stateful_observation:FrameStackObservation")
def _frame_stack(fields: Fields, chain: Chain) -> None:
    chain.require_arrays()
    depth = fields.integer("stack_size", 1, 1024)
    repeats = fields.check("padding_type", lambda kind: type(kind) is str) == "reset"
    fields.check("obs_queue", lambda q: type(q) is collections.deque and q.maxlen == depth)
    padding = fields.check("padding_value", lambda value: np.shape(value) == chain.shape)
    chain.shape, chain.true_dtype = (depth, *chain.shape), chain.dtype
    fields.check("stacked_obs", lambda out: (out.shape, out.dtype) == (chain.shape, chain.dtype))
    fields.add_state("obs_queue", "stacked_obs")
    fields.add_state("padding_value", other_holders=math.inf)  # The queue holds it too.
    own = {"depth": depth, "zeros": not repeats}
    is_plain = repeats or not np.any(padding)
    if not (is_plain and chain.absorb("Stack", fields, "observation", **own)):
        fixed = None if repeats else np.asarray(padding).astype(chain.dtype).tobytes()
        chain.add(stages.FrameStackObservation, fields, chain.shape, chain.dtype, fixed)


def read_moments(fields: Fields, chain: Chain, name: str) -> Any:
    """Returns the dtype of the moments, which are trapped too: a program may share them."""
    moments = Fields(fields.take(name))
    trap.wake(moments.layer)
    identity = code.identify(moments.layer.__class__)
    is_known = identity.name in RUNNING_MEANS and moments.values.keys() == {"mean", "var", "count"}
    if not (is_known or chain.trusting):
        raise NotKnownError(f"has a {name} of another kind")
    if any(moments.layer is helper.layer for helper in chain.helpers):
        raise NotKnownError(f"shares its {name} with another layer")
    moments.add_state("mean", "var", "count")
    moments.watched |= identity.running
    chain.helpers.append(moments)
    chain.identities.append(identity)
    fields.check("epsilon", lambda epsilon: type(epsilon) is float)
    if not BEFORE_1_0:
        fields.flag("_update_running_mean")
    return np.asarray(moments.values["mean"]).dtype


@entry(f"{_GYM}.stateful_observation:NormalizeObservation")
def _normalize_observation(fields: Fields, chain: Chain) -> None:
    chain.require_arrays()
    given = chain.true_dtype or (chain.dtype if chain.trusting else None)
    if given is None:
        raise NotKnownError("is outside a func that decides its precision")
    moments = read_moments(fields, chain, "obs_rms")
    dtype = np.result_type(given if given.kind == "f" else float, moments)
    chain.add(stages.NormalizeObservation, fields, chain.shape, dtype)
    chain.dtype = chain.true_dtype = np.dtype(np.float32)


# Rewards.


@entry(f"{_GYM}.stateful_reward:NormalizeReward")
def _normalize_reward(fields: Fields, chain: Chain) -> None:
    read_moments(fields, chain, "return_rms")
    fields.number("gamma")
    chain.add(stages.NormalizeReward, fields)
    chain.reward_type = np.float64


@entry(f"{_GYM}.transform_reward:TransformReward")
def _transform_reward(fields: Fields, chain: Chain) -> None:
    if not _read_known_function(fields, chain, "reward"):
        key, result = _try_users_function(fields, chain, chain.reward_type(1))
        chain.add(stages.TransformReward, fields, key, chain.reward_type)
        chain.reward_type = type(result) if key else chain.reward_type


@entry(f"{_GYM}.transform_reward:ClipReward.<lambda>", FUNCTIONS["reward"])
def _clip_reward(fields: Fields, chain: Chain) -> None:
    bounds = tuple(purity.closure(fields.layer.func).values())
    plain = all(bound is None or type(bound) in (int, float) for bound in bounds)
    chain.add(stages.TransformReward, fields, bounds if plain else None, chain.reward_type)
    chain.reward_type = np.float64


@entry(f"{SB3_ATARI}:ClipRewardEnv")
def _reward_sign(fields: Fields, chain: Chain) -> None:
    if not chain.absorb("ClipReward", fields, "reward info"):
        chain.add(stages.RewardSign, fields)
    chain.reward_type = np.float64


# Actions.


@entry(f"{_GYM}.transform_action:TransformAction")
def _transform_action(fields: Fields, chain: Chain) -> None:
    if not (chain.actions.shape and _read_known_function(fields, chain, "action")):
        raise NotKnownError("has a func that is not known")


@entry(f"{_GYM}.transform_action:ClipAction.<lambda>", FUNCTIONS["action"])
def _clip_action(fields: Fields, chain: Chain) -> None:
    chain.add(stages.ClipAction, fields, fields.layer.env.action_space.dtype)


@entry(f"{_GYM}.utils:rescale_box.backward", FUNCTIONS["action"])
def _rescale_action(fields: Fields, chain: Chain) -> None:
    gradient = purity.closure(fields.layer.func)["gradient"]
    chain.add(stages.RescaleAction, fields, gradient.shape, gradient.dtype)
