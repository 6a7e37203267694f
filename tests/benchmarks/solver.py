"""Time `solve` beside QuantEcon's `DiscreteDP`, each as coarse as a given true error allows.

DiscreteDP gets sparse matrices, modified policy iteration, and a range of positions and a grid
chosen with hindsight. It is timed in two forms. In the direct one, each action leads to a random
next state. The split one adds post-decision states, so that all actions share each expectation.
"""

import time
from functools import cache
from itertools import product

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import portfolio_rl as prl
from portfolio_rl.references.closed_form import closed_form, linear_reward
from portfolio_rl.references.solver import stages

PROBLEMS = {  # each with the largest position that matters
    "quadratic_cost": (prl.QUADRATIC_COST, 4.5),
    "linear_cost": (prl.LINEAR_COST, 3.5),
    "maxpos": (prl.MAXPOS, 2.0),
    "spread_and_impact": (
        prl.Problem(prl.AR1(0.9), prl.Linear(1) + prl.Power(0.5, 1.5), prl.Quadratic(0.1), 3),
        3.0,
    ),
}
ACCURACY = 5e-4
DISCOUNT = 1 - 1e-8


def discrete_reward(problem, predictors, positions, split=True):
    """The long-run reward per step that DiscreteDP finds on a grid."""
    signal, n, m = problem.signal, len(predictors), len(positions)
    chain = np.exp(
        -0.5 * ((predictors - signal.rho * predictors[:, None]) / signal.shock_size) ** 2
    )
    chain[chain < 1e-5] = 0
    chain = sparse.csr_matrix(chain / chain.sum(axis=1, keepdims=True))
    onward = sparse.kron(chain, sparse.identity(m), format="csr")  # (p, π′) to (p′, π′)
    rewards = problem.reward(predictors[:, None, None], positions[:, None], positions).ravel()
    states, actions = np.divmod(np.arange(n * m * m), m)
    landing = states // m * m + actions
    if split:
        # A step takes two moves, and a pause in the second keeps the chain from being periodic.
        pause, extra = 0.2, np.arange(n * m)
        trade = sparse.identity(2 * n * m, format="csr")[n * m + landing]
        wait = sparse.hstack([(1 - pause) * onward, pause * sparse.identity(n * m)], format="csr")
        moves, length = sparse.vstack([trade, wait], format="csr"), 1 + 1 / (1 - pause)
        rewards, states = np.append(rewards, 0 * extra), np.append(states, n * m + extra)
        actions = np.append(actions, 0 * extra)
    else:
        moves, length = onward[landing], 1
    program = DiscreteDP(rewards, moves, DISCOUNT, states, actions)
    start = np.zeros(program.num_states)
    result = program.solve("mpi", start, epsilon=5e-5 / length / (1 - DISCOUNT), k=40)
    return length * (1 - DISCOUNT) * result.v.mean()


def coarsest_grid(problem, largest, close):
    """The smallest grid that is close, and not by luck: it stays so when either axis is refined."""

    def grid(i, j):
        """Under maxpos, the optimum holds only the two limits."""
        count = 2 if problem == prl.MAXPOS else 2 * round(10 * 2 ** (j / 2)) + 1
        predictors = np.linspace(-4.8, 4.8, 2 * round(12 * 2 ** (i / 2)) + 1)
        return predictors, np.linspace(-largest, largest, count)

    def work(step):
        n, m = map(len, grid(*step))
        return n * m * (n + m)

    works = cache(lambda i, j: close(discrete_reward(problem, *grid(i, j))))
    steps = sorted(product(range(9), repeat=2), key=work)
    finer = [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1)]
    return next(grid(i, j) for i, j in steps if all(works(i + a, j + b) for a, b in finer))


def timed(function, *arguments):
    """The least CPU time of three calls."""
    times = []
    for _ in range(3):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def compare(name, problem, largest):
    if problem == prl.QUADRATIC_COST:
        truth = linear_reward(problem, closed_form(problem))
    else:
        truth = prl.solve(problem, tolerance=1e-4).reward

    def close(reward):
        return abs(reward / truth - 1) <= ACCURACY

    tolerances = (2e-2, 1e-2, 5e-3, 2e-3, 1e-3, 4.5e-4)
    tolerance = next(t for t in tolerances if close(stages(problem, t)[-1].reward))
    grid = coarsest_grid(problem, largest, close)
    ours = timed(stages, problem, tolerance)  # `solve` would answer from its cache
    direct, split = (timed(discrete_reward, problem, *grid, form) for form in (False, True))
    return {
        "problem": name,
        "solve, default (s)": timed(stages, problem, 4.5e-4),
        "solve, 0.05% (s)": ours,
        "DiscreteDP grid": f"{len(grid[0])} × {len(grid[1])}",
        "direct (s)": direct,
        "split (s)": split,
        "direct / solve": direct / ours,
        "split / solve": split / ours,
    }


def measure():
    return [compare(name, *setting) for name, setting in PROBLEMS.items()]


if __name__ == "__main__":
    import pandas as pd

    print(pd.DataFrame(measure()).to_string(index=False, float_format="{:.3g}".format))
