"""A straight line through the origin."""

import math

from portfolio_rl.arrays import Floats


def slope_and_error(outcome: Floats, cause: Floats) -> tuple[float, float]:
    """The least-squares slope of `outcome` on `cause`, and its standard error."""
    spread = float((cause * cause).sum())
    slope = float((outcome * cause).sum()) / spread
    residuals = outcome - slope * cause
    return slope, math.sqrt((residuals * residuals).mean() / spread)
