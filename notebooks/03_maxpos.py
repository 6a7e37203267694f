# %% [markdown]
# # A position limit
#
# **Can DDPG learn a policy that jumps from one limit to the other?**
#
# Yes, given a penalty for asking to go past the limit. A typical agent comes within a few per cent
# of the optimum, with noise or without, by learning a steep ramp in place of the jump. The paper
# found this problem the hardest, and lost half or more of its agents under noise. We lose far
# fewer.

# %% tags=["parameters"]
quick = False
output = "../report"

# %%
import pandas as pd

import portfolio_rl as prl
from portfolio_rl.report import (
    Chapter,
    beside_published,
    best_agent,
    no_trade_zones,
    paper_table,
    plot_agents,
    plot_barrier,
    plot_landscape,
    say,
    search_threshold,
)

chapter = Chapter(output, quick)
problem = prl.MAXPOS

# %% [markdown]
# ## The model
#
# We keep [the market](01_quadratic_cost.ipynb), with its predictor $p$ and return $r$, and
# [the linear cost](02_linear_cost.ipynb). The penalty for risk gives way to a hard limit on the
# position, which the paper calls *maxpos*:
#
# $$\text{reward} = \pi' r - \Gamma\,|\pi' - \pi|, \qquad |\pi'| \le M,
#   \qquad \Gamma = 4, \quad M = 2.$$
#
# A trade that would break the limit is cut short, and only the part that takes place is charged.
# Reward and PnL are now the same. The paper's return noise is milder here: $\sigma = 4$, not 10.
#
# ## The reference
#
# Gain and cost are both proportional to size, so a trade that is worth making is worth making in
# full. The best policy goes to $+M$ when the predictor rises above a threshold $q$, goes to $-M$
# when it falls below $-q$, and otherwise holds (the paper's eq. 18). A low threshold pays the
# spread too often, and a high one holds a losing position too long. We find $q$ by a grid search,
# on paths apart from the test paths.

# %%
rule, landscape = search_threshold(problem)
caption = "The reward of threshold rules. The top is flat, so the threshold need not be exact."
chapter.figure(plot_landscape(landscape, rule), "landscape_maxpos", caption)
exact = prl.solve(problem, tolerance=1e-5).policy.threshold()
near = landscape["threshold"][landscape["reward"] > 0.95 * landscape["reward"].max()]
chapter.claim(near.min() + 0.1 < exact < near.max() - 0.1, "the top is flat")
say(
    f"The search finds q = {rule.threshold:.2f}, and [the true optimum](05_true_optimum.ipynb) has "
    f"{exact:.2f}. Thresholds from {near.min():.1f} to {near.max():.1f} come within 5% of the best."
)

# %% [markdown]
# ## The barrier
#
# The limit is a trap for [DDPG](01_quadratic_cost.ipynb). All trades that overshoot it have the
# same result, so the critic is flat there, and nothing leads an overshooting actor back. The paper
# therefore charges the learner for the position that it *asks* for:
#
# $$\text{penalty} = 10\,\left[1 + \tanh\left(10\,(|\pi + a| - 1.25\,M)\right)\right].$$
#
# This is a training aid, and no result includes it. The authors' code also draws the exploration
# noise so as to stay within the limit. Other settings are those of the quadratic cost.

# %%
barrier = prl.DDPG.from_paper(problem).barrier
chapter.figure(
    plot_barrier(barrier, problem.limit),
    "figure_1",
    f"**Figure 1.** The tanh barrier. It charges {barrier(2, 2):.3f} at the limit, where the "
    f"optimum sits, {barrier(2.5, 2):.0f} half a unit beyond, and {barrier(3, 2):.0f} further out.",
)

# %% [markdown]
# ## What the agents learn

# %%
quiet, noisy = (chapter.run("paper", "maxpos", "ddpg", noise) for noise in (0, 4))
scores = chapter.scores("paper", problem="maxpos")
quiet_scores, noisy_scores = (rows for _, rows in scores.groupby("noise"))
best = best_agent(problem, quiet.policies)
chapter.figure(
    prl.plot_policy(problem, quiet.policies[best], rule, name="Best agent"),
    "figure_5",
    "**Figure 5.** The best agent without noise, picked on other paths than the test paths, scores "
    f"{quiet_scores['score'].iloc[best]:.1%} of the optimum. Trades are shown as they take place, "
    "within the limit. A network is continuous, so it climbs where the reference jumps.",
)

