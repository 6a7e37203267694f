"""Train in parallel, and keep what is finished."""
