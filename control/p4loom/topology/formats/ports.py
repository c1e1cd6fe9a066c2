"""Gives a number to every port, as P4 needs, and keeps the names that the file used."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count

from p4loom.scenario.base import HIGHEST_V1MODEL_PORT
from p4loom.topology.formats.draft import Draft
from p4loom.topology.formats.quantities import squashed

MAX_PORT = 65_535

_PORT_KEYS = (
    ("sourceport", "targetport"),
    ("tailport", "headport"),
    ("srcport", "dstport"),
    ("port1", "port2"),
    ("aport", "bport"),
    ("porta", "portb"),
)

PortNames = dict[tuple[str, int], str]


def natural_key(name: str) -> list[tuple[str, int]]:
    """Sorts `swp2` before `swp10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def number_in(name: str) -> int | None:
    """The number that ends a port's name."""
    match = re.search(r"\d+$", name)
    return int(match[0]) if match else None


def ports_among(attributes: Mapping[str, str]) -> tuple[str, str]:
    """The ports of an edge's first and second end, where its attributes give them."""
    values = {squashed(key): value for key, value in attributes.items()}
    pairs = ((values.get(first, ""), values.get(second, "")) for first, second in _PORT_KEYS)
    return next(filter(any, pairs), ("", ""))


def number_ports(draft: Draft) -> tuple[list[tuple[int, int]], PortNames]:
    """The two port numbers of each cable, and the name of every port that has one."""
    labels: defaultdict[str, list[str]] = defaultdict(list)
    for cable in draft.cables:
        for node, port in (cable.a, cable.b):
            if port.isdecimal() and int(port) > MAX_PORT:
                raise draft.error(cable.place, f"port {port} of '{node}' is past {MAX_PORT:,}")
            labels[node].append(port)
    numbers = {node: _numbers_of(ports) for node, ports in labels.items()}
    names = {
        (node, number): port
        for node, ports in labels.items()
        for port, number in zip(ports, numbers[node], strict=True)
        if port and not port.isdecimal()
    }
    turns = {node: iter(each) for node, each in numbers.items()}
    return [(next(turns[each.a.node]), next(turns[each.b.node])) for each in draft.cables], names


def _numbers_of(ports: list[str]) -> list[int]:
    """`swp7` is 7 if all names allow that; else names count from 1. The unnamed take the rest."""
    numbers = {port: int(port) for port in ports if port.isdecimal()}
    named = {port: number_in(port) or 0 for port in ports if port and port not in numbers}
    is_distinct = len({*named.values(), *numbers.values()}) == len(named) + len(numbers)
    if is_distinct and all(0 < each <= HIGHEST_V1MODEL_PORT for each in named.values()):
        numbers |= named
    else:
        numbers |= zip(sorted(named, key=natural_key), _free(numbers), strict=False)
    free = _free(numbers)
    return [numbers[port] if port else next(free) for port in ports]


def _free(numbers: dict[str, int]) -> Iterator[int]:
    taken = set(numbers.values())
    return (number for number in count(1) if number not in taken)
