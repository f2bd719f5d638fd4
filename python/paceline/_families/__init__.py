"""The native env families."""

from paceline._backends.native.family import Family
from paceline._families import atari, classic, mujoco, procgen

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (atari.FAMILY, classic.FAMILY, mujoco.FAMILY, procgen.FAMILY)
    if family
}
