"""Random problems, to try the learners on what they were not tuned on."""

import numpy as np

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import ZERO, Linear, Power, Quadratic, Sum
from portfolio_rl.problem.signals import AR1


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")  # short to print, and the same on every platform


def random_problem(generator: np.random.Generator) -> Problem:
    """ρ from 0.5 to 0.98, noise up to 3, and positions up to 30 times the paper's or a 30th.

    The cost mixes a spread, 3/2-power impact and quadratic impact. They grow with the predictor's
    memory, as the gain from a trade does, so that the optimum still trades. A third of the problems
    have a quadratic risk, a third a position limit, and a third both.
    """
    rho = _rounded(generator.uniform(0.5, 0.98))
    size, memory = 30 ** generator.uniform(-1, 1), 1 / (1 - rho)
    spread, impact, quadratic = generator.uniform([0.1, 0.02, 0.02], [0.5, 0.2, 0.2]) * memory
    costs = [
        Linear(_rounded(spread)),
        Power(_rounded(impact / size**0.5), 1.5),
        Quadratic(_rounded(quadratic / size)),
    ]
    chosen = generator.integers(1, 8)  # any of the seven mixes
    cost = Sum(tuple(term for i, term in enumerate(costs) if chosen >> i & 1))
    risk = Quadratic(_rounded(generator.uniform(0.1, 0.5) / size))
    limit, kind = _rounded(generator.uniform(1, 3) * size), generator.integers(3)
    noise = _rounded(generator.uniform(0, 3))
    return Problem(AR1(rho), cost, ZERO if kind == 0 else risk, None if kind == 1 else limit, noise)
