"""Reinforcement learning for trading, scored against the true optimum."""

from portfolio_rl.penalties import Linear, Penalty, Power, Quadratic
from portfolio_rl.problem import LINEAR_COST, MAXPOS, QUADRATIC_COST, Problem
from portfolio_rl.signals import AR1
