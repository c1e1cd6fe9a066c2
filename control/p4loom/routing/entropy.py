"""Entropy values: 32 bits, the low 16 of the flow label above the UDP source port."""

from __future__ import annotations

import heapq
import random
from collections.abc import Iterator, Sequence

from p4loom.routing.forwarding import Group

_DYNAMIC_PORTS = 0xC000


def interleave(shares: Sequence[float], rng: random.Random) -> Iterator[int]:
    """Indexes without end, such that every prefix has each in proportion to its share."""
    due = [(rng.random() / share, index) for index, share in enumerate(shares)]
    heapq.heapify(due)
    while True:
        time, index = due[0]
        heapq.heapreplace(due, (time + 1 / shares[index], index))
        yield index


def draw_value(rng: random.Random, choices: Sequence[tuple[Group, int]] = ()) -> int:
    """A random value whose fields make each structured group choose the port given with it."""
    value = rng.getrandbits(32) | _DYNAMIC_PORTS
    for group, port in choices:
        if group.ev_field:
            shift, bits = group.ev_field
            bucket = rng.choice([i for i, member in enumerate(group.buckets) if member == port])
            field = rng.randrange(bucket, 1 << bits, len(group.buckets))
            value = value & ~((1 << bits) - 1 << shift) | field << shift
    return value
