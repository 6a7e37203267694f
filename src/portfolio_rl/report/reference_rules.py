"""The paper's simple rules, and the searches that tune them, as the notebooks are given them.

They suit only the paper's problems, so they are names of the report and not of the library.
"""

from portfolio_rl.references.closed_form import LinearRule, linear_reward
from portfolio_rl.references.paper_rules import paper_reference
from portfolio_rl.references.simple_rules import (
    Band,
    Threshold,
    search_band,
    search_markowitz_band,
    search_threshold,
    try_all,
)

__all__ = [
    "Band",
    "LinearRule",
    "Threshold",
    "linear_reward",
    "paper_reference",
    "search_band",
    "search_markowitz_band",
    "search_threshold",
    "try_all",
]
