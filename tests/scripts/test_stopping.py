"""Ctrl-C in a real `make`, sent as a terminal sends it: to every process of the job."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from portfolio_rl.report import command_line

from stoppable import uninterrupted

BUSY_NOTEBOOK = """# %% tags=["parameters"]
quick = False
output = "../report"

# %%
from pathlib import Path

Path("started").touch()
while True:
    pass
"""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def a_kernel_is_busy(project, make):
    return (project / "notebooks" / "started").exists()


def workers_are_starting(project, make):
    return len(make.children(recursive=True)) >= 6  # a shell, two scripts, two trackers, a worker


@pytest.mark.parametrize(
    ("arguments", "moment"),
    [(["report", "NOTEBOOK=99"], a_kernel_is_busy), (["retrain"], workers_are_starting)],
)
def test_ctrl_c_gives_one_line_and_leaves_nothing(arguments, moment, tmp_path, tmp_path_factory):
    if moment is workers_are_starting and psutil.cpu_count() < 2:
        pytest.skip("one core trains without workers")
    project, scratch = tmp_path / "my study", tmp_path_factory.mktemp("t")
    command_line.new(project)
    (project / "notebooks" / "99_busy.py").write_text(BUSY_NOTEBOOK)
    # Make must install nothing, whatever versions this Python has.
    stand_in = "import os, sys; os.execv(sys.executable, [sys.executable, *sys.argv[2:]])"
    (project / "scripts" / "environment.py").write_text(stand_in)
    report = set(project.glob("report/**/*"))
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    environment |= {"PYTHON": sys.executable, "TMPDIR": str(scratch), "NOTEBOOK": ""}

    make = psutil.Popen(
        ["make", *arguments],
        cwd=project,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in the foreground
    )
    deadline = time.monotonic() + 120
    while not moment(project, make) and make.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
    processes = make.children(recursive=True)
    os.killpg(make.pid, signal.SIGINT)
    printed, _ = make.communicate(timeout=30)

    assert time.monotonic() < deadline
    lines = [line for line in printed.splitlines() if line and not line.startswith("Training")]
    assert lines == ["Stopped. The runs that had finished are kept."]
    assert make.returncode == -signal.SIGINT
    assert not list(filter(is_alive, processes))
    assert not list(scratch.iterdir())
    assert not list(project.glob("build/*"))
    assert set(project.glob("report/**/*")) == report


def test_being_ended_waits_for_an_uninterrupted_block():
    events = []
    previous = signal.signal(signal.SIGTERM, lambda *_: events.append("ended"))
    with uninterrupted():
        signal.raise_signal(signal.SIGTERM)
        events.append("finished")
    signal.signal(signal.SIGTERM, previous)
    assert events == ["finished", "ended"]
