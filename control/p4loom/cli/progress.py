"""Says on standard error that long work is going on."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.text import Text

from p4loom.cli.common import err

LOG_INTERVAL_S = 10.0
_SPINNER_INTERVAL_S = 0.2


@contextmanager
def showing_progress(first: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the present state, which is cheap enough to call very often.

    A terminal gets one line that changes and then goes. A log gets a line every ten seconds.
    """
    state, started, finished = [first], time.monotonic(), threading.Event()

    def repeat(show: Callable[[Text], None], interval_s: float) -> None:
        while not finished.wait(interval_s):
            show(Text(f"{state[0]} ({time.monotonic() - started:.0f} s)"))

    spinner = err.status(Text(first)) if err.is_terminal else None
    how = (spinner.update, _SPINNER_INTERVAL_S) if spinner else (err.print, LOG_INTERVAL_S)
    thread = threading.Thread(target=repeat, args=how, daemon=True)
    thread.start()
    try:
        if spinner:
            spinner.start()
        yield lambda text: state.__setitem__(0, text)
    finally:
        finished.set()
        thread.join()
        if spinner:
            spinner.stop()
