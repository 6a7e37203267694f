"""The `portfolio-rl` command."""

import argparse
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from portfolio_rl import __version__

# The wheel carries these under template/, by the list in pyproject.toml.
PROJECT_FILES = ["Makefile", "README.md", ".gitignore"]
PROJECT_FOLDERS = ["docs", "notebooks", "scripts", "report/runs", "report/peers"]


def new(directory: Path) -> None:
    """Write out a project in which `make report` uses this Python's copy of the library."""
    directory = directory.expanduser().resolve()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise FileExistsError(f"DIR must be a new or an empty directory, and {directory} is not")
    template = _template()
    for name in list(_project_files(template)):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template / name, directory / name)  # not its mode: it may be read-only
    (directory / ".python").write_text(sys.executable + "\n", "utf-8")


def _template() -> Path:
    """The wheel's template, or the checkout that an editable install points to."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


def _project_files(template: Path) -> Iterator[Path]:
    """Relative paths, without what Python and Jupyter leave lying about in a checkout."""
    yield from map(Path, PROJECT_FILES)
    for folder in PROJECT_FOLDERS:
        for path in (template / folder).rglob("*"):
            name = path.relative_to(template)
            hidden = any(part.startswith(".") for part in name.parts)
            if path.is_file() and not hidden and path.suffix not in (".pyc", ".ipynb"):
                yield name


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="portfolio-rl")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)
    about = "write out the report's notebooks, Makefile and stored runs, to edit and rebuild"
    command = commands.add_parser("new", help=about, description=about)
    command.add_argument("directory", metavar="DIR", type=Path, help="a new or empty directory")
    directory = parser.parse_args(arguments).directory
    try:
        new(directory)
    except OSError as error:
        command.error(str(error))
    print(f"Wrote {directory}. There, `make report` builds the report and `make lab` edits it.")
