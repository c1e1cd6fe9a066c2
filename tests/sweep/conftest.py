"""A folder with a scenario that runs in a few milliseconds, and a way to start processes."""

import subprocess
import sys

import psutil
import pytest


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pair.dot").write_text("graph { a -- b }")
    (tmp_path / "pair.yaml").write_text(
        "topology: {kind: file, path: pair.dot}\nworkload: {kind: permutation, bytes: 10000}\n"
    )


@pytest.fixture
def start():
    """Starts `python -m ...`. It and its children end with the test."""
    started = []

    def start_module(*arguments, **options):
        command = [sys.executable, "-m", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen(command, **pipes | options))
        return started[-1]

    yield start_module
    for process in reversed(started):
        if process.poll() is None:
            for each in (*process.children(recursive=True), process):
                each.kill()
        process.communicate()
