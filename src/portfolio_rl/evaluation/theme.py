"""One look for every figure. Importing this changes nothing in matplotlib."""

from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.rcsetup import cycler

PALETTE = sns.color_palette("colorblind").as_hex()
COLOURS = {
    "ddpg": PALETTE[3],
    "post_decision": PALETTE[0],
    "pathwise": PALETTE[2],
    "fit_then_solve": PALETTE[4],
    "ppo": PALETTE[1],
    "sac": PALETTE[5],
}
LABELS = {
    "ddpg": "DDPG",
    "post_decision": "Post-decision",
    "pathwise": "Pathwise",
    "fit_then_solve": "Fit, then solve",
    "ppo": "PPO",
    "sac": "SAC",
    "td3": "TD3",
    "ar_noise": "AR noise",
}
PROBLEM_LABELS = {
    "quadratic_cost": "Quadratic cost",
    "linear_cost": "Linear cost",
    "maxpos": "Maxpos",
    "spread_and_impact": "Spread and impact",
}
REFERENCE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.2}

_SETTINGS: dict[Any, Any] = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.1),
    "font.sans-serif": ["DejaVu Sans"],  # which matplotlib ships, so every machine draws alike
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.92",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "figure.constrained_layout.use": True,
}


def theme() -> Any:
    """The theme for a `with` block or, as `@theme()`, for one function."""
    return mpl.rc_context(_SETTINGS)


def use_theme() -> None:
    """The theme for every later figure, as at the top of a notebook."""
    mpl.rcParams.update(_SETTINGS)


def literal(text: object) -> str:
    """A user's text as matplotlib must be given it, or dollar signs would start mathematics."""
    return str(text).replace("$", r"\$")
