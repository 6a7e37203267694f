"""Execute a notebook's .py file into an .ipynb that is the same at every build."""

import shutil
import subprocess
import sys
import tempfile
import time

import jupytext
import nbformat
import papermill
from traitlets.config import Config

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def cells(path):
    """What a notebook says and runs, in either format."""
    return [(cell.cell_type, cell.source) for cell in jupytext.read(path).cells]


def sync(source):
    """Carry over an edit from the paired .ipynb, if that is the newer of the two."""
    pair = source.with_suffix(".ipynb")
    newer = pair.exists() and pair.stat().st_mtime > source.stat().st_mtime
    if newer and cells(pair) != cells(source):
        print(f"{pair.name} is newer than {source.name}: taking its edits")
        subprocess.run([sys.executable, "-m", "jupytext", "--quiet", "--sync", pair], check=True)


def pair_up(source):
    """Give a .py file its .ipynb. From then on, JupyterLab reads the .py and saves both."""
    sync(source)
    pair = source.with_suffix(".ipynb")
    if not pair.exists():
        notebook = jupytext.read(source)
        notebook.metadata.update(METADATA)
        nbformat.write(notebook, pair)
    shutil.copystat(source, pair)  # JupyterLab refuses an .ipynb that is newer than its .py


def execute(source, output, quick):
    """Write output/notebooks/NAME.ipynb, and return the seconds that it took.

    Progress bars and warnings go to the terminal, and not into the notebook.
    """
    start = time.perf_counter()
    notebook = jupytext.read(source)
    missing = {"output", "quick"} - {
        line.partition("=")[0].partition(":")[0].strip()
        for cell in notebook.cells
        if "parameters" in cell.metadata.get("tags", [])
        for line in cell.source.splitlines()
    }
    if missing:  # papermill would only warn
        raise ValueError(f"a cell tagged `parameters` must set {' and '.join(sorted(missing))}")
    notebook.metadata = nbformat.from_dict(METADATA)
    target = output / "notebooks" / f"{source.stem}.ipynb"
    target.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, target)
    with tempfile.TemporaryDirectory() as sockets:  # kernels that start together race for ports
        notebook = papermill.execute_notebook(
            target,
            target,
            parameters={"output": str(output), "quick": quick},
            kernel_name="python3",
            cwd=source.parent,
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
            coalesce_streams=True,
            shutdown_kernel="immediate",  # a graceful one sometimes prints a traceback
            config=Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"}),
        )
    nbformat.write(strip(notebook), target)
    return time.perf_counter() - start


def strip(notebook):
    """Drop timings, paths and random ids, and count the cells as if nothing had been injected."""
    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata["tags"]]
    count = 0
    for index, cell in enumerate(notebook.cells):
        tags = cell.metadata["tags"]
        cell.id, cell.metadata = f"cell-{index}", {"tags": tags} if tags else {}
        if cell.cell_type == "code" and cell.execution_count:
            cell.execution_count = count = count + 1
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = count
    return notebook
