"""The cabling of a LUMORPH rack: a switch for each wafer, and a cable for each tile and fibre."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from p4loom.scenario.optical import Lumorph
from p4loom.topology.graph import Link, Topology

GPU_PORT = 1


class FibreEnd(NamedTuple):
    """Where a fibre meets a wafer: the tile it is coupled to, and its port on the switch."""

    wafer: int
    tile: int
    port: int


def wafer_name(wafer: int) -> str:
    """The switch that stands for a wafer."""
    return f"wafer{wafer}"


def gpu_name(gpu: int) -> str:
    """The host that stands for a GPU. GPUs fill wafer 0 first."""
    return f"h{gpu}"


def tile_port(tile: int) -> int:
    """The wafer's port for one of its tiles."""
    return tile + 1


def fibre_end(rack: Lumorph, wafer: int, peer: int, fibre: int) -> FibreEnd:
    """This wafer's end of one of its fibres to `peer`. The ends are dealt out over the tiles."""
    place = (peer - (peer > wafer)) * rack.fibres_per_pair + fibre
    return FibreEnd(wafer, place % rack.tiles_per_wafer, rack.tiles_per_wafer + 1 + place)


def lumorph(rack: Lumorph) -> Topology:
    """The rack as a fabric. Waveguides lie inside a wafer, so they are not cables."""
    # Every circuit crosses two tile cables, so with half on each it costs one round, however far.
    tile_delay_us = rack.round_us / 2
    links = []
    for gpu in range(rack.gpus):
        wafer, tile = divmod(gpu, rack.tiles_per_wafer)
        cable = gpu_name(gpu), GPU_PORT, wafer_name(wafer), tile_port(tile)
        links.append(Link(*cable, rack.link_gbps, tile_delay_us))
    for a, b in combinations(range(rack.wafers), 2):
        for fibre in range(rack.fibres_per_pair):
            a_port, b_port = fibre_end(rack, a, b, fibre).port, fibre_end(rack, b, a, fibre).port
            links.append(Link(wafer_name(a), a_port, wafer_name(b), b_port, rack.link_gbps, 0))
    hosts = [gpu_name(gpu) for gpu in range(rack.gpus)]
    return Topology(hosts, [wafer_name(wafer) for wafer in range(rack.wafers)], links)
