"""The paper's figures, apart from those of one policy, which `plot_policy` draws."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from portfolio_rl.evaluation.policy_figure import draw_slices, find_ranges
from portfolio_rl.evaluation.statistics import floored
from portfolio_rl.evaluation.theme import COLOURS, PALETTE, PROBLEM_LABELS, REFERENCE, theme
from portfolio_rl.learners.parts.barriers import Barrier
from portfolio_rl.references.paper_rules import paper_reference
from portfolio_rl.runs.training import Run


@theme()
def plot_barrier(barrier: Barrier, limit: float) -> Figure:
    """Figure 1: the penalty on the position that an agent asks for."""
    figure, panel = plt.subplots(figsize=(6, 2.8))
    wanted = np.linspace(-2 * limit, 2 * limit, 401)
    panel.axvspan(-limit, limit, color="0.5", alpha=0.15, linewidth=0, label="Within the limit")
    panel.plot(wanted, barrier(wanted, limit), color=COLOURS["ddpg"], label="Barrier")
    panel.set(xlabel="Position asked for", ylabel="Penalty", xlim=wanted[[0, -1]])
    panel.legend(loc="upper center")
    return figure


@theme()
def plot_training(shares: pd.DataFrame) -> Figure:
    """Figure 2, from `tables.training_shares`: each seed, and the mean over all of them."""
    problems = shares.groupby("problem", sort=False)
    figure, axes = plt.subplots(2, len(problems), figsize=(9.5, 5.5), sharex=True, squeeze=False)
    looks = {False: (COLOURS["ddpg"], "No noise"), True: ("0.4", "With noise")}
    for panels, (name, rows) in zip(axes.T, problems, strict=True):
        for panel, what, top in zip(panels, ("reward", "pnl"), (1.05, 1.4), strict=True):
            for noise, agents in rows.groupby("noise"):
                colour, label = looks[bool(noise)]
                seeds = agents.pivot(index="episode", columns="seed", values=what)
                panel.plot(seeds, color=colour, linewidth=0.5, alpha=0.35)
                panel.plot(seeds.mean(axis=1), color=colour, linewidth=2.2, label=label, zorder=3)
            panel.axhline(1, label="The paper's reference", **REFERENCE)
            panel.set(ylim=(-0.03, top))
            panel.yaxis.set_major_formatter(PercentFormatter(1))
        panels[0].set(title=PROBLEM_LABELS[str(name)])
        panels[1].set(xlabel="Episodes (square-root scale)")
    axes[0, 0].set(ylabel="Reward / the reference's")
    axes[1, 0].set(ylabel="PnL / the reference's")
    axes[0, 0].set_xscale("function", functions=(lambda x: abs(x) ** 0.5, np.square))
    axes[0, 0].set(xticks=[0, 10, 50, 150, 300, 500], xlim=(0, shares["episode"].max()))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@theme()
def plot_agents(run: Run, scores: pd.DataFrame) -> Figure:
    """The supplement: each agent's slices and score, with the paper's reference dashed."""
    reference = paper_reference(run.problem)
    ranges = find_ranges(run.problem, reference)
    shares, rows = floored(scores.set_index("seed")), -(-len(run.seeds) // 4)
    figure, axes = plt.subplots(rows, 4, figsize=(9, 0.8 + 1.6 * rows), sharex=True, sharey=True)
    for panel, seed, policy in zip(axes.flat, run.seeds, run.policies, strict=False):
        draw_slices(panel, run.problem, policy, reference, ranges)
        panel.set_title(f"Seed {seed}: {shares[seed]:.1%}", fontsize="medium", pad=3)
    for panel in axes.flat[len(run.seeds) :]:
        panel.set_axis_off()
    dashed = Line2D([], [], label="The paper's reference", **REFERENCE)
    handles = [*axes.flat[0].get_legend_handles_labels()[0], dashed]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
    figure.supxlabel("Predictor", fontsize="medium")
    figure.supylabel("Trade", fontsize="medium")
    return figure


@theme()
def plot_landscape(landscape: pd.DataFrame, reference: Any) -> Figure:
    """A grid search's rewards over one or two parameters, with the `reference` rule's marked."""
    names = [name for name in landscape if name != "reward"]
    labels = [str(name).replace("_", "-").capitalize() for name in names]
    chosen = [getattr(reference, str(name)) for name in names]
    shares = landscape.set_index(names)["reward"] * 100 / landscape["reward"].max()
    figure, panel = plt.subplots(figsize=(6, 3.6))
    label = "Reward, % of the grid's best"
    if len(names) == 1:
        panel.plot(shares, "o-", color=PALETTE[0], markersize=3)
        panel.axvline(*chosen, label="The paper's reference", **REFERENCE)
        panel.set(xlabel=labels[0], ylabel=label, ylim=(0, 105))
    else:
        grid, levels = shares.unstack(0), [0, 50, 75, 90, 95, 99, 100]
        colours = plt.get_cmap("Blues")(np.linspace(0, 0.75, len(levels)))
        filled = panel.contourf(
            grid.columns, grid.index, grid, levels, colors=colours, extend="min"
        )
        figure.colorbar(filled, label=label)
        panel.plot(*chosen, "k*", markersize=9, label="The paper's reference")
        panel.set(xlabel=labels[0], ylabel=labels[1])
        panel.grid(False)
    figure.legend(loc="outside upper center")
    return figure


@theme()
def plot_training_loop() -> Figure:
    """Figure B.9: what passes between the parts of DDPG."""
    figure, panel = plt.subplots(figsize=(8.5, 3.4))
    panel.set(xlim=(-0.35, 2.35), ylim=(-0.3, 1.3))
    panel.set_axis_off()
    parts: dict[str, tuple[float, float, str, int]] = {
        "market": (0, 1, "Market\nmoves the predictor,\npays the reward", 7),
        "buffer": (1, 1, "Replay buffer\nkeeps transitions\nand their priorities", 7),
        "targets": (2, 0.5, "Target networks\ntrail the actor\nand the critic", 0),
        "critic": (1, 0, "Critic\nvalues a trade\nin a state", 3),
        "actor": (0, 0, "Actor\nchooses a trade\nin a state", 3),
    }
    boxes = {}
    for name, (x, y, words, colour) in parts.items():
        box = {"boxstyle": "round,pad=0.6", "fc": (PALETTE[colour], 0.2), "ec": PALETTE[colour]}
        boxes[name] = panel.text(x, y, words, ha="center", va="center", bbox=box)
    for start, end, bend, x, y, words in [
        ("actor", "market", -0.25, -0.21, 0.5, "1. trade\nplus noise"),
        ("market", "actor", -0.25, 0.15, 0.5, "state"),
        ("market", "buffer", 0, 0.5, 1.08, "2. transition"),
        ("buffer", "critic", 0.25, 0.82, 0.5, "3. batch"),
        ("buffer", "targets", 0, 1.58, 0.87, "next states"),
        ("targets", "critic", 0, 1.6, 0.12, "4. values to learn"),
        ("critic", "buffer", 0.25, 1.23, 0.5, "5. errors, as\nnew priorities"),
        ("critic", "actor", 0, 0.5, 0.13, "6. which way to\nchange the trade"),
    ]:
        ends = {"patchA": boxes[start].get_bbox_patch(), "patchB": boxes[end].get_bbox_patch()}
        arrow = {"arrowstyle": "-|>", "color": "0.25", "connectionstyle": f"arc3,rad={bend}"}
        panel.annotate("", parts[end][:2], parts[start][:2], arrowprops=arrow | ends)
        panel.text(x, y, words, ha="center", va="center", fontsize="small")
    return figure
