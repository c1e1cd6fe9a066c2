"""From the losses of walks to the few links and switches that explain them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from p4loom.topology.graph import Topology


class Observation(NamedTuple):
    """What became of the probes of one walk."""

    links: tuple[int, ...]
    sent: int
    lost: int


class Suspect(BaseModel):
    """A faulty switch or cable. `lost` of the `sent` probes that crossed it did not return."""

    kind: Literal["switch", "link"]
    nodes: list[str]
    ports: list[int] = []
    """For a link, the port at each of its nodes."""
    sent: int
    lost: int


class Diagnosis(BaseModel):
    """What probing found."""

    version: Literal[1] = 1
    links: int
    sent: int
    lost: int
    suspects: list[Suspect]
    untested: list[tuple[str, str]]
    """Links that no probe could reach, or only through a suspect that let none return."""


def diagnose(topology: Topology, observations: Sequence[Observation]) -> Diagnosis:
    """Blame the fewest links that cover every loss; a switch, if that is all of its links."""
    crossing: dict[int, set[Observation]] = defaultdict(set)
    for observation in observations:
        for link in observation.links:
            crossing[link].add(observation)
    blamed = _blame(crossing)
    cleared = {link for each in observations if each.lost < each.sent for link in each.links}
    untested = set(range(len(topology.links))) - cleared - blamed
    suspects, covered = [], set()
    for switch in topology.switches:
        links = {port.link for port in topology.ports(switch)}
        if len(links & blamed) > 1 and links <= blamed | untested:
            covered |= links
            seen = set().union(*(crossing[link] for link in links))
            suspects.append(_suspect("switch", [switch], [], seen))
    for index in sorted(blamed - covered):
        a, a_port, b, b_port, *_ = topology.links[index]
        suspects.append(_suspect("link", [a, b], [a_port, b_port], crossing[index]))
    hidden = (topology.links[index] for index in sorted(untested - covered))
    return Diagnosis(
        links=len(topology.links),
        sent=sum(each.sent for each in observations),
        lost=sum(each.lost for each in observations),
        suspects=suspects,
        untested=[(link.a, link.b) for link in hidden],
    )


def _blame(crossing: dict[int, set[Observation]]) -> set[int]:
    """Take the link whose unexplained walks lose most, until none loses; then drop any spare."""
    unexplained = {link: set(seen) for link, seen in crossing.items() if _loss(seen)}
    blamed: list[int] = []
    while unexplained:
        worst = max(unexplained, key=lambda link: (_loss(unexplained[link]), len(crossing[link])))
        blamed.append(worst)
        for observation in list(unexplained[worst]):
            for link in unexplained.keys() & observation.links:
                unexplained[link].discard(observation)
                if not _loss(unexplained[link]):
                    del unexplained[link]
    needed = set(blamed)
    for link in blamed:
        losing = (each for each in crossing[link] if each.lost)
        if all(len(needed.intersection(each.links)) > 1 for each in losing):
            needed.remove(link)
    return needed


def _loss(seen: set[Observation]) -> float:
    return sum(each.lost for each in seen) / max(1, sum(each.sent for each in seen))


def _suspect(
    kind: Literal["switch", "link"], nodes: list[str], ports: list[int], seen: set[Observation]
) -> Suspect:
    sent, lost = sum(each.sent for each in seen), sum(each.lost for each in seen)
    return Suspect(kind=kind, nodes=nodes, ports=ports, sent=sent, lost=lost)
