"""scapy layers for MoX, as p4src/mox_headers.p4 lays it out.

    Ether() / MoX(kind="DISPATCH", edges=[MoXEdge(), ...]) / [MoXManifest()] / token
    Ether() / MoX(kind="RESULT", hops=[MoXHop(), ...]) / result
    Ether() / MoX(kind="SUM", lanes=pack_lanes([...]), hops=[MoXHop(), ...])

`steps` and `checksum` are worked out when the packet is built, unless they are given.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import Any, ClassVar

from scapy.fields import (
    BitField,
    ByteEnumField,
    ByteField,
    ConditionalField,
    FieldLenField,
    IEEEFloatField,
    IntField,
    PacketListField,
    ShortField,
    XIntField,
    XShortField,
    XStrFixedLenField,
)
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Raw, bind_layers

ETHER_TYPE = 0x88B5
DISPATCH, REQUEST, RESULT, SUM = 1, 2, 3, 4
KINDS = {DISPATCH: "DISPATCH", REQUEST: "REQUEST", RESULT: "RESULT", SUM: "SUM"}
LANES_BYTES = 1024

_STEPS_AT, _CHECKSUM, _CHECKED = 2, slice(3, 7), slice(7, 23)


class _Row(Packet):
    """An item of a list, which carries no payload."""

    def extract_padding(self, rest: bytes) -> tuple[bytes, bytes]:
        return b"", rest


class MoXEdge(_Row):
    """A copy to make. `port` is a place among the switch's cabled ports, from 0."""

    fields_desc: ClassVar = [
        BitField("last", 1, 1),
        BitField("switch_id", 0, 15),
        ByteField("port", 0),
    ]


class MoXHop(_Row):
    """A step towards the source, and the members whose results meet at that switch."""

    fields_desc: ClassVar = [ByteField("port", 0), XShortField("expects", 0)]


def _route(name: str, row: type[Packet], kinds: tuple[int, int]) -> Any:
    rows = PacketListField(name, [], row, count_from=lambda mox: mox.steps, max_count=255)
    return ConditionalField(rows, lambda mox: mox.kind in kinds)


class MoX(Packet):
    """The header, with the route that is left and, in a SUM, the lanes."""

    fields_desc: ClassVar = [
        ShortField("next_switch", 0),
        ByteField("steps", None),
        XIntField("checksum", None),
        ByteEnumField("kind", DISPATCH, KINDS),
        BitField("reserved", 0, 5),
        BitField("retry", 0, 1),
        BitField("wide", 0, 1),
        BitField("overflow", 0, 1),
        ShortField("source", 0),
        IntField("message", 1),  # an unused slot holds the tag of all zeros
        IntField("first_slot", 0),
        ShortField("part", 0),
        XShortField("holds", 1),
        ConditionalField(
            XStrFixedLenField("lanes", bytes(LANES_BYTES), LANES_BYTES), lambda mox: mox.kind == SUM
        ),
        _route("edges", MoXEdge, (DISPATCH, REQUEST)),
        _route("hops", MoXHop, (RESULT, SUM)),
    ]

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        has_manifest = self.kind == REQUEST or (self.kind == DISPATCH and self.part == 0)
        return MoXManifest if has_manifest and MoXManifest.fits(payload) else Raw

    def post_build(self, header: bytes, payload: bytes) -> bytes:
        built = bytearray(header)
        if self.steps is None:
            built[_STEPS_AT] = len(self.edges or self.hops or ())
        if self.checksum is None:
            built[_CHECKSUM] = self._checksum_of(header + payload, payload).to_bytes(4)
        return bytes(built) + payload

    def checksum_is_good(self) -> bool:
        """For a packet that was read from the wire."""
        return bool(self.checksum == self._checksum_of(bytes(self), bytes(self.payload)))

    def lane_values(self) -> list[int]:
        """A SUM's lanes as signed numbers: 512 of 16 bits, or 256 of 32 when `wide`."""
        return [value for (value,) in struct.iter_unpack("!i" if self.wide else "!h", self.lanes)]

    def _checksum_of(self, built: bytes, payload: bytes) -> int:
        """The route is left out, since every switch shortens it."""
        body = built[_CHECKED.stop : _CHECKED.stop + LANES_BYTES] if self.kind == SUM else payload
        return zlib.crc32(built[_CHECKED] + body)


class MoXStop(_Row):
    """A switch of the tree: its parent's index, and the port towards that."""

    fields_desc: ClassVar = [ByteField("parent_stop", 0), ByteField("port", 0)]


class MoXMember(_Row):
    """An accelerator that gets the token."""

    fields_desc: ClassVar = [ShortField("host", 0), ByteField("stop", 0), ByteField("port", 0)]


class MoXChoice(_Row):
    """An expert to run, on which member, and its gate."""

    fields_desc: ClassVar = [
        ByteField("member", 0),
        ShortField("expert", 0),
        IEEEFloatField("gate", 1),
    ]


class MoXManifest(Packet):
    """Begins a token's first part and every REQUEST. Only hosts read it."""

    fields_desc: ClassVar = [
        IEEEFloatField("step", 1),
        FieldLenField("stop_count", None, count_of="stops", fmt="B"),
        FieldLenField("member_count", None, count_of="members", fmt="B"),
        FieldLenField("choice_count", None, count_of="choices", fmt="B"),
        PacketListField("stops", [], MoXStop, lambda own: own.stop_count, max_count=255),
        PacketListField("members", [], MoXMember, lambda own: own.member_count, max_count=255),
        PacketListField("choices", [], MoXChoice, lambda own: own.choice_count, max_count=255),
    ]

    @staticmethod
    def fits(body: bytes) -> bool:
        """False for a body that is too short to be a whole manifest, as a test's may be."""
        return len(body) >= 7 and len(body) >= 7 + 2 * body[4] + 4 * body[5] + 7 * body[6]


def pack_lanes(values: Sequence[int], *, wide: bool = False) -> bytes:
    """Signed numbers as the `lanes` of a SUM, filled up with zeros."""
    return struct.pack(f"!{len(values)}{'i' if wide else 'h'}", *values).ljust(LANES_BYTES, b"\0")


bind_layers(Ether, MoX, type=ETHER_TYPE)
