"""The `portfolio-rl` command."""

import argparse
import shutil
import sys
from pathlib import Path

from portfolio_rl import __version__

# The wheel carries these under template/, by the list in pyproject.toml.
PROJECT = [
    "Makefile",
    "README.md",
    ".gitignore",
    "docs",
    "notebooks",
    "scripts",
    "report/runs",
    "report/peers",
]


def new(directory: Path) -> None:
    """Write out a project in which `make report` uses this Python's copy of the library."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise FileExistsError(f"DIR must be a new or an empty directory, and {directory} is not")
    package = Path(__file__).parents[1]
    source = package / "template" if (package / "template").is_dir() else package.parents[1]
    leftovers = shutil.ignore_patterns("__pycache__", "*.ipynb", ".*")
    directory.mkdir(parents=True, exist_ok=True)
    for name in PROJECT:
        if (source / name).is_dir():
            shutil.copytree(source / name, directory / name, ignore=leftovers)
        else:
            shutil.copyfile(source / name, directory / name)
    (directory / ".python").write_text(sys.executable + "\n")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="portfolio-rl")
    parser.add_argument("--version", action="version", version=__version__)
    about = "write out the report's notebooks, Makefile and stored runs, to edit and rebuild"
    command = parser.add_subparsers(required=True).add_parser("new", help=about, description=about)
    command.add_argument("directory", metavar="DIR", type=Path, help="a new or empty directory")
    directory = parser.parse_args(arguments).directory
    try:
        new(directory)
    except OSError as error:
        command.error(str(error))
    print(f"Wrote {directory}. There, `make report` builds the report and `make lab` edits it.")
