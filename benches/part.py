"""What a part of the suite provides, and the tables that parts share."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from paceline._tools.bench.contest import Report, Settings


@dataclasses.dataclass(frozen=True)
class Part:
    #: Returns JSON values, which the next two take.
    measure: Callable[[Settings], Any]
    table: Callable[[Any], str]
    plot: Callable[[Any], Any] | None = None
    num_envs: int = 64
    rounds: int = 5
    seconds: float = 0.3


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(value: Any) -> str:
    """A number gets three significant digits, since no measurement here has more."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 99.95 else f"{value:#.3g}"


def missing_peers(results: Any) -> dict[str, str]:
    """The peers that any report within `results` had to do without."""
    if not isinstance(results, dict):
        return {}
    inner = (missing_peers(value) for value in results.values())
    return {k: v for found in (results.get("missing_peers", {}), *inner) for k, v in found.items()}


def rates(report: Report) -> dict[str, float]:
    rows = {**report["results"], **report["limits"]}
    return {name: row["steps_per_second"] for name, row in rows.items()}


def ratio(report: Report, name: str, others: Iterable[str]) -> float | None:
    """The median over rounds of `name`'s ratio to the fastest of `others`."""
    rows, speeds = {**report["results"], **report["limits"]}, rates(report)
    fastest = max(speeds.keys() & set(others), key=speeds.__getitem__, default=None)
    if fastest is None:
        return None
    pairs = zip(rows[name]["rounds"], rows[fastest]["rounds"], strict=True)
    return statistics.median(ours / theirs for ours, theirs in pairs)


def geometric_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known else None


def race_table(report: Report) -> str:
    """Every contender of one race."""
    frames = any(
        r["frames_per_second"] != r["steps_per_second"] for r in report["results"].values()
    )
    rows = []
    for name, row in {**report["results"], **report["limits"]}.items():
        spread = (row["fastest_round"] - row["slowest_round"]) / row["steps_per_second"]
        latency, share = row.get("latency_ms", {}), row.get("share_of_limit")
        speeds = [row["steps_per_second"], *[row["frames_per_second"]] * frames, f"{spread:.0%}"]
        rows.append(
            [name, *speeds, latency.get("p50"), latency.get("p99"), share and f"{share:.0%}"]
        )
    speeds = ["Steps/s", *["Frames/s"] * frames, "Spread"]
    return markdown([report["id"], *speeds, "p50 ms", "p99 ms", "Share of the limit"], rows)


def speed_table(label: str, reports: Mapping[str, Report], mean: bool = False) -> str:
    """A row for each race: everyone's steps per second, and the ratio to the fastest peer."""
    names = list(dict.fromkeys(name for report in reports.values() for name in rates(report)))
    rows = [
        [key, *map(rates(report).get, names), report["ratio_to_fastest_peer"]]
        for key, report in reports.items()
    ]
    if mean:
        rows.append(["geometric mean", *map(geometric_mean, list(zip(*rows, strict=True))[1:])])
    return markdown([label, *names, "Ratio"], rows)
