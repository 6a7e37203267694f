"""The cache of machine code: when it is used, and when it must not be."""

import os
import shutil
import subprocess
import sys

import pytest

from portfolio_rl import compiled

KERNEL = """
from toy.compiled import compiled
from toy.middle import size

@compiled
def kernel():
    return size()
"""
MIDDLE = """
from toy import constants
from toy.compiled import inlined

@inlined
def size():
    return constants.SIZE
"""


@pytest.fixture
def package(tmp_path):
    """A package with a kernel, which inlines a constant that is two imports away."""
    folder = tmp_path / "toy"
    folder.mkdir()
    shutil.copy(compiled.__file__, folder)
    sources = {"kernel": KERNEL, "middle": MIDDLE, "constants": "SIZE = 1", "other": ""}
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package, before="", **variables):
    """The kernel's result in a new process, and whether its code came from the cache."""
    code = f"{before}\nfrom toy.kernel import kernel\nprint(kernel(), len(kernel.stats.cache_hits))"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")} | variables
    command = [sys.executable, "-B", "-c", code]
    result, hits = subprocess.check_output(command, cwd=package.parent, env=environment).split()
    return int(result), bool(int(hits))


def test_only_edits_to_what_a_kernel_imports_compile_it_again(package):
    assert run(package) == (1, False)
    (package / "other.py").write_text("SIZE = 3")
    assert run(package) == (1, True)
    (package / "constants.py").write_text("SIZE = 2")
    assert run(package) == (2, False)


def test_another_processor_compiles_again_even_for_a_generic_target(package):
    other = "import numba.core.codegen as c; c.get_host_cpu_features = lambda: '+other'"
    assert run(package, NUMBA_CPU_NAME="generic") == (1, False)
    assert run(package, other, NUMBA_CPU_NAME="generic") == (1, False)
    assert run(package, NUMBA_CPU_NAME="generic") == (1, True)


def test_kernels_run_where_no_cache_can_be_written(package):
    file = package / "__pycache__"
    file.touch()  # no folder can be made at or below a file, even by root
    assert run(package, HOME=str(file), XDG_CACHE_HOME=str(file)) == (1, False)
