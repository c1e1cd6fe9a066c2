"""What a fabric is made of, and how far apart its hosts are."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from p4loom.topology.graph import Topology

# Cable ends visited in the search for the diameter; this many take a few seconds.
_MOST_SEARCH_STEPS = 500_000_000
_WORD_BITS = 64


@dataclass(frozen=True)
class Diameter:
    """The most switches on a shortest path between hosts, or why that is not known."""

    switches: int | None
    note: str = ""


class Census:
    """Counts over a topology, by arrays, so that millions of cables take a second or two.

    Switches that stand for a server's inside, and their links to its GPUs, are not counted.
    """

    def __init__(self, topology: Topology) -> None:
        self.hosts = len(topology.hosts)
        nodes = (*topology.hosts, *topology.switches)
        number = {name: index for index, name in enumerate(nodes)}.__getitem__
        links = topology.links
        a, b = (np.fromiter(map(number, map(itemgetter(i), links)), np.intp) for i in (0, 2))
        # Hosts have the lower numbers, so a cable's host, if it has one, is its low end.
        self._low, self._high = np.minimum(a, b), np.maximum(a, b)
        self._gbps, delay = (np.fromiter(map(itemgetter(i), links), float) for i in (4, 5))
        self._is_bought = np.arange(len(nodes)) >= self.hosts
        self._is_bought[list(map(number, topology.scale_up))] = False
        self._to_host = self._low < self.hosts
        self._is_cable = ~self._to_host | self._is_bought[self._high]
        is_on_board = self._to_host & (delay == 0) & delay.any()
        self._is_optical = self._is_cable & ~is_on_board

    @property
    def switches(self) -> int:
        """Switches."""
        return int(self._is_bought.sum())

    @property
    def links(self) -> int:
        """Cables, those of hosts included."""
        return int(self._is_cable.sum())

    @property
    def switch_ports(self) -> int:
        """Ports in use on all switches together."""
        return int(self._ports.sum())

    @property
    def most_ports(self) -> int:
        """Ports in use on the fullest switch."""
        return int(self._ports.max(initial=0))

    @property
    def switch_gbps(self) -> float:
        """The rate of all ports of the largest switch."""
        return float(self._at_nodes(self._gbps)[self._is_bought].max(initial=0))

    @property
    def host_gbps(self) -> float:
        """The rate of all ports of the fastest host."""
        return float(self._at_nodes(self._gbps)[: self.hosts].max(initial=0))

    @property
    def natural_optic_gbps(self) -> float:
        """The smallest module that serves any one NIC, or any one cable."""
        rates = self._gbps * self._is_optical
        return float(max(self._at_nodes(rates)[: self.hosts].max(initial=0), rates.max(initial=0)))

    def optics(self, optic_gbps: float) -> tuple[int, int]:
        """Modules in all, and in switches. A module breaks out into any ports of its node."""
        modules = np.ceil(self._at_nodes(self._gbps * self._is_optical) / optic_gbps - 1e-9)
        return int(modules.sum()), int(modules[self._is_bought].sum())

    def diameter(self, *, unlimited: bool = False) -> Diameter:
        """A breadth-first search from 64 hosts at a time, with a bit for each."""
        if self.hosts < 2:
            return Diameter(None)
        if not self._at_nodes(self._gbps)[: self.hosts].all():
            return Diameter(None, "some hosts have no cable")
        places, starts = self._host_places
        tails, heads = self._trunk_ends
        first_ends = np.flatnonzero(np.diff(heads, prepend=-1))
        rounds, most = math.ceil(len(starts) / _WORD_BITS), 0
        owners = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(places)))
        for batch in range(rounds):
            chosen = owners // _WORD_BITS == batch
            reach = np.zeros(len(self._is_bought), np.uint64)
            bits = np.uint64(1) << (owners[chosen] % _WORD_BITS).astype(np.uint64)
            np.bitwise_or.at(reach, places[chosen], bits)
            everyone, switches = np.bitwise_or.reduce(bits), 1
            while (np.bitwise_or.reduceat(reach[places], starts) != everyone).any():
                before = reach.copy()
                if len(heads):
                    reach[heads[first_ends]] |= np.bitwise_or.reduceat(before[tails], first_ends)
                if np.array_equal(reach, before):
                    return Diameter(None, "some hosts have no path between them")
                switches += 1
                steps = rounds * switches * (len(tails) + len(places))
                if steps > _MOST_SEARCH_STEPS and not unlimited:
                    return Diameter(None, "skipped the diameter, for its size; --full finds it")
            most = max(most, switches)
        return Diameter(most)

    @cached_property
    def _ports(self) -> NDArray[np.float64]:
        return self._at_nodes(np.ones(len(self._gbps)))[self._is_bought]

    @property
    def _host_places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The switches of each host, end to end, and where each starts. Alike hosts count once."""
        hosts, switches = self._low[self._to_host], self._high[self._to_host]
        ordered = switches[np.lexsort((switches, hosts))].tolist()
        ends = np.cumsum(np.bincount(hosts)).tolist()
        kinds = {tuple(ordered[start:end]) for start, end in zip([0, *ends], ends, strict=False)}
        sizes = [len(kind) for kind in kinds]
        return np.array([each for kind in kinds for each in kind]), np.cumsum([0, *sizes[:-1]])

    @property
    def _trunk_ends(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Cables between switches, in both directions, sorted by where they arrive."""
        low, high = self._low[~self._to_host], self._high[~self._to_host]
        tails, heads = np.concatenate([low, high]), np.concatenate([high, low])
        order = np.argsort(heads, kind="stable")
        return tails[order], heads[order]

    def _at_nodes(self, per_link: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each node, the sum over its cables."""
        count = len(self._is_bought)
        low, high = (np.bincount(ends, per_link, count) for ends in (self._low, self._high))
        return np.asarray(low + high, np.float64)
