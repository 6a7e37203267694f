"""A directory of trained runs, each named by its job's key."""

import dataclasses
import math
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from portfolio_rl.runs.jobs import Job
from portfolio_rl.runs.run_file import Run, load, write_atomically
from portfolio_rl.runs.settings_json import record

_OWN_FILE = re.compile(r"(?P<job>\w+-[0-9a-f]{12})(\.part-\w+)?\.(npz|seconds)|\.\w{16}\.draft")


class Store:
    """Keeps NAME.npz for each job, and the CPU time that it took in NAME.seconds.

    Until a job is complete, its finished populations wait in NAME.part-*.npz. A job without a key
    is neither kept nor found.
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        if not isinstance(directory, str | os.PathLike):
            raise TypeError(f"store must be a directory's path or a Store, not {directory!r}")
        self.directory = Path(directory)

    def __repr__(self) -> str:
        return f"Store({str(self.directory)!r})"

    def path(self, job: Job) -> Path:
        return self.directory / f"{job.name}.npz"

    def get(self, job: Job) -> Run | None:
        """The job's run, or None if it is missing, stale or damaged."""
        return self._read(job, self.path(job), whole=True) if job.key else None

    def parts(self, job: Job) -> list[Run]:
        """The populations that were finished before training was interrupted."""
        paths = sorted(self.directory.glob(f"{job.name}.part-*.npz")) if job.key else []
        return [run for path in paths if (run := self._read(job, path, whole=False))]

    def put(self, job: Job, run: Run) -> None:
        """Keep the job's run, or a part with some of its seeds."""
        if not job.key:
            return
        whole = run.seeds == job.seeds
        part = self.directory / f"{job.name}.part-{run.seeds[0]}_{len(run.seeds)}.npz"
        path = self.path(job) if whole else part
        self.directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path.with_suffix(".seconds"), f"{run.cpu_seconds:.3f}\n".encode())
        run.save(path)
        if whole:
            for part in self.directory.glob(f"{job.name}.part-*"):
                part.unlink(missing_ok=True)

    def check_writable(self) -> None:
        """Fail now rather than after training."""
        self.directory.mkdir(parents=True, exist_ok=True)
        if not os.access(self.directory, os.W_OK):
            raise PermissionError(f"store must be a writable directory: {self.directory} is not")

    def stale(self, jobs: Iterable[Job]) -> list[Job]:
        """The jobs that would have to be trained."""
        return [job for job in jobs if self.get(job) is None]

    def prune(self, jobs: Iterable[Job]) -> list[Path]:
        """Delete, and list, the store's own files that serve none of `jobs`."""
        wanted = {job.name for job in jobs}
        unused = [
            path
            for path in sorted(self.directory.glob("*"))
            if (match := _OWN_FILE.fullmatch(path.name)) and match["job"] not in wanted
        ]
        for path in unused:
            path.unlink(missing_ok=True)
        return unused

    def _read(self, job: Job, path: Path, whole: bool) -> Run | None:
        try:
            run = load(path)
            found = record([run.problem, run.learner, run.steps, run.seeds if whole else None])
            if found != record([job.problem, job.learner, job.steps, job.seeds if whole else None]):
                raise ValueError(f"{path} holds another run than its name says")
        except FileNotFoundError:
            return None
        except ValueError as error:
            warnings.warn(f"{path.name} is damaged and must be retrained: {error}", stacklevel=3)
            return None
        try:
            seconds = float(path.with_suffix(".seconds").read_bytes())
        except (FileNotFoundError, ValueError):
            seconds = math.nan
        return dataclasses.replace(run, learner=job.learner, cpu_seconds=seconds)
