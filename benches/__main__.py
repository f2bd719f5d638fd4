"""Runs the benchmarks, and writes a JSON file for each part, tables.md and the plots.

Run nothing else meanwhile. Parts that are not named keep their earlier results.
"""

import argparse
import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benches import (
    atari,
    ceilings,
    classic,
    compat,
    cuts,
    footprint,
    growth,
    mujoco,
    old_stack,
    own_preprocessing,
    plots,
    ported,
    procgen,
    programs,
    python_envs,
    ray_pool,
    send_recv,
    summary,
    threads,
    training,
    wrappers,
    xla,
)
from benches.part import Part, missing_peers
from paceline import _core
from paceline._tools.bench.contest import Settings

PARTS: dict[str, Part] = {
    **atari.PARTS,
    **footprint.PARTS,
    **procgen.PARTS,
    **mujoco.PARTS,
    **classic.PARTS,
    **compat.PARTS,
    **programs.PARTS,
    **training.PARTS,
    **cuts.PARTS,
    **old_stack.PARTS,
    **own_preprocessing.PARTS,
    **python_envs.PARTS,
    **ported.PARTS,
    **threads.PARTS,
    **growth.PARTS,
    **send_recv.PARTS,
    **ceilings.PARTS,
    **wrappers.PARTS,
    **ray_pool.PARTS,
    **xla.PARTS,
}
PACKAGES = {
    "paceline",
    "gymnasium",
    "ale-py",
    "envpool",
    "mujoco",
    "stable-baselines3",
    "pufferlib-core",
    "ray",
    "jax",
}


def machine() -> dict[str, object]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    versions = {d.name.replace("_", "-"): d.version for d in metadata.distributions()}
    return {
        "processor": models[0] if models else platform.processor(),
        "cores": _core.available_cores(),
        "python": platform.python_version(),
        **{name: versions.get(name) for name in sorted(PACKAGES)},
    }


def measure(name: str, cores: int, quick: bool, folder: Path) -> None:
    part = PARTS[name]
    size = (8, cores, 2, 0.02) if quick else (part.num_envs, cores, part.rounds, part.seconds)
    results = {"machine": machine(), "results": part.measure(Settings(*size))}
    (folder / f"{name}.json").write_text(json.dumps(results, indent=1))


def report(folder: Path) -> str:
    sections, measured = [], {}
    for name, part in PARTS.items():
        if (path := folder / f"{name}.json").exists():
            results = measured[name] = json.loads(path.read_text())["results"]
            sections += [f"## {name}", part.table(results)]
            sections += [f"Missing: {peer}: {why}" for peer, why in missing_peers(results).items()]
            if part.plot:
                part.plot(results).savefig(folder / f"{name}.png", dpi=110)
    if found := summary.speed_ups(measured):
        plots.speed_ups(found).savefig(folder / "speed-ups.png", dpi=110)
    return "\n\n".join(sections) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all of: {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--cores", type=int, default=_core.available_cores())
    parser.add_argument("--quick", action="store_true", help="only see that the parts run")
    parser.add_argument("--report", action="store_true", help="only write the tables and plots")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    for name in set(given.parts) - set(PARTS):
        parser.error(f"there is no part {name!r}; choose from {', '.join(PARTS)}")
    given.out = given.out.expanduser()
    given.out.mkdir(parents=True, exist_ok=True)
    if given.here:
        measure(given.parts[0], given.cores, given.quick, given.out)
        return 0
    failed = []
    for name in [] if given.report else given.parts or PARTS:
        # A process for each part, so that none meets another's threads or memory.
        print(f"Measuring {name}", file=sys.stderr)
        (given.out / f"{name}.json").unlink(missing_ok=True)
        options = ["--out", str(given.out), "--cores", str(given.cores), *["--quick"] * given.quick]
        if subprocess.call([sys.executable, "-m", "benches", name, "--here", *options]):
            failed.append(name)
    tables = report(given.out)
    (given.out / "tables.md").write_text(tables)
    print(tables)
    if failed:
        print(f"These parts failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
