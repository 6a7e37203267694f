"""The pieces from which the learners are built.

- DDPG acts by `rollout`, explores by `exploration`, pays `barriers`, and draws from `replay`.
- `PostDecision` and `Pathwise` train a `marginal_actor` on `windows` of data, in the units that
  `scales` finds from `one_period_rules`, against `reward_parts` whose penalties are held as
  `slopes`. The `veto` has the last word.
- `PostDecision` learns those penalties by a `survey`, which fits a `reward_model`: a
  `spline` for each, with the `breakpoints` that the data call for.
"""
