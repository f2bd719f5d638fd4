"""An Atari env with the wrappers that the emulator's chain runs: its config, and their state."""

import contextlib
import dataclasses
import functools
import inspect
import math
import operator
import sys
import zlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box

from paceline import _core, _resize
from paceline._accelerate import stages
from paceline._accelerate.base import Base, Fields, NotNowError, is_integer
from paceline._accelerate.statistics import Counts, Statistics
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.atari import games, pipelines
from paceline._vector.backend import Step

#: The emulator's name for each order of image wrappers on an RGB screen.
_COLOURS = {
    (): "rgb",
    ("Resize",): "rgb",
    ("Gray",): "gray_after_resize",
    ("Resize", "Gray"): "gray_after_resize",
    ("Gray", "Resize"): "gymnasium_gray_before_resize",
    ("Warp",): "gray_before_resize",
    ("OpenCvGray",): "open_cv_gray_after_resize",
    ("Resize", "OpenCvGray"): "open_cv_gray_after_resize",
    ("OpenCvGray", "Resize"): "gray_before_resize",
}
_POOLING = ("MaxAndSkip", "AtariPreprocessing")
#: The wrappers that can be outside a frame stack, since they play no frames of their own.
_OUTSIDE_A_STACK = ("TimeLimit", "ClipReward", "StickyAction", "IdleRecorder")
_MAX_KEYS = 4
#: `_opencv_digest` of the builds that the emulator equals.
_OPENCV_DIGEST = 0xF512A6E3


class _Layer(NamedTuple):
    #: The Rust layer's name, under "wrapper", and its arguments.
    config: dict[str, Any]
    fields: Fields
    #: The attributes that the Rust layer keeps as numbers, in its order, with their types.
    state: dict[str, type]
    #: For statistics, how to keep the wrapper, and the type of the rewards that it sees.
    statistics: type[Statistics] | None = None
    reward_type: type = float


