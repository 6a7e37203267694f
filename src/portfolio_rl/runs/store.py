"""A directory of trained runs, each named by its job's key."""

import dataclasses
import math
import os
import secrets
import warnings
from collections.abc import Iterable
from pathlib import Path

from portfolio_rl.archive import PathLike, is_abandoned_draft, user_path, write_atomically
from portfolio_rl.runs.jobs import Job, checked_jobs
from portfolio_rl.runs.run import RUN_FILE, Run, load, write
from portfolio_rl.runs.settings_json import record

_SECONDS_BYTES = 32  # more than a CPU time ever takes


class Store:
    """Keeps NAME.npz for each job, and the CPU time that it took in NAME.seconds.

    Until a job is complete, its finished populations wait in NAME.part-*.npz. A job without a key
    is neither kept nor found.

    The store writes each file's name into the file's header. That is how it tells its own from
    what a user has saved, copied or renamed, which it never uses, overwrites or deletes.
    """

    def __init__(self, directory: PathLike) -> None:
        if not isinstance(directory, str | os.PathLike):
            raise TypeError(f"store must be a directory's path or a Store, not {directory!r}")
        self.directory = user_path(directory)

    def __repr__(self) -> str:
        return f"Store({str(self.directory)!r})"

    def path(self, job: Job) -> Path:
        return self.directory / f"{job.name}.npz"

    def get(self, job: Job) -> Run | None:
        """The job's run, or None if it is missing, stale or damaged."""
        return _read(self.path(job), job, whole=True) if job.key else None

    def parts(self, job: Job) -> list[Run]:
        """The populations that were finished before training was interrupted."""
        runs = [_read(path, job, whole=False) for path in self._part_paths(job)]
        return [run for run in runs if run is not None]

    def put(self, job: Job, run: Run) -> None:
        """Keep the job's run, or a part with some of its seeds."""
        if not job.key:
            return
        self.directory.mkdir(parents=True, exist_ok=True)
        if run.seeds == job.seeds:
            _write(self.path(job), run)
            for path in self._part_paths(job):
                _delete(_with_seconds(path))
        else:
            _write(self.directory / f"{job.name}.part-{run.seeds[0]}_{len(run.seeds)}.npz", run)

    def check_writable(self) -> None:
        """Fail now rather than after training."""
        self.directory.mkdir(parents=True, exist_ok=True)
        if not os.access(self.directory, os.W_OK):
            raise PermissionError(f"store must be a writable directory: {self.directory} is not")

    def stale(self, jobs: Iterable[Job]) -> list[Job]:
        """The jobs that would have to be trained."""
        return [job for job in checked_jobs(jobs) if self.get(job) is None]

    def prune(self, jobs: Iterable[Job]) -> list[Path]:
        """Delete, and list, the store's own files that serve none of `jobs`."""
        jobs = checked_jobs(jobs)
        wanted = {job.name for job in jobs}
        edited = sorted({module for job in jobs for module in job.library_code.edited()})
        if edited:
            raise RuntimeError(
                f"nothing was pruned: the jobs' keys are unknown, as {', '.join(edited)} changed "
                "after this Python started. Restart it"
            )
        unused = []
        for path in self.directory.glob("*"):
            job_name = path.name.partition(".")[0]
            if path.is_symlink() or not path.is_file() or job_name in wanted:
                continue
            if is_abandoned_draft(path):
                unused.append(path)
            elif path.suffix == ".npz" and _is_own(path):
                unused += _with_seconds(path)
        _delete(unused)
        return sorted(unused)

    def _part_paths(self, job: Job) -> list[Path]:
        paths = self.directory.glob(f"{job.name}.part-*.npz") if job.key else ()
        return sorted(path for path in paths if _is_own(path))


def _is_own(path: Path) -> bool:
    """Whether a store wrote this file, under this name."""
    try:
        return RUN_FILE.read_header(path).get("stored_as") == path.name
    except (OSError, ValueError):
        return False


def _write(path: Path, run: Run) -> None:
    seconds = path.with_suffix(".seconds")
    if os.path.lexists(path) and not _is_own(path):
        _set_aside(path)
    if os.path.lexists(seconds) and _read_seconds(seconds) is None:
        _set_aside(seconds)
    write(run, path, stored_as=path.name)
    write_atomically(seconds, f"{run.cpu_seconds:.3f}\n".encode())


def _set_aside(path: Path) -> None:
    """Free a name that the store needs. A damaged run cannot be told from a user's own file."""
    aside = path.with_name(f"{path.name}.aside-{secrets.token_hex(4)}")
    try:
        path.rename(aside)
    except FileNotFoundError:  # another process has just done so
        return
    warnings.warn(f"{path} was in the store's way, and is now {aside.name}", stacklevel=2)


def _read(path: Path, job: Job, whole: bool) -> Run | None:
    try:
        run = load(path)
        same_job = record([run.problem, run.learner]) == record([job.problem, job.learner])
        same_seeds = run.seeds == job.seeds if whole else set(run.seeds) <= set(job.seeds)
        if not (same_job and same_seeds and run.steps == job.steps and _is_own(path)):
            raise ValueError(f"{path} is not what the store wrote under that name")
    except FileNotFoundError:
        return None
    except ValueError as error:
        warnings.warn(f"{path.name} is damaged and must be retrained: {error}", stacklevel=3)
        return None
    seconds = _read_seconds(path.with_suffix(".seconds"))
    seconds = math.nan if seconds is None else seconds
    return dataclasses.replace(run, learner=job.learner, cpu_seconds=seconds)


def _read_seconds(path: Path) -> float | None:
    """The CPU time in a file, or None if it holds anything else."""
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _SECONDS_BYTES:
            return None
        return float(path.read_bytes())
    except (OSError, ValueError):
        return None


def _with_seconds(path: Path) -> list[Path]:
    """One of the store's own runs, after the file of its CPU time if it has one."""
    seconds = path.with_suffix(".seconds")
    return [path] if _read_seconds(seconds) is None else [seconds, path]


def _delete(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
