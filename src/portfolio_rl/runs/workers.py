"""Train populations through joblib: in this process, in local workers or on a cluster."""

import dataclasses
import os
import signal
import tempfile
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress

import joblib
import numpy as np
import psutil
from tqdm import tqdm

from portfolio_rl.runs.jobs import Job
from portfolio_rl.runs.run_file import Run


def _follow(client_pid: int) -> None:
    """Start a local worker: leave Ctrl-C to the client, and end when the client does."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            client = psutil.Process(client_pid)
            while client.is_running() and client.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _check_code(job: Job, seeds: tuple[int, ...]) -> None:
    here = dataclasses.replace(job, seeds=seeds).code  # a new Job looks at this process's code
    if differing := sorted({module for module, _ in here.items() ^ job.code.items()}):
        raise RuntimeError(
            f"a worker holds other code than this job was keyed on, in {', '.join(differing)}. "
            "After an edit, restart Python; on a cluster, install one version everywhere."
        )


def _train(index: int, job: Job, seeds: tuple[int, ...], done: np.ndarray) -> tuple[int, Run]:
    from portfolio_rl.learners.population import train_population  # loads torch

    _check_code(job, seeds)
    start = time.thread_time()
    try:
        trained = train_population(job.problem, job.learner, seeds, job.steps, done.fill)
    except Exception as error:
        error.add_note(f"This happened while training {job}.")
        raise
    seconds = time.thread_time() - start
    _check_code(job, seeds)  # training may have imported more
    results = trained.policies, trained.checkpoints, trained.rewards, trained.pnls, trained.extras
    return index, Run(job.problem, job.learner, seeds, job.steps, *results, seconds)


@contextmanager
def _progress(sizes: list[int], show: bool) -> Iterator[np.ndarray]:
    """Each task's fraction done, in memory that local workers share, and a bar that watches it."""
    style = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tqdm(desc="Training", total=1, bar_format=style, smoothing=0, disable=not show) as bar,
    ):
        done = np.memmap(os.path.join(folder, "done"), float, "w+", shape=len(sizes))
        stop = threading.Event()

        def watch() -> None:
            stopping = False
            while not stopping:
                stopping = stop.wait(0.5)
                bar.n = min(1.0, float(np.average(done, weights=sizes)))
                bar.refresh()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield done
        finally:
            stop.set()
            watcher.join()


def train_populations(
    tasks: list[tuple[Job, tuple[int, ...]]], workers: int, progress: bool
) -> Generator[tuple[int, Run], None, None]:
    """Train each job's given seeds, starting in order. Yield (index, run) as each finishes."""
    for job, _ in tasks:
        _ = job.code  # fixed here, so that it travels with the job
    parallel = joblib.Parallel(
        workers,
        return_as="generator_unordered",
        batch_size=1,
        pre_dispatch="all",
        initializer=_follow,
        initargs=(os.getpid(),),
    )
    with _progress([len(seeds) * job.steps for job, seeds in tasks], progress) as done:
        # A slice each: Dask would keep a larger array on one worker, and lose it with that worker.
        calls = (joblib.delayed(_train)(i, *task, done[i : i + 1]) for i, task in enumerate(tasks))
        with closing(parallel(calls)) as results:
            for index, run in results:
                done[index] = 1  # all that is heard from a remote worker
                yield index, run


@contextmanager
def cluster(scheduler: str | None) -> Iterator[int | None]:
    """Send joblib's work to the Dask scheduler at this address, if any; give its worker count."""
    if scheduler is None:
        yield None
        return
    from distributed import Client  # an optional extra

    with Client(scheduler), joblib.parallel_config("dask"):
        yield joblib.effective_n_jobs(-1) or 2  # none yet: joblib would take 1 to mean no cluster