class ChainBase(Base):
    """`ale` is the env's emulator, and `keywords` are those of ale-py's env that shape a step."""

    truncates = True
    steps_alone = True
    steps_to_pay_off = 8

    def __init__(self, name: str, fields: Fields, ale: Any, keywords: dict[str, Any]):
        super().__init__(name, fields)
        self._ale, self._keywords = ale, keywords
        obs_type, height = keywords["obs_type"], games.cartridge(keywords["game"])["height"]
        shape = {"ram": (128,), "grayscale": (height, 160), "rgb": (height, 160, 3)}[obs_type]
        self.observations = _byte_space(shape)
        self.draws = "steps" if type(keywords["frameskip"]) is tuple else "never"
        #: Innermost first. The index of a layer of statistics is its id.
        self._layers: list[_Layer] = []
        self._keys: list[str] = []
        self._images: tuple[str, ...] = ()
        #: The wrappers that keep frames: the one that pools with its attribute, and the stack.
        self._buffers: tuple[Fields, str] | None = None
        self._stack: Fields | None = None
        #: The class of that stack's observations, if they are gymnasium 0.29's `LazyFrames`.
        self._lazy: Any = None
        #: The `report_dtypes` of the statistics under "episode".
        self._report_dtypes: tuple[tuple[str, Any], ...] = ()
        #: What each info key was last told by a statistics wrapper.
        self._reports: dict[str, dict[str, Any]] = {}
        self._options: dict[str, Any] = {
            "colour": {"ram": None, "grayscale": "gray", "rgb": "rgb"}[obs_type],
            "size": None,
            "frame_shape": shape,
            "stack": None,
            "scale_obs": False,
        }

    # Reading the wrappers.

    def absorb(self, wrapper: str, fields: Fields, **arguments: Any) -> bool:
        if wrapper in ("Gray", "OpenCvGray", "Resize", "Warp"):
            return self._absorb_image(wrapper, arguments["shape"])
        if wrapper == "Stack":
            size = arguments["depth"] * math.prod(self._options["frame_shape"])
            if self._stack or size > pipelines.MAX_OBSERVATION:
                return False
            self._stack, self._options["stack"] = fields, (arguments["depth"], arguments["zeros"])
            self._lazy = arguments.get("lazy")
            return True
        if wrapper == "Statistics":
            return self._absorb_statistics(fields, **arguments)
        if not self._can_control(wrapper):
            return False
        if "image" in arguments and not self._absorb_preprocessing(*arguments.pop("image")):
            return False
        state = {"_elapsed_steps": int} if wrapper == "TimeLimit" else arguments.pop("state", {})
        fields.add_state(*state)
        if "buffers" in arguments:
            self._buffers = fields, arguments.pop("buffers")
            fields.add_state(self._buffers[1])
        if wrapper == "StickyAction" or (arguments.get("noop_max") and self.draws == "never"):
            self.draws = "steps" if wrapper == "StickyAction" else "resets"
        self.resets_need_python |= wrapper == "IdleRecorder"
        self._layers.append(_Layer({"wrapper": wrapper, **arguments}, fields, state))
        return True

    def _can_control(self, wrapper: str) -> bool:
        """The emulator pools whole screens once, and stacks frames outside all its layers."""
        is_ram = self._options["colour"] is None
        if wrapper in _POOLING:
            return not (self._buffers or is_ram or self._images or self._stack)
        if wrapper == "FireReset" and (is_ram or self.env.action_space.n < 3):
            return False
        return not self._stack or wrapper in _OUTSIDE_A_STACK

    def _absorb_statistics(self, fields: Fields, key: str, kind: Any, reward_type: type) -> bool:
        if key not in self._keys and len(self._keys) == _MAX_KEYS:
            return False
        self._keys += [] if key in self._keys else [key]
        fields.add_state(*kind.counted)
        config = {"wrapper": "Statistics", "key": self._keys.index(key), "id": len(self._layers)}
        config["float32"] = kind.sums_in_float32
        self._report_dtypes = kind.report_dtypes or self._report_dtypes
        self._layers.append(_Layer(config, fields, {}, kind, reward_type))
        return True

    def _absorb_image(self, wrapper: str, shape: tuple[int, ...]) -> bool:
        options, images = self._options, (*self._images, wrapper)
        if self._stack or options["scale_obs"] or not (wrapper == "Gray" or self._use_opencv()):
            return False
        if options["colour"] == "gray" and images == ("Resize",):
            colour = "gray"
        elif options["colour"] not in (None, "gray") and images in _COLOURS:
            colour = _COLOURS[images]
        else:
            return False
        self._images = images
        size = options["size"] if wrapper.endswith("Gray") else shape[:2]
        options.update(colour=colour, size=size, frame_shape=shape)
        return True

    def _absorb_preprocessing(self, gray: bool, scaled: bool, shape: tuple[int, ...]) -> bool:
        if not self._use_opencv() or not (gray or self._options["colour"] == "rgb"):
            return False
        self._images = ("Resize",)
        colour = "gray" if gray else "rgb"
        self._options.update(colour=colour, size=shape[:2], frame_shape=shape, scale_obs=scaled)
        return True

    def _use_opencv(self) -> bool:
        """Whether this OpenCV rounds as the emulator does. Builds that fuse operations do not."""
        cv2 = sys.modules.get("cv2")
        if cv2 is None or not (_resize.is_opencvs(cv2.resize) and _resize.is_opencvs(cv2.cvtColor)):
            return False
        self.relies_on.update(dict.fromkeys(["resize", "cvtColor"], cv2))
        return _opencv_digest(inspect.unwrap(cv2.resize), cv2.cvtColor) == _OPENCV_DIGEST

    # The native env.

    def pool_key(self) -> Hashable:
        # The rows of a native pool have one shape and one set of info keys.
        form = [self._options[name] for name in ("frame_shape", "stack", "scale_obs")]
        return "atari", *form, *self._keys, self._report_dtypes

    def settings(self) -> Hashable:
        parts = [self._keywords, self._options, *(layer.config for layer in self._layers)]
        return *(tuple(part.items()) for part in parts), *self._keys

    def variant(self) -> dict[str, Any]:
        """The keywords for the mode and the difficulty, which only name the kind of snapshot."""
        return {}

    def config(self) -> NativeEnvConfig:
        keywords = {**self._keywords, **self.variant(), "preprocessing": "none"}
        config = pipelines.config(EnvSpec("Atari", self.name), keywords)
        options, stack = config.engine_config["options"], self._options["stack"]
        shape = (*(stack or ())[:1], *self._options["frame_shape"])
        dtype = np.dtype(np.float32 if self._options["scale_obs"] else np.uint8)
        # This text is stored in snapshots, and must not change.
        names = [layer.config["wrapper"] for layer in self._layers] + list(self._images)
        kind = " in ".join([options["kind"], *names, f"{dtype} {'x'.join(map(str, shape))}"])
        base = {**config.engine_config, "options": {**options, **self._options, "kind": kind}}
        configs = [layer.config for layer in self._layers[::-1]]
        space = Box(0, 1 if self._options["scale_obs"] else 255, shape, dtype.type)  # type: ignore[arg-type]
        return dataclasses.replace(
            config,
            engine="atari_chain",
            engine_config={"base": base, "layers": configs, "keys": self._keys},
            observation_space=space,
            state_bytes=150_000 + 2 * space.low.nbytes,
        )

    def push(self, slot: _core.NativeSlot) -> None:
        if not self._ale._game.is_plain():
            raise NotNowError("has an ALE that skips frames, clips rewards or blends colours")
        super().push(slot)
        _core.AleGame.in_slot(slot).assign(self._ale._game)
        numbers = np.zeros((len(self._layers), len(Counts._fields)))
        for row, layer in zip(numbers[::-1], self._layers, strict=True):
            values = self._numbers(layer)
            row[: len(values)] = values
        slot.set("layers", numbers.ravel().tolist())
        if self._buffers:
            try:
                slot.set("buffers", b"".join(map(np.ndarray.tobytes, self._buffer_arrays())))
            except ValueError:
                raise NotNowError("has frames that the console cannot show") from None
        if self._stack:
            queue = self._stack.values["frames" if self._lazy else "obs_queue"]
            slot.set("stack", stages.stacked_frames(queue, self._like_stack()).tobytes())
        self._slot, self._own_game = slot, self._ale._game

    def _numbers(self, layer: _Layer) -> Sequence[Any]:
        own = layer.fields.values
        if layer.statistics:
            counts = layer.statistics.read(own)
            is_whole = isinstance(counts.score, (int, float)) and counts.score % 1 == 0
            if counts.ended or not (is_whole and is_integer(counts.length, 0, 2**53)):
                raise NotNowError("has statistics that are not those of a running game")
            return counts
        values = [own.get(name) for name in layer.state]
        highest = self.env.action_space.n - 1 if "_sticky_action" in layer.state else 2**31 - 1
        lowest = 0 if "_sticky_action" in layer.state or "_elapsed_steps" in layer.state else -1
        if not all(isinstance(v, np.bool_) or is_integer(v, lowest, highest) for v in values):
            raise NotNowError("has a wrapper that has not been reset")
        return values

    def _like_stack(self) -> Any:
        shape = (self._options["stack"][0], *self._options["frame_shape"])
        return np.empty(shape, np.float32 if self._options["scale_obs"] else np.uint8)

    def _buffer_arrays(self) -> list[Any]:
        return list(self._buffers[0].values[self._buffers[1]]) if self._buffers else []

    def armed(self, slot: _core.NativeSlot, wake: Callable[[], None]) -> None:
        self._ale._game = _LentGame(self._own_game, slot, wake)

    def pull(self, slot: _core.NativeSlot) -> None:
        self._record_episodes()
        rewards = slot.get("rewards").reshape(-1, 3).tolist()
        rows = slot.get("layers").reshape(-1, len(Counts._fields))[::-1].tolist()
        for index, (layer, row) in enumerate(zip(self._layers, rows, strict=True)):
            own = layer.fields.values
            own.update(
                {name: kind(x) for (name, kind), x in zip(layer.state.items(), row, strict=False)}
            )
            if layer.statistics:
                score = layer.reward_type(row[0]) if row[1] else 0.0
                counts = Counts(score, int(row[1]), int(row[2]), row[3], *map(bool, row[4:]))
                layer.statistics.write(own, counts, [rest for at, *rest in rewards if at == index])
        if self._buffers:
            screens = slot.get("buffers").reshape(2, -1)
            for array, screen in zip(self._buffer_arrays(), screens, strict=True):
                array[...] = screen.reshape(array.shape)
        if self._stack:
            self._pull_stack(slot, self._stack.values)
        self._own_game.assign(_core.AleGame.in_slot(slot))
        self._ale._game = self._own_game

    def _pull_stack(self, slot: _core.NativeSlot, own: dict[str, Any]) -> None:
        like, padding = self._like_stack(), None
        stack = slot.get("observation").view(like.dtype).reshape(like.shape)
        if self._lazy:
            return own["frames"].extend(frame.copy() for frame in stack)
        if own["padding_type"] == "reset" and (first := slot.get("first_observation")).size:
            first = first.reshape(like.shape[1:])
            padding = first.astype(np.float32) / 255.0 if self._options["scale_obs"] else first
        stages.unstack_frames(own, stack, padding)

    # Completing results.

    def plain_action(self, action: Any) -> Any:
        with contextlib.suppress(TypeError):
            return operator.index(action)
        return None

    def finish(self, result: Any) -> Any:
        info = result[-1]
        if "has_finished" in info:
            del info["has_finished"]
            self._record_episodes()
            info.update({key: self._reports[key] for key in self._keys if key in info})
        return result

    @staticmethod
    def finish_batch(result: Step, bases: Sequence[Any]) -> None:  # type: ignore[override]
        info = result[4]
        if "has_finished" in info:
            for row in np.flatnonzero(info.pop("_has_finished")).tolist():
                bases[row]._record_episodes()
            del info["has_finished"]
        for row in info["_final_obs"].nonzero()[0].tolist() if "final_obs" in info else ():
            if lazy := bases[row]._lazy:
                info["final_obs"][row] = lazy(list(info["final_obs"][row]))
        for part in (info, info["final_info"]) if "final_info" in info else (info,):
            if "has_finished" in part:
                del part["has_finished"], part["_has_finished"]
            if "episode" in part:
                for name, dtype in bases[int(part["_episode"].argmax())]._report_dtypes:
                    part["episode"][name] = part["episode"][name].astype(dtype)[:, None]
            # The emulator has timed the episode, but a Monitor reports the time since its start.
            for row in np.flatnonzero(part["_episode"]).tolist() if "episode" in part else ():
                if report := bases[row]._reports.get("episode"):
                    part["episode"]["t"][row] = report["t"]

    def can_finish_infos(self) -> bool:
        return not (self._lazy or self._report_dtypes)

    def finish_infos(self, *infos: dict[str, Any]) -> None:
        if True in [info.pop("has_finished", False) for info in infos]:
            self._record_episodes()
        for info in infos:
            if "episode" in info and (report := self._reports.get("episode")):
                info["episode"]["t"] = report["t"]

    def _record_episodes(self) -> None:
        for index, score, length, seconds in self._slot.get("finished").reshape(-1, 4).tolist():
            _, fields, _, statistics, reward_type = self._layers[int(index)]
            assert statistics is not None
            counts = Counts(reward_type(score), int(length), seconds=seconds)
            self._reports[statistics.key(fields.values)] = statistics.record(fields.values, counts)


