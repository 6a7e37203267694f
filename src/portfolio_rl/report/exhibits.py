"""Save a figure or a table, and show it in a notebook with its caption."""

from collections.abc import Callable, Hashable, Iterable
from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import PIL.Image
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from portfolio_rl.report.style import label

DOTS_PER_INCH = 120  # a figure 9 inches wide then fills the site's column
LONG_TABLE = 100  # rows; of a longer table, only the first few are shown
FIRST_FEW = 10


def say(markdown: str) -> None:
    """Show prose whose numbers come from the computation."""
    display(Markdown(markdown))


def show_figure(figure: Figure, path: Path, caption: str) -> None:
    """Save a PNG, and show it above its caption."""
    drawn = BytesIO()
    figure.savefig(drawn, format="png", dpi=DOTS_PER_INCH, bbox_inches="tight")
    plt.close(figure)

    # A palette makes the file a third as large, and leaves out the versions of its makers.
    image = PIL.Image.open(drawn).convert("RGB")
    image = image.quantize(
        colors=256, method=PIL.Image.Quantize.MAXCOVERAGE, kmeans=1, dither=PIL.Image.Dither.NONE
    )
    image.save(path, optimize=True)

    display(Image(path.read_bytes(), alt=path.stem.replace("_", " ")))
    say(caption)


def show_table(
    frame: pd.DataFrame, path: Path, caption: str, digits: int, names: Iterable[str]
) -> None:
    """Save a CSV, and show it below its caption, with each of `names` put in words."""
    index_only_counts_rows = frame.index.names == [None] and frame.index.dtype.kind == "i"
    with_index = not index_only_counts_rows
    frame.to_csv(path, index=with_index, float_format="%.6g", lineterminator="\n")

    if len(frame) > LONG_TABLE:
        caption += f" (The first {FIRST_FEW} of the {len(frame):,} rows of `tables/{path.name}`.)"
        frame = frame.head(FIRST_FEW)
    frame = _in_words(frame, names)
    layout: dict = {
        "index": with_index,
        "na_rep": "–",
        "float_format": f"{{:z.{digits}f}}".format,  # z: no sign on a zero
        "formatters": [_whole_number_format(column) for _, column in frame.items()],
    }
    with pd.option_context("display.html.use_mathjax", False):
        html = frame.to_html(border=0, **layout)

    say(caption)
    display({"text/html": html, "text/plain": frame.to_string(**layout)}, raw=True)


def _whole_number_format(column: pd.Series) -> Callable[[float], str] | None:
    """A column of whole numbers, such as noise levels, needs no decimals."""
    whole = column.dtype == float and (column % 1 == 0).all()
    return "{:z,.0f}".format if whole else None


def _in_words(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Names as the figures give them, and headings such as 10.0 as 10."""
    words = {name: label(name) for name in names}

    def heading(key: Hashable) -> Hashable:
        if isinstance(key, float) and key.is_integer():
            return int(key)
        return words.get(key, key) if isinstance(key, str) else key

    return frame.replace(words).rename(index=heading, columns=heading)
