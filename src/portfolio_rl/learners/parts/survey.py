"""Get to know a market from its rewards: trade, refit the reward model, and adjust the units."""

from collections.abc import Sequence

import numpy as np

from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks.kernels import matrix_shapes
from portfolio_rl.learners.networks.proximal_policy import ProximalPolicy
from portfolio_rl.learners.parts.reward_model import Steps, fit_rewards
from portfolio_rl.learners.parts.reward_parts import RewardParts
from portfolio_rl.learners.parts.scales import Scales, rescale
from portfolio_rl.problem.limits import Limits
from portfolio_rl.problem.random_streams import Generators

PROBE = 1600  # steps of random trading
_PROBE_ROUND = 100  # steps between refits; sixteen rounds reach any unit that `train` accepts
_PROBE_REACH = 3.0  # natural units
_EPISODE = 5000  # steps at most
_EPISODES_AT_ONCE = 32


def _idle(box: Limits) -> ProximalPolicy:
    """The policy that never trades within `box`. With noise on its trades, it is a random walk."""
    first, second, third = (np.zeros(shape) for shape in matrix_shapes(2, 4))
    free = np.array([[-box.largest_trade, 0.0, 0.0, box.largest_trade], np.zeros(4)])
    riskless = np.array([[box.low, box.high], [0.0, 0.0]])
    return ProximalPolicy(
        first, second, third, centre=0.0, unit=1.0, cost=free, risk=riskless, limits=box
    )


class Survey:
    """Each agent's steps so far, in the problem's units, and what they tell.

    `predictors` is [agent, step + 1]; `trades`, `held` and `rewards` are [agent, step]. The first
    `size` steps are filled. `scales` and `parts` have an entry for each agent.
    """

    def __init__(
        self,
        market: Market,
        generators: Generators,
        capacity: int,
        *,
        memory: int | None = None,
        weighted: bool = True,
        kinked: bool = True,
    ) -> None:
        self.market, self.generators = market, generators
        self.memory, self.weighted, self.kinked = memory or capacity, weighted, kinked
        self.predictors = np.zeros((len(generators), capacity + 1))
        self.trades, self.held, self.rewards = np.zeros((3, len(generators), capacity))
        self.size = 0
        self.parts: list[RewardParts] = []
        self.scales = [Scales.first_guess(market.limits)] * len(generators)

    def probe(self, steps: int) -> None:
        """Trade at random, and zoom in or out until the units suit the problem."""
        rounds = max(1, steps // _PROBE_ROUND)
        for index in range(1, rounds + 1):
            boxes = [scales.box(self.market.limits, _PROBE_REACH) for scales in self.scales]
            self.trade([_idle(box) for box in boxes], steps * index // rounds, exploration=1.0)
            self.refit()

    def trade(self, policies: Sequence[ProximalPolicy], until: int, exploration: float) -> None:
        """Follow the policies until there are so many steps, with normal noise on the trades.

        The noise's size is `exploration` natural trades. Each episode starts at the centre.
        """
        while (wanted := until - self.size) > 0:
            length = min(wanted, _EPISODE)
            self._play(policies, min(wanted // length, _EPISODES_AT_ONCE), length, exploration)

    def _play(
        self, policies: Sequence[ProximalPolicy], episodes: int, length: int, exploration: float
    ) -> None:
        """Episodes that follow one another in the market, but are computed side by side."""
        predictors = self.market.advance(episodes * length)
        self.predictors[:, self.size : self.size + episodes * length + 1] = predictors

        positions = np.empty((episodes, len(policies), length + 1))
        for agent, policy in enumerate(policies):
            scales, generator = self.scales[agent], self.generators[agent]
            paths = predictors[agent, :-1].reshape(episodes, length).T
            noise = exploration * scales.trade * generator.standard_normal(paths.shape)
            positions[:, agent] = policy.follow(paths, scales.centre, policy.limits, noise).T

        for episode, passed in enumerate(positions):
            steps = slice(self.size, self.size + length)
            self.trades[:, steps] = np.diff(passed)
            self.held[:, steps] = passed[:, 1:]
            self.rewards[:, steps] = self.market.rewards(episode * length, passed)
            self.size += length

    def refit(self) -> None:
        """Fit each agent's reward model, and move to the units that it suggests."""
        limits = self.market.limits
        remembered = slice(max(self.size - self.memory, 0), self.size)
        parts = []
        for agent, scales in enumerate(self.scales):
            fields = self.predictors, self.trades, self.held, self.rewards
            steps = Steps(*(field[agent, remembered] for field in fields))
            last_slope = self.parts[agent].slope if self.parts else 0.0
            model = fit_rewards(steps, scales, last_slope, self.weighted, self.kinked)
            seen = self.predictors[agent, : self.size]
            in_old_box = model.parts(scales.box(limits))
            self.scales[agent] = rescale(scales, in_old_box, seen, limits)
            parts.append(model.parts(self.scales[agent].box(limits)))  # where it trades next
        self.parts = parts
