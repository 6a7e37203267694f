"""What every notebook of the report needs: its runs and scores, and a place for its results.

Under `make`, notebooks share the scores that they compute, in the directory PORTFOLIO_RL_SCORES.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import PIL.Image
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from portfolio_rl.archive import write_atomically
from portfolio_rl.evaluation.scoring import score
from portfolio_rl.evaluation.theme import LABELS
from portfolio_rl.problem.definition import LINEAR_COST, Problem
from portfolio_rl.problem.random_streams import curve_paths
from portfolio_rl.problem.simulation import evaluate
from portfolio_rl.references.grid.solver import solve
from portfolio_rl.report import studies
from portfolio_rl.report.figures.comparison import label
from portfolio_rl.report.stored_peers import Peer
from portfolio_rl.runs.code_digest import code_of
from portfolio_rl.runs.training import Job, Run, Store, train_all

_LONG_TABLE = 100  # rows; of a longer table, only the start is shown


def say(markdown: str) -> None:
    """Show prose whose numbers come from the computation."""
    display(Markdown(markdown))


class Chapter:
    """A notebook's view of the report in the directory `output`.

    With `quick`, the studies shrink to a toy scale, and what would be written to a directory
    named report goes to build/quick beside it, so that toy results never replace real ones.
    """

    def __init__(self, output: str | os.PathLike[str] = "../report", quick: bool = False) -> None:
        self.output, self.quick = _locate(Path(output)), quick
        self._peers = self.output / "peers"
        if quick and self.output.name == "report":
            self.output = self.output.parent / "build" / "quick"
        self.store = Store(self.output / "runs")
        self._entries = studies.entries(quick)

    def entries(self, study: str | None = None, **filters: Any) -> list[studies.Entry]:
        """A study's entries, or every study's, that match the filters.

        The filters are `problem`, `learner`, `noise` and `steps`; each is a value or a list.
        """
        found = self._entries
        for name, wanted in {"study": study, **filters}.items():
            if name not in _labels(found[0]):
                raise TypeError(f"a filter must be problem, learner, noise or steps, not {name!r}")
            if wanted is not None:
                choices = list(dict.fromkeys(_labels(entry)[name] for entry in found))
                found = [entry for entry in found if _labels(entry)[name] in np.ravel(wanted)]
                if not found:
                    raise ValueError(f"{name} must be among {choices} here, not {wanted!r}")
        return found

    def run(
        self, study: str, problem: str, learner: str, noise: float = 0, steps: int | None = None
    ) -> Run:
        """One run of a study, by the names of its problem and learner. It trains if missing."""
        found = self.entries(study, problem=problem, learner=learner, noise=noise, steps=steps)
        if len(found) > 1:
            raise ValueError(f"steps must be one of {[entry.job.steps for entry in found]}")
        return self._runs(found)[0]

    def train(self, problem: Problem, learner: Any, seeds: int | Iterable[int], steps: int) -> Run:
        """`portfolio_rl.train` for a notebook's own job, whose run is kept with the report's."""
        job = Job(problem, learner, seeds, steps)
        if (used := self.output / "used").is_dir():  # a build prunes the runs that nobody uses
            (used / job.name).touch()
        return train_all([job], store=self.store)[0]

    def scores(self, study: str | None = None, **filters: Any) -> pd.DataFrame:
        """A row for each agent of the matching entries, with the columns of agents.csv."""
        found = self.entries(study, **filters)
        frames = [
            _labelled(
                _shared_score(entry.job.problem, run.policies), _labels(entry) | {"seed": run.seeds}
            )
            for entry, run in zip(found, self._runs(found), strict=True)
        ]
        return pd.concat(frames, ignore_index=True)

    def curves(self, study: str | None = None, **filters: Any) -> pd.DataFrame:
        """A row for each agent and `step`, with reward, pnl and score on the curve paths."""
        found = self.entries(study, **filters)
        frames = []
        for entry, run in zip(found, self._runs(found), strict=True):
            problem = entry.job.problem
            best = evaluate(problem, solve(problem).policy, curve_paths(problem.signal)).reward
            curves = run.curves
            curves["score"] = curves["reward"] / (best.mean() if best.mean() > 0 else np.nan)
            frames.append(_labelled(curves, _labels(entry)))
        return pd.concat(frames, ignore_index=True)

    def peers(self) -> pd.DataFrame:
        """Stable-Baselines3's stored agents: the columns of agents.csv, and `cpu_seconds`."""
        peers = [Peer.load(path) for path in sorted(self._peers.glob("*.npz"))]
        if not peers:
            raise FileNotFoundError(f"{self._peers} holds no agents: `make peers` trains them")
        about = pd.DataFrame([peer.about for peer in peers]).astype({"noise": float})
        frames = []
        for noise, rows in about.groupby("noise")[["learner", "seed", "steps", "cpu_seconds"]]:
            problem = replace(LINEAR_COST, noise=cast(float, noise))
            scores = _shared_score(problem, [peers[i] for i in rows.index]).set_axis(rows.index)
            labels = {"study": "own", "problem": "linear_cost", "noise": noise}
            frames.append(_labelled(scores.join(rows), labels))
        return pd.concat(frames, ignore_index=True)

    def figure(self, figure: Figure, name: str, caption: str) -> None:
        """Save figures/NAME.png, and show it above its caption, which is Markdown."""
        figure.savefig(drawn := BytesIO(), format="png", dpi=120, bbox_inches="tight")
        plt.close(figure)
        # A palette makes the file a third as large, and leaves out the versions of its makers.
        image = PIL.Image.open(drawn).convert("RGB")
        image = image.quantize(256, PIL.Image.Quantize.MAXCOVERAGE, 1, dither=PIL.Image.Dither.NONE)
        image.save(path := self._path("figures", name, ".png"), optimize=True)
        display(Image(path.read_bytes(), alt=name.replace("_", " ")))
        say(caption)

    def table(self, frame: pd.DataFrame, name: str, caption: str, digits: int = 3) -> None:
        """Save tables/NAME.csv, and show it to `digits` decimals below its caption."""
        numbered = frame.index.names == [None] and frame.index.dtype.kind == "i"
        path = self._path("tables", name, ".csv")
        frame.to_csv(path, index=not numbered, float_format="%.6g", lineterminator="\n")
        if len(frame) > _LONG_TABLE:
            caption += f" (The first 10 of the {len(frame):,} rows of `tables/{path.name}`.)"
            frame = frame.head(10)
        frame = self._in_words(frame)
        style: dict[str, Any] = {"index": not numbered, "na_rep": "–"}
        style["float_format"] = f"{{:z.{digits}f}}".format  # z: no sign on a zero
        style["formatters"] = [  # whole numbers, such as noise levels, need no decimals
            "{:z,.0f}".format if column.dtype == float and (column % 1 == 0).all() else None
            for _, column in frame.items()
        ]
        say(caption)
        with pd.option_context("display.html.use_mathjax", False):
            shown = {"text/html": frame.to_html(border=0, **style)}
        display(shown | {"text/plain": frame.to_string(**style)}, raw=True)

    def claim(self, condition: Any, words: str) -> None:
        """Stop the notebook if what its prose says is untrue. Toy runs make no claims."""
        if not self.quick and not (np.size(condition) and np.all(np.asarray(condition))):
            raise AssertionError(f"the results do not support this claim: {words}")

    def _in_words(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The studies' names as the figures give them, and headings such as 10.0 as 10."""
        names = {name for e in self._entries for name in (e.problem_name, e.learner_name)}
        words = {name: label(name) for name in names | set(LABELS)}

        def heading(key: Any) -> Any:
            return int(key) if isinstance(key, float) and key.is_integer() else words.get(key, key)

        return frame.replace(words).rename(index=heading, columns=heading)

    def _runs(self, entries: list[studies.Entry]) -> list[Run]:
        return train_all([entry.job for entry in entries], store=self.store)

    def _path(self, folder: str, name: str, suffix: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"name must be a plain file name, such as figure_1, not {name!r}")
        (self.output / folder).mkdir(parents=True, exist_ok=True)
        return self.output / folder / (name + suffix)


def _locate(output: Path) -> Path:
    """The default means the project's report, from the project's root or report/notebooks too."""
    if output == Path("../report"):
        for root in (".", "..", "../.."):
            if Path(root, "report").is_dir() and Path(root, "notebooks").is_dir():
                return Path(root, "report").resolve()
    return output.resolve()


def _labels(entry: studies.Entry) -> dict[str, Any]:
    names = {"study": entry.study, "problem": entry.problem_name, "learner": entry.learner_name}
    return names | {"noise": entry.job.problem.noise, "steps": entry.job.steps}


def _labelled(frame: pd.DataFrame, labels: dict[str, Any]) -> pd.DataFrame:
    first = ["study", "problem", "learner", "noise", "seed", "steps"]
    return frame.assign(**labels)[first + [column for column in frame if column not in first]]


def _shared_score(problem: Problem, policies: list[Any]) -> pd.DataFrame:
    """`score`, remembered under everything that decides it: problem, weights and code."""
    folder = os.environ.get("PORTFOLIO_RL_SCORES")
    if not folder or (problem.cost + problem.risk).is_custom:  # an edit to which would go unseen
        return score(problem, policies).reset_index(drop=True)
    code = code_of(score.__module__, type(policies[0]).__module__).digest
    path = Path(folder, joblib.hash([repr(problem), policies, code, np.__version__]))
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(saved := BytesIO(), score(problem, policies).to_records(index=False))
        write_atomically(path, saved.getvalue())
    return pd.DataFrame(np.load(path))
