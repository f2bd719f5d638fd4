"""What is done to each library once the program has imported it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from paceline._launch import report
from paceline._launch.replacing import divert, placeholder, rebind

_SB3 = "stable_baselines3.common.vec_env"
#: OpenCV's numbers for `INTER_AREA` and `COLOR_RGB2GRAY`, and the width of an Atari screen.
_INTER_AREA, _RGB2GRAY, _SCREEN_WIDTH = 3, 7, 160


def _ours(module: str) -> Any:
    return importlib.import_module(f"paceline.{module}")


def _single_envs(library: Any) -> None:
    """Every wrapper that gymnasium or gym makes is shown to the acceleration of single envs."""
    original = library.Wrapper.__init__

    def tell(name: str, reason: str | None) -> None:
        report.record(f"{name}: {f'partly in Python, because {reason}' if reason else 'native'}")

    @functools.cache
    def load() -> Any:
        return _ours("_accelerate.automatic").FirstCall(tell)

    @functools.wraps(original)
    def __init__(self: Any, env: Any, *args: Any, **kwargs: Any) -> None:
        original(self, env, *args, **kwargs)
        load().expect(self, env)

    library.Wrapper.__init__ = __init__


def _gymnasium(library: Any) -> None:
    _single_envs(library)
    divert(library.vector.SyncVectorEnv, lambda given: _ours("_launch.pools").new_sync(given))
    divert(library.vector.AsyncVectorEnv, lambda given: _ours("_launch.pools").new_async(given))


def _sb3(module: Any) -> None:
    def new(name: str, given: dict[str, Any]) -> Any:
        return _ours("_launch.sb3").new(name, given)

    for name in ("DummyVecEnv", "SubprocVecEnv", "VecFrameStack"):
        divert(getattr(module, name), functools.partial(new, name))


def _tell(library: str, what: str, why: str | None) -> None:
    """Report that `what` ran natively, or `why` it was left to `library`."""
    report.left(what, library, why) if why else report.native(what)


def _ale_py(ale_py: Any) -> None:
    original, tell = ale_py.ALEInterface, functools.partial(_tell, "ale-py")

    @functools.cache
    def load() -> Any:
        stand_in = _ours("_families.atari.ale_stand_in").stand_in_class(ale_py)
        if stand_in is None:
            tell("ALEInterface", f"paceline has not been compared with ale-py {ale_py.__version__}")
            return original
        stand_in._report = staticmethod(tell)
        return stand_in

    # ale-py calls its static methods while other libraries import it.
    statics = {name: getattr(original, name) for name in ("isSupportedROM", "setLoggerMode")}
    rebind(original, placeholder(original, load, lambda: load()(), statics))
    if hasattr(ale_py, "AtariVectorEnv"):
        divert(ale_py.AtariVectorEnv, lambda given: _ours("_launch.pools").new_atari(given))


def _atari_py(atari_py: Any) -> None:
    original, tell = atari_py.ALEInterface, functools.partial(_tell, "atari_py")

    @functools.cache
    def load() -> Any:
        return _ours("_families.atari.ale_atari_py").served_class(original, tell)

    rebind(original, placeholder(original, load, lambda: load()(), {}))


def _envpool(envpool: Any) -> None:
    if envpool.__name__ != "envpool":  # It is not installed, and this is ours.
        return

    def replace(original: Any, env_type: str | None) -> None:
        @functools.wraps(original)
        def make(*args: Any, **kwargs: Any) -> Any:
            ours, keywords = _ours("compat.envpool"), dict(kwargs)
            named = [keywords.pop(name) for name in ("task_id", "env_type") if name in keywords]
            given = [*args, *named, *([env_type] if env_type else [])]
            if len(given) == 2:
                what, why = f"EnvPool of {given[0]}", ours._serves(*given, keywords)
                if why is None:
                    report.native(what)
                    return ours.make(*given, **keywords)
                report.left(what, "EnvPool", why)
            return original(*args, **kwargs)

        rebind(original, make)

    replace(envpool.make, None)
    for env_type in ("gym", "gymnasium", "dm"):
        if hasattr(envpool, f"make_{env_type}"):
            replace(getattr(envpool, f"make_{env_type}"), env_type)


def _procgen(procgen: Any) -> None:
    """The package's other ways to make an env all end in this class. Forks before 0.10 lack it."""
    if procgen.__name__ != "procgen" or not hasattr(procgen, "ProcgenGym3Env"):
        return
    original = procgen.ProcgenGym3Env

    @functools.cache
    def load() -> Any:
        ours = _ours("compat.procgen.env")
        ours.create_random_seed = lambda: procgen.env.create_random_seed()  # Programs replace it.
        return ours.ProcgenGym3Env

    def make(*args: Any, **kwargs: Any) -> Any:
        if why := _ours("compat.procgen._package").why_left_alone(*args, **kwargs):
            report.left("Procgen", "the procgen package", why)
            return original(*args, **kwargs)
        report.native("Procgen")
        return load()(*args, **kwargs)

    rebind(original, placeholder(original, load, make, {}))


def _cv2(cv2: Any) -> None:
    original, convert = cv2.resize, cv2.cvtColor

    @functools.cache
    def load() -> Any:
        return _ours("_resize")

    @functools.cache
    def tell(is_native: bool) -> None:
        why = None if is_native else "paceline's is not both equal and faster here"
        _tell("OpenCV", "cv2.resize of screens", why)

    @functools.wraps(original)
    def resize(*args: Any, **kwargs: Any) -> Any:
        interpolation = kwargs.get("interpolation")
        if type(interpolation) is int and interpolation == _INTER_AREA:
            given = (*args, *(kwargs[name] for name in ("src", "dsize") if name in kwargs))
            is_plain = len(given) == len(args) + len(kwargs) - 1 == 2
            if is_plain and getattr(given[0], "shape", ())[1:2] == (_SCREEN_WIDTH,):
                resized = load().resize_area(*given)
                tell(resized is not None)
                if resized is not None:
                    return resized
        return original(*args, **kwargs)

    @functools.wraps(convert)
    def cvtColor(*args: Any, **kwargs: Any) -> Any:
        is_plain = len(args) == 2 and not kwargs and type(args[1]) is int and args[1] == _RGB2GRAY
        if is_plain and getattr(args[0], "shape", ())[1:2] == (_SCREEN_WIDTH,):
            gray = load().rgb_to_gray(args[0])
            if gray is not None:
                return gray
        return convert(*args, **kwargs)

    resize.__module__ = cvtColor.__module__ = "cv2"
    rebind(convert, cvtColor)
    rebind(original, resize)


PATCHES: dict[str, Callable[[Any], None]] = {
    "ale_py": _ale_py,
    "atari_py": _atari_py,
    "cv2": _cv2,
    "envpool": _envpool,
    "gym": _single_envs,
    "gymnasium": _gymnasium,
    "procgen": _procgen,
    _SB3: _sb3,
}
