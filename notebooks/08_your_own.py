# %% [markdown]
# # Your own problem
#
# **What is the best way to trade my signal at my costs, and how much does my present rule lose?**
#
# Describe the signal and the costs in the cell of parameters below, and run the notebook. It turns
# them into a `Problem`, solves it, and gives the optimal policy back in your units. It then trains
# an agent that is told neither the costs nor the signal's memory, scores a hand-written rule, and
# shows where that rule loses. The example pays a spread and 3/2-power impact, within a position
# limit.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import portfolio_rl as prl
from portfolio_rl.references.action_value import action_value
from portfolio_rl.report import PALETTE, SPREAD_AND_IMPACT, Chapter, say, use_theme

# %% tags=["parameters"]
half_life = 6.58  # periods in which the forecast's autocorrelation halves
information_coefficient = 0.0995  # the forecast's correlation with next period's return
volatility_bp = 100.5  # the standard deviation of one period's return, in basis points
unit = 1_000_000  # a typical holding, in money
spread_bp = 10  # paid on all money traded: half the bid-ask spread, plus fees
impact_bp = 5  # paid on a trade of one unit; the rate grows as the square root of the size
risk_aversion = 1.98e-6  # each period is charged half of this times the variance of its profit
max_holding = 3_000_000  # in money, or None
periods_per_year = 252

seeds = 4
steps = 1_000_000
quick = False
output = "../report"

# %%
chapter = Chapter(output, quick)
use_theme()

# %% [markdown]
# ## From your units to a problem
#
# In a `Problem`, a predictor $p$ has unit variance and autocorrelation $\rho$. Moving from position
# $\pi$ to $\pi'$ earns $\pi' r - \text{cost}(\pi' - \pi) - \text{risk}(\pi')$, where the return $r$
# is $p$ plus noise. So, with IC the information coefficient, returns are counted in standard
# deviations of the forecast, $s = \text{IC} \times \text{volatility}$, and positions in your unit
# of money $U$.
#
# | In the problem | From your numbers |
# |---|---|
# | $\rho$ | $2^{-1/\text{half-life}}$ |
# | noise | $\sqrt{1 - \text{IC}^2}\,/\,\text{IC}$ |
# | coefficients of the linear and the 3/2-power cost | spread $/\,s$ and impact $/\,s$ |
# | coefficient of the risk | risk aversion $\times\,U \times \text{volatility}^2 / 2s$ |
# | a reward of 1 | $s\,U$ of money |

# %%
desk = prl.Desk(
    half_life=half_life,
    information_coefficient=information_coefficient,
    volatility_bp=volatility_bp,
    unit=unit,
    spread_bp=spread_bp,
    impact_bp=impact_bp,
    risk_aversion=risk_aversion,
    max_holding=max_holding,
)
problem = desk.problem(digits=3)  # more digits than the inputs are known to
print(problem)

# %% [markdown]
# You can also write a `Problem` directly, and `prl.Penalty(function)` wraps any convex cost or risk
# of your own.
#
# ## The optimum, in your units

# %%
optimum = prl.solve(problem)
size = {"paths": 10, "steps": 1000} if quick else {}
best = prl.score(problem, optimum.policy, **size).iloc[0]
yearly = desk.money(periods_per_year)  # what a reward of 1 a step comes to in a year
if optimum.reward <= optimum.error:
    say("At these costs **no trade pays**, so the scores below are undefined.")
else:
    say(
        f"The optimum earns a reward of {optimum.reward:.3f} a step. In money, and before the "
        "charge for risk, it makes "
        f"{round(yearly * best.pnl, -2):,.0f} a year after costs of "
        f"{round(yearly * best.cost, -2):,.0f}, with a yearly Sharpe ratio of "
        f"{best.sharpe * periods_per_year**0.5:.1f}."
    )

