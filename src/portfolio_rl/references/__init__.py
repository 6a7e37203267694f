"""Policies to compare against: the true optimum, closed forms and simple rules.

Start with `optimum`, whose `solve` picks a method: a formula from `closed_form`, `resting` where no
trade can pay, or else dynamic programming on a `grid`. The last two take a `scaled_problem`, which
`convex` checks. All give a `table_policy`, whose loops are in `best_trade`.

`simple_rules` and `paper_rules` hold the paper's own references, and `action_value` what a perfect
critic would learn.
"""
