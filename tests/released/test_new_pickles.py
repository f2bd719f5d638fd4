"""What is stored today names only what is public or in `_stored`, so other code is free to move."""

import contextlib
import pickle
import re

import pytest
from released.cases import CASES, reset, sample_action

from paceline.scenarios import Scenario

#: It also finds names in the pickles that a pickle holds as bytes.
PRIVATE_MODULE = re.compile(rb"paceline(?:\.[a-z]\w*)*\._(?!stored\.)[\w.]+")
#: One Procgen game stands for all, and one Ray pool for both.
NAMES = [n for n, case in CASES.items() if case.needs != "procgen" or "maze" in n or "make" in n]
NAMES.remove("ray-factories")
#: These hold the same classes as cases that are kept.
NAMES = [n for n in NAMES if not n.startswith(("vectorize-", "SB3")) or "cartpole" in n]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.ray] * (CASES[n].needs == "ray")) for n in NAMES]
)
def test_a_new_pickle_names_no_private_module(name, require):
    require(CASES[name].needs)
    built = CASES[name].build()
    with contextlib.ExitStack() as stack:
        stored = [built]
        if not isinstance(built, Scenario):
            stack.callback(built.close)
            reset(built, 0)
            built.step(sample_action(built))
            stored.append(getattr(built, "spec", None))
        assert not set(PRIVATE_MODULE.findall(pickle.dumps(stored)))
