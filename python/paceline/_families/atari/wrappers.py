"""The wrappers that only the emulator's chain can run: they decide which frames are played."""

import numpy as np

from paceline._accelerate.base import Fields, NotKnownError
from paceline._accelerate.chain import Chain
from paceline._accelerate.wrappers import SB3_ATARI, Entry, entry, is_size
from paceline._families.atari.pipelines import MAX_FRAMES
from paceline._imports import is_instance
from paceline._versions import old_gym

WRAPPERS: dict[str, Entry] = {}


@entry("gym.wrappers.atari_preprocessing:AtariPreprocessing", WRAPPERS)
@entry("gymnasium.wrappers.atari_preprocessing:AtariPreprocessing", WRAPPERS)
def _atari_preprocessing(fields: Fields, chain: Chain) -> None:
    size = fields.check("screen_size", lambda size: is_size(size) or is_size((size, size)))
    width, height = map(int, np.broadcast_to(size, 2))
    if is_instance(fields.layer, "gym", "Env") and old_gym.installed() == (0, 23):
        fields.expect(terminal_on_life_loss=False)  # That release keeps `game_over` otherwise.
        fields.check("ale", lambda ale: ale is chain.base.fields.values["ale"])
    gray, new_axis = fields.flag("grayscale_obs"), fields.flag("grayscale_newaxis")
    screen = (chain.shape[:2] if gray else chain.shape), np.uint8
    if [(np.shape(frame), frame.dtype) for frame in fields.take("obs_buffer")] != [screen] * 2:
        raise NotKnownError("has a changed obs_buffer")
    chain.shape = (height, width, *([3] if not gray else [1] if new_axis else []))
    scaled = fields.flag("scale_obs")
    chain.dtype = chain.true_dtype = np.dtype(np.float32 if scaled else np.uint8)
    chain.control(
        "AtariPreprocessing",
        fields,
        noop_max=fields.integer("noop_max", 0, MAX_FRAMES),
        frame_skip=fields.integer("frame_skip", 1, MAX_FRAMES),
        terminal_on_life_loss=fields.flag("terminal_on_life_loss"),
        image=(gray, scaled, chain.shape),
        state={"lives": int, "game_over": bool},
        buffers="obs_buffer",
    )


@entry(f"{SB3_ATARI}:StickyActionEnv", WRAPPERS)
def _sticky_action(fields: Fields, chain: Chain) -> None:
    probability = float(fields.number("action_repeat_probability"))
    chain.control("StickyAction", fields, probability=probability, state={"_sticky_action": int})


@entry(f"{SB3_ATARI}:NoopResetEnv", WRAPPERS)
def _noop_reset(fields: Fields, chain: Chain) -> None:
    fields.expect(override_num_noops=None, noop_action=0)
    chain.control("NoopReset", fields, noop_max=fields.integer("noop_max", 1, MAX_FRAMES))


@entry(f"{SB3_ATARI}:MaxAndSkipEnv", WRAPPERS)
def _max_and_skip(fields: Fields, chain: Chain) -> None:
    form = (2, *chain.shape), np.uint8
    fields.check("_obs_buffer", lambda frames: (np.shape(frames), frames.dtype) == form)
    skip = fields.integer("_skip", 1, MAX_FRAMES)
    chain.control("MaxAndSkip", fields, skip=skip, buffers="_obs_buffer")
    chain.reward_type = float


@entry(f"{SB3_ATARI}:EpisodicLifeEnv", WRAPPERS)
def _episodic_life(fields: Fields, chain: Chain) -> None:
    chain.control("EpisodicLife", fields, state={"lives": int, "was_real_done": bool})


@entry(f"{SB3_ATARI}:FireResetEnv", WRAPPERS)
def _fire_reset(fields: Fields, chain: Chain) -> None:
    chain.control("FireReset", fields)
