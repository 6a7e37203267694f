"""The baseline that a quant would try first: estimate the right model, and solve it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from portfolio_rl.checks import check_fields
from portfolio_rl.learners.market import History
from portfolio_rl.learners.population import Checkpoint
from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import Penalty, Power, Sum, Term
from portfolio_rl.problem.random_streams import Generators
from portfolio_rl.problem.signals import AR1
from portfolio_rl.references.optimum import TOLERANCE, solve


def _regress(outcome: np.ndarray, cause: np.ndarray) -> float:
    return float((outcome * cause).sum() / (cause * cause).sum())


def _divided(penalty: Term, divisor: float) -> Term:
    if isinstance(penalty, Power):
        return Power(penalty.coefficient / divisor, penalty.exponent)
    if isinstance(penalty, Sum):
        return Sum(tuple(_divided(part, divisor) for part in penalty.parts))
    return Penalty(lambda x: penalty(x) / divisor, repr(penalty))


@dataclass(frozen=True)
class FitThenSolve:
    """Knows the cost and the risk, and is handed the right model of the data.

    The model is an AR(1) predictor of unit variance, and returns proportional to it. Least squares
    give ρ and the slope. Returns of slope·p pose the same problem as penalties divided by the
    slope, which `solve` solves. A slope estimated below 0.001 counts as 0.001.
    """

    tolerance: float = 0.01  # on the reward that `solve` reports; its policy loses about the square

    sees: ClassVar = History

    def __post_init__(self) -> None:
        check_fields(self, tolerance=TOLERANCE)

    def bytes_per_agent(self, steps: int) -> int:
        return 18 * steps + 5_000_000

    def learn(
        self, history: History, steps: int, generators: Generators
    ) -> Iterator[Checkpoint | float]:
        policies, estimates = [], []
        for predictors, returns in zip(*history.record(steps), strict=True):
            rho = float(np.clip(_regress(predictors[1:], predictors[:-1]), -0.999, 0.999))
            slope = max(_regress(returns, predictors[:-1]), 1e-3)
            cost, risk = _divided(history.cost, slope), _divided(history.risk, slope)
            model = Problem(
                AR1(rho), cost, risk, None if history.limit == np.inf else history.limit
            )
            policies.append(solve(model, tolerance=self.tolerance).policy)
            estimates.append((rho, slope))
            yield len(policies) / len(generators)
        rhos, slopes = np.transpose(estimates)
        yield Checkpoint(steps, policies, {"rho": rhos, "slope": slopes})
