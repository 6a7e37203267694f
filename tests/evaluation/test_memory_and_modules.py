"""Each path is a policy's own: memory needs a reset, and no path may see another."""

import numpy as np
import pytest
import torch
from torch import nn

import portfolio_rl as prl
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.problem.simulation import simulate

PROBLEM, SMALL = prl.QUADRATIC_COST, {"paths": 16, "steps": 300}
PREDICTORS = draw_paths(PROBLEM.signal, Stream.TEST, 5, 100)
RANDOM = np.random.default_rng(0)
USES = {
    "score": lambda policy: prl.score(PROBLEM, policy, **SMALL),
    "reference": lambda policy: prl.score(PROBLEM, rule, reference=policy, **SMALL),
    "simulate": lambda policy: simulate(PROBLEM, prl.as_policy(policy), PREDICTORS),
    "plot": lambda policy: prl.plot_policy(PROBLEM, policy),
}


def rule(predictor, position):
    return 0.5 * predictor - 0.4 * position


class Average:
    def __init__(self, speed=0.5, noise=0.0):
        self.mean, self.speed, self.noise = 0.0, speed, noise

    def __call__(self, predictor, position):
        self.mean = self.mean + self.speed * (predictor - self.mean)
        return rule(self.mean, position) + self.noise * RANDOM.standard_normal(position.shape)


class AverageWithReset(Average):
    def reset(self):
        self.mean = 0.0


class HalfReset(Average):
    def reset(self):
        self.mean = np.mean(self.mean) + 1


class Timetable:
    def __init__(self, trades_at):
        self.calls, self.trades_at = 0, trades_at

    def __call__(self, predictor, position):
        self.calls += 1
        return rule(predictor, position) * self.trades_at(self.calls)


class PooledWithReset(AverageWithReset):
    def __call__(self, predictor, position):
        return super().__call__(predictor.mean(), position)


class PathsAsTime(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.memory = nn.GRU(2, 1)

    def forward(self, rows):
        return self.memory(rows)[0]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.state = nn.GRUCell(2, 1), None

    def forward(self, rows):
        self.state = self.cell(rows, self.state)
        return self.state

    def reset(self):
        self.state = None


def test_a_policy_with_a_reset_scores_the_same_each_time_and_on_blocks_of_any_width():
    policy = AverageWithReset()
    first, second = (prl.score(PROBLEM, policy, paths=300, steps=1000) for _ in range(2))
    assert first.equals(second)
    held = simulate(PROBLEM, policy, np.ones((2, 1)))
    assert held[:, 0] == pytest.approx([0, 0.25, 0.25 + 0.375 - 0.1])


def test_a_recurrent_module_with_a_reset_keeps_a_state_for_each_path():
    module = Recurrent()
    together = simulate(PROBLEM, prl.as_policy(module), PREDICTORS)
    position = torch.zeros(1)
    with torch.no_grad():
        for predictor in PREDICTORS[:, 3]:
            position += module(torch.tensor([[predictor, position.item()]]).float())[0]
    assert together[-1, 3] == pytest.approx(position.item(), abs=1e-3)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (Average, r"method reset\(\)"),
        (lambda: Average(speed=0.01), r"method reset\(\)"),
        (lambda: Average(noise=0.3), r"method reset\(\)"),
        (lambda: Timetable(lambda calls: calls % 5 == 0), r"method reset\(\)"),
        (lambda: Timetable(lambda calls: calls > 50), r"method reset\(\)"),
        (HalfReset, r"after reset\(\)"),
        (lambda: lambda p, x: rule(p - p.mean(), x), "mixes paths"),
        (lambda: lambda p, x: rule(p[0], x), "mixes paths"),
        (lambda: lambda p, x: rule(p, np.roll(x, 2)), "mixes paths"),
        (PooledWithReset, "mixes paths"),
        (PathsAsTime, "mixes paths"),
    ],
)
def test_hidden_memory_and_mixed_paths_are_refused(make, words, use):
    with pytest.raises(ValueError, match=words):
        USES[use](make())


@pytest.mark.parametrize(
    "noise",
    [
        lambda shape: RANDOM.standard_normal(shape),
        lambda shape: RANDOM.random(shape) < 0.02,
    ],
)
def test_a_policy_that_draws_independently_for_each_path_is_scored(noise):
    def noisy(predictor, position):
        return rule(predictor, position) + 0.1 * noise(position.shape)

    scores = prl.score(PROBLEM, [rule, noisy], **SMALL).score
    assert scores[1] == pytest.approx(scores[0], abs=0.06)
    assert scores[1] != scores[0]


class TwoArguments(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, predictor, position):
        return self.network(torch.stack([predictor, position], -1))


def exported(module, *example, **settings):
    return torch.export.export(module, example, **settings)


ANY_BATCH = [{0: torch.export.Dim("batch")}]
FORMS = {
    "traced": lambda m: torch.jit.trace(m, torch.zeros(1, 2)),
    "traced function": lambda m: torch.jit.trace(lambda rows: m(rows), torch.zeros(3, 2)),
    "traced, two arguments": lambda m: torch.jit.trace(TwoArguments(m), (torch.zeros(3),) * 2),
    "scripted": torch.jit.script,
    "frozen": lambda m: torch.jit.freeze(torch.jit.script(m)),
    "compiled": torch.compile,
    "compiled, two arguments": lambda m: torch.compile(TwoArguments(m)),
    "exported": lambda m: exported(m, torch.zeros(7, 2)),
    "exported module": lambda m: exported(m, torch.zeros(1, 2)).module(),
    "exported for one row": lambda m: exported(m, torch.zeros(2)).module(),
    "exported for any batch": lambda m: exported(m, torch.zeros(4, 2), dynamic_shapes=ANY_BATCH),
    "exported, two arguments": lambda m: exported(TwoArguments(m), torch.zeros(3), torch.ones(3)),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_module_gets_the_plain_modules_score(form):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).eval().requires_grad_(False)
    plain, other = prl.score(prl.MAXPOS, [module, FORMS[form](module)], paths=16, steps=50).reward
    assert other == pytest.approx(plain, rel=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "fix",
    [lambda m, x: torch.jit.trace(m, x, check_trace=False), exported],
    ids=["trace", "export"],
)
def test_a_module_that_was_fixed_with_its_dropout_on_is_refused(fix):
    module = nn.Sequential(nn.Linear(2, 8), nn.Dropout(0.5), nn.Linear(8, 1))
    with pytest.raises(ValueError, match=r"eval\(\)"):
        prl.as_policy(fix(module, torch.zeros(4, 2)))
