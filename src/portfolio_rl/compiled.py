"""The one way in which this library compiles a loop with numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# numba notices an edit to a kernel's own file, but not to code that it inlines from another.
_INLINED = (
    "problem/limits.py",
    "learners/networks/lanes.py",
    "learners/networks/kernels.py",
    "learners/networks/neural_policy.py",
)
_SOURCES = b"".join((Path(__file__).parent / name).read_bytes() for name in _INLINED)
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use and keep the machine code on disk. It runs without the GIL."""
    function.__qualname__ += f"_{_VERSION}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of a compiled loop, merged into its caller."""
    options: Any = {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(error_model="numpy", **options)(function)
