"""Judge a policy: score it against the optimum, draw it, or let it trade in Gymnasium."""
