"""Makes single envs accelerate themselves, for a program that builds no pool."""

from collections.abc import Callable
from typing import Any

from paceline._accelerate import code, cut, trap
from paceline._accelerate.recognise import known_bases, known_wrappers, recognise
from paceline._accelerate.trap import layers_of

#: Takes what ran, and why it was not wholly native if it was not.
Report = Callable[[str, str | None], None]


class FirstCall:
    """Only at a layer's first `reset` or `step` is it sure to be complete, and to be in use."""

    def __init__(self, report: Report):
        self._report = report

    def expect(self, wrapper: Any, env: Any) -> None:
        """Have the known ones of a new wrapper and its env go native at their first call."""
        base = layers_of(env)[-1]
        if code.identify(base.__class__).name in known_bases():
            if trap.hook_of(base) is None and env is base:
                trap.set_hook(base, self)
            if code.identify(wrapper.__class__).name in known_wrappers():
                trap.set_hook(wrapper, self)

    def step(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        self._accelerate(layer)
        return type(layer).step(layer, *args, **kwargs)

    def reset(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        self._accelerate(layer)
        return type(layer).reset(layer, *args, **kwargs)

    def _accelerate(self, layer: Any) -> None:
        layers = layers_of(layer)
        for own in layers:
            if trap.hook_of(own) is self:
                trap.set_hook(own, None)
        is_reported = any(isinstance(trap.hook_of(own), cut.Cut) for own in layers)
        cut.attach(layer)
        if not is_reported:
            name = getattr(layers[-1].spec, "id", layers[-1].__class__.__name__)
            self._report(name, recognise(layer, alone=True).reason)
