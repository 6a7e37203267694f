"""Policies to compare against: the true optimum, and the paper's references."""
