"""Seeded entries and packets, valid and mangled, for the engine's own test programs."""

import struct

from finsy.proto import p4r
from random_entries import (
    RandomEntries,
    clone_session,
    delete,
    insert,
    modify,
    multicast_group,
    named,
)


def mangled(rng, frame, header_bytes=128):
    """Usually the frame itself; else cut short, lengthened, or with bits flipped."""
    roll = rng.random()
    if roll < 0.75:
        return frame
    if roll < 0.83:
        return frame[: rng.randint(1, min(len(frame), header_bytes))]
    if roll < 0.86:
        return frame + rng.randbytes(rng.randrange(64))
    changed = bytearray(frame)
    for _ in range(rng.randint(1, 4)):
        changed[rng.randrange(min(len(frame), header_bytes))] ^= 1 << rng.randrange(8)
    return bytes(changed)


def edgy(rng, size_bytes):
    """Bytes that are often a limit of the signed or unsigned range."""
    top = 1 << (8 * size_bytes)
    edges = (0, 1, top - 1, top // 2, top // 2 - 1, rng.randrange(top))
    return (rng.choice(edges) if rng.random() < 0.4 else rng.randrange(top)).to_bytes(size_bytes)


def internet_checksum(data):
    return (0xFFFF - (int.from_bytes(data) % 0xFFFF or 0xFFFF * any(data))).to_bytes(2)


def arithmetic(program, rng):
    def packet():
        words = edgy(rng, 8) + edgy(rng, 8)
        shift = rng.choice((rng.randrange(18), rng.randrange(60, 68), rng.randrange(256)))
        frame = bytes([shift]) + b"".join(edgy(rng, 2) for _ in range(3)) + words
        frame += internet_checksum(words) + edgy(rng, 256) + edgy(rng, 17) + edgy(rng, 17)
        return rng.randint(1, 4), mangled(rng, frame + rng.randbytes(rng.randrange(9)))

    return [], packet


def structures(program, rng):
    def item():
        kind = rng.choice((1, 1, 1, 1, 2, 3, 4, 5, 6, 8, 9))
        if kind == 1:
            return b"\1" + rng.choice((b"\0\0", b"\xff\xf0", *[rng.randbytes(2)] * 12))
        if kind >= 6:
            bits = rng.choice((0, 8, 16, 96, 104, 12))
            return bytes([kind, bits]) + rng.randbytes(bits // 8 + (kind == 6))
        return bytes([kind]) + rng.randbytes(4 if kind % 2 else 1)

    def packet():
        frame = bytes([rng.randrange(11) << 4 | rng.randrange(4)])
        frame += b"".join(item() for _ in range(rng.randrange(8))) + b"\0" + rng.randbytes(3)
        return rng.randint(1, 4), mangled(rng, frame)

    return [], packet


def paths(program, rng):
    def some_replicas():
        return rng.sample([(port, rid) for port in range(16) for rid in (0, 7)], rng.randint(1, 3))

    def packet():
        flags = rng.getrandbits(8) & (rng.getrandbits(8) | 0xF8)
        frame = bytes([flags, rng.getrandbits(8) & rng.choice((0xFF, 0xF3)), 0, rng.randrange(256)])
        return rng.randint(1, 4), (frame + rng.randbytes(12))[: rng.randint(3, 16)]

    groups = [multicast_group(number, some_replicas()) for number in (1, 2)]
    return groups + [clone_session(number, some_replicas()) for number in (1, 2)], packet


def tables(program, rng):
    stem = rng.getrandbits(80)
    pools = {
        "small": rng.sample(range(512), 12),
        "medium": [rng.getrandbits(16) for _ in range(6)],
        "large": [stem ^ rng.getrandbits(rng.randrange(81)) for _ in range(12)],
    }
    entries = RandomEntries(program, rng, pools)
    updates = []
    for table in ("by_exact", "by_prefix", "by_ternary", "by_range"):
        # BMv2 cannot read back an entry that has bits outside the mask in its table's key.
        medium = [value & 0x0FF0 if table == "by_ternary" else value for value in pools["medium"]]
        updates += (inserts := entries.fill(table, 40, medium=medium))
        info = named(entries.p4info.tables, table)
        for update in rng.sample(inserts, 8):
            changed = p4r.TableEntry(action={"action": entries.action(info, pools)})
            changed.MergeFrom(_key_of(update.entity.table_entry))
            updates += [rng.choice((modify, delete))(table_entry=changed)] * rng.randint(1, 2)
    updates += _profile_updates(entries, "by_profile", with_groups=False)
    if rng.random() < 0.3:
        updates += _one_shot_updates(entries, "by_selector")
    else:
        updates += _profile_updates(entries, "by_selector", with_groups=True)

    def packet():
        small, medium, large = (
            rng.choice(pool) ^ rng.getrandbits(rng.choice((0, 0, 1, 8))) for pool in pools.values()
        )
        frame = struct.pack("!BHH", rng.choice((1, 2, 0xFF)), small, medium) + large.to_bytes(10)
        return rng.randint(1, 4), mangled(rng, frame + rng.randbytes(rng.randrange(40)))

    return updates, packet


def _key_of(entry):
    return p4r.TableEntry(table_id=entry.table_id, match=entry.match, priority=entry.priority)


def _one_shot_updates(entries, table_name):
    rng, table = entries.rng, named(entries.p4info.tables, table_name)
    updates = []
    for small in entries.pools["small"]:
        entry = entries.entry(table, small=[small])
        actions = entry.action.action_profile_action_set.action_profile_actions
        for _ in range(rng.randint(1, 4)):
            actions.add(action=entries.action(table, {}), weight=rng.randint(1, 3))
        updates.append(insert(table_entry=entry))
    return updates


def _profile_updates(entries, table_name, with_groups):
    rng, table = entries.rng, named(entries.p4info.tables, table_name)
    profile = {"action_profile_id": table.implementation_id}
    updates = [
        insert(
            action_profile_member={**profile, "member_id": n, "action": entries.action(table, {})}
        )
        for n in range(1, 7)
    ]
    choices = [{"action_profile_member_id": number} for number in range(1, 7)]
    for number in range(1, 4) if with_groups else ():
        chosen = rng.sample(range(1, 7), rng.randint(1, 4))
        members = [{"member_id": each, "weight": rng.randint(1, 3)} for each in sorted(chosen)]
        updates.append(
            insert(action_profile_group={**profile, "group_id": number, "members": members})
        )
        choices += [{"action_profile_group_id": number}] * 4
    for _ in range(10):
        entry = entries.entry(table)
        entry.action.CopyFrom(p4r.TableAction(**rng.choice(choices)))
        updates.append(insert(table_entry=entry))
    member = {**profile, "member_id": 1, "action": entries.action(table, {})}
    return [*updates, modify(action_profile_member=member)]
