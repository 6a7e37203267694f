"""Build, check and edit the report. The Makefile calls this, and `make help` says what for."""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from portfolio_rl.report import studies
from portfolio_rl.runs.training import Job, Store, load, train_all

import execution

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS, REPORT, BUILD = ROOT / "notebooks", ROOT / "report", ROOT / "build"
PRODUCTS = ("notebooks", "figures", "tables")
AT_ONCE = 2  # notebooks
# Progress bars and warnings are not kept in the executed notebooks, so nbval passes over them.
WITHOUT_STDERR = """
def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("stderr",)
"""


def sources(prefixes=""):
    """The chapters, which are the numbered files; or those whose names start with `prefixes`."""
    found = sorted(NOTEBOOKS.glob("[0-9]*.py"))
    for prefix in prefixes.split():
        if not any(path.name.startswith(prefix) for path in found):
            names = ", ".join(path.stem for path in found)
            sys.exit(f"NOTEBOOK must be the start of one of {names}; not {prefix!r}")
    return [path for path in found if path.name.startswith(tuple(prefixes.split()) or "")]


def remove(directory):
    if directory.exists():
        shutil.rmtree(directory)


def own_jobs(store, entries):
    """By file name, the job of each stored run that no study lists; None if it is unreadable."""
    listed = {store.path(entry.job) for entry in entries}
    jobs = {}
    for path in sorted(set(store.directory.glob("*.npz")) - listed):
        try:
            run = load(path)
            jobs[path.stem] = Job(run.problem, run.learner, run.seeds, run.steps)
        except (ValueError, TypeError):
            jobs[path.stem] = None
    return jobs


def execute(task):
    """A notebook's name and the seconds that it took, or None if it failed."""
    source, stage, quick = task
    try:
        seconds = execution.execute(source, stage, quick)
    except Exception as error:
        print(f"{source.stem} failed: {error}", file=sys.stderr, flush=True)
        return source.stem, None
    print(f"{source.stem}: {seconds:.0f} s", flush=True)
    return source.stem, seconds


def execute_all(chosen, stage, runs, quick):
    """Run notebooks into `stage`, which borrows the stored runs. Exit if any of them fails."""
    runs.mkdir(parents=True, exist_ok=True)
    (stage / "runs").symlink_to(runs)
    (stage / "used").mkdir()  # where Chapter.train notes a notebook's own jobs
    (stage / "peers").symlink_to(REPORT / "peers")
    # The overview goes last, when the others have computed most of the scores that it needs.
    tasks = [(source, stage, quick) for source in chosen[1:] + chosen[:1]]
    with multiprocessing.get_context("spawn").Pool(AT_ONCE) as pool:
        seconds = dict(pool.imap_unordered(execute, tasks))
    if failed := [name for name in seconds if seconds[name] is None]:
        sys.exit(f"Failed: {', '.join(failed)}. No notebook, figure or table was replaced.")
    return seconds


def publish(stage, output, everything):
    """Move the results into place. After a whole build, what it did not produce goes."""
    for folder in PRODUCTS:
        (output / folder).mkdir(parents=True, exist_ok=True)
        made = {path.replace(output / folder / path.name) for path in stage.glob(f"{folder}/*")}
        for path in set((output / folder).iterdir()) - made if everything else ():
            if path.is_file():
                path.unlink()


def build(notebooks="", quick=False, retrain=False, scheduler=None):
    """Train, execute, publish. For only some notebooks, they train what they need themselves."""
    if notebooks and (retrain or scheduler):
        sys.exit("NOTEBOOK goes with a plain `make report` or `make quick`")
    chosen, output = sources(notebooks), BUILD / "quick" if quick else REPORT
    for source in chosen:
        execution.sync(source)
    store, entries = Store(output / "runs"), studies.entries(quick)
    jobs = [entry.job for entry in entries]
    if not notebooks:
        if quick:
            remove(output)
        train_all(jobs, store=store, retrain=retrain, scheduler=scheduler)
        if retrain:
            store.prune(jobs)  # so that the notebooks retrain their own jobs too
    with tempfile.TemporaryDirectory(prefix="stage-", dir=BUILD) as stage:
        execute_all(chosen, Path(stage), store.directory, quick)
        publish(Path(stage), output, everything=not notebooks)
        used = os.listdir(Path(stage, "used"))
    if not notebooks:
        own = own_jobs(store, entries)
        store.prune(jobs + [job for name, job in own.items() if job and name in used])
    print(f"Wrote {output.relative_to(ROOT)}/")
    if not notebooks and not quick:
        site()


