"""A policy beside a reference, in the style of the paper's Figure 3."""

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from portfolio_rl.evaluation.foreign_agents import as_policy
from portfolio_rl.evaluation.theme import PALETTE, REFERENCE, literal, theme
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.problem.simulation import Policy, simulate, trades_taken
from portfolio_rl.references.optimum import solve

_PREDICTORS = np.linspace(-4, 4, 161)
_COLOURS = (PALETTE[0], PALETTE[7], PALETTE[1])  # short, flat, long


class Ranges(NamedTuple):
    """Slices are drawn at positions 0 and ±unit; the axes reach ±position and ±trade."""

    unit: float
    position: float
    trade: float


def find_ranges(problem: Problem, reference: Policy) -> Ranges:
    """Ranges that suit the positions which the reference holds, and the trades which it makes."""
    held = simulate(problem, reference, draw_paths(problem.signal, Stream.SELECTION, 50, 2000))
    typical = float(np.sqrt(np.mean(held**2)))
    if not typical > 1e-9 * min(problem.limit, 1):  # it never trades
        typical = problem.max_position or 1.0
    sizes = np.outer(10.0 ** (np.floor(np.log10(typical)) + np.arange(-1, 2)), [1, 2, 5]).ravel()
    sizes = sizes[sizes < 0.9 * problem.limit]
    unit = float(sizes[np.abs(np.log(sizes / typical)).argmin()])
    if 0.5 < typical < 2.5 and problem.limit > 1.1:
        unit = 1.0
    largest = np.abs(trades_taken(problem, reference, _PREDICTORS, [[-unit], [unit]])).max()
    return Ranges(unit, min(4 * unit, problem.limit), largest if largest > 1e-9 * unit else unit)


def draw_slices(
    axes: Axes, problem: Problem, policy: Policy, reference: Policy, ranges: Ranges
) -> None:
    """Trade against predictor at three positions: the policy in colour, the reference dashed."""
    for position, colour in zip((-ranges.unit, 0.0, ranges.unit), _COLOURS, strict=True):
        label = f"position {position:g}".replace("-", "−")
        chosen = trades_taken(problem, policy, _PREDICTORS, position)
        axes.plot(_PREDICTORS, chosen, color=colour, linewidth=2, label=label)
        axes.plot(_PREDICTORS, trades_taken(problem, reference, _PREDICTORS, position), **REFERENCE)
    axes.set(xlim=_PREDICTORS[[0, -1]], ylim=(-1.15 * ranges.trade, 1.15 * ranges.trade))


@theme()
def plot_policy(
    problem: Problem,
    policy: Any,
    reference: Any = None,
    *,
    name: str = "Policy",
    reference_name: str | None = None,
) -> Figure:
    """Draw anything that `score` takes as a policy against a reference, by default the optimum.

    Left: the trade against the predictor at three positions, with an inset of the positions held
    on one path. Right: each one's trade in every state. Trades are those that the limit allows.
    """
    check_problem(problem)
    reference_name = reference_name or ("Optimum" if reference is None else "Reference")
    name, reference_name = literal(name), literal(reference_name)
    policy = as_policy(policy)
    reference = solve(problem).policy if reference is None else as_policy(reference)
    ranges = find_ranges(problem, reference)
    # Everything that may raise comes first, so that a bad policy leaves no figure open.
    path = draw_paths(problem.signal, Stream.TEST, 1, 200)
    held = [simulate(problem, each, path) for each in (policy, reference)]
    positions = np.linspace(-ranges.position, ranges.position, 81)
    states = _PREDICTORS, positions[:, None]
    maps = [trades_taken(problem, each, *states) for each in (reference, policy)]

    layout: Any = [["slices", "reference"], ["slices", "policy"]]
    figure, axes = plt.subplot_mosaic(layout, figsize=(9, 5), width_ratios=[1.8, 1])
    slices = axes["slices"]
    draw_slices(slices, problem, policy, reference, ranges)
    slices.set(xlabel="Predictor", ylabel="Trade", title=f"{name} (solid)")
    dashed = Line2D([], [], label=reference_name, **REFERENCE)
    slices.legend(handles=[*slices.get_legend_handles_labels()[0], dashed], loc="lower right")

    inset = slices.inset_axes((0.07, 0.76, 0.36, 0.19))
    inset.plot(held[0], color=PALETTE[2], linewidth=1.5)
    inset.plot(held[1], **REFERENCE)[0].set_linewidth(0.8)
    reach = 1.3 * max(np.abs(held[1]).max(), ranges.unit)
    inset.set(xlim=(0, len(path)), ylim=(-reach, reach))
    inset.set_title("Position, step by step", fontsize="small", pad=2)
    inset.tick_params(labelsize="x-small", pad=0)

    # An odd number of bands, so that the white one in the middle holds "no trade".
    levels = np.linspace(-ranges.trade, ranges.trade, 22)
    panels = [axes["reference"], axes["policy"]]
    for panel, taken, title in zip(panels, maps, (reference_name, name), strict=True):
        filled = panel.contourf(_PREDICTORS, positions, taken, levels, cmap="RdBu_r", extend="both")
        panel.set(title=title, ylabel="Position")
        panel.grid(False)
    panels[1].set(xlabel="Predictor")
    ticks = np.array(plt.MaxNLocator(7, steps=[1, 2, 5]).tick_values(levels[0], levels[-1]))
    figure.colorbar(filled, ax=panels, label="Trade", ticks=ticks[abs(ticks) <= levels[-1]])
    return figure
