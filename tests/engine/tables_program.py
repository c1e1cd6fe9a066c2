"""Short spellings for the entities and frames of tables.p4."""

import struct

from engine_programs import program
from finsy.proto import p4r
from random_entries import encoded, named

P4INFO = program("tables").schema.p4info
_FOUND = ("exact", "lpm", "ternary", "range", "constant", "profile", "selector")
_FOUND += ("direct_color", "color", "stored")


def id_of(kind, name):
    return named(getattr(P4INFO, kind), name).preamble.id


def action(name, *values):
    params = [{"param_id": n, "value": _bytes(value)} for n, value in enumerate(values, 1)]
    return {"action_id": id_of("actions", name), "params": params}


def exact(field_id, value):
    return {"field_id": field_id, "exact": {"value": _bytes(value)}}


def prefix(value, length):
    return {"field_id": 1, "lpm": {"value": _bytes(value), "prefix_len": length}}


def entry(table, *match, run=None, **fields):
    if run:
        fields["action"] = {"action": run}
    return p4r.TableEntry(table_id=id_of("tables", table), match=match, **fields)


def exact_entry(small=1, run=None, **fields):
    run = run or action("set_exact", 7)
    return entry("by_exact", exact(1, small), exact(2, 0), run=run, **fields)


def member(number, value=1):
    run = action("set_selector", value)
    return {
        "action_profile_id": id_of("action_profiles", "spread"),
        "member_id": number,
        "action": run,
    }


def group(number, weights):
    members = [{"member_id": key, "weight": weight} for key, weight in weights.items()]
    return {
        "action_profile_id": id_of("action_profiles", "spread"),
        "group_id": number,
        "members": members,
    }


def frame(small=1, medium=0, large=0, port=0):
    return struct.pack("!BHH", port, small, medium) + large.to_bytes(10)


def found(device, now=0, **keys):
    """What each table wrote into a frame with these keys."""
    [(_, output)] = device.switch.process(1, frame(**keys), now)
    return dict(zip(_FOUND, output[15:], strict=True))


def _bytes(value):
    return value if isinstance(value, bytes) else encoded(value)
