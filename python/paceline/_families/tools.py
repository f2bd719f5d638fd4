"""Each native family's reference and peers. Most need no more than gymnasium's own envs."""

from paceline._families import FAMILIES, atari, classic, mujoco, procgen, toy_text
from paceline._families.atari.tools import AtariTools
from paceline._families.mujoco.tools import MujocoTools
from paceline._families.procgen.tools import ProcgenTools
from paceline._families.toy_text.tools import ToyTextTools
from paceline._tools.family import FamilyTools

_OWN = (
    AtariTools(atari.FAMILY),
    FamilyTools(classic.FAMILY, tolerance=1e-5),
    MujocoTools(mujoco.FAMILY, tolerance=1e-9),
    ProcgenTools(procgen.FAMILY),
    ToyTextTools(toy_text.FAMILY),
)
TOOLS: dict[str, FamilyTools] = {name: FamilyTools(family) for name, family in FAMILIES.items()}
TOOLS |= {tools.family.name: tools for tools in _OWN}
