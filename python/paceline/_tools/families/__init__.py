"""Each native family's reference and peers."""

from paceline._tools.families.atari import AtariTools
from paceline._tools.families.base import FamilyTools
from paceline._tools.families.classic import ClassicTools
from paceline._tools.families.mujoco import MujocoTools
from paceline._tools.families.procgen import ProcgenTools

TOOLS: dict[str, FamilyTools] = {
    tools.family.name: tools
    for tools in (AtariTools(), ClassicTools(), MujocoTools(), ProcgenTools())
}
