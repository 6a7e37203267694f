"""Run Python with the library and some of its extras, installing them first if need be.

    python scripts/environment.py report+test -m pytest

This Python is used if it has them all. Otherwise they go into .venv: no other environment is ever
changed. On Linux, PyPI's torch brings gigabytes of CUDA that nothing here uses; to avoid it, set
PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds, or use environment.yml.

Whichever python3 make finds runs this file, so its top imports only the standard library of
Python 3.8, which is enough to say that a newer one is needed.
"""

import os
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
    """What the library needs with these extras, each as a line for pip."""
    if CHECKOUT:  # the installed metadata would not see an edit to pyproject.toml
        import tomllib

        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        groups = project["optional-dependencies"]
        return project["dependencies"] + [line for extra in extras for line in groups[extra]]

    wanted_markers = ["", *(f"extra == '{extra}'" for extra in extras)]
    lines = [line.partition(";") for line in metadata.requires("portfolio-rl")]
    return [line for line, _, marker in lines if marker.strip() in wanted_markers]


def is_installed(line):
    """Whether this Python has the package, at a version that the line allows."""
    from packaging.requirements import Requirement

    requirement = Requirement(line)
    try:
        version = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    return requirement.specifier.contains(version, prereleases=True)


def has_all(extras):
    library = util.find_spec("portfolio_rl")
    if library is None and not CHECKOUT:
        sys.exit(f"{sys.executable} lacks portfolio-rl: pass make a PYTHON=path that has it")
    if library is None or util.find_spec("packaging") is None:  # which comes with matplotlib
        return False
    if CHECKOUT and not Path(library.origin).resolve().is_relative_to(ROOT / "src"):
        return False  # it has another copy of the library
    return all(is_installed(line) for line in requirements(extras))


def restart_in_venv():
    python = VENV / "bin" / "python"
    if not python.exists() or not python.with_name("pip").exists():
        print("Creating .venv", flush=True)
        venv.create(VENV, symlinks=True, with_pip=True)
    if not CHECKOUT:  # .venv adds to the environment that holds the library, and sees into it
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(VENV)}))
        outer = [*site.getsitepackages(), site.getusersitepackages()]
        lines = [f"import site; site.addsitedir({path!r})\n" for path in outer if path in sys.path]
        (packages / "portfolio-rl-library.pth").write_text("".join(lines), "utf-8")
    os.execv(python, [python, *sys.argv])


def install(extras):
    print("Installing into .venv", flush=True)
    wanted = ["-e", f"{ROOT}[{','.join(extras)}]"] if CHECKOUT else requirements(extras)
    if subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", *wanted]):
        sys.exit("The installation failed. Make will try it again next time.")


def main(joined_extras, *arguments):
    extras = joined_extras.split("+")
    if not has_all(extras):
        in_venv = Path(sys.prefix).resolve() == VENV.resolve()
        if not in_venv:
            restart_in_venv()
        install(extras)
    # Jupyter must start this Python as its kernel, not one of the user's own.
    os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("portfolio-rl needs Python 3.11 or later: pass make a PYTHON=path to one")
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("\nStopped. Make will finish setting up next time.")
