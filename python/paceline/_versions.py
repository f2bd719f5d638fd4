"""What differs between the versions of the libraries that paceline runs beside."""

from gymnasium.vector import AutoresetMode

__all__ = ["AutoresetMode"]
