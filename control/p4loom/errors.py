"""The two ways that p4loom fails. The command line maps each to an exit status."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from pathlib import Path


class P4loomError(Exception):
    """Base of every error that p4loom raises on purpose."""

    exit_status = 1


class RunError(P4loomError):
    """The input was sound, but a run, a switch or a check failed."""


class InputError(P4loomError):
    """Bad input. The message reads `file: place: cause`, with the parts that are known."""

    exit_status = 2

    def __init__(
        self, cause: str, file: Path | str | None = None, place: str | None = None
    ) -> None:
        super().__init__(cause, file, place)
        self.cause = cause
        self.file = file
        self.place = place

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.file, self.place, self.cause) if part)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint to append to a message about an unknown name; empty when nothing is close."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
