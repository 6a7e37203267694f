# %% [markdown]
# # Linear cost
#
# **When every trade pays a spread, does DDPG learn when not to trade?**
#
# Yes. The best policy holds still inside a band, and without noise the agents find a band of about
# the right width. But they never hold perfectly still, and on average they give up 5% to 10% of
# the reward. With noisy returns the band is blurred, and they give up about 30%.

# %% tags=["parameters"]
quick = False
output = "../report"

# %%
import pandas as pd

import portfolio_rl as prl
from portfolio_rl.report import (
    AUTHORS_CODE,
    Chapter,
    beside_published,
    best_agent,
    no_trade_zones,
    paper_table,
    plot_agents,
    plot_landscape,
    say,
    search_band,
)

chapter = Chapter(output, quick)
problem = prl.LINEAR_COST

# %% [markdown]
# ## The model
#
# The market is that of [the quadratic cost](01_quadratic_cost.ipynb): a predictor $p$ with
# autocorrelation 0.9, a trade $a$ to the position $\pi'$, and a return $r$ that is $p$ plus noise
# of size $\sigma$, either 0 or 10. Only the cost changes. It is now proportional to the trade, as a
# bid-ask spread is:
#
# $$\text{reward} = \pi' r - \Gamma\,|a| - \lambda\,\pi'^2,
#   \qquad \Gamma = 4, \quad \lambda = 0.3.$$
#
# A small trade is no longer almost free. Buying a unit costs four times what a typical predictor
# earns on it in one step, so a trade pays only if the position is then held.
#
# ## The reference
#
# The best policy has a *no-trade zone*: a band of positions that moves with the predictor. Inside
# it, do nothing. Outside it, trade to the nearest edge (the paper's eq. 14). The edges have no
# formula, so the paper's reference takes them to be straight and parallel:
#
# $$\pi' = \text{clip}(\pi,\; k\,p - b,\; k\,p + b).$$
#
# We find the slope $k$ and the half-width $b$ by a grid search, on paths apart from the test paths.
# The paper's eq. 15 fixes $k = 1/2\lambda$, but its authors' code searches both, and we follow the
# code. [The true optimum](05_true_optimum.ipynb) shows why that matters.

# %%
band, landscape = search_band(problem)
caption = "The reward of bands. Along the ridge, a steeper slope is offset by a wider band."
chapter.figure(plot_landscape(landscape, band), "landscape_linear_cost", caption)
share = prl.score(problem, band)["score"].item()
chapter.claim(share > 0.997, "the best band is almost the optimum")
say(
    f"The best band has slope {band.slope:.2f} and half-width {band.half_width:.2f}. It earns "
    f"{share:.1%} of the true optimum, so the two are almost the same yardstick."
)

# %% [markdown]
# ## What the agents learn
#
# The learner is [the same DDPG](01_quadratic_cost.ipynb), with a few changes that
# the authors' code makes for this problem.

# %%
ddpg, other = prl.DDPG.from_paper(problem), prl.DDPG.from_paper(prl.QUADRATIC_COST)
say(
    "Its exploration noise is independent from step to step, where before it was persistent, and "
    f"fades {other.exploration.decay / ddpg.exploration.decay:.0f} times more slowly. It explores "
    f"for {ddpg.pretraining:,} steps before it learns, and its rewards are not scaled down."
)
runs = {noise: chapter.run("paper", "linear_cost", "ddpg", noise) for noise in (0, 10)}
scores = chapter.scores("paper", problem="linear_cost")

# %%
for noise, name, title in (0, "figure_4", "Figure 4"), (10, "figure_a7", "Figure A.7"):
    best = best_agent(problem, runs[noise].policies)
    chapter.figure(
        prl.plot_policy(problem, runs[noise].policies[best], band, name="Best agent"),
        name,
        f"**{title}.** The best agent with σ = {noise}, picked on other paths than the test paths, "
        f"scores {scores.query('noise == @noise')['score'].iloc[best]:.1%} of the optimum. The "
        "no-trade zone is the flat stretch of each line, and the white stripe on the right.",
    )

# %%
for noise, name in (0, "agents_linear_cost"), (10, "agents_linear_cost_noise"):
    caption = f"Every agent with σ = {noise}, and its score. Compare the flat stretches."
    chapter.figure(plot_agents(runs[noise], scores.query("noise == @noise")), name, caption)

# %% [markdown]
# ## Is the no-trade zone recovered?
#
# The paper judges this by eye, from its best agent. We measure it for every agent, in the states
# that the optimum visits. A network's trade is never exactly zero, so we count as none any trade
# below a tenth of the standard deviation of the optimum's position.
#
# - *Holds*: how often the agent does not trade, where the optimum does not.
# - *Follows*: how often it trades the same way, where the optimum trades.
# - *Leak*: the mean size of its trades, where the optimum does not trade.
# - *Width*: the gap between the predictor at which it buys and that at which it sells. The
#   relative width is 1 for the optimum.

