"""What is to be sent, and what each transfer waits for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

MAX_FLOWS = 1_100_000


class Flow(NamedTuple):
    """One transfer. Without `data` it carries a pattern that is checked on arrival."""

    src: str
    dst: str
    size_bytes: int
    start_ns: int = 0
    waits_for: int | None = None
    """The trigger that starts it, in place of `start_ns`."""
    when_sent: int | None = None
    """The trigger to fire once it is acknowledged."""
    when_received: int | None = None
    data: bytes | None = None


class Trigger(NamedTuple):
    """A barrier starts all its flows after so many `firings`; a multishot, one at each."""

    kind: Literal["barrier", "multishot"]
    firings: int = 1


@dataclass(frozen=True)
class Traffic:
    """Flows, the triggers among them by number, and assumptions that the user should see."""

    flows: Sequence[Flow]
    triggers: Mapping[int, Trigger] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def demands(self) -> Counter[tuple[str, str]]:
        """The bytes from each host to each other."""
        demands: Counter[tuple[str, str]] = Counter()
        for flow in self.flows:
            demands[flow.src, flow.dst] += flow.size_bytes
        return demands
