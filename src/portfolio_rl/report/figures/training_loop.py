"""Figure B.9, the diagram of DDPG's training loop."""

from typing import NamedTuple

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from portfolio_rl.report.style import BLUE, GREY, ORANGE, theme


class _Box(NamedTuple):
    centre: tuple[float, float]
    words: str
    colour: str


class _Arrow(NamedTuple):
    start: str
    end: str
    bend: float
    words_at: tuple[float, float]
    words: str


_BOXES = {
    "market": _Box((0, 1), "Market\nmoves the predictor,\npays the reward", GREY),
    "buffer": _Box((1, 1), "Replay buffer\nkeeps transitions\nand their priorities", GREY),
    "targets": _Box((2, 0.5), "Target networks\ntrail the actor\nand the critic", BLUE),
    "critic": _Box((1, 0), "Critic\nvalues a trade\nin a state", ORANGE),
    "actor": _Box((0, 0), "Actor\nchooses a trade\nin a state", ORANGE),
}
_ARROWS = [
    _Arrow("actor", "market", -0.25, (-0.21, 0.5), "1. trade\nplus noise"),
    _Arrow("market", "actor", -0.25, (0.15, 0.5), "state"),
    _Arrow("market", "buffer", 0, (0.5, 1.08), "2. transition"),
    _Arrow("buffer", "critic", 0.25, (0.82, 0.5), "3. batch"),
    _Arrow("buffer", "targets", 0, (1.58, 0.87), "next states"),
    _Arrow("targets", "critic", 0, (1.6, 0.12), "4. values to learn"),
    _Arrow("critic", "buffer", 0.25, (1.23, 0.5), "5. errors, as\nnew priorities"),
    _Arrow("critic", "actor", 0, (0.5, 0.13), "6. which way to\nchange the trade"),
]


@theme()
def plot_training_loop() -> Figure:
    """Figure B.9: what passes between the parts of DDPG."""
    figure, panel = plt.subplots(figsize=(8.5, 3.4))
    panel.set(xlim=(-0.35, 2.35), ylim=(-0.3, 1.3))
    panel.set_axis_off()

    outlines = {}
    for name, box in _BOXES.items():
        outline = {"boxstyle": "round,pad=0.6", "fc": (box.colour, 0.2), "ec": box.colour}
        text = panel.text(*box.centre, box.words, ha="center", va="center", bbox=outline)
        outlines[name] = text.get_bbox_patch()

    for arrow in _ARROWS:
        look = {
            "arrowstyle": "-|>",
            "color": "0.25",
            "connectionstyle": f"arc3,rad={arrow.bend}",
            "patchA": outlines[arrow.start],
            "patchB": outlines[arrow.end],
        }
        panel.annotate("", _BOXES[arrow.end].centre, _BOXES[arrow.start].centre, arrowprops=look)
        panel.text(*arrow.words_at, arrow.words, ha="center", va="center", fontsize="small")
    return figure
