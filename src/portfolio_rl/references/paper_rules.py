"""The policy against which the paper measures each kind of problem."""

from dataclasses import replace
from functools import lru_cache

from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.limits import Limits
from portfolio_rl.problem.simulation import Policy
from portfolio_rl.references.closed_form import closed_form, coefficient, has_closed_form
from portfolio_rl.references.simple_rules import (
    has_only_max_position,
    search_band,
    search_threshold,
)


def paper_reference(problem: Problem) -> Policy:
    """Eq. 12 for a quadratic cost; for a linear one, the best band, or threshold under a limit."""
    check_problem(problem)
    return _reference(replace(problem, noise=0))


@lru_cache
def _reference(problem: Problem) -> Policy:
    if has_closed_form(problem):
        return closed_form(problem)
    if coefficient(problem.cost, 1) is not None:
        risk = coefficient(problem.risk, 2)
        if risk and problem.limits == Limits():
            return search_band(problem).policy
        if risk == 0 and has_only_max_position(problem):
            return search_threshold(problem).policy
    raise ValueError(
        "the paper has a reference for a Quadratic or Linear cost with a Quadratic risk and no "
        f"limit, and for a Linear cost with only a max_position; use solve for {problem}"
    )
