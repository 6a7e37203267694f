"""The report's look, and the words and colours by which it shows learners and problems."""

from portfolio_rl.evaluation.theme import (
    COLOURS,
    LABELS,
    PALETTE,
    PROBLEM_LABELS,
    REFERENCE,
    literal,
    theme,
    use_theme,
)

__all__ = ["COLOURS", "LABELS", "PALETTE", "REFERENCE", "colour", "label", "theme", "use_theme"]

BLUE, ORANGE, GREY = PALETTE[0], PALETTE[3], PALETTE[7]


def label(name: str) -> str:
    """A learner's, variant's or problem's name in words."""
    spelled_out = name.replace("_", " ").capitalize()
    return literal((LABELS | PROBLEM_LABELS).get(name, spelled_out))


def colour(learner: str) -> str:
    """A learner's own colour. A variant has none, and is grey."""
    return COLOURS.get(learner, GREY)
