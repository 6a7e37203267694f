"""The pieces from which the learners are built.

- DDPG acts by `rollout`, explores by `exploration`, pays `barriers`, and draws from `replay`.
- `PostDecision` and `Pathwise` train a `marginal_actor` on `windows` of data, against
  `reward_parts` whose penalties are tables of `slopes`. Their units are the `scales` of
  `one_period_rules`. The `veto` has the last word.
- `PostDecision` also has a `marginal_critic`. It learns the reward by a `survey`, which fits a
  `reward_model`: a `spline` for each penalty, with the `breakpoints` that the data call for.
"""
