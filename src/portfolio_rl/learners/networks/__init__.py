"""Small networks, one for each agent, and the compiled kernels that make them fast."""