class _LentGame:
    """Stands in for an `ALEInterface`'s game while a native env plays it.

    What only looks at the game goes straight to that env. Anything else first brings it back.
    """

    def __init__(self, own: _core.AleGame, slot: _core.NativeSlot, wake: Callable[[], None]):
        game = _core.AleGame.in_slot(slot)
        self._own, self._wake = own, wake
        for name in ("lives", "ending", "frame_numbers", "ram", "write_screen", "clone_state"):
            setattr(self, name, getattr(game, name))

    def __getattr__(self, name: str) -> Any:
        self._wake()
        return getattr(self._own, name)


@functools.cache
def _byte_space(shape: tuple[int, ...]) -> Box:
    return Box(0, 255, shape, np.uint8)


@functools.lru_cache(4)
def _opencv_digest(resize: Any, convert: Any) -> int:
    cv2, words = sys.modules["cv2"], np.random.PCG64(0).random_raw(210 * 160 * 3 // 8)
    noise = words.astype("<u8").view(np.uint8).reshape(210, 160, 3)
    digest = 0
    for image in (noise, convert(noise, cv2.COLOR_RGB2GRAY)):
        for size in ((84, 84), (80, 105), (200, 100)):
            digest = zlib.crc32(resize(image, size, interpolation=cv2.INTER_AREA), digest)
    return digest
