"""Policies to compare against: the true optimum, closed forms and simple rules.

Start with `optimum`, whose `solve` uses a formula from `closed_form` where there is one, and
dynamic programming from `grid` otherwise. Both give a `table_policy`. `convex` studies a penalty
from its values. `simple_rules` and `paper_rules` hold the paper's own references, and
`action_value` what a perfect critic would learn.
"""
