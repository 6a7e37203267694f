"""Policies to compare against: the true optimum, closed forms and simple rules."""
