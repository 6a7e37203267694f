"""Reinforcement learning for trading, scored against the true optimum.

Each public name is imported on first use, so that `import portfolio_rl` loads neither torch nor
numba. To add one, add a line to `__init__.pyi`, which type checkers read too.
"""

import gymnasium
import lazy_loader

from portfolio_rl.runs import sources  # noqa: F401  # reads the library's files before any loads

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _id, _name in [
    ("QuadraticCost", "QUADRATIC_COST"),
    ("LinearCost", "LINEAR_COST"),
    ("Maxpos", "MAXPOS"),
]:
    gymnasium.register(
        f"portfolio_rl/{_id}-v0",
        entry_point="portfolio_rl.evaluation.environments:make",
        vector_entry_point="portfolio_rl.evaluation.environments:make_vector",
        max_episode_steps=5000,
        kwargs={"name": _name},
    )
