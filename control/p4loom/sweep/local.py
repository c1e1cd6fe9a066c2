"""Runs points on this machine's cores."""

from __future__ import annotations

import os
import selectors
from collections import deque
from collections.abc import Generator, Sequence
from typing import cast

from p4loom.sweep.grid import Point
from p4loom.sweep.worker import Answer, Worker


def run_locally(
    points: Sequence[Point], jobs: int | None
) -> Generator[tuple[Point, Answer], None, None]:
    """Each point as it ends, `jobs` at a time. Closing the generator ends those still running."""
    waiting, workers = deque(points), set[Worker]()
    selector = selectors.DefaultSelector()

    def start_next(worker: Worker) -> None:
        workers.add(worker)
        point = waiting.popleft()
        worker.send(point.scenario)
        selector.register(worker, selectors.EVENT_READ, point)

    try:
        for _ in range(min(jobs or _cores(), len(points))):
            start_next(Worker())
        while selector.get_map():
            for ready, _ in selector.select():
                worker = cast(Worker, selector.unregister(ready.fileobj).fileobj)
                yield ready.data, worker.receive()
                if not (waiting and worker.alive):
                    workers.remove(worker)
                    worker.close()
                if waiting:
                    start_next(worker if worker in workers else Worker())
    finally:
        for worker in workers:
            worker.close()
        selector.close()


def _cores() -> int:
    """Those that this process may use, where the system says."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
