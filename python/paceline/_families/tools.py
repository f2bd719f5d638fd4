"""Each native family's reference and peers."""

from paceline._families.atari.tools import AtariTools
from paceline._families.classic.tools import ClassicTools
from paceline._families.mujoco.tools import MujocoTools
from paceline._families.procgen.tools import ProcgenTools
from paceline._tools.family import FamilyTools

TOOLS: dict[str, FamilyTools] = {
    tools.family.name: tools
    for tools in (AtariTools(), ClassicTools(), MujocoTools(), ProcgenTools())
}
