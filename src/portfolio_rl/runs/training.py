"""Train jobs on all cores, and keep what is finished."""

import dataclasses
import math
import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import joblib
import psutil

from portfolio_rl.checks import COUNT, check_memory, checked
from portfolio_rl.learners.suitability import check_learnable
from portfolio_rl.problem.definition import Problem
from portfolio_rl.runs.jobs import Job
from portfolio_rl.runs.run_file import Run, join, load
from portfolio_rl.runs.store import Store
from portfolio_rl.runs.workers import cluster, train_populations

__all__ = ["Job", "Run", "Store", "load", "train", "train_all"]

POPULATION = 16  # seeds at most; more share an update's fixed cost no better
_TINY = 2_000_000  # agent-steps that take no longer than starting workers would
_WORKER_BYTES = 500_000_000  # Python, torch and numba, before any agent

StoreLike = Store | str | os.PathLike[str] | None


def train(
    problem: Problem,
    learner: Any,
    seeds: int | Iterable[int] = 16,
    steps: int = 1_000_000,
    *,
    store: StoreLike = None,
    workers: int | None = None,
    progress: bool = True,
) -> Run:
    """Train one agent for each of `seeds` (a count or a list), each on `steps` steps of data.

    With a `store`, a run is reused while its problem, settings and code are unchanged; without
    one, nothing is kept on disk. `workers` defaults to all cores and never changes the result.
    """
    job = Job(problem, learner, seeds, steps)
    return train_all([job], store=store, workers=workers, progress=progress)[0]


def train_all(
    jobs: Iterable[Job],
    *,
    store: StoreLike = None,
    workers: int | None = None,
    retrain: bool = False,
    progress: bool = True,
    scheduler: str | None = None,
) -> list[Run]:
    """`train` for many jobs at once. Each population is stored as soon as it is finished.

    `retrain` ignores what the store holds. `scheduler` is the address of a Dask cluster.
    """
    jobs = list(jobs) if isinstance(jobs, Iterable) else [jobs]
    if strays := [job for job in jobs if not isinstance(job, Job)]:
        raise TypeError(f"jobs must be a list of Job(problem, learner, ...), not {strays[0]!r}")
    if workers is not None:
        workers = checked("workers", workers, COUNT)
    if store is not None and not isinstance(store, Store):
        store = Store(store)

    firsts = [jobs.index(job) for job in jobs]  # a repeated job is trained once
    found: dict[int, list[Run]] = {i: [] for i in firsts}
    if store and not retrain:
        found = {i: [run] if (run := store.get(jobs[i])) else store.parts(jobs[i]) for i in found}

    def missing(i: int) -> tuple[int, ...]:
        held = {seed for run in found[i] for seed in run.seeds}
        return tuple(seed for seed in jobs[i].seeds if seed not in held)

    def whole(i: int) -> Run:
        job = jobs[i]  # a worker hands back copies, which differ from a user's own functions
        run = join(found[i], job.seeds)
        return dataclasses.replace(run, problem=job.problem, learner=job.learner)

    pending = {i: seeds for i in found if (seeds := missing(i))}
    for i in found.keys() - pending.keys():
        if store and len(found[i]) > 1:  # interrupted with every part in hand
            store.put(jobs[i], whole(i))
    if pending:
        for i in pending:
            check_learnable(jobs[i].problem, jobs[i].learner)
        if store:
            store.check_writable()
        with cluster(scheduler) as remote:
            todo = [(jobs[i], seeds) for i, seeds in pending.items()]
            workers = remote or _local_workers(todo, workers)
            tasks = _split(todo, workers)
            workers = workers if remote or len(tasks) > 1 else 1
            with closing(train_populations(tasks, workers, progress)) as finished:
                for index, run in finished:
                    found[i := jobs.index(tasks[index][0])].append(run)
                    if store:
                        store.put(jobs[i], run if missing(i) else whole(i))
    runs = {i: whole(i) for i in found}
    return [runs[i] for i in firsts]


def _local_workers(todo: list[tuple[Job, tuple[int, ...]]], asked: int | None) -> int:
    """As many as were asked for, or are useful, and fit in memory."""
    largest = 0
    for job, seeds in todo:
        agents = min(len(seeds), POPULATION)
        needed = _WORKER_BYTES + agents * job.learner.bytes_per_agent(job.steps)
        check_memory(needed, f"training {agents} seeds together for {job.steps:,} steps")
        largest = max(largest, needed)
    if asked is None:
        tiny = sum(len(seeds) * job.steps for job, seeds in todo) <= _TINY
        asked = 1 if tiny else joblib.cpu_count()
    agents = sum(len(seeds) for _, seeds in todo)
    return min(asked, agents, int(psutil.virtual_memory().total // largest))


def _split(
    todo: list[tuple[Job, tuple[int, ...]]], workers: int
) -> list[tuple[Job, tuple[int, ...]]]:
    """Populations, longest first, as large as they can be without leaving workers idle."""
    total = sum(len(seeds) * job.steps for job, seeds in todo)
    tasks = []
    for job, seeds in todo:
        share = max(1, round(workers * len(seeds) * job.steps / total))
        count = min(len(seeds), share * math.ceil(len(seeds) / (POPULATION * share)))
        tasks += [(job, seeds[i::count]) for i in range(count)]
    return sorted(tasks, key=lambda task: -len(task[1]) * task[0].steps)
