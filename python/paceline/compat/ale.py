"""ale-py's `ALEInterface`, on paceline's emulator."""

from paceline._families.atari.ale_interface import ALEInterface
from paceline._families.atari.ale_stand_in import new_stand_in  # noqa: F401 (pickles name it)
from paceline._families.atari.ale_types import Action, ALEState, LoggerMode

#: There is no display.
SDL_SUPPORT = False

__all__ = ["SDL_SUPPORT", "ALEInterface", "ALEState", "Action", "LoggerMode"]