# %%
order = desk.rule(optimum.policy)  # (forecast in basis points, money held) -> money to trade
forecasts, holdings = (
    desk.forecast_bp * np.array([0, 0.5, 1, 2, 3]),
    np.array([-1, -0.5, 0, 0.5, 1]),
)
holdings = holdings * min(2 * unit, max_holding or np.inf)
orders = pd.DataFrame(
    order(forecasts[:, None], holdings) / 1000,
    index=pd.Index([f"{forecast:.3g}" for forecast in forecasts], name="forecast, bp"),
    columns=[f"holding {holding / 1000:,.0f}" for holding in holdings],
)
chapter.table(orders, "own_orders", "The optimal order. Holdings and orders are in thousands.", 0)

# %% [markdown]
# ## An agent that learns it
#
# `PostDecision` sees only predictors, its own positions and noisy rewards. A score is a policy's
# reward as a share of the optimum's on the same paths.

# %%
run = chapter.train(problem, prl.PostDecision(), *((2, 2000) if quick else (seeds, steps)))
agents = prl.score(problem, run, **size)
columns = ["score", "score_low", "score_high", "turnover", "cost", "abs_position"]
chapter.table(agents[["seed", *columns]].reset_index(drop=True), "own_agents", "Each agent.")
if problem == SPREAD_AND_IMPACT and steps >= 1_000_000:
    chapter.claim(agents["score"].mean() > 0.97, "the agents come close to the optimum")
say(
    f"The agents average {agents['score'].mean():.1%} of the optimum after {run.steps:,} steps. "
    f"That is {run.steps / periods_per_year:,.0f} years of data. Where you know your costs and "
    "your signal, solving is far cheaper than learning."
)

# %%
chapter.figure(
    prl.plot_policy(problem, run.policies[0], name="First agent"),
    "own_agent",
    "The first agent beside the optimum. Gaps matter most where states are common, near 0.",
)

# %% [markdown]
# ## A rule written by hand
#
# A policy is any function of arrays of predictors and positions. This one is a common first try:
# aim at the position that would be best if trading were free, and close a fifth of the gap at each
# step. Put your own rule here.


# %%
def my_rule(predictor, position):
    risk = problem.risk(1.0)  # λ, where the risk is λ·position²
    forecast = problem.returns(predictor)
    aim = forecast / (2 * risk) if risk else np.sign(forecast) * problem.limit
    return 0.2 * (aim.clip(problem.limits.low, problem.limits.high) - position)


# %%
scores = prl.score(problem, {"Optimum": optimum.policy, "My rule": my_rule}, **size)
chapter.table(scores[columns], "own_rule", "The rule beside the optimum.")
parts = {"gain": scores.pnl + scores.cost, "cost": -scores.cost, "risk": scores.reward - scores.pnl}
account = yearly / 1000 * pd.DataFrame(parts | {"reward": scores.reward})
account.loc["Difference"] = account.loc["My rule"] - account.loc["Optimum"]
chapter.table(account, "own_account", "Where the reward comes from, in thousands a year.", 0)

# %%
chapter.figure(
    prl.plot_policy(problem, my_rule, name="My rule"),
    "own_rule",
    "The rule beside the optimum. In the maps, white means little or no trade.",
)

# %% [markdown]
# ## Where the rule loses
#
# The optimal action value $Q(p, \pi, a)$ prices each decision with its later effects. A
# trade's regret is how far its $Q$ falls short of the best trade's. In the long run the mean
# regret is the reward that the rule gives up, so we can split it by the kind of mistake.

# %%
predictors = prl.draw_paths(problem.signal, prl.Stream.TEST, 4 if quick else 50, 2000)
held = prl.simulate(problem, my_rule, predictors)
made, wanted = np.diff(held, axis=0), optimum.policy(predictors, held[:-1])
value = action_value(problem)
regret = value(predictors, held[:-1], wanted) - value(predictors, held[:-1], made)
kinds = {
    "trades when it should hold": np.isclose(wanted, 0),
    "trades the wrong way": made * wanted < 0,
    "trades too much": abs(made) > abs(wanted),
}
kind = np.select(list(kinds.values()), list(kinds), "trades too little")

