"""What the store reuses, and what it may delete."""

import dataclasses
import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import portfolio_rl as prl

JOB = prl.Job(prl.LINEAR_COST, prl.DDPG(), seeds=3, steps=100)


def train(*jobs, **options):
    return prl.train_all(jobs, **{"workers": 1, "progress": False} | options)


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
    store.get(job).save(tmp_path / "resumed")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "at_once").read_bytes()


def test_a_full_disk_spoils_nothing(trainer, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    train(JOB, store=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{JOB.name}"):
        train(JOB, store=tmp_path, retrain=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_writers_of_one_run_never_show_a_reader_a_broken_file(trainer, tmp_path):
    (run,), store = train(JOB), prl.Store(tmp_path)

    def write_and_read(_):
        store.put(JOB, run)
        return store.get(JOB).seeds

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(60))) == {JOB.seeds}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_job_with_every_part_in_hand_is_joined_without_training(trainer, tmp_path):
    store = prl.Store(tmp_path)
    for seeds in ([2, 0], [1]):
        store.put(JOB, *train(dataclasses.replace(JOB, seeds=seeds)))
    (run,) = train(JOB, store=store)
    assert (len(trainer.calls), run.rewards[:, 0].tolist()) == (2, [0.25, 1.25, 2.25])
    assert contents(tmp_path).keys() == {f"{JOB.name}.npz", f"{JOB.name}.seconds"}


@dataclasses.dataclass(frozen=True)
class Mine(prl.DDPG):
    pass


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"problem": dataclasses.replace(prl.MAXPOS, cost=prl.Penalty(np.abs))}, "Penalty"),
        ({"learner": Mine()}, "Mine"),
    ],
)
def test_a_users_own_code_is_never_stored_and_that_is_said_first(trainer, tmp_path, change, named):
    job = dataclasses.replace(JOB, **change)
    words = f"will not be stored.*your own {named}.*run.save"
    trainer.interrupt_at = 0
    with pytest.warns(UserWarning, match=words), pytest.raises(KeyboardInterrupt):
        train(job, store=tmp_path)
    trainer.interrupt_at = None
    with pytest.warns(UserWarning, match=words):
        own, _ = train(job, JOB, store=tmp_path)
    assert own.seeds == job.seeds
    assert contents(tmp_path).keys() == {f"{JOB.name}.npz", f"{JOB.name}.seconds"}


@pytest.mark.parametrize("intruder", ["cut short", "another job's", "a user's", "too large"])
def test_another_file_under_a_jobs_name_is_neither_used_nor_lost(trainer, tmp_path, intruder):
    other, store = dataclasses.replace(JOB, seeds=2), prl.Store(tmp_path)
    run, _ = train(JOB, other, store=store)
    path = store.path(JOB)
    sound = path.read_bytes()
    if intruder == "cut short":
        path.write_bytes(sound[:-99])
    elif intruder == "another job's":
        shutil.copy(store.path(other), path)
    elif intruder == "a user's":  # the same settings, but who knows what code trained it
        run.save(path)
    else:
        np.savez_compressed(path, zeros=np.zeros(13_000_000))
    intruding = path.read_bytes()
    with pytest.warns(UserWarning, match=f"{path.name} (is damaged|was in the store's way)"):
        train(JOB, other, store=store)
    assert (len(trainer.calls), path.read_bytes()) == (3, sound)
    store.prune([])
    assert list(contents(tmp_path).values()) == [intruding]


def test_pruning_deletes_only_what_the_store_wrote(trainer, tmp_path):
    store, unused = prl.Store(tmp_path), dataclasses.replace(JOB, seeds=2)
    run, _ = train(JOB, unused, store=store)
    for name in ("my_agents-202401011200", "ddpg-0123456789ab", f"{unused.name}.part-0_1"):
        run.save(tmp_path / f"{name}.npz")
        (tmp_path / f"{name}.seconds").write_text("1.5\n")
    for name in ("best-0123456789ab.npz", f"{unused.name}.backup.npz"):
        shutil.copy(store.path(unused), tmp_path / name)
    for name in ("notes.txt", "lap-0123456789ab.seconds", ".0123456789abcdef.draft", "a.npz"):
        (tmp_path / name).write_text("1")
    (tmp_path / "link-0123456789ab.npz").symlink_to(store.path(JOB))
    (tmp_path / "folder-0123456789ab.npz").mkdir()
    os.mkfifo(tmp_path / "pipe-0123456789ab.npz")
    before = set(tmp_path.iterdir())
    store.put(dataclasses.replace(JOB, seeds=9), run)  # a part of a job that nobody wants
    expected = set(tmp_path.iterdir()) - before
    expected |= {store.path(unused), store.path(unused).with_suffix(".seconds")}
    assert store.prune([JOB]) == sorted(expected)
    assert (len(expected), set(tmp_path.iterdir())) == (4, before - expected)


def test_finishing_a_job_spares_a_users_files_that_look_like_its_parts(trainer, tmp_path):
    train(dataclasses.replace(JOB, seeds=1))[0].save(tmp_path / f"{JOB.name}.part-0_1.npz")
    (tmp_path / f"{JOB.name}.part-notes.txt").write_text("mine")
    before = contents(tmp_path)
    train(JOB, store=tmp_path)
    assert trainer.calls[-1] == JOB.seeds
    assert before.items() < contents(tmp_path).items()


def test_pruning_for_something_other_than_jobs_deletes_nothing(trainer, tmp_path):
    train(JOB, store=tmp_path)
    with pytest.raises(TypeError, match="jobs must be"):
        prl.Store(tmp_path).prune([tmp_path / JOB.name])
    assert len(contents(tmp_path)) == 2


def test_a_draft_is_pruned_once_its_writer_has_died(tmp_path):
    script = (
        "import os, time; from portfolio_rl import archive\n"
        "os.fsync = lambda _: (print(flush=True), time.sleep(300))\n"
        "archive.write_atomically('run.npz', b'half')"
    )
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        while_alive = prl.Store(tmp_path).prune([])
        writer.send_signal(signal.SIGKILL)
    assert (while_alive, len(prl.Store(tmp_path).prune([])), contents(tmp_path)) == ([], 1, {})


def test_a_tilde_is_the_home_folder_in_every_path(trainer, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    train(JOB, store="~/runs")[0].save("~/mine.npz")
    assert prl.load("~/mine.npz").seeds == prl.Store("~/runs").get(JOB).seeds
    assert os.listdir(tmp_path) == ["home"]
    assert sorted(os.listdir(tmp_path / "home")) == ["mine.npz", "runs"]