# %%
zones = {noise: no_trade_zones(problem, run.policies) for noise, run in runs.items()}
spans = {noise: each.agg(["min", "mean", "max"]) for noise, each in zones.items()}
spans = pd.concat(spans, names=["noise", "over agents"])
chapter.table(spans, "zones_linear_cost", "The agents' no-trade zones.")

# %%
quiet, noisy = zones[0].mean(), zones[10].mean()
chapter.claim(abs(zones[0]["relative_width"] - 1) < 0.2, "each band has about the right width")
chapter.claim(quiet["holds"] > 0.95 and quiet["follows"] > 0.8, "agents both hold and follow")
chapter.claim(zones[0]["leak"] > 0, "no agent holds perfectly still")
chapter.claim(noisy["leak"] > 2 * quiet["leak"], "agents leak more under noise")
chapter.claim(zones[10]["width"].std() > 2 * zones[0]["width"].std(), "noise scatters the widths")
say(
    "Without noise the zone is recovered: every agent's width is within "
    f"{abs(zones[0]['relative_width'] - 1).max():.0%} of the optimum's. Still, every agent leaks, "
    "and each of those small trades pays the spread. Under noise the leak is "
    f"{noisy['leak'] / quiet['leak']:.1f} times as large, the widths scatter, and agents follow "
    f"only {noisy['follows']:.0%} of the optimum's trades."
)

# %% [markdown]
# ## Table 2, and the published results
#
# The rows are those of [Table 1](01_quadratic_cost.ipynb): means per step on 10 paths of 5,000
# steps, with each column ranked by itself. Diff is the mean gap to the reference's position.

# %%
table = paper_table(problem, runs[0], runs[10])
chapter.table(table, "table_2", "**Table 2.** Linear cost and quadratic risk.")

# %%
beside = beside_published(scores).droplevel(["problem", "counted"])
caption = "Shares of the best band on many more paths, with a 95% interval for our mean."
chapter.table(beside.reset_index(), "replication_linear_cost", caption)
chapter.claim(0.9 < beside["mean"][0] < 0.95, "without noise agents give up 5% to 10%")
chapter.claim(0.63 < beside["mean"][10] < 0.77, "with noise they give up about 30%")

# %%
for noise, row in beside.iterrows():
    say(
        f"With σ = {noise:g} our mean is {row['mean']:.1%}, against the paper's "
        f"{row['paper mean']:.1%}. The target, its worst agent's {row['paper worst']:.1%}, is "
        f"**{row['target']}**" + ("." if row["clear"] else ", but other seeds could reverse this.")
    )

# %% [markdown]
# Is any gap to the paper a fault in our DDPG? A second check is the authors' own code. It was run
# on this problem with three seeds and its notebook's settings, which stop at 200 episodes. Those
# figures were measured separately from this report, and are kept in `AUTHORS_CODE`. We
# set our learning curves beside them, at the nearest checkpoints.

# %%
curves = chapter.curves("paper", problem="linear_cost").fillna({"score": 0}).assign(code="ours")
curves = curves.assign(episodes=curves["step"] // 5000, score=curves["score"].clip(lower=0))
theirs = pd.Series(AUTHORS_CODE).explode().astype(float).rename("score")
theirs = theirs.rename_axis(["noise", "episodes"]).reset_index().assign(code="authors'")
both = pd.concat([theirs, curves.query("episodes in (100, 175, 200)")]).astype({"noise": int})
early = both.groupby(["noise", "episodes", "code"])["score"].agg(["size", "mean", "min", "max"])
caption = "Shares of the true optimum during training, floored at 0."
chapter.table(early.rename(columns={"size": "agents"}), "authors_code", caption, 2)

# %%
ours = curves.groupby(["noise", "episodes"])["score"].agg(["mean", "min", "max"])
ours = ours.reindex([(noise, round(episodes, -2)) for noise, episodes in AUTHORS_CODE])
means = theirs.groupby(["noise", "episodes"])["score"].mean().to_numpy()
chapter.claim(ours["min"].lt(means) & ours["max"].gt(means), "their means lie among our seeds")
chapter.claim((ours["mean"] - means)[0].between(0, 0.1), "without noise we are a little ahead")
chapter.claim((ours["mean"] - means)[10].iloc[-1] < 0, "with noise we end behind")

# %% [markdown]
# Their means lie within the range of our seeds at 100 and 200 episodes. Without noise ours is a
# little ahead, and with noise it ends behind. So slow progress seems to belong to the recipe. Three
# seeds cannot show more than that.
#
# ## What this does not show
#
# - What the authors' code reaches after 500 episodes.
# - How much of the shortfall is due to the leak, and how much to the slopes outside the zone.
# - That noise must cost this much. See [noise](04_noise.ipynb) and
#   [better learners](06_better_learners.ipynb).
