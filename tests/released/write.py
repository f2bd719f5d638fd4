"""Save the samples of the paceline that is installed. Run it once for each release, and for the
cases concerned whenever a stored format gets a new version.

    PYTHONPATH=tests python -m released.write [--folder NAME] [CASE ...]

A sample that exists is never replaced: it stands for data that users hold.
"""

import argparse
import contextlib
import functools
import lzma
import pickle
import runpy
from pathlib import Path

from gymnasium.vector import VectorEnv
from released.cases import CASES, SAMPLES, STORE, play, play_scenario, reset, resume, sample_action

import paceline


def make_sample(name, case):
    """The stored forms of a case, each with what it goes on to produce."""
    envs = case.build()
    if isinstance(envs, paceline.scenarios.Scenario):
        return {"forms": {"pickle": (STORE["pickle"](envs), play_scenario(envs))}}
    stored = {}
    with contextlib.closing(envs):
        stored["unstarted pickle"] = STORE["pickle"](envs)
        reset(envs, 3)
        envs.action_space.seed(3)
        before, after = ([sample_action(envs) for _ in range(n)] for n in case.steps)
        if case.attribute:
            envs.set_attr(*case.attribute)
            envs.set_reset_states(envs.snapshot())
        play(envs, before)
        sample = {"actions": after, "is_vector": isinstance(envs, VectorEnv), "forms": {}}
        if case.pending:
            envs.send(before[0])
        for form, store in STORE.items():
            if form == "spec for gymnasium" and sample["is_vector"]:
                continue
            if form == "start states" and not case.starts:
                continue
            try:
                stored[form] = store(envs)
            except AttributeError:
                pass
            except (TypeError, ValueError) as error:
                print(f"{name} has no {form}: {error!r:.150}")
    for form, data in stored.items():
        try:
            sample["forms"][form] = data, resume(case, form, data, sample)
        except Exception as error:
            if not form.startswith("spec"):
                raise
            print(f"{name}: this release cannot open its own {form}: {error!r:.150}")
    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default all")
    parser.add_argument("--folder", default=paceline.__version__)
    given = parser.parse_args()
    names, folder = given.cases or CASES, SAMPLES / given.folder
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in names if not (folder / f"{name}.xz").exists()]
    missing.sort(key=lambda name: CASES[name].needs == "ray")
    with contextlib.ExitStack() as stack:
        cluster = runpy.run_path(str(Path(__file__).parents[2] / "benches" / "ray_cluster.py"))
        connect = functools.cache(lambda: stack.enter_context(cluster["two_nodes"]()))
        for name in missing:
            if CASES[name].needs == "ray":
                connect()
            sample = make_sample(name, CASES[name])
            (folder / f"{name}.xz").write_bytes(lzma.compress(pickle.dumps(sample, 4)))


if __name__ == "__main__":
    main()
