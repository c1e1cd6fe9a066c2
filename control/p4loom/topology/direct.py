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
_GLOBAL_LINKS_PER_BOARD = 5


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
    """Chips are numbered board by board. A board's outside links go to its chips in turn."""
    boards = spec.groups * spec.boards
    edges = [
        (board * _CHIPS_PER_BOARD + chip, board * _CHIPS_PER_BOARD + (chip + 1) % _CHIPS_PER_BOARD)
        for board in range(boards)
        for chip in range(_CHIPS_PER_BOARD)
    ]
    outside_links: Counter[int] = Counter()

    def next_chip(board: int) -> int:
        outside_links[board] += 1
        return board * _CHIPS_PER_BOARD + (outside_links[board] - 1) % _CHIPS_PER_BOARD

    for a, b in itertools.chain(_within_groups(spec), _between_groups(spec)):
        edges.append((next_chip(a), next_chip(b)))
    chips = boards * _CHIPS_PER_BOARD
    return _with_accelerators(spec, chips, edges, spec.active or chips)


def _within_groups(spec: Boardfly) -> Iterator[_Edge]:
    """Every pair of boards, twice if at most two apart on a ring: 11 links each among eight."""
    for first in range(0, spec.groups * spec.boards, spec.boards):
        for a, b in itertools.combinations(range(spec.boards), 2):
            is_near = min(b - a, spec.boards - (b - a)) <= 2
            yield from [(first + a, first + b)] * (2 if is_near else 1)


def _between_groups(spec: Boardfly) -> Iterator[_Edge]:
    """Every pair of groups, as often as the ports allow, from each group's boards in turn."""
    rounds = _GLOBAL_LINKS_PER_BOARD * spec.boards // max(spec.groups - 1, 1)
    turns = [itertools.cycle(range(spec.boards)) for _ in range(spec.groups)]
    for a, b in itertools.combinations(range(spec.groups), 2):
        for _ in range(rounds):
            yield a * spec.boards + next(turns[a]), b * spec.boards + next(turns[b])


def _with_accelerators(
    spec: Torus | RandomRegular | Boardfly, nodes: int, edges: Sequence[_Edge], active: int
) -> Topology:
    hosts, switches, wiring = numbered("h", active), numbered("s", nodes), Wiring(spec)
    degree = max(Counter(itertools.chain.from_iterable(edges)).values())
    gbps = spec.attachment_gbps or degree * spec.link_gbps
    wiring.join(zip(hosts, switches, strict=False), gbps=gbps, delay_us=0)
    wiring.join((switches[a], switches[b]) for a, b in edges)
    return Topology(hosts, switches, wiring.links)
