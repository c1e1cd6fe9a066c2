"""Direct-connect fabrics. Node i is switch `s<i>`, with accelerator `h<i>` on its port 1."""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from p4loom.scenario.topologies import Boardfly, RandomRegular, Torus
from p4loom.topology.graph import Topology
from p4loom.topology.wiring import Wiring, check_size, numbered

_Edge = tuple[int, int]
_CHIPS_PER_BOARD = 4
# The chip-level wiring is not published. This one has the published 11 links from a board to its
# group and 5 beyond, four outside links on every chip, and the published diameter of 7.
# Each local link is (boards ahead, own chip, that board's chip).
_LOCAL_LINKS = ((1, 0, 1), (1, 2, 3), (2, 1, 0), (2, 3, 2), (3, 0, 2), (4, 1, 1))
_GLOBAL_CHIPS = (0, 1, 2, 3, 3)


def torus(spec: Torus) -> Topology:
    """The last dimension counts fastest. One of size 2 has one cable, not a ring of two."""
    nodes = math.prod(spec.dims)
    check_size(nodes + sum(nodes if size > 2 else nodes // 2 * (size - 1) for size in spec.dims))
    edges, stride = [], nodes
    for size in spec.dims:
        stride //= size
        for node in range(nodes):
            if node // stride % size < size - 1:
                edges.append((node, node + stride))
            elif size > 2:
                edges.append((node, node - stride * (size - 1)))
    return _with_accelerators(spec, nodes, edges, nodes)


def random_regular(spec: RandomRegular) -> Topology:
    """networkx's graph for that seed, or the first connected one drawn after it."""
    import networkx as nx

    check_size(spec.nodes + spec.nodes * spec.degree // 2)
    chance = random.Random(spec.seed)
    if spec.degree == 2:  # only a ring is connected, and drawing one by luck takes long
        graph = nx.cycle_graph(chance.sample(range(spec.nodes), spec.nodes))
    elif 2 * spec.degree > spec.nodes:  # drawing stalls when dense; these are always connected
        sparse = nx.random_regular_graph(spec.nodes - 1 - spec.degree, spec.nodes, chance)
        graph = nx.complement(sparse)
    else:
        draws = (
            nx.random_regular_graph(spec.degree, spec.nodes, chance) for _ in itertools.count()
        )
        graph = next(filter(nx.is_connected, draws))
    edges = sorted((min(edge), max(edge)) for edge in graph.edges)
    return _with_accelerators(spec, spec.nodes, edges, spec.nodes)


def boardfly(spec: Boardfly) -> Topology:
    """Chips are numbered board by board, and boards group by group."""
    chips = spec.groups * spec.boards * _CHIPS_PER_BOARD
    rings = [
        (first + chip, first + (chip + 1) % _CHIPS_PER_BOARD)
        for first in range(0, chips, _CHIPS_PER_BOARD)
        for chip in range(_CHIPS_PER_BOARD)
    ]
    edges = [*rings, *_within_groups(spec), *_between_groups(spec)]
    return _with_accelerators(spec, chips, edges, spec.active or chips)


def _chip(spec: Boardfly, group: int, board: int, chip: int) -> int:
    return (group * spec.boards + board % spec.boards) * _CHIPS_PER_BOARD + chip


def _within_groups(spec: Boardfly) -> Iterator[_Edge]:
    for group, board in itertools.product(range(spec.groups), range(spec.boards)):
        for ahead, own_chip, far_chip in _LOCAL_LINKS:
            # Boards that face each other across the ring would be joined twice over.
            if 2 * ahead < spec.boards or (2 * ahead == spec.boards and board < ahead):
                yield (
                    _chip(spec, group, board, own_chip),
                    _chip(spec, group, board + ahead, far_chip),
                )


def _between_groups(spec: Boardfly) -> Iterator[_Edge]:
    """Every pair of groups, as often as the ports allow, from each group's boards in turn."""
    ports = [(board, chip) for chip in _GLOBAL_CHIPS for board in range(spec.boards)]
    free = [iter(ports) for _ in range(spec.groups)]
    for a, b in itertools.combinations(range(spec.groups), 2):
        for _ in range(len(ports) // (spec.groups - 1)):
            yield _chip(spec, a, *next(free[a])), _chip(spec, b, *next(free[b]))


def _with_accelerators(
    spec: Torus | RandomRegular | Boardfly, nodes: int, edges: Sequence[_Edge], active: int
) -> Topology:
    hosts, switches, wiring = numbered("h", active), numbered("s", nodes), Wiring(spec)
    degree = max(Counter(itertools.chain.from_iterable(edges)).values())
    gbps = spec.attachment_gbps or degree * spec.link_gbps
    wiring.join(zip(hosts, switches, strict=False), gbps=gbps, delay_us=0)
    wiring.join((switches[a], switches[b]) for a, b in edges)
    return Topology(hosts, switches, wiring.links)
