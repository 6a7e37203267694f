"""Run a Python script so that Ctrl-C ends it, and all that it started, with one line.

    python scripts/stoppable.py scripts/make_report.py build

A terminal sends Ctrl-C to every process of a job, and each Python would answer with a traceback.
So the script and its workers ignore it, and this process ends them, with any notebook's kernel.
Their temporary files go in a folder of their own, which this process then removes.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

INTERRUPTED = 128 + signal.SIGINT  # the exit status that shells give to Ctrl-C
SECONDS_TO_END = 3  # a process that takes longer is killed
# The trackers of multiprocessing and joblib outlive the rest to free semaphores, and would say so.
QUIET_TRACKERS = "ignore:resource_tracker"


def run(arguments: list[str]) -> int:
    """Run Python with these arguments, and return its exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        warnings = ",".join(filter(None, [os.environ.get("PYTHONWARNINGS"), QUIET_TRACKERS]))
        environment = os.environ | {"TMPDIR": scratch, "PYTHONWARNINGS": warnings}
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            command = [sys.executable, *arguments]
            return subprocess.Popen(command, env=environment, preexec_fn=_ignore_ctrl_c).wait()
        except KeyboardInterrupt:
            _ignore_ctrl_c()
            _end_descendants()
    print("\nStopped. The runs that had finished are kept.", file=sys.stderr)
    return INTERRUPTED


def _ignore_ctrl_c() -> None:
    """The processes that this one starts will ignore it too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _end_descendants() -> None:
    # All are paused first, so that none starts another, or lives to complain of another's end.
    paused: set[psutil.Process] = set()
    while True:
        running = set(psutil.Process().children(recursive=True)) - paused
        if not running:
            break
        _send(running, signal.SIGSTOP)
        paused |= running
    _send(paused, signal.SIGTERM)
    _send(paused, signal.SIGCONT)
    _, alive = psutil.wait_procs(paused, SECONDS_TO_END)
    _send(set(alive), signal.SIGKILL)


def _send(processes: set[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For the script's own use: being ended waits until this brief block is done."""
    received = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if received:
            signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