def site():
    """The README, the executed notebooks and docs/ as HTML."""
    remove(BUILD / "site")
    folders = ["--conf-dir", ROOT / "docs", "--doctree-dir", BUILD / "doctrees"]
    sphinx = [sys.executable, "-m", "sphinx", "--quiet", "--fresh-env", *folders]
    subprocess.run([*sphinx, ROOT, BUILD / "site"], check=True)
    shutil.copy(BUILD / "site" / "README.html", BUILD / "site" / "index.html")
    print("Wrote build/site/index.html")


def current():
    """Fail, by name, for each run or executed notebook that `make report` would have to redo."""
    store, entries = Store(REPORT / "runs"), studies.entries()
    faults = [
        f"missing or stale run: study {entry.study}, {entry.problem_name}, {entry.learner_name}, "
        f"noise {entry.job.problem.noise:g}, {entry.job.steps:,} steps ({entry.job.name})"
        for entry in entries
        if store.stale([entry.job])
    ]
    own = {} if faults else own_jobs(store, entries)
    faults += [f"stale run: {name}" for name, job in own.items() if not job or job.name != name]
    executed = {path.stem: path for path in (REPORT / "notebooks").glob("*.ipynb")}
    for source in sources():
        path = executed.pop(source.stem, None)
        if path is None or execution.cells(path) != execution.cells(source):
            faults.append(f"notebooks/{source.name} has changed since the report was built")
    faults += [f"report/notebooks/{name}.ipynb has no source" for name in executed]
    if faults:
        sys.exit("\n".join([*faults, "The report is out of date: run `make report`."]))


def verify():
    """Run a copy of the executed notebooks under nbval, which demands the same outputs."""
    with tempfile.TemporaryDirectory(prefix="verify-", dir=BUILD) as folder:
        copy = Path(folder)
        shutil.copytree(REPORT, copy / "report")
        shutil.copytree(NOTEBOOKS, copy / "notebooks", ignore=shutil.ignore_patterns("*.ipynb"))
        shutil.copytree(REPORT / "notebooks", copy / "notebooks", dirs_exist_ok=True)
        (copy / "pytest.ini").write_text("[pytest]\n")
        (copy / "conftest.py").write_text(WITHOUT_STDERR)
        paths = sorted((copy / "notebooks").glob("*.ipynb"))
        checks = []
        for first in range(min(AT_ONCE, len(paths))):
            time.sleep(3 * first)  # kernels that start together race for ports
            command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env"]
            checks.append(subprocess.Popen([*command, *paths[first::AT_ONCE]], cwd=copy))
        if not checks or any([check.wait() for check in checks]):
            sys.exit("The notebooks no longer give the outputs that report/notebooks holds.")


def lab():
    """JupyterLab, with each .py paired to an .ipynb: saving either writes both."""
    for source in sources():
        execution.pair_up(source)
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", str(NOTEBOOKS)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in (site, current, verify, lab, build):
        options = commands.add_parser(command.__name__, help=command.__doc__)
        options.set_defaults(command=command)
    options.add_argument("--notebooks", default="", help="the starts of names, such as '01 05'")
    options.add_argument("--quick", action="store_true")
    options.add_argument("--retrain", action="store_true")
    options.add_argument("--scheduler", help="the address of a Dask cluster")
    arguments = vars(parser.parse_args())
    BUILD.mkdir(exist_ok=True)
    os.environ["PORTFOLIO_RL_SCORES"] = str(BUILD / "scores")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the notebooks run side by side
    try:
        arguments.pop("command")(**arguments)
    except KeyboardInterrupt:
        sys.exit("\nStopped. The runs that had finished are kept.")


if __name__ == "__main__":
    main()
