"""Checks the nodes and links that a scenario names against its topology."""

from __future__ import annotations

from dataclasses import dataclass

from p4loom.errors import did_you_mean
from p4loom.scenario.schema import Scenario
from p4loom.scenario.source import Key
from p4loom.topology.graph import Topology


@dataclass(frozen=True)
class Names:
    """Each method takes the name and where it stands in the scenario, for the error."""

    scenario: Scenario
    topology: Topology

    def host(self, name: str, key: Key) -> str:
        """`name`, if it is a host."""
        if not self.topology.is_host(self.node(name, key)):
            raise self.scenario.error(key, f"'{name}' is a switch, and a host is needed")
        return name

    def switch(self, name: str, key: Key) -> str:
        """`name`, if it is a switch."""
        if self.topology.is_host(self.node(name, key)):
            raise self.scenario.error(key, f"'{name}' is a host, and a switch is needed")
        return name

    def node(self, name: str, key: Key) -> str:
        """`name`, if the topology has it."""
        if name not in self.topology:
            hint = did_you_mean(name, [*self.topology.switches, *self.topology.hosts[:4096]])
            raise self.scenario.error(key, f"unknown node '{name}'{hint}")
        return name

    def links(self, ends: tuple[str, str], key: Key) -> list[int]:
        """The cables between two nodes, of which there must be one at least."""
        a, b = (self.node(end, key) for end in ends)
        links = self.topology.links_between(a, b)
        if not links:
            raise self.scenario.error(key, f"no link joins '{a}' and '{b}'")
        return links
