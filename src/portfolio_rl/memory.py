"""Refuse work that cannot fit in memory, before the system ends the process for it."""

import psutil


def check_memory(needed: float, what: str, arguments: str = "seeds or steps") -> None:
    """`needed` is in bytes. The error advises asking for fewer of `arguments`."""
    if needed > (memory := psutil.virtual_memory().total):
        raise ValueError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory / 1e9:,.1f} GB: ask for fewer {arguments}"
        )
