"""Shorthands for the topology tests."""

import networkx as nx

from p4loom.scenario.loading import load
from p4loom.topology.build import build_topology


def generate(kind, **sizes):
    return build_topology(load({"topology": {"kind": kind, **sizes}}))


def read(path, **options):
    return generate("file", path=str(path), **options)


def counts(topology):
    return len(topology.hosts), len(topology.switches), len(topology.links)


def cables(topology):
    """Every cable as text, such as `h0:1 leaf0:swp1`, in a fixed order."""
    return sorted(
        " ".join(sorted(f"{node}:{topology.port_label(node, port)}" for node, port in ends))
        for ends in (((link.a, link.a_port), (link.b, link.b_port)) for link in topology.links)
    )


def everything(topology):
    """All that a file must keep. Which host comes first is kept apart, as CSV sorts them."""
    links = sorted((sorted([link[0:2], link[2:4]]), link[4:]) for link in topology.links)
    nodes = sorted(topology.hosts), sorted(topology.switches), topology.scale_up
    return nodes, links, dict(topology.port_names)


def switch_graph(topology):
    graph = nx.MultiGraph((link.a, link.b) for link in topology.links)
    return graph.subgraph(topology.switches)
