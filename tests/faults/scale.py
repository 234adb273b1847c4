"""Each test here has a short form, and a long one that SOAK=1 turns on."""

import os
import sys
from pathlib import Path

import pytest

SOAK = bool(os.environ.get("SOAK"))
MEGABYTE = 2**20
MARKS = [pytest.mark.timeout(1800 if SOAK else 120), pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]


def scaled(short, long):
    return long if SOAK else short


def megabytes(pid, kind="VmRSS"):
    """A process's memory now or, with VmHWM, at its peak."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{kind}:")[1].split()[0]) // 1024


def open_files(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def children(pid):
    """Those that have ended count too, until they are reaped."""
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            found += [int(status.parent.name)] * (f"\nPPid:\t{pid}\n" in status.read_text())
        except OSError:
            continue
    return found
