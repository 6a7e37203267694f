"""Refuse a problem that a learner could not learn, before any training."""

from typing import Any

import numpy as np

from portfolio_rl.learners.parts.scales import natural_scales
from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.random_streams import Stream, draw_paths


def check_learnable(problem: Problem, learner: Any) -> None:
    """Refuse positions that are too large or too small for a learner's own search for a scale."""
    from portfolio_rl.learners.parts.marginal_actor import (
        MarginalSettings,  # loading a run needs no torch
    )

    if not (isinstance(learner, MarginalSettings) or getattr(learner, "unit", 1) is None):
        return
    predictors = draw_paths(problem.signal, Stream.SELECTION, 1, 5000).T
    with np.errstate(all="ignore"):
        scales = natural_scales(predictors, problem.cost, problem.risk, problem.limit)
    if not 1e-7 < (size := scales.position.item()) <= 1e7:
        raise ValueError(
            f"problem must call for positions from 1e-7 to 1e7 to train {type(learner).__name__}, "
            f"not {'larger' if size > 1 else 'smaller'} ones: count positions in another unit, "
            "such as millions, and make sure that a risk or a max_position bounds them"
        )
