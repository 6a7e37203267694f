"""The zip of a header and arrays: where it is written, and what is too large to read."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from portfolio_rl import archive

FORMAT = archive.Format("sample", version=1)
HEADER = json.dumps({"format": "portfolio-rl sample", "version": 1}).encode()
MEGABYTE = bytes(1_000_000)


def test_a_link_stays_and_its_target_is_written_with_its_permissions(tmp_path):
    (target := tmp_path / "elsewhere" / "target").parent.mkdir()
    (link := tmp_path / "link").symlink_to("elsewhere/target")
    archive.write_atomically(link, b"old")
    target.chmod(0o600)
    archive.write_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_what_is_not_a_file_is_neither_replaced_nor_read(tmp_path, make):
    make(path := tmp_path / "odd")
    with pytest.raises(OSError, match="must name a file"):
        archive.write_atomically(path, b"new")
    with pytest.raises((ValueError, OSError), match="odd"):
        FORMAT.read(path)
    assert (path.is_file(), os.listdir(tmp_path)) == (False, ["odd"])


def test_whatever_is_written_can_be_read_however_well_it_compresses(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "SMALL_BYTES", 10_000)
    monkeypatch.setattr(archive, "MAX_BYTES", 1_000_000)
    FORMAT.write(path := tmp_path / "file", {"answer": 42}, {"zeros": np.zeros(100_000)})
    with pytest.raises(ValueError, match="too large for one file"):
        FORMAT.write(path, {}, {"zeros": np.zeros(200_000)})
    header, arrays = FORMAT.read(path)
    assert (header["answer"], arrays["zeros"].shape) == (42, (100_000,))


def array_header(*shape):
    described = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), described)
    return buffer.getvalue()


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    """Each member is given as a list of pieces, so that none need be held whole."""
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as zipped:
        for name, pieces in ({"sample.json": [HEADER]} | members).items():
            with zipped.open(name, "w") as member:
                member.writelines(pieces)


def overwrite(path, signature, offset, number):
    """Change four bytes in the last record of the zip that starts with `signature`."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(signature) + offset, number)
    path.write_bytes(content)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_files_are_refused_quickly_under_a_cap_on_memory(tmp_path):
    zeros = [array_header(125_000 * 120), *[MEGABYTE] * 120]
    write_zip(tmp_path / "claims", {"a.npy": [array_header(10**6, 10**6)]})
    write_zip(tmp_path / "unpacks", {"a.npy": zeros})
    write_zip(tmp_path / "adds up", {f"{i}.npy": zeros[:13] for i in range(10)})
    write_zip(tmp_path / "long header", {"sample.json": [b"[", b"[]," * 2_000_000, b"[]]"]})
    write_zip(tmp_path / "deep header", {"sample.json": [b"[" * 1_000_000]})
    write_zip(tmp_path / "bzip2", {"a.npy": [array_header(0)]}, zipfile.ZIP_BZIP2)
    write_zip(tmp_path / "array header", {"a.npy": [b"\x93NUMPY\x02\x00\xff\xff\xff\xff"]})
    write_zip(tmp_path / "understated", {"sample.json": [MEGABYTE] * 120})
    overwrite(tmp_path / "understated", b"PK\x01\x02", 24, 100)  # the member's unpacked size
    write_zip(tmp_path / "index", {})
    overwrite(tmp_path / "index", b"PK\x05\x06", 12, 10**9)  # the size of the index
    ending = (tmp_path / "index").read_bytes()
    for name, tail in [("index", ending), ("no zip", b"end")]:
        with (tmp_path / name).open("wb") as sparse:
            sparse.seek(3 * 10**9)
            sparse.write(tail)
    script = """
import json, os, resource, time, psutil
from portfolio_rl import archive
cap = psutil.Process().memory_info().vms + 50_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
errors, start = {}, time.process_time()
for name in os.listdir():
    try:
        archive.Format("sample", 1).read(name)
    except ValueError as error:
        errors[name] = str(error)
print(json.dumps([errors, time.process_time() - start]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    errors, seconds = json.loads(printed)
    causes = {
        "claims": "claims shape (1000000, 1000000)",
        "unpacks": "past the limit of 100,000,000",
        "adds up": "past the limit of 100,000,000",
        "long header": "header is past the limit",
        "deep header": "RecursionError",
        "bzip2": "another method",
        "array header": "not an array",
        "understated": "Bad CRC",
        "index": "index is past the limit",
        "no zip": "not a zip file",
    }
    assert {name: errors[name] for name, cause in causes.items() if cause not in errors[name]} == {}
    assert seconds < 1
