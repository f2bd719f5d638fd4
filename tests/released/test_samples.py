"""What users stored with a release still opens, and goes on as it did there."""

import contextlib
import json
import pkgutil

import pytest
from comparison import assert_same
from released import surface
from released.cases import CASES, SAMPLES, load_sample, resume

from paceline._backends.python.options import WORKER_KEYWORDS
from paceline.scenarios import Scenario

PATHS = sorted(SAMPLES.glob("*/*.xz"))
RELEASES = sorted(SAMPLES.glob("*/surface.json"))
WORKER_ATTRIBUTES = {*WORKER_KEYWORDS, "observations", "processes"}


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


def parameter(path):
    marks = [pytest.mark.ray] if CASES[path.stem].needs == "ray" else []
    return pytest.param(path, id=f"{path.parent.name}-{path.stem}", marks=marks)


@pytest.mark.parametrize("path", [parameter(path) for path in PATHS])
def test_a_sample_goes_on_as_in_its_release_and_keeps_its_attributes(path, require):
    case = CASES[path.stem]
    require(case.needs)
    sample = load_sample(path)
    for form, (stored, expected) in sample["forms"].items():
        ours = resume(case, form, stored, sample)
        if path.parent.name == "0.1.0":
            allow_for_corrections(path.stem, ours, expected)
        assert_same(ours, expected, case.tolerance, form)
    built = case.build()
    with contextlib.ExitStack() as stack:
        if not isinstance(built, Scenario):
            stack.callback(built.close)
            built.reset(seed=0)
        missing = {name for name in sample["attributes"] if not hasattr(built, name)}
        # MuJoCo's default has become a native pool, which has no worker processes to describe.
        assert missing <= (WORKER_ATTRIBUTES if path.stem == "mujoco" else set())


def test_every_case_has_a_sample():
    assert {path.stem for path in PATHS} == CASES.keys()


def incompatibilities(old, new):
    """Why a call that suits the `old` parameters might not suit the `new`."""
    kinds = {kind for _, kind, _ in new}
    by_name = {name: (at, kind, default) for at, (name, kind, default) in enumerate(new)}
    for at, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in kinds:
                yield f"it no longer takes {'**' if kind == 'VAR_KEYWORD' else '*'}{name}"
        elif name not in by_name:
            if kind != "KEYWORD_ONLY" or "VAR_KEYWORD" not in kinds:
                yield f"{name} is gone"
        elif kind != "KEYWORD_ONLY" and by_name[name][:2] != (at, kind):
            yield f"{name} has moved"
        elif default is not None and by_name[name][2] != default:
            yield f"the default of {name} was {default}, and is {by_name[name][2]}"
    for name, kind, default in new:
        if default is None and not kind.startswith("VAR_") and name not in [p[0] for p in old]:
            yield f"{name} is new and has no default"


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.parent.name)
def test_public_names_signatures_and_flags_remain(path):
    faults = []
    for name, old in json.loads(path.read_text()).items():
        if name.startswith("$ paceline "):
            now = surface.flags(name.removeprefix("$ paceline "))
            faults += [f"{name}: {flag} is gone" for flag in old if flag not in now]
            continue
        try:
            value = pkgutil.resolve_name(name)
        except AttributeError:
            faults.append(f"{name} is gone")
            continue
        if old is not None:
            faults += [
                f"{name}: {why}" for why in incompatibilities(old, surface.parameters(value))
            ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "new",
    [lambda b, a=1: 0, lambda a: 0, lambda a, b=2: 0, lambda a, *, b=1: 0, lambda a, b=1, *, c: 0],
)
def test_a_breaking_change_of_a_signature_is_seen(new):
    old = surface.parameters(lambda a, b=1: 0)
    assert list(incompatibilities(old, surface.parameters(new)))
    assert not list(incompatibilities(old, surface.parameters(lambda a=0, b=1, c=2, **more: 0)))
