"""The parts from which `as_policy` makes a policy of another library's agent.

    state -> observation wrappers -> actor -> action wrappers -> trade

An actor maps a batch of observations to actions; `sb3_models` and `torch_modules` make them.
`wrappers` applies the standard wrappers to all paths at once. Any other wrapper is a user's own
code, written for one environment, so `replay` steps a copy of it on each path.
"""
