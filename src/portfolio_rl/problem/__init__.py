"""The trading problem: what a trade does, what a step earns, and how predictors move.

Start with `definition`, which has the reward and the transition. `signals`,
`penalties` and `limits` are its parts. `simulation` follows a policy along the paths that
`random_streams` draws, and `desk` converts from money and basis points.
"""
