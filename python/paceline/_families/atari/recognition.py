"""ale-py's env as a base env, with the wrappers that the emulator's chain runs."""

import dataclasses
import functools
import sys
import zlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete

from paceline._accelerate.chain import Base, Fields, NotKnownError, is_integer, requests_for
from paceline._backends.mixed.statistics import Monitor
from paceline._backends.native.backend import NativeBackend
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.atari import FAMILY, games
from paceline._families.atari.pipelines import MAX_FRAMES, MAX_OBSERVATION
from paceline._vector.backend import Backend, ResetRequest, Step
from paceline._vector.options import PoolOptions

#: The releases of ale-py whose emulator ours equals.
ALE_VERSIONS = ("0.12.1",)
#: What the emulator assumes of the settings that `AtariEnv` has no keyword for.
_ALE_DEFAULTS = {
    "color_averaging": "0",
    "cpu": "low",
    "display_screen": "0",
    "frame_skip": "1",
    "max_num_frames": "0",
    "paddle_max": "-1",
    "paddle_min": "-1",
    "palette": "standard",
    "record_screen_dir": "",
    "record_sound_filename": "",
    "restricted_action_set": "0",
    "reward_max": "2147483647",
    "reward_min": "-2147483648",
    "sound_obs": "0",
    "system_random_seed": "4753849",
    "truncate_on_loss_of_life": "0",
}
#: The frames that ALE counts while it selects a game's mode, where there are any.
_FRAMES_OF_A_RESET = {
    **{"air_raid": 8, "backgammon": 2, "basic_math": 5, "berzerk": 20, "crossbow": 8},
    **{"double_dunk": 13, "flag_capture": 7, "human_cannonball": 16, "lost_luggage": 38},
    **{"name_this_game": 134, "othello": 4, "pacman": 16, "pooyan": 1, "space_war": 5},
    **{"surround": 1, "yars_revenge": 7},
}
#: The emulator's name for each order of image wrappers on an RGB screen.
_COLOURS = {
    (): "rgb",
    ("Resize",): "rgb",
    ("Gray",): "gray_after_resize",
    ("Resize", "Gray"): "gray_after_resize",
    ("Gray", "Resize"): "gymnasium_gray_before_resize",
    ("Warp",): "gray_before_resize",
}
_MAX_KEYS = 4
#: `_opencv_digest` of the builds that the emulator equals.
_OPENCV_DIGEST = 0xF512A6E3


