"""The official `procgen` package's interface, on paceline's engine.

As that package does, it uses gym's spaces and gym3's types, and registers its ids with gym. It
works without those two as well.
"""

import functools

from paceline._families.procgen.files import VERSION
from paceline._stored import procgen_pickles
from paceline.compat.procgen.env import ENV_NAMES, ProcgenEnv, ProcgenGym3Env, ToBaselinesVecEnv
from paceline.compat.procgen.gym_registration import register_environments

__all__ = ["ENV_NAMES", "ProcgenEnv", "ProcgenGym3Env", "ToBaselinesVecEnv"]
__version__ = VERSION
__getattr__ = functools.partial(procgen_pickles.find, __name__)

register_environments()
