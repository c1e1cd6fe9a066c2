// Reads the MoX header, and this switch's share of the route that follows it.

error { BadMoxRoute }

parser MoxParser(packet_in packet, out mox_t mox, out mox_edge_t edge, out mox_lanes_t lanes,
                 out mox_hop_t hop, inout mox_metadata_t meta) {
    state start {
        packet.extract(mox);
        transition select(mox.kind) {
            MoxKind.DISPATCH: any_edge;
            MoxKind.REQUEST:  any_edge;
            MoxKind.RESULT:   own_hop;
            MoxKind.SUM:      sum;
            default:          accept;
        }
    }

    // Edges before ours belong to other branches. Each extract overwrites, and so drops, the last.
    state any_edge {
        verify(mox.steps != 0, error.BadMoxRoute);
        packet.extract(edge);
        mox.steps = mox.steps - 1;
        meta.removed_bytes = meta.removed_bytes + 3;
        transition select((bit<16>) edge.switch_id ^ mox.next_switch) {
            0:       own_edge;
            default: any_edge;
        }
    }

    state own_edge {
        meta.ports = meta.ports | (256w1 << edge.port);
        meta.buckets = meta.buckets | (8w1 << (edge.port & 7));
        transition select(edge.last) {
            1:       accept;
            default: any_edge;
        }
    }

    state sum {
        packet.extract(lanes);
        transition own_hop;
    }

    state own_hop {
        verify(mox.steps != 0, error.BadMoxRoute);
        packet.extract(hop);
        mox.steps = mox.steps - 1;
        meta.removed_bytes = 3;
        transition accept;
    }
}
