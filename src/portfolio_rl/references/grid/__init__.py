"""The optimum for one asset and one predictor, by dynamic programming on a grid.

Start with `bellman`, which states the equation, then `solver`, which solves it on finer and finer
grids. `ranges` and `first_grid` find how far a grid must reach, `quadrature` takes expectations,
`iteration` solves the equation on one grid, `errors` measures how good that is, `error_budget` adds
the errors up, and `compression` makes the policy.

Throughout, `values` are marginal values: the worth of one more unit held.
"""
