"""The suite's charts."""

from collections.abc import Mapping
from typing import Any

from benches.part import rates
from paceline._tools.bench.contest import Report

OURS, THEIRS = "#0b6fb8", "#9aa3ab"


def _figure(width: float, height: float, columns: int = 1) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(1, columns, squeeze=False)[0]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def bars(report: Report) -> Any:
    """One race. A whisker spans the slowest and the fastest round."""
    rows = sorted(report["results"].items(), key=lambda item: item[1]["steps_per_second"])
    figure, (axes,) = _figure(7, 0.8 + 0.22 * len(rows))
    for name, row in rows:
        speed, low, high = row["steps_per_second"], row["slowest_round"], row["fastest_round"]
        colour = OURS if name.startswith("paceline") else THEIRS
        axes.barh(name, speed, xerr=[[speed - low], [high - speed]], color=colour)
        axes.text(high, name, f"  {float(f'{speed:.3g}'):,.0f}", va="center")
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    title = "{id}, {num_envs} envs, {num_threads} cores: agent steps a second".format(**report)
    axes.set_title(title, fontsize=11)
    return figure


def speed_ups(found: Mapping[str, float]) -> Any:
    """A bar for each ratio. One below 1 is a race that paceline loses."""
    figure, (axes,) = _figure(7.5, 0.9 + 0.27 * len(found))
    for label, ratio in sorted(found.items(), key=lambda item: item[1]):
        axes.barh(label, ratio, color=OURS if ratio >= 1 else THEIRS)
        axes.text(max(ratio, 1), label, f"  {ratio:.2g}x", va="center")
    axes.axvline(1, color="black", linewidth=1)
    axes.margins(x=0.1)
    axes.set(xlabel="times as fast")
    return figure


def ratios(reports: Mapping[str, Report]) -> Any:
    """Each game's ratio to its fastest peer."""
    found = {game: report["ratio_to_fastest_peer"] or 0 for game, report in reports.items()}
    games = sorted(found, key=found.__getitem__)
    figure, (axes,) = _figure(9, 3.4)
    axes.bar(games, [found[game] for game in games], color=OURS)
    axes.axhline(1, color="black", linewidth=1)
    axes.tick_params("x", labelrotation=90, labelsize=8)
    axes.margins(x=0.01)
    axes.set(ylabel="times the fastest peer")
    return figure


def scaling(panels: Mapping[str, Mapping[str, Report]]) -> Any:
    """A panel for each quantity, whose races are keyed by its value."""
    figure, all_axes = _figure(4.2 * len(panels), 3, len(panels))
    for axes, (quantity, reports) in zip(all_axes, panels.items(), strict=True):
        for name in rates(list(reports.values())[-1]):
            points = [(int(x), rates(r)[name]) for x, r in reports.items() if name in rates(r)]
            axes.loglog(*zip(*points, strict=True), marker="o", label=name)
        axes.set_xticks([int(x) for x in reports], list(reports))
        axes.set_xticks([], minor=True)
        axes.set(xlabel=quantity, ylabel="steps a second")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
