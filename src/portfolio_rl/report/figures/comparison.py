"""Learners side by side. Frames with the columns of agents.csv go in; every seed is drawn."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from portfolio_rl.evaluation.statistics import bootstrap_interval, floored
from portfolio_rl.evaluation.theme import COLOURS, LABELS, PALETTE, PROBLEM_LABELS, literal, theme

SMALLEST_SHORTFALL = 1e-4  # a log axis has no room for 0, nor for sampling error below it
_GAP = {"wspace": 0.06}  # keeps the end ticks of neighbouring panels apart


def label(name: str) -> str:
    """A learner's, variant's or problem's name in words."""
    return literal((LABELS | PROBLEM_LABELS).get(name, name.replace("_", " ").capitalize()))


def shortfall(score: Any) -> Any:
    return np.clip(1 - score, SMALLEST_SHORTFALL, 1)


def _log_shares(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axis.set_minor_locator(NullLocator())


@theme()
def plot_shortfalls(scores: pd.DataFrame) -> Figure:
    """Every agent's shortfall from the optimum, for each learner, problem and noise."""
    learners = list(scores["learner"].unique())
    problems = scores.groupby("problem", sort=False)
    figure, panels = plt.subplots(
        1, len(problems), figsize=(9, 3.6), sharex=True, sharey=True, gridspec_kw=_GAP
    )
    for panel, (problem, agents) in zip(np.ravel(panels), problems, strict=True):
        for (learner, noise), group in agents.groupby(["learner", "noise"]):
            row, colour = learners.index(learner) + (0.2 if noise else -0.2), COLOURS[str(learner)]
            rows, fill = row + np.linspace(-0.1, 0.1, len(group)), "none" if noise else colour
            panel.scatter(shortfall(floored(group)), rows, 14, facecolor=fill, edgecolor=colour)
            panel.vlines(shortfall(floored(group).mean()), row - 0.18, row + 0.18, color="black")
        panel.set(title=label(str(problem)), xscale="log", xlim=(0.6 * SMALLEST_SHORTFALL, 1.5))
        panel.set_yticks(range(len(learners)), map(label, learners))
        panel.set_ylim(len(learners) - 0.5, -0.5)
        panel.grid(False, axis="y")
        _log_shares(panel.xaxis)
    figure.supxlabel("Reward given up, as a share of the true optimum (less is better)", size=10)
    key: dict[str, dict[str, Any]] = {
        "a seed, without noise": {"marker": "o"},
        "a seed, with the paper's noise": {"marker": "o", "markerfacecolor": "none"},
        "the mean": {"marker": "|", "markersize": 12},
    }
    handles = [Line2D([], [], ls="", color="0.2", label=k, **style) for k, style in key.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=3)
    return figure


@theme()
def plot_sweep(
    frame: pd.DataFrame, x: str, x_label: str, rows: dict[str, pd.Series], **axes: Any
) -> Figure:
    """A column for each problem, and a row for each labelled series of values, against `x`.

    Dots are seeds, lines their means and bands 95% intervals. `axes` go to each panel's `set`; with
    `ylim`, dots beyond it sit on the edge. A log scale for y is read as shares.
    """
    problems = frame.groupby("problem", sort=False)
    size = (9, 0.9 + 2.2 * len(rows))
    figure, grid = plt.subplots(
        len(rows),
        len(problems),
        figsize=size,
        sharex=True,
        sharey="row",
        squeeze=False,
        gridspec_kw=_GAP,
    )
    limits = axes.get("ylim", (-np.inf, np.inf))
    for panels, (y_label, values) in zip(grid, rows.items(), strict=True):
        for panel, (_, agents) in zip(panels, problems, strict=True):
            for learner, group in agents.groupby("learner", sort=False):
                own, colour = values[group.index].dropna(), COLOURS.get(str(learner), PALETTE[7])
                at = group.loc[own.index, x]
                dots = at, own.clip(*limits), 6, colour
                panel.scatter(*dots, alpha=0.35, linewidths=0, clip_on=False)
                means = own.groupby(at).mean()
                bounds = np.reshape([bootstrap_interval(v) for _, v in own.groupby(at)], (-1, 2))
                panel.fill_between(means.index, *bounds.T, color=colour, alpha=0.18, linewidth=0)
                panel.plot(means, color=colour, label=label(str(learner)))
            if values[agents.index].isna().all():
                panel.text(0.5, 0.5, "does not apply", ha="center", transform=panel.transAxes)
            panel.set(**axes)
            if axes.get("yscale") == "log":
                _log_shares(panel.yaxis)
        panels[0].set_ylabel(y_label)
    for top, bottom, (problem, _) in zip(grid[0], grid[-1], problems, strict=True):
        top.set_title(label(str(problem)))
        bottom.set_xlabel(x_label)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


@theme()
def plot_differences(table: pd.DataFrame, **axes: Any) -> Figure:
    """The rows of `comparisons.differences`, a panel for each variant, with their intervals."""
    settings = table["problem"].map(label) + np.where(table["noise"] > 0, ", noise", "")
    order, variants = list(settings.unique()), table.groupby("variant", sort=False)
    size = (min(9, 2.5 + 2.5 * len(variants)), 1.1 + 0.3 * len(order))
    figure, panels = plt.subplots(1, len(variants), figsize=size, sharex=True, sharey=True)
    for panel, (variant, rows) in zip(np.ravel(panels), variants, strict=True):
        y = settings[rows.index].map(order.index)
        colours = [
            {"better": PALETTE[0], "worse": PALETTE[3]}.get(v, "0.5") for v in rows["verdict"]
        ]
        panel.axvline(0, color="black", linewidth=0.8)
        panel.hlines(y, rows["low"], rows["high"], colours)
        panel.scatter(rows["difference"], y, 22, colours, zorder=3)
        panel.set_yticks(range(len(order)), order)
        panel.set(title=label(str(variant)), ylim=(len(order) - 0.5, -0.5), **axes)
    figure.supxlabel(
        "Change in score, points (blue: better; orange: worse; grey: not detectable)", size=10
    )
    return figure