class AtariBase(Base):
    truncates = True

    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        self.spec = EnvSpec("Atari", name)
        self._keywords = _read_keywords(fields)
        self.first_seeds = _read_seeds(fields)
        obs_type, height = self._keywords["obs_type"], self.env.ale.getScreenDims()[0]
        shape = {"ram": (128,), "grayscale": (height, 160), "rgb": (height, 160, 3)}[obs_type]
        self.observations = Box(0, 255, shape, np.uint8)
        #: The chain's layers, innermost first.
        self._layers: list[dict[str, Any]] = []
        #: Each statistics wrapper, with the class of its Python layer. Its index is its id.
        self.statistics: list[tuple[Any, Any]] = []
        self._keys: list[str] = []
        self._images: tuple[str, ...] = ()
        self._options: dict[str, Any] = {
            "colour": {"ram": None, "grayscale": "gray", "rgb": "rgb"}[obs_type],
            "size": None,
            "frame_shape": shape,
            "stack": None,
            "scale_obs": False,
        }

    def absorb(self, wrapper: str, fields: Fields, **arguments: Any) -> bool:
        options = self._options
        if wrapper in ("Gray", "Resize", "Warp"):
            return self._absorb_image(wrapper, arguments["shape"])
        if wrapper == "Stack":
            if options["stack"] or arguments["depth"] * self._frame_size() > MAX_OBSERVATION:
                return False
            options["stack"] = arguments["depth"], arguments["zeros"]
            return True
        if wrapper == "Statistics":
            key = arguments["key"]
            if key not in self._keys and len(self._keys) == _MAX_KEYS:
                return False
            self._keys += [] if key in self._keys else [key]
            self.statistics.append((fields.layer, arguments["kind"]))
            arguments = {"key": self._keys.index(key), "id": len(self.statistics) - 1}
        elif wrapper not in ("TimeLimit", "ClipReward") and not self._can_control(wrapper):
            return False
        if wrapper == "AtariPreprocessing" and not self._absorb_preprocessing(arguments):
            return False
        self._layers.append({"wrapper": wrapper, **arguments})
        return True

    def _frame_size(self) -> int:
        return int(np.prod(self._options["frame_shape"]))

    def _can_control(self, wrapper: str) -> bool:
        """The emulator pools whole screens once, and stacks frames outside all its layers."""
        pools = ("MaxAndSkip", "AtariPreprocessing")
        is_ram = self._options["colour"] is None
        if wrapper in pools:
            pooled = any(layer["wrapper"] in pools for layer in self._layers)
            return not (pooled or is_ram or self._images or self._options["stack"])
        if wrapper == "FireReset" and (is_ram or self.env.action_space.n < 3):
            return False
        return wrapper == "StickyAction" or not self._options["stack"]

    def _absorb_image(self, wrapper: str, shape: tuple[int, ...]) -> bool:
        options, images = self._options, (*self._images, wrapper)
        if options["stack"] or options["scale_obs"] or not (wrapper == "Gray" or _opencv_agrees()):
            return False
        if options["colour"] == "gray" and images == ("Resize",):
            colour = "gray"
        elif options["colour"] not in (None, "gray") and images in _COLOURS:
            colour = _COLOURS[images]
        else:
            return False
        self._images = images
        size = options["size"] if wrapper == "Gray" else shape[:2]
        options.update(colour=colour, size=size, frame_shape=shape)
        return True

    def _absorb_preprocessing(self, arguments: dict[str, Any]) -> bool:
        gray, scaled, shape = (arguments.pop(name) for name in ("gray", "scaled", "shape"))
        if not _opencv_agrees() or not (gray or self._options["colour"] == "rgb"):
            return False
        self._images = ("Resize",)
        colour = "gray" if gray else "rgb"
        self._options.update(colour=colour, size=shape[:2], frame_shape=shape, scale_obs=scaled)
        return True

    def pool_key(self) -> Hashable:
        # The rows of a native pool have one shape and one set of info keys.
        form = [self._options[name] for name in ("frame_shape", "stack", "scale_obs")]
        return super().pool_key(), *form, *self._keys

    def settings(self) -> Any:
        return self._keywords, self._options, self._layers, self._keys

    def config(self) -> NativeEnvConfig:
        config = FAMILY.config(self.spec, {**self._keywords, "preprocessing": "none"})
        options = config.engine_config["options"]
        # This text is stored in snapshots, and must not change.
        names = [layer["wrapper"] for layer in self._layers] + list(self._images)
        stack = self._options["stack"]
        shape = (*(stack or ())[:1], *self._options["frame_shape"])
        dtype = np.dtype(np.float32 if self._options["scale_obs"] else np.uint8)
        kind = " in ".join([options["kind"], *names, f"{dtype} {'x'.join(map(str, shape))}"])
        base = {**config.engine_config, "options": {**options, **self._options, "kind": kind}}
        chain = {"base": base, "layers": self._layers[::-1], "keys": self._keys}
        space = Box(0, 1 if self._options["scale_obs"] else 255, shape, dtype.type)  # type: ignore[arg-type]
        return dataclasses.replace(
            config,
            engine="atari_chain",
            engine_config={"envpool": None, **chain},
            observation_space=space,
            state_bytes=150_000 + 2 * space.low.nbytes,
            details={},
            reports_seeds=False,  # type: ignore[call-arg]
        )

    @classmethod
    def build(cls, bases: Sequence[Any], options: PoolOptions) -> Backend:
        return ChainBackend(bases, options)

    def refresh(self, backend: Any) -> None:
        backend.show_statistics()


