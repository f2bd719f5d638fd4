"""The native env families."""

from paceline._backends.native.family import Family
from paceline._families import atari, box2d, classic, mujoco, procgen, toy_text

FAMILIES: dict[str, Family] = {
    package.FAMILY.name: package.FAMILY
    for package in (atari, box2d, classic, mujoco, procgen, toy_text)
}