# %%
best = best_agent(problem, noisy.policies)
chapter.figure(
    prl.plot_policy(problem, noisy.policies[best], rule, name="Best agent"),
    "figure_a8",
    f"**Figure A.8.** The best agent under noise scores {noisy_scores['score'].iloc[best]:.1%}.",
)

# %%
caption = "Every agent without noise. See where each ramp starts, and whether it reaches the limit."
chapter.figure(plot_agents(quiet, quiet_scores), "agents_maxpos", caption)
chapter.figure(plot_agents(noisy, noisy_scores), "agents_maxpos_noise", "Every agent under noise.")

# %%
worst = scores.loc[scores["score"].idxmin()]
history = chapter.curves("paper", problem="maxpos", noise=worst["noise"])
before = history[history["seed"] == worst["seed"]].tail(2).iloc[0]
say(
    f"The worst agent of all is seed {worst['seed']} with σ = {worst['noise']:g}. It scores "
    f"{worst['score']:z.0%}. At episode {before['step'] / 5000:g}, one checkpoint earlier, "
    f"its learning curve stood at {before['score']:z.0%}. We report final policies, since a trader "
    "who must judge checkpoints by noisy returns could hardly pick the best one."
)

# %% [markdown]
# ### The no-trade zone
#
# We measure it as for [the linear cost](02_linear_cost.ipynb), in the states that the optimum
# visits. Those are at the limits, so the width is the gap between the predictor at which an agent
# starts to buy from $-M$ and that at which it starts to sell from $+M$. For the optimum it is $2q$.

# %%
zones = [no_trade_zones(problem, run.policies) for run in (quiet, noisy)]
zones = pd.concat(zones, keys=[0, 4], names=["noise", "agent"]).groupby("noise")
spans = zones.agg(["min", "median", "max"]).stack().rename_axis(["noise", "over agents"])
chapter.table(spans, "zones_maxpos", "The agents' no-trade zones.")
typical = zones.median()
chapter.claim(typical[["holds", "follows"]] > 0.95, "a typical agent both holds and follows")
chapter.claim(typical["relative_width"].between(0.75, 1), "its zone is a little too narrow")

# %% [markdown]
# A typical agent holds where the optimum holds, and trades the same way where it trades. Its zone
# is a little too narrow, as one would expect of a ramp that starts before the threshold.
#
# ## Table 3, and the published results
#
# The rows are those of [Table 1](01_quadratic_cost.ipynb), on 10 paths of 5,000 steps. On so few
# paths a nearly optimal rule can beat the optimum by luck. The paper takes its best, mean and worst
# over the agents that converged, so we add rows for those that score 50% or more. Where none has
# failed, they repeat the rows above.

# %%
table = paper_table(problem, quiet, noisy)
chapter.table(table, "table_3", "**Table 3.** Linear cost and a position limit.")

# %% [markdown]
# The published table has a slip: without noise, its 75% reward (0.849) lies below its 50% reward
# (0.862). We use neither. Under noise its 50% row is blank, so half or more of its agents diverged.

# %%
beside = beside_published(scores).droplevel("problem")
caption = "Shares of the best threshold rule on many more paths, with a 95% interval for our mean."
chapter.table(beside.reset_index(), "replication_maxpos", caption)
medians = scores.groupby("noise")["score"].median()
chapter.claim(medians > 0.95, "a typical agent is within a few percent, with noise or without")
chapter.claim(noisy_scores["failed"].mean() <= 0.25, "we lose far fewer than half under noise")

# %%
for (noise, counted), row in beside.iterrows():
    if counted == "all" or beside.loc[(noise, "all"), "failures"]:
        say(
            f"With σ = {noise:g}, counting {counted} agents, {row['failures']} of {row['agents']} "
            f"failed and our mean is {row['mean']:.1%}. The target, the {row['paper worst']:.1%} "
            f"of the paper's worst converged agent, is **{row['target']}**"
            + ("." if row["clear"] else ", within sampling error.")
        )

# %% [markdown]
# So we replicate the paper's rewards, but not its rate of divergence under noise. We do not know
# why. The paper does not define divergence, and its test may be stricter than ours.
#
# ## What this does not show
#
# - That the recipe is safe. Sixteen seeds cannot rule out a failure rate of one in six. Some
#   agents do fail in [the noise study](04_noise.ipynb).
# - That the barrier is needed. [The ablations](07_ablations.ipynb) test that.
# - That a limit makes learning robust to noise. The noise is smaller here than in the other two
#   problems, and [the noise study](04_noise.ipynb) compares them at equal levels.
