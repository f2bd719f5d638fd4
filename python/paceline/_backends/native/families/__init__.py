"""The native env families."""

from paceline._backends.native.families import atari, classic, mujoco, procgen
from paceline._backends.native.families.base import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (atari.FAMILY, classic.FAMILY, mujoco.FAMILY, procgen.FAMILY)
    if family
}