# %%
losses = pd.DataFrame({"predictor": predictors.ravel(), "kind": kind.ravel()})
losses["loss"] = yearly / 1000 * regret.ravel() / regret.size
by_kind = losses.groupby("kind")["loss"].agg(["size", "sum"])
by_kind = by_kind.set_axis(["% of steps", "loss, thousands a year"], axis=1)
by_kind["% of steps"] *= 100 / regret.size
chapter.table(by_kind, "own_regret", "The rule's regret, by the kind of mistake.", 0)
say(
    f"The rule scores {scores.score['My rule']:.0%}. It loses most where it "
    f"**{by_kind.iloc[:, 1].idxmax()}**. The regrets add up to {losses['loss'].sum():,.0f} "
    f"thousand a year, against {-account.reward['Difference']:,.0f} measured directly."
)
if unpriced := np.isnan(regret).mean():
    say(f"In {unpriced:.1%} of steps the rule is beyond the solver's grid, and is not priced.")

# %%
edges = np.linspace(0, 4, 17)
losses["strength"] = np.digitize(abs(losses["predictor"]), edges[1:-1])
bars = losses.pivot_table("loss", "strength", "kind", "sum").reindex(range(16)).fillna(0)
figure, panel = plt.subplots(figsize=(7, 3.2))
starts, below = desk.forecast_bp * edges, bars.cumsum(axis=1) - bars
for name, colour in zip(bars, PALETTE, strict=False):
    panel.bar(
        starts[:-1], bars[name], starts[1], below[name], align="edge", color=colour, label=name
    )
panel.set(xlabel="Size of the forecast, basis points", ylabel="Loss, thousands a year")
panel.use_sticky_edges = False
panel.legend()
chapter.figure(figure, "own_regret", "The same losses, by the size of the forecast at the time.")

# %% [markdown]
# ## Your own agent
#
# `prl.TradingEnv(problem)` is a Gymnasium environment, and `prl.score` takes the model that you
# train on it:
#
# ```python
# model = PPO("MlpPolicy", prl.TradingEnv(problem)).learn(1_000_000)
# prl.score(problem, model)
# ```
#
# For comparison, here are Stable-Baselines3's PPO and SAC on the paper's linear-cost problem, with
# three seeds each and as many steps as about five CPU-minutes allow. `make peers` trains them, with
# the settings in `scripts/train_peers.py`. Our learners get the same amounts of data and three
# seeds, so their means differ from those of 16 seeds in other chapters.

# %%
ours = chapter.scores("own", problem="linear_cost")
runs = [
    chapter.run("own", "linear_cost", e.learner_name, e.job.problem.noise, e.job.steps)
    for e in chapter.entries("own", problem="linear_cost")
]
ours["cpu_seconds"] = [run.cpu_seconds / len(run.seeds) for run in runs for _ in run.seeds]
field = pd.concat([chapter.peers(), ours], ignore_index=True)
keys = ["steps", "noise", "learner"]
peers = prl.summary(field, keys)[["mean", "worst", "failures"]]
peers["best"] = field.groupby(keys)["score"].max()
peers["CPU seconds an agent"] = field.groupby(keys)["cpu_seconds"].mean().round()
peers = peers.sort_index(level=["steps", "noise"], sort_remaining=False)
chapter.table(peers, "peers", "Scores at equal data. Our three seeds share one population's time.")
means = peers["mean"].unstack("learner")
chapter.claim(means.idxmax(axis=1) == "post_decision", "post-decision is best at both sizes")
chapter.claim(means[["ppo", "sac"]].max() < 0.97, "neither peer reaches the optimum")
chapter.claim(means.xs(10, level="noise")[["ppo", "sac"]].max() < 0.8, "both suffer under noise")

# %% [markdown]
# Neither general-purpose learner reaches the optimum, and both suffer under noise, as DDPG does.
# Their settings come from a few short pilots, and three seeds are few, so this is a mark to beat
# and not a ranking of algorithms. They train with trades within ±2 and positions within ±10.

# %% [markdown]
# ## What this does not show
#
# - The model is taken as true. A real signal's half-life and information coefficient are estimates
#   that drift, and returns are not Gaussian.
# - Impact here is paid once and leaves no trace in later prices.
# - There is one asset, so nothing is said about hedging or netting between assets.
