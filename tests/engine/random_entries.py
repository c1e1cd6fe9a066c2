"""Seeded P4Runtime updates for any program, drawn from its P4Info."""

from finsy.proto import p4i, p4r


def encoded(value):
    return value.to_bytes((value.bit_length() + 7) // 8 or 1)


def insert(**entity):
    return p4r.Update(type="INSERT", entity=entity)


def modify(**entity):
    return p4r.Update(type="MODIFY", entity=entity)


def delete(**entity):
    return p4r.Update(type="DELETE", entity=entity)


def replicas(pairs):
    return [{"egress_port": port, "instance": instance} for port, instance in pairs]


def multicast_group(number, pairs):
    group = {"multicast_group_id": number, "replicas": replicas(pairs)}
    return insert(packet_replication_engine_entry={"multicast_group_entry": group})


def clone_session(number, pairs):
    session = {"session_id": number, "replicas": replicas(pairs)}
    return insert(packet_replication_engine_entry={"clone_session_entry": session})


def named(infos, name):
    (info,) = (each for each in infos if f".{each.preamble.name}".endswith(f".{name}"))
    return info


class RandomEntries:
    """`pools` lists the values to draw for a match field or parameter of a given name.

    A prefix may be listed as (value, length). Anything without a pool gets random bits.
    """

    def __init__(self, program, rng, pools):
        self.p4info, self.rng, self.pools = program.schema.p4info, rng, pools

    def fill(self, table_name, count, **pools):
        """Inserts, some of which may repeat a key; or a default action, if there is no key."""
        table = named(self.p4info.tables, table_name)
        entries = [self.entry(table, **pools) for _ in range(count)]
        return [(insert if table.match_fields else modify)(table_entry=each) for each in entries]

    def entry(self, table, **pools):
        pools = self.pools | pools
        entry = p4r.TableEntry(table_id=table.preamble.id, is_default_action=not table.match_fields)
        for field in table.match_fields:
            if match := self._match(field, pools):
                entry.match.add(field_id=field.id, **match)
            if field.match_type not in (p4i.MatchField.EXACT, p4i.MatchField.LPM):
                # Distinct, since the specification lets either of two equal priorities win.
                entry.priority = self.rng.randrange(1, 1 << 30)
        entry.action.action.CopyFrom(self.action(table, pools))
        return entry

    def action(self, table, pools):
        allowed = [each.id for each in table.action_refs if each.scope != each.DEFAULT_ONLY]
        chosen = self.rng.choice(allowed)
        (info,) = (each for each in self.p4info.actions if each.preamble.id == chosen)
        action = p4r.Action(action_id=chosen)
        for param in info.params:
            action.params.add(param_id=param.id, value=encoded(self._draw(param, pools)))
        return action

    def _draw(self, field, pools):
        pool = pools.get(field.name)
        return self.rng.choice(pool) if pool else self.rng.getrandbits(field.bitwidth)

    def _match(self, field, pools):
        rng, width, value = self.rng, field.bitwidth, self._draw(field, pools)
        if field.match_type == p4i.MatchField.EXACT:
            return {"exact": {"value": encoded(value)}}
        if field.match_type == p4i.MatchField.LPM:
            value, length = value if isinstance(value, tuple) else (value, rng.randint(0, width))
            value = value >> (width - length) << (width - length)
            return length and {"lpm": {"value": encoded(value), "prefix_len": length}}
        if rng.random() < 0.3:
            return None
        if field.match_type == p4i.MatchField.OPTIONAL:
            return {"optional": {"value": encoded(value)}}
        if field.match_type == p4i.MatchField.TERNARY:
            mask = rng.getrandbits(width) & rng.getrandbits(width) | 1
            return {"ternary": {"value": encoded(value & mask), "mask": encoded(mask)}}
        low, high = sorted((value, self._draw(field, pools)))
        return {"range": {"low": encoded(low), "high": encoded(high)}}
