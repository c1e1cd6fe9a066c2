"""Helpers for tests that start real processes."""

import contextlib
import os
import sys
from pathlib import Path

P4LOOM = [sys.executable, "-m", "p4loom"]


def processes_of(labs):
    """Command lines by id, of the processes that inherited this folder of labs from the test."""
    found, marker = {}, f"P4LOOM_LABS={labs}".encode()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker in (folder / "environ").read_bytes().split(b"\0"):
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
    found.pop(os.getpid(), None)
    return found
