"""The replication's tables: data in, DataFrame out. Nothing here trains."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from portfolio_rl.evaluation.foreign_agents import as_policy
from portfolio_rl.evaluation.scoring import score
from portfolio_rl.evaluation.statistics import floored, summary
from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.random_streams import Stream, curve_paths, draw_paths
from portfolio_rl.problem.simulation import Policy, evaluate, simulate, trades_taken
from portfolio_rl.references.grid.solver import solve
from portfolio_rl.references.paper_rules import paper_reference
from portfolio_rl.report import published
from portfolio_rl.report.studies import PROBLEMS

NEGLIGIBLE = 0.1  # of the optimum's root-mean-square position: a smaller trade counts as none


def best_agent(problem: Problem, policies: Sequence[Policy]) -> int:
    """The place in the list of the policy that earns most on the selection paths."""
    scores = score(problem, policies, stream=Stream.SELECTION, paths=192, steps=5000)
    return int(scores["reward"].fillna(-np.inf).argmax())


def ranked(scores: pd.DataFrame) -> pd.DataFrame:
    """The paper's rows for reward, pnl and diff, each ranked by itself from best to worst.

    By the caption of its Table 1, the 75% row is the worst of the best quarter. An agent without
    finite results ranks last. It enters the means of reward and pnl as 0, as does one that loses.
    """
    columns = {}
    for name in ("reward", "pnl", "diff"):
        values = scores[name].sort_values(ascending=name == "diff")
        mean = values.mean() if name == "diff" else values.fillna(0).clip(lower=0).mean()
        quarters = [values.iloc[math.ceil(len(values) * share) - 1] for share in (0.25, 0.5, 0.75)]
        columns[name] = [values.iloc[0], mean, values.iloc[-1], *quarters]
    return pd.DataFrame(columns, published.ROWS[1:])


def paper_table(problem: Problem, quiet: Any, noisy: Any) -> pd.DataFrame:
    """Table 1, 2 or 3 for agents trained without noise and with it, on 10 paths of 5,000 steps.

    The true optimum is an added row. Under a limit, so are the agents that converged, alone.
    """
    reference = paper_reference(problem)
    paths: dict[str, Any] = {"reference": reference, "paths": 10, "steps": 5000}
    known = score(problem, {"true optimum": solve(problem).policy, "reference": reference}, **paths)
    halves = []
    for label, agents in (("no noise", quiet), ("noise", noisy)):
        scores = score(problem, agents, **paths)
        parts = [known[["reward", "pnl", "diff"]], ranked(scores)]
        if problem.max_position and not scores["failed"].all():
            alone = ranked(scores[~scores["failed"]]).loc[["mean", "worst"]]
            parts.append(alone.rename(index="{}, converged".format))
        halves.append(pd.concat(parts).add_suffix(f", {label}"))
    return pd.concat(halves, axis=1)[published.COLUMNS].rename_axis("agent")


def beside_published(scores: pd.DataFrame) -> pd.DataFrame:
    """Our agents and the paper's, as shares of the paper's reference, for each problem and noise.

    `scores` holds any of the six settings, as from `Chapter.scores("paper")`. Each has a row for
    `all` our agents, and under maxpos one for the `converged` alone, as the paper's figures are.
    The `target` is met if our mean is no lower than the paper's worst agent. That verdict is
    `clear` if the paper's worst lies outside our mean's interval, from `low` to `high`.
    """
    rows = {}
    for name, agents in scores.groupby("problem", sort=False):
        problem = PROBLEMS[str(name)]
        # Both are shares of the optimum on the same paths, so their ratio is exact.
        reference = score(problem, paper_reference(problem))["score"].item()
        shares = agents.assign(score=agents["score"] / reference)
        for noise, everyone in shares.groupby("noise"):
            printed = published.TABLES[str(name)]["reward, noise" if noise else "reward, no noise"]
            paper = (printed[["mean", "worst", "best"]] / printed["reference"]).add_prefix("paper ")
            converged = everyone[~everyone["failed"]]
            for counted, group in (("all", everyone), ("converged", converged)):
                if counted == "all" or (problem.max_position and len(group)):
                    rows[name, noise, counted] = _compared(group, paper)
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["problem", "noise", "counted"])


def _compared(shares: pd.DataFrame, paper: pd.Series) -> dict[Any, Any]:
    ours, bar = summary(shares).to_dict("index")["all"], paper["paper worst"]
    return {
        **{name: ours[name] for name in ("agents", "failures", "mean", "low", "high", "worst")},
        "best": floored(shares).max(),
        **paper.to_dict(),
        "target": "met" if ours["mean"] >= bar else "missed",
        "clear": bar < ours["low"] or bar > ours["high"],
    }


def training_shares(curves: pd.DataFrame) -> pd.DataFrame:
    """`Chapter.curves`, with `episode`, and with reward and pnl as shares of the paper's reference.

    Shares are floored at 0, which is also what an agent without finite results gets.
    """
    shares = curves.assign(episode=curves["step"] / 5000)
    for name in curves["problem"].unique():
        problem, rows = PROBLEMS[name], curves["problem"] == name
        means = evaluate(problem, paper_reference(problem), curve_paths(problem.signal))
        shares.loc[rows, ["reward", "pnl"]] /= [means.reward.mean(), means.pnl.mean()]
    shares[["reward", "pnl"]] = shares[["reward", "pnl"]].fillna(0).clip(lower=0)
    return shares


def no_trade_zones(problem: Problem, policies: Sequence[Any]) -> pd.DataFrame:
    """How each policy's no-trade zone compares with the optimum's, in the states that it visits.

    A network's trade is never exactly 0, so a `NEGLIGIBLE` one counts as none. Columns:

    - `holds`: of the states where the optimum does not trade, the share where the policy holds;
    - `follows`: of those where it trades, the share where the policy trades the same way. A zone
      is recovered if both are near 1, since doing nothing at all also holds;
    - `leak`: the policy's mean |trade| where the optimum's is exactly 0;
    - `width`: the predictor above which it buys, less that below which it sells, each averaged
      over the optimum's positions that leave room to. It runs from 0, for no zone, to 8;
    - `relative_width`: the width as a multiple of the optimum's.
    """
    optimum = solve(problem).policy
    paths = draw_paths(problem.signal, Stream.TEST, 100, 600)
    states = paths[100:].ravel(), simulate(problem, optimum, paths)[100:-1].ravel()
    small = NEGLIGIBLE * np.sqrt(np.mean(states[1] ** 2)) or NEGLIGIBLE
    levels = np.quantile(states[1], np.linspace(0.01, 0.99, 50))
    grid = np.meshgrid(np.linspace(-3.995, 3.995, 800), levels)  # cells of 0.01, from −4 to 4

    def width(policy: Policy) -> float:
        # Counting cells, unlike finding a crossing, is not thrown by a policy that wiggles.
        trade = trades_taken(problem, policy, *grid)
        buys, sells = (side * trade[side * levels < problem.limit - small] for side in (1, -1))
        return max(8 * (1 - (buys > small).mean() - (sells > small).mean()), 0.0)

    best, best_width = trades_taken(problem, optimum, *states), width(optimum)
    rests, moves = best == 0, abs(best) > small
    rows = []
    for policy in map(as_policy, policies):
        trade = trades_taken(problem, policy, *states)
        leaks, own = pd.Series(abs(trade))[rests], width(policy)
        follows = pd.Series(trade * np.sign(best) > small)[moves].mean()
        row = [leaks.le(small).mean(), follows, leaks.mean(), own, own / (best_width or np.nan)]
        rows.append(row if np.isfinite(trade).all() else [np.nan] * len(row))
    return pd.DataFrame(rows, columns=["holds", "follows", "leak", "width", "relative_width"])
