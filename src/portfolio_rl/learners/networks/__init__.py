"""Small networks, one for each agent, and the policies that are made of them.

`network` trains them. `neural_policy` trades a network's output, and `proximal_policy` passes it
through a `proximal_step` first. `kernels` and `lanes` only make them fast.
"""