class ChainBackend(NativeBackend):
    """Finishes the emulator's infos, and passes its episodes on to the statistics wrappers."""

    def __init__(self, bases: Sequence[AtariBase], options: PoolOptions):
        super().__init__(*requests_for(FAMILY.name, bases), options)
        self._bases = bases
        self.direct_step = self._direct_step
        self._unseeded = dict(enumerate(base.first_seeds for base in bases))
        self._has_monitors = any(kind is Monitor for base in bases for _, kind in base.statistics)

    def reset(self, request: ResetRequest) -> Step:
        self._hand_over_seeds(request)
        return self._finish(super().reset(request))

    def send_reset(self, request: ResetRequest) -> None:
        self._hand_over_seeds(request)
        super().send_reset(request)

    def step(self, actions: Any) -> Step:
        return self._direct_step(actions) or self._finish(super().step(actions))

    def _direct_step(self, actions: Any) -> Step | None:
        result = self.pool.step(actions)
        return result and self._finish(result)

    def steps_without_python(self) -> bool:
        return False

    def recv(self, timeout: float | None = None) -> Step:
        return self._finish(super().recv(timeout))

    def restore(self, snapshots: list[bytes], env_ids: list[int]) -> Step:
        result = self._finish(super().restore(snapshots, env_ids))
        for env in env_ids:
            self._unseeded.pop(env, None)
        return result

    def show_statistics(self) -> None:
        if any(base.statistics for base in self._bases):
            self._record_episodes()
            for wrapper, kind, (score, length, steps) in self._read("statistics"):
                kind.show(wrapper, score, int(length), int(steps))

    def _hand_over_seeds(self, request: ResetRequest) -> None:
        """An env whose first reset has no seed goes on with the seeds that it was built with."""
        if self._unseeded:
            rows: list[Sequence[int]] = [()] * len(self._bases)
            for env in [env for env in self._unseeded if request.mask is None or request.mask[env]]:
                seeds = self._unseeded.pop(env)
                rows[env] = seeds if request.seeds[env] is None else ()
            self.pool.set("first_seeds", rows)

    def _finish(self, result: Step) -> Step:
        info = result[4]
        if "has_finished" in info:
            del info["has_finished"], info["_has_finished"]
            self._record_episodes()
        last = info.get("final_info", info)
        if "has_finished" in last:
            del last["has_finished"], last["_has_finished"]
        if "episode" in last and self._has_monitors:
            # The emulator has timed the episode, and a Monitor reports the time since its start.
            for row in np.flatnonzero(last["_episode"]).tolist():
                base = self._bases[info["env_id"][row] if "env_id" in info else row]
                wrapper, kind = [
                    pair for pair in base.statistics if pair[1].key(pair[0]) == "episode"
                ][-1]
                if kind is Monitor and wrapper.episode_times:
                    last["episode"]["t"][row] = round(wrapper.episode_times[-1], 6)
        if "seeds" in info:
            pairs, info["seeds"] = info["seeds"], np.full(len(info["seeds"]), None)
            for row in np.flatnonzero(info["_seeds"]).tolist():
                info["seeds"][row] = tuple(pairs[row])
        return result

    def _record_episodes(self) -> None:
        for wrapper, kind, (score, length, seconds) in self._read("finished"):
            kind.record(wrapper, score, int(length), seconds)

    def _read(self, name: str) -> list[tuple[Any, Any, list[float]]]:
        """A table of the emulator's, in which each row is a wrapper's id and three numbers."""
        return [
            (*self._bases[env].statistics[int(number)], values)
            for env, table in enumerate(self.pool.get(name))
            for number, *values in np.reshape(table, (-1, 4)).tolist()
        ]


