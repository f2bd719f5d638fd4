"""`paceline bench`."""

from typing import Any

from paceline._make import ids as _ids
from paceline._tools import keywords
from paceline._tools.bench import contest, fields, targets
from paceline._tools.bench.contest import Report, Settings
from paceline._tools.factories import as_factory


def compare(target: str, settings: Settings, kwargs: dict[str, Any], peers: bool = True) -> Report:
    """Race a native env, or each backend on a Python env, beside the installed peers."""
    native = _ids.find_native(target) is not None
    function, defaults = (None, {}) if native else targets.find(target)
    for_env, options = keywords.split(kwargs, own=defaults)
    if "batch_size" in options:
        raise ValueError("--set cannot give batch_size: bench chooses how each pool is driven")
    if options.get("autoreset_mode") == "Disabled":
        raise ValueError("bench never resets an env, so autoreset_mode cannot be Disabled")
    if function is None:
        field = fields.native_field(target, kwargs)
    else:
        factory = as_factory(target, function, for_env)
        field = fields.python_field(target, factory, settings, **options)
        explanation = fields.add_vectorize(field, factory, options)
    if not peers:
        field.peers = []
    report = {**contest.run(field, settings), "kwargs": kwargs}
    if not native:
        report["vectorize"] = explanation
        advice = report["recommendation"] = fields.recommend(report, settings)
        report["ratio_to_fastest_peer"] = report["results"][advice["name"]]["ratio_to_fastest_peer"]
    return report


def describe(report: Report) -> str:
    """A report as a table."""
    lines = [
        "{id}: {num_envs} envs, {num_threads} cores, median of {rounds} rounds".format(**report),
        f"{'':22}{'steps/s':>12}{'frames/s':>12}{'spread':>8}"
        f"{'p50 ms':>9}{'p99 ms':>9}{'start s':>9}",
    ]
    for name, row in {**report["results"], **report["limits"]}.items():
        spread = (row["fastest_round"] - row["slowest_round"]) / row["steps_per_second"]
        line = f"{name:22}{row['steps_per_second']:12,.0f}{row['frames_per_second']:12,.0f}"
        line += f"{spread:8.0%}"
        if latency := row.get("latency_ms"):
            line += f"{latency['p50']:9.3f}{latency['p99']:9.3f}{row['startup_seconds']:9.2f}"
        lines.append(line)
    lines += [f"{name} was not timed: {why}" for name, why in report["missing_peers"].items()]
    if ratio := report["ratio_to_fastest_peer"]:
        lines.append(f"paceline runs at {ratio:.1f}x the fastest peer.")
    if explanation := report.get("vectorize"):
        lines.append(f"paceline.vectorize, {explanation}")
    if advice := report.get("recommendation"):
        share = report["results"][advice["name"]]["share_of_limit"]
        lines += [
            f"Recommended: backend {advice['backend']}, num_workers {advice['num_workers']}, "
            f"batch_size {advice['batch_size']}, at {share:.0%} of a bare loop on every core:",
            f"    {advice['code']}",
        ]
    return "\n".join(lines)
