"""An independent check of allocations. It shares no code with the allocator or the router.

It sees the rack's numbers, the published circuits, and the cables of the topology.
"""

import math
from collections import Counter
from itertools import combinations


def check_tenants(rack, topology, allocations):
    """Raise AssertionError unless the tenants can all run, each in any round, at the same time."""
    holdings = [_check_tenant(rack, topology, allocation) for allocation in allocations]
    for one, other in combinations(holdings, 2):
        assert not one & other, f"two tenants hold {sorted(one & other)[0]}"


def _check_tenant(rack, topology, allocation):
    held = {("gpu", gpu) for gpu in allocation.gpus}
    assert len(held) == len(allocation.gpus), "a GPU has two ranks"
    checked = set()
    for this_round, circuits in zip(allocation.schedule.rounds, allocation.circuits, strict=True):
        needed = Counter(
            (allocation.gpus[each.src], allocation.gpus[each.dst], each.wavelengths)
            for each in this_round.transfers()
        )
        assert needed == Counter(each[:3] for each in circuits), "circuits and transfers differ"
        if id(circuits) not in checked:
            checked.add(id(circuits))
            held |= check_round(rack, topology, circuits)
    return held


def check_round(rack, topology, circuits):
    """The waveguides and fibres that circuits use, having checked that none has a clash."""
    lit, held = Counter(), set()
    for circuit in circuits:
        assert circuit.wavelengths, "a circuit has no light"
        assert set(circuit.wavelengths) <= set(range(rack.wavelengths)), "no such wavelength"
        media = list(_follow(rack, topology, circuit))
        held |= {medium for medium, _ in media}
        for place in [("sender", circuit.src), ("receiver", circuit.dst), *media]:
            lit.update((place, wavelength) for wavelength in circuit.wavelengths)
    clashes = [place for place, uses in lit.items() if uses > 1]
    assert not clashes, f"a wavelength is used twice: {clashes[0]}"
    return held


def _follow(rack, topology, circuit):
    """Walk the path, yielding each medium with the strand used; a waveguide has just one."""
    tiles = rack.tiles_per_wafer
    columns = min(tiles, math.ceil(math.sqrt(2 * tiles)))
    wafer, tile = divmod(circuit.src, tiles)
    for hop in circuit.path:
        if hasattr(hop, "src_tile"):
            assert (hop.wafer, hop.src_tile) == (wafer, tile), "the path is broken"
            assert 0 <= hop.dst_tile < tiles, "no such tile"
            places = divmod(tile, columns), divmod(hop.dst_tile, columns)
            assert math.dist(*places) == 1, "the tiles are not neighbours"
            assert 0 <= hop.number < rack.waveguides, "no such waveguide"
            yield ("waveguide", wafer, *sorted((tile, hop.dst_tile)), hop.number), None
            tile = hop.dst_tile
        else:
            ports = topology.ports(f"wafer{wafer}")
            cables = [port for port in ports if port.peer == f"wafer{hop.dst_wafer}"]
            assert 0 <= hop.number < len(cables), "no such fibre"
            cable = cables[hop.number]
            # Ports after the tiles' own are coupled to tile 0, 1, 2 and so on, round and round.
            assert (hop.src_wafer, (cable.number - 1) % tiles) == (wafer, tile), (
                "the path is broken"
            )
            yield ("fibre", cable.link), wafer
            wafer, tile = hop.dst_wafer, (cable.peer_port - 1) % tiles
    assert wafer * tiles + tile == circuit.dst, "the path ends elsewhere"
