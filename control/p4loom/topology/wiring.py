"""What the generators share: cabling nodes port by port, within the size limit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from p4loom.errors import InputError
from p4loom.scenario.topologies import Cabled
from p4loom.topology.graph import MAX_CABLES, Link


def check_size(cables: int) -> None:
    """Refuse a fabric past the limit before any of it is built."""
    if cables > MAX_CABLES:
        raise InputError(f"it would have {cables:,} cables; the limit is {MAX_CABLES:,}")


def numbered(prefix: str, count: int) -> list[str]:
    """`h0`, `h1`, ..."""
    return [f"{prefix}{number}" for number in range(count)]


class Wiring:
    """Collects cables. Each takes the next free port of both its nodes, counting from 1."""

    def __init__(self, spec: Cabled) -> None:
        self.links: list[Link] = []
        self._spec = spec
        self._last_port: defaultdict[str, int] = defaultdict(int)

    def join(
        self,
        pairs: Iterable[tuple[str, str]],
        *,
        gbps: float | None = None,
        delay_us: float | None = None,
    ) -> None:
        """Add a cable for each pair, at the scenario's rate and delay unless told otherwise."""
        gbps = self._spec.link_gbps if gbps is None else gbps
        delay_us = self._spec.link_delay_us if delay_us is None else delay_us
        last_port, add, new = self._last_port, self.links.append, tuple.__new__
        for a, b in pairs:
            last_port[a] = a_port = last_port[a] + 1
            last_port[b] = b_port = last_port[b] + 1
            # Skipping Link's own constructor saves a third of the time on millions of cables.
            add(new(Link, (a, a_port, b, b_port, gbps, delay_us)))

    def join_all(self, lower: Sequence[str], upper: Sequence[str], bundle: int = 1) -> None:
        """Join every lower node to every upper one by `bundle` cables."""
        ends = [name for name in upper for _ in range(bundle)]
        self.join((a, b) for a in lower for b in ends)
