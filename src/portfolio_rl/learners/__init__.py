"""The four learners. Each is handed only what it may know.

`market` is what a learner is shown, `population` trains its seeds together, and `suitability`
refuses what it could not learn. Read `ddpg` beside the paper's Algorithm 1. Then read
`post_decision` and `pathwise`, with the actor that they share in `parts/marginal_actor`.
"""
