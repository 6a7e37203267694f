"""Training and the store, in one process. tests/test_workers.py has the rest."""

import dataclasses
import errno
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import portfolio_rl as prl
from portfolio_rl.learners import population
from portfolio_rl.learners.networks.neural_policy import NeuralPolicy
from portfolio_rl.problem.limits import Limits
from portfolio_rl.runs import training as runs

JOB = prl.Job(prl.LINEAR_COST, prl.DDPG(), seeds=3, steps=100)


class Trainer:
    """Stands in for training: each result is a function of its seed, and calls are noted."""

    def __init__(self):
        self.calls, self.interrupt_at, self.pause = [], None, 0

    def __call__(self, problem, learner, seeds, steps, on_progress):
        if len(self.calls) == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls.append(seeds)
        on_progress(0.4)
        time.sleep(self.pause)
        shapes = (3, 4), (5, 4), (5, 1)
        weights = [[np.full(shape, seed, np.float32) for shape in shapes] for seed in seeds]
        policies = [NeuralPolicy(*matrices, 0.0, Limits()) for matrices in weights]
        curves = np.add.outer(seeds, [0.25, 0.5])
        checkpoints = np.array([steps // 2, steps])
        return population.Population(policies, checkpoints, curves, -curves, {"x": 2 * curves})


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.setattr(population, "train_population", trainer := Trainer())
    return trainer


def train(*jobs, **options):
    return prl.train_all(jobs, **{"workers": 1, "progress": False} | options)


def test_a_run_keeps_its_seeds_in_order_and_writes_nothing(trainer, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    seeds = list(range(40, 0, -2))
    run = prl.train(prl.MAXPOS, prl.DDPG(), seeds, steps=100, progress=False)
    assert [len(call) for call in trainer.calls] == [10, 10]
    assert list(run.seeds) == [policy.first[0, 0] for policy in run.policies] == seeds
    assert run.curves.iloc[3].to_dict() == {"seed": 38, "step": 100, "reward": 38.5, "pnl": -38.5}
    assert np.array_equal(run.extras["x"], 2 * run.rewards)
    assert (list(tmp_path.iterdir()), *capsys.readouterr()) == ([], "", "")


def test_the_bar_moves_within_a_population(trainer, capsys):
    trainer.pause = 1
    train(JOB, progress=True)
    assert re.search(r"40%.*\d\d:\d\d left.*100%", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    ("counts", "workers", "sizes"),
    [
        ([16], 1, [16]),
        ([16], 2, [8, 8]),
        ([48], 2, [12] * 4),
        ([64], 2, [16] * 4),
        ([3], 8, [1] * 3),
        ([4, 16, 8, 16], 2, [16, 16, 8, 4]),
    ],
)
def test_populations_shrink_only_to_fill_workers_and_long_ones_go_first(counts, workers, sizes):
    tasks = runs._split([(JOB, tuple(range(count))) for count in counts], workers)
    assert [len(seeds) for _, seeds in tasks] == sizes


def test_a_stored_run_is_reused_until_anything_changes(trainer, tmp_path):
    first, twin = train(JOB, dataclasses.replace(JOB, seeds=[0, 1, 2], steps=1e2), store=tmp_path)
    (again,) = train(JOB, store=tmp_path)
    assert (len(trainer.calls), twin) == (1, first)
    assert np.array_equal(again.rewards, first.rewards)
    assert again.cpu_seconds == pytest.approx(first.cpu_seconds, abs=1e-3)
    changes = [
        {"problem": dataclasses.replace(JOB.problem, signal=prl.AR1(0.91))},
        {"problem": dataclasses.replace(JOB.problem, noise=1)},
        {"learner": prl.DDPG(actor_rate=2e-3)},
        {"learner": prl.DDPG(replay=dataclasses.replace(JOB.learner.replay, capacity=5000))},
        {"seeds": [0, 1, 3]},
        {"steps": 101},
    ]
    changed = [dataclasses.replace(JOB, **change) for change in changes]
    assert prl.Store(tmp_path).stale([JOB, *changed]) == changed
    train(JOB, store=tmp_path, retrain=True)
    assert len(trainer.calls) == 2


def test_the_key_follows_the_learners_code_and_no_other(monkeypatch):
    from portfolio_rl.runs import code_digest as fingerprint

    def key_after_editing(module):
        with monkeypatch.context() as patch:
            patch.setitem(fingerprint._sources, f"portfolio_rl.{module}", [b"EDITED = True"])
            return dataclasses.replace(JOB).key

    key = JOB.key
    for module in ("learners.ddpg", "learners.population", "learners.replay", "problem"):
        assert key_after_editing(module) != key
    for module in ("learners.pathwise", "learners.post_decision", "figures.policy", "runs"):
        assert key_after_editing(module) == key


def test_a_users_own_code_is_never_stored(trainer, tmp_path):
    class Mine(prl.DDPG):
        pass

    problem = dataclasses.replace(JOB.problem, cost=prl.Linear(1) + prl.Penalty(np.abs))
    jobs = prl.Job(problem, prl.DDPG(), 1, 100), prl.Job(JOB.problem, Mine(), 1, 100)
    train(*jobs, store=tmp_path)
    train(*jobs, store=tmp_path)
    assert (len(trainer.calls), list(tmp_path.iterdir())) == (4, [])


def test_a_worker_with_other_code_stores_nothing(trainer, tmp_path):
    job = dataclasses.replace(JOB)
    job.code["portfolio_rl.learners.ddpg"] = "what the client holds"
    with pytest.raises(RuntimeError, match=r"other code.*learners\.ddpg"):
        train(job, store=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_job_goes_on_from_its_finished_populations(trainer, tmp_path):
    job, store = dataclasses.replace(JOB, seeds=64), prl.Store(tmp_path / "store")
    trainer.interrupt_at = 3
    with pytest.raises(KeyboardInterrupt):
        train(job, store=store)
    assert (store.stale([job]), store.prune([job])) == ([job], [])
    trainer.interrupt_at = None
    train(job, store=store)
    assert sorted(sum(trainer.calls, ())) == list(range(64))
    assert sorted(path.suffix for path in store.directory.iterdir()) == [".npz", ".seconds"]
    train(job)[0].save(tmp_path / "at_once")
    assert store.path(job).read_bytes() == (tmp_path / "at_once").read_bytes()


def test_a_full_disk_spoils_nothing(trainer, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    train(JOB, store=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{JOB.name}"):
        train(JOB, store=tmp_path, retrain=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("damage", ["cut short", "another run"])
def test_a_damaged_run_is_named_and_retrained(trainer, tmp_path, damage):
    other, store = dataclasses.replace(JOB, seeds=2), prl.Store(tmp_path)
    train(JOB, other, store=store)
    sound = store.path(JOB).read_bytes()
    store.path(JOB).write_bytes(
        sound[:-99] if damage == "cut short" else store.path(other).read_bytes()
    )
    with pytest.warns(UserWarning, match=f"{JOB.name}.npz is damaged"):
        train(JOB, other, store=store)
    assert (len(trainer.calls), store.path(JOB).read_bytes()) == (3, sound)


def test_writers_of_one_run_never_show_a_reader_a_broken_file(trainer, tmp_path):
    (run,), store = train(JOB), prl.Store(tmp_path)

    def write_and_read(_):
        store.put(JOB, run)
        return store.get(JOB).seeds

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(60))) == {JOB.seeds}


def test_pruning_deletes_only_the_stores_own_unused_files(trainer, tmp_path):
    train(JOB, dataclasses.replace(JOB, seeds=2), store=tmp_path)
    for name in ("notes.txt", "mine.npz", ".0123456789abcdef.draft"):
        (tmp_path / name).touch()
    assert len(prl.Store(tmp_path).prune([JOB])) == 3
    kept = {"notes.txt", "mine.npz", f"{JOB.name}.npz", f"{JOB.name}.seconds"}
    assert {path.name for path in tmp_path.iterdir()} == kept


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"seeds": 0}, ValueError, "seeds must be"),
        ({"seeds": []}, ValueError, "seeds must be"),
        ({"seeds": [1, 1]}, ValueError, "distinct"),
        ({"seeds": [-1]}, ValueError, "each of seeds must be"),
        ({"seeds": "16"}, TypeError, "seeds must be"),
        ({"seeds": 10**12}, ValueError, "GB of memory"),
        ({"seeds": 10**30}, ValueError, "GB of memory"),
        ({"steps": 0}, ValueError, "steps must be"),
        ({"learner": prl.DDPG}, TypeError, r"DDPG\(\), with brackets"),
        ({"learner": "ddpg"}, TypeError, "learner must be"),
        ({"problem": prl.DDPG()}, TypeError, "problem must be"),
        ({"workers": 0}, ValueError, "workers must be"),
        ({"store": True}, TypeError, "store must be"),
        ({"store": __file__}, NotADirectoryError, "test_runs.py"),
    ],
)
def test_bad_input_is_refused_before_training(trainer, arguments, error, words):
    with pytest.raises(error, match=words):
        prl.train(**{"problem": prl.MAXPOS, "learner": prl.DDPG(), "steps": 100} | arguments)
    assert trainer.calls == []


def test_a_population_too_large_for_memory_is_refused(trainer):
    learner = prl.DDPG(replay=dataclasses.replace(JOB.learner.replay, capacity=10**12))
    with pytest.raises(ValueError, match=r"16 seeds .* GB of memory"):
        prl.train(prl.MAXPOS, learner, steps=10**12)
