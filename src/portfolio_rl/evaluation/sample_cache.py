"""A whole sample of paths with the reference's rewards, kept between scores if it is small."""

from collections.abc import Iterator
from functools import lru_cache

from portfolio_rl.arrays import Floats
from portfolio_rl.checks import check_memory
from portfolio_rl.evaluation.sample import Block, Plan, blocks
from portfolio_rl.evaluation.sample_size import choose_paths, choose_plan
from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.policies import Policy
from portfolio_rl.problem.random_streams import Stream

_KEPT_STEPS = 2**23  # the largest set of paths that stays in memory between calls: 134 MB
_STEP_BYTES, _PATH_BYTES = 32, 128  # at the least: for a step of a block, and for a path's means


class Sample:
    """Blocks of paths, each with the reference's rewards. A large one is redrawn at each pass."""

    def __init__(
        self,
        problem: Problem,
        reference: Policy,
        stream: Stream,
        paths: int | None,
        steps: int | None,
    ) -> None:
        plan = choose_plan(problem, reference) if steps is None else Plan(steps)
        block_bytes = plan.steps * min(plan.width, paths or plan.width) * _STEP_BYTES
        check_memory(block_bytes + (paths or 0) * _PATH_BYTES, "these paths", "paths or steps")
        if paths is None:
            plan, paths = choose_paths(problem, reference, plan)
        self._settings = problem, reference, stream, plan, paths
        self._kept = list(self._draw()) if paths * plan.steps_per_path <= _KEPT_STEPS else []

    def __iter__(self) -> Iterator[tuple[Block, Floats]]:
        return iter(self._kept or self._draw())

    def _draw(self) -> Iterator[tuple[Block, Floats]]:
        for block in blocks(*self._settings):
            yield block, block.measure(block.positions).means.reward


cached_sample = lru_cache(maxsize=4)(Sample)
