"""The optimum for one asset and one predictor, by dynamic programming on a grid.

Start with `bellman`, which states the equation, then `solver`, which solves it on finer and finer
grids. `ranges` and `first_grid` find how far a grid must reach, `quadrature` takes expectations,
`iteration` solves the equation on one grid, `errors` says how good that is, and `compression` makes
the policy.
"""
