"""Judge a policy: score it against the optimum, draw it, or let it trade in Gymnasium.

Start with `scoring.score`. It makes a policy of each agent (`foreign_agents`, helped by
`adapters`), decides how many paths it needs and how long (`sample_size`), follows every policy
along them (`sample`), and compares each one's reward with the optimum's. `sample_cache` keeps the
paths for the next call. `statistics` averages such scores over seeds. `environments` and
`policy_figure` stand alone.
"""
