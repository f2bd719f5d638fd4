"""Running a part of a long list of cases in CI, and the rest in `make sweep`."""

import os

import pytest


def one_in(every, cases):
    """Parameters for all of `cases`, of which only each `every`-th runs outside the sweep."""
    return [
        pytest.param(case, marks=[pytest.mark.sweep] * (index % every != 0))
        for index, case in enumerate(cases)
    ]


def seeds(quick, long):
    """Parameters for `long` times `$SCALE` seeds. Only the first `quick` run outside the sweep."""
    long *= int(os.environ.get("SCALE", 1))
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.sweep) for s in range(quick, long))]
