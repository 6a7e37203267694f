"""Run Python with the library and some of its extras, installing them first if need be.

    python scripts/environment.py report+test -m pytest

This Python is used if it has them all. Otherwise they go into .venv: no other environment is ever
changed. On Linux, PyPI's torch brings gigabytes of CUDA that nothing here uses; to avoid it, set
PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds, or use environment.yml.
"""

import os
import re
import site
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata, util
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
CHECKOUT = (ROOT / "src" / "portfolio_rl").is_dir()  # else `portfolio-rl new` wrote this project


def requirements(extras):
    if CHECKOUT:
        import tomllib

        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        groups = project["optional-dependencies"]
        return project["dependencies"] + [line for extra in extras for line in groups[extra]]
    markers = ["", *(f" extra == '{extra}'" for extra in extras)]
    lines = [line.partition(";") for line in metadata.requires("portfolio-rl")]
    return [line for line, _, marker in lines if marker in markers]


def is_installed(requirement):
    """At its pinned version, where it has one. A build tag, as in 2.13.0+cpu, does not count."""
    name, pin = re.match(r"([\w.-]+)(?:==(\S+))?", requirement).groups()
    try:
        return pin in (None, metadata.version(name).partition("+")[0])
    except metadata.PackageNotFoundError:
        return False


def has_all(extras):
    library = util.find_spec("portfolio_rl")
    if not CHECKOUT and library is None:
        sys.exit(f"{sys.executable} lacks portfolio-rl: pass make a PYTHON=path that has it")
    if CHECKOUT and not (library and Path(library.origin).resolve().is_relative_to(ROOT / "src")):
        return False
    return all(map(is_installed, requirements(extras)))


def enter_venv():
    if not (VENV / "bin" / "pip").exists() or not (VENV / "bin" / "python").exists():
        print("Creating .venv", flush=True)
        venv.create(VENV, symlinks=True, with_pip=True)
    if not CHECKOUT:  # .venv adds to the environment that holds the library, and sees into it
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(VENV)}))
        outer = [*site.getsitepackages(), site.getusersitepackages()]
        lines = [f"import site; site.addsitedir({path!r})\n" for path in outer if path in sys.path]
        (packages / "portfolio-rl-library.pth").write_text("".join(lines), "utf-8")
    os.execv(VENV / "bin" / "python", [VENV / "bin" / "python", *sys.argv])


def main(extras, *arguments):
    extras = extras.split("+")
    if not has_all(extras):
        if Path(sys.prefix).resolve() != VENV.resolve():
            enter_venv()
        print("Installing into .venv", flush=True)
        wanted = ["-e", f"{ROOT}[{','.join(extras)}]"] if CHECKOUT else requirements(extras)
        if subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", *wanted]):
            sys.exit("The installation failed. Make will try it again next time.")
    # Jupyter must start this Python as its kernel, not one of the user's own.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036  # whichever python3 make finds runs this
        sys.exit("portfolio-rl needs Python 3.11 or later: pass make a PYTHON=path to one")
    main(*sys.argv[1:])
