"""What users stored with a release still opens, and goes on as it did there."""

import numpy as np
import pytest
from comparison import assert_same
from released.cases import CASES, SAMPLES, load_sample, resume

PATHS = sorted(SAMPLES.glob("*/*.xz"))


def infos(results):
    return [result[-1] for result in results if isinstance(result[-1], dict)]


def allow_for_corrections(name, ours, expected):
    """Take out the results that have been corrected since 0.1.0."""
    for info, old in zip(infos(ours), infos(expected), strict=True):
        # Under start states, Python envs lost their final observations or gave stale ones.
        if name.endswith("sync-start-states"):
            for key in ("final_obs", "_final_obs", "final_info", "_final_info"):
                info.pop(key, None)
                old.pop(key, None)
        # A pool's statistics are now in `final_info` too.
        if "episode" in info.get("final_info", ()) and "episode" not in old["final_info"]:
            for key in ("episode", "_episode"):
                assert_same(info["final_info"].pop(key), info[key])
        # `TimeLimit` added `env_id` to some lockstep steps.
        if name.startswith("TimeLimit") and "env_id" not in info:
            old.pop("env_id", None)
            old.pop("_env_id", None)


def allow_for_cut_episodes(ours, expected):
    """Earlier releases left the episodes that `TimeLimit` ends out of a pool's statistics."""
    for info, old in zip(infos(ours), infos(expected), strict=True):
        for part in (info, info.get("final_info", {})):
            if "episode" in part and "episode" not in old:
                assert set(part.pop("episode")["l"][part.pop("_episode")]) == {3}


def with_python_numbers(value):
    """`SB3VecEnv` gave numpy's floats in an info as Python's, where `DummyVecEnv` keeps them."""
    if isinstance(value, dict):
        return {key: with_python_numbers(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map(with_python_numbers, value))
    return value.item() if isinstance(value, np.floating) else value


def allow_for_python_snapshots(name, form, ours, expected):
    """`vectorize` now saves its envs as `SyncVectorEnv` does, and restores them as that does."""
    if (name, form) == ("vectorize-stacked-car", "start states"):
        # A start has the earlier frames that were saved, and not copies of its last one.
        for result in (*ours, *expected):
            result[0] = result[0][:, -2:]


def parameter(path):
    marks = [pytest.mark.ray] if CASES[path.stem].needs == "ray" else []
    # Few formats changed between the releases, so most cases have their first sample read only.
    first = min(other for other in PATHS if other.stem == path.stem)
    if path.parent.name == "0.1.0-vectorize" and path != first and "mujoco" not in path.stem:
        marks.append(pytest.mark.sweep)
    return pytest.param(path, id=f"{path.parent.name}-{path.stem}", marks=marks)


@pytest.mark.parametrize("path", [parameter(path) for path in PATHS])
def test_a_sample_goes_on_as_in_its_release(path, require):
    case = CASES[path.stem]
    require(case.needs)
    sample = load_sample(path)
    for form, (stored, expected) in sample["forms"].items():
        ours = resume(case, form, stored, sample)
        if (path.parent.name, path.stem) == ("0.1.0-vectorize", "SB3VecEnv-hopper"):
            ours = with_python_numbers(ours)
        if path.stem == "TimeLimit" and path.parent.name.startswith("0.1.0"):
            allow_for_cut_episodes(ours, expected)
        if path.parent.name == "0.1.0":
            allow_for_corrections(path.stem, ours, expected)
        allow_for_python_snapshots(path.stem, form, ours, expected)
        assert_same(ours, expected, case.tolerance, form)


def test_every_case_has_a_sample():
    assert {path.stem for path in PATHS} == CASES.keys()
