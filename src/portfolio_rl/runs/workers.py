"""Train populations through joblib: in this process, in local workers or on a cluster."""

import os
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import NamedTuple

import joblib
import psutil
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from portfolio_rl.arrays import Floats
from portfolio_rl.runs.code_digest import Code
from portfolio_rl.runs.planning import Task
from portfolio_rl.runs.progress import progress_bar
from portfolio_rl.runs.run import Run

_WATCH_SECONDS = 0.5  # how long a worker may outlive its client


class Result(NamedTuple):
    run: Run
    edited: list[str]  # modules that changed under the worker, so that no key describes the run


def train_populations(
    populations: list[Task], workers: int, progress: bool
) -> Generator[tuple[Task, Result], None, None]:
    """Start the populations in order, and yield each with its result as it finishes."""
    with progress_bar([task.agent_steps for task in populations], progress) as done:
        # A slice each: Dask would keep a larger array on one worker, and lose it with that worker.
        calls = [
            joblib.delayed(_train)(number, task, task.job.library_code, done[number : number + 1])
            for number, task in enumerate(populations)
        ]
        with closing(_start(calls, workers)) as results:
            for number, result in results:
                done[number] = 1  # all that is heard from a remote worker
                yield populations[number], result


def _train(number: int, task: Task, client_code: Code, done: Floats) -> tuple[int, Result]:
    """What a worker does. Results come back in any order, so each carries its task's number."""
    from portfolio_rl.learners.population import train_population  # loads torch

    job, seeds = task
    code = job.library_code
    _check_same_code(code, client_code)
    code.note_loaded()  # so that a comment may be edited during the training
    start = time.thread_time()
    try:
        trained = train_population(job.problem, job.learner, seeds, job.steps, done.fill)
    except Exception as error:
        error.add_note(f"This happened while training {job}.")
        raise
    run = Run(
        problem=job.problem,
        learner=job.learner,
        seeds=seeds,
        steps=job.steps,
        policies=trained.policies,
        checkpoints=trained.checkpoints,
        rewards=trained.rewards,
        pnls=trained.pnls,
        extras=trained.extras,
        cpu_seconds=time.thread_time() - start,
    )
    return number, Result(run, code.edited())


def _check_same_code(code: Code, client_code: Code) -> None:
    if code.digest != client_code.digest:
        differing = {module for module, _ in code.modules.items() ^ client_code.modules.items()}
        raise RuntimeError(
            f"a worker holds other code than its client, in {', '.join(differing) or 'an import'}. "
            "After an edit, restart Python; on a cluster, install one version everywhere."
        )


def _start(calls: list[object], workers: int) -> Generator[tuple[int, Result], None, None]:
    """Hand the calls to the joblib back end that the user has chosen, or else to loky."""
    backend, _ = get_active_backend()
    if type(backend) is MultiprocessingBackend:
        # It can neither send a lambda nor return results one by one. Loky's processes do both.
        backend = LokyBackend()
    parallel = joblib.Parallel(
        workers,
        backend,
        return_as="generator_unordered",
        batch_size=1,
        pre_dispatch="all",
        initializer=_end_with_client,
        initargs=(os.getpid(),),
    )
    with _ignoring_ctrl_c() if isinstance(backend, LokyBackend) else nullcontext():
        return parallel(calls)


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Processes that start within this inherit it, and so leave Ctrl-C to their client."""
    if threading.current_thread() is not threading.main_thread():  # only that one may set signals
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _end_with_client(client_pid: int) -> None:
    """Set up a local worker: leave Ctrl-C to the client, and end when the client does."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            client = psutil.Process(client_pid)
            while client.is_running() and client.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # for one that replaces an idle worker, later
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(scheduler: str | None) -> Iterator[int | None]:
    """Send joblib's work to the Dask scheduler at this address, if any; give its worker count."""
    if scheduler is None:
        yield None
        return
    from distributed import Client  # an optional extra

    with Client(scheduler), joblib.parallel_config("dask"):
        yield joblib.effective_n_jobs(-1) or 2  # none yet: joblib would take 1 to mean no cluster
