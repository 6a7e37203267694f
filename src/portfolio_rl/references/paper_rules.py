"""The policy against which the paper measures each kind of problem."""

from dataclasses import replace
from functools import lru_cache

from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.simulation import Policy
from portfolio_rl.references.closed_form import closed_form, coefficient
from portfolio_rl.references.simple_rules import search_band, search_threshold


def paper_reference(problem: Problem) -> Policy:
    """Eq. 12 for a quadratic cost; for a linear one, the best band, or threshold under a limit."""
    check_problem(problem)
    linear_cost = coefficient(problem.cost, 1) is not None
    risk, limited = coefficient(problem.risk, 2), problem.max_position is not None
    if risk and not limited and coefficient(problem.cost, 2) is not None:
        return closed_form(problem)
    if linear_cost and (risk == 0 if limited else risk):
        return _searched(replace(problem, noise=0))
    raise ValueError(
        "the paper has a reference for a Quadratic or Linear cost with a Quadratic risk, and for "
        f"a Linear cost with a max_position; use solve for {problem}"
    )


@lru_cache
def _searched(problem: Problem) -> Policy:
    return (search_band if problem.max_position is None else search_threshold)(problem).policy
