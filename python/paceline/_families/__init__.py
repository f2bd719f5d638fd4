"""The native env families."""

from paceline._families import atari, classic, procgen
from paceline._families.base import Family

FAMILIES: dict[str, Family] = {
    family.name: family for family in (atari.FAMILY, classic.FAMILY, procgen.FAMILY) if family
}