def _read_keywords(fields: Fields) -> dict[str, Any]:
    """The keywords that make the env as it now is."""
    ale, module = fields.take("ale"), sys.modules["ale_py"]
    if module.__version__ not in ALE_VERSIONS:
        raise NotKnownError(f"is of ale-py {module.__version__}, not {' or '.join(ALE_VERSIONS)}")
    methods = [value for name, value in vars(type(ale)).items() if not name.startswith("__")]
    if type(ale) is not module.ALEInterface or not all(map(_is_compiled, methods)):
        raise NotKnownError("has a replaced or patched ALEInterface")
    made = fields.take("_ezpickle_kwargs")
    fields.skip("_ezpickle_args", "continuous_action_threshold")
    fields.keep("get_action_meanings", "get_keys_to_action")
    for name in ("continuous", "sound_obs"):
        fields.check(name, lambda value: value is False)
    game = fields.check("_game", lambda game: game == made["game"] and game in games.cartridges())
    cartridge = games.cartridge(game)

    # ALE reads its settings only when a seeded reset loads the ROM again, so a change would apply
    # to some episodes and not to others.
    sticky, limit = made["repeat_action_probability"], made["max_num_frames_per_episode"]
    expected = {
        **_ALE_DEFAULTS,
        "repeat_action_probability": f"{np.float32(sticky):.6g}",
        "max_num_frames_per_episode": str(limit or 0),
    }
    for name, value in expected.items():
        if ale.getString(name) != value:
            raise NotKnownError(f"has a changed ALE setting, {name}")
    if not (0 <= sticky <= 1 and is_integer(limit or 0, 0, 2**31)):
        raise NotKnownError("has a repeat_action_probability or a frame limit out of range")
    mode = fields.check("_game_mode", lambda mode: mode in (None, *cartridge["modes"]))
    difficulty = fields.check("_game_difficulty", lambda d: d in (None, *cartridge["difficulties"]))
    state = ale.cloneState()
    variant = cartridge["modes"][0] if mode is None else mode, difficulty or 0
    if (state.getCurrentMode(), state.getDifficulty()) != variant:
        raise NotKnownError("has a changed mode or difficulty")
    if not ale.getString("rom_file").endswith(f"{game}.bin"):
        raise NotKnownError("has loaded another ROM")
    if ale.getFrameNumber() != _FRAMES_OF_A_RESET.get(game, 0):
        raise NotKnownError("has been played already")

    minimal, legal = ale.getMinimalActionSet(), ale.getLegalActionSet()
    actions = fields.check("_action_set", lambda actions: actions in (minimal, legal))
    if fields.layer.action_space != Discrete(len(actions)):
        raise NotKnownError(f"has another action space than its own, {fields.layer.action_space}")
    return {
        "game": game,
        "mode": mode and int(mode),
        "difficulty": difficulty and int(difficulty),
        "repeat_action_probability": float(sticky),
        "max_num_frames_per_episode": int(limit) if limit else None,
        "full_action_space": actions != minimal,
        "frameskip": fields.check("_frameskip", _is_frameskip),
        "obs_type": fields.check("_obs_type", lambda name: name in ("rgb", "grayscale", "ram")),
        "render_mode": fields.check("render_mode", lambda mode: mode in (None, "rgb_array")),
    }


def _is_compiled(method: Any) -> bool:
    return type(getattr(method, "__func__", method)).__module__ == "nanobind"


def _is_frameskip(skip: Any) -> bool:
    bounds = skip if type(skip) is tuple and len(skip) == 2 else [skip]
    plain = all(type(bound) is int and 1 <= bound <= MAX_FRAMES for bound in bounds)
    return plain and (len(bounds) == 1 or bounds[0] < bounds[1])


def _read_seeds(fields: Fields) -> tuple[int, int]:
    """The seeds of the env's own generator and of ALE's, which the factory may have chosen."""
    generator = fields.take("_np_random")
    if "_np_random_seed" not in vars(fields.layer) and type(generator) is np.random.Generator:
        seed: Any = getattr(generator.bit_generator._seed_seq, "entropy", None)  # type: ignore[attr-defined]
        if (
            is_integer(seed, 0, 2**32 - 1)
            and generator.bit_generator.state == np.random.PCG64(seed).state
        ):
            return seed, fields.layer.ale.getInt("random_seed") % 2**32
    raise NotKnownError("has been reset, or has a generator that was set or used")


def _opencv_agrees() -> bool:
    """Whether this OpenCV rounds as the emulator does. Builds that fuse operations do not."""
    cv2 = sys.modules.get("cv2")
    return cv2 is not None and _opencv_digest(cv2.resize, cv2.cvtColor) == _OPENCV_DIGEST


@functools.lru_cache(4)
def _opencv_digest(resize: Any, convert: Any) -> int | None:
    if not all(type(function) is type(len) for function in (resize, convert)):
        return None
    cv2, words = sys.modules["cv2"], np.random.PCG64(0).random_raw(210 * 160 * 3 // 8)
    noise = words.astype("<u8").view(np.uint8).reshape(210, 160, 3)
    digest = 0
    for image in (noise, convert(noise, cv2.COLOR_RGB2GRAY)):
        for size in ((84, 84), (80, 105), (200, 100)):
            digest = zlib.crc32(resize(image, size, interpolation=cv2.INTER_AREA), digest)
    return digest
