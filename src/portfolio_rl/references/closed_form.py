"""The exact optimum under quadratic cost Γ·a² and quadratic risk λ·π² (eq. 11 and 12)."""

import math
from dataclasses import dataclass
from typing import Any

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import Power, Term


@dataclass(frozen=True)
class LinearRule:
    """Trade a share `speed` (ω) of the way to the position `aim`·p."""

    speed: float
    aim: float

    def __call__(self, predictor: Any, position: Any) -> Any:
        return self.speed * (self.aim * predictor - position)


def coefficient(term: Term, exponent: float) -> float | None:
    """The c for which `term` is c·|x|^exponent, or None if it has another form."""
    total = 0.0
    for part in term.terms:
        if not isinstance(part, Power) or (part.coefficient and part.exponent != exponent):
            return None
        total += part.coefficient
    return total


def _coefficients(problem: Problem) -> tuple[float, float]:
    cost, risk = coefficient(problem.cost, 2), coefficient(problem.risk, 2)
    if cost is None or not risk or problem.max_position is not None:
        raise ValueError(
            f"the closed form needs a Quadratic cost, a Quadratic risk and no limit, not {problem}"
        )
    return cost, risk


def closed_form(problem: Problem) -> LinearRule:
    """Eq. 12: π′ = (1 − ω)·π + ω·ψ·p/2λ, with ω = 2/(1 + √(1 + 4Γ/λ)), ψ = ω/(1 − (1 − ω)·ρ)."""
    cost, risk = _coefficients(problem)
    speed = 2 / (1 + math.sqrt(1 + 4 * cost / risk))
    damping = speed / (1 - (1 - speed) * problem.signal.rho)
    return LinearRule(speed, aim=damping / (2 * risk))


def linear_reward(problem: Problem, rule: LinearRule) -> float:
    """A linear rule's exact long-run reward per step, from its stationary second moments."""
    cost, risk = _coefficients(problem)
    rho, kept, gain = problem.signal.rho, 1 - rule.speed, rule.speed * rule.aim
    covariance = gain / (1 - kept * rho)  # of π′ and p
    variance = gain * (gain + 2 * kept * rho * covariance) / (rule.speed * (1 + kept))  # of π
    squared_trade = gain**2 - 2 * gain * rule.speed * rho * covariance + rule.speed**2 * variance
    return covariance - cost * squared_trade - risk * variance
