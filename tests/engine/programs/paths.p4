// Every path through the switch. A frame asks for them with flags, and each copy that leaves says
// what egress saw.
#include <core.p4>
#include <v1model.p4>

header request_t {
    bit<1> resubmit;
    bit<1> recirculate;
    bit<1> ingress_clone;
    bit<1> egress_clone;
    bit<1> truncate;
    bit<1> drop_in_egress;
    bit<2> priority;
    bit<4> port;
    bit<2> group;
    bit<2> session;
    bit<8> special;
    bit<8> laps;
}

header seen_t {
    bit<8>  instance_type;
    bit<8>  ingress_port;
    bit<8>  egress_rid;
    bit<8>  kept;
    bit<8>  lost;
    bit<16> packet_length;
}

struct headers_t {
    request_t request;
    seen_t    seen;
}

struct metadata_t {
    @field_list(1)
    bit<8> kept;
    bit<8> lost;
}

const bit<32> NORMAL       = 0;
const bit<32> EGRESS_CLONE = 2;

// Values of `special`. BMv2 would never finish these, or would not repeat them.
const bit<8> RECIRCULATE_FOR_EVER = 1;
const bit<8> RESUBMIT_FOR_EVER    = 2;
const bit<8> CLONE_FOR_EVER       = 3;
const bit<8> LOOP_FOR_EVER        = 4;
const bit<8> FAIL_ASSERTION       = 5;
const bit<8> DRAW_RANDOM          = 6;
const bit<8> TELL_TIME            = 7;
const bit<8> LOG                  = 8;
const bit<8> INDEX_ANYWHERE       = 9;

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {
    state start {
        packet.extract(hdr.request);
        transition accept;
    }
}

#define R hdr.request

control Inbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    register<bit<8>>(4) cells;
    counter(4, CounterType.packets) tallies;

    action loop_for_ever() {
        for (bit<8> even = 0; even != (R.laps | 1); even = even + 2) {
            meta.lost = meta.lost + even;
        }
    }

    apply {
        if (!R.isValid()) {
            mark_to_drop(standard);
            exit;
        }
        bool first = standard.instance_type == NORMAL;
        meta.kept = meta.kept + 1;
        meta.lost = meta.lost + 1;
        standard.egress_spec = (bit<9>) R.port;
        standard.mcast_grp = (bit<16>) R.group;
        standard.priority = (bit<3>) R.priority;
        if (R.ingress_clone == 1 && first) {
            clone_preserving_field_list(CloneType.I2E, (bit<32>) R.session, 1);
        }
        if ((R.resubmit == 1 && first) || R.special == RESUBMIT_FOR_EVER) {
            resubmit_preserving_field_list(1);
        }
        if (R.truncate == 1) {
            truncate(9);
        }
        assert(R.special != FAIL_ASSERTION);
        switch (R.special) {
            LOOP_FOR_EVER: { loop_for_ever(); }
            DRAW_RANDOM:   { random(R.laps, 10, 13); }
            TELL_TIME:     { R.laps = (bit<8>) standard.ingress_global_timestamp; }
            LOG: {
                log_msg("port {} after {} laps", { R.port, R.laps });
                log_msg("no values");
            }
            INDEX_ANYWHERE: {
                tallies.count((bit<32>) R.laps);
                cells.write((bit<32>) R.laps, 0x55);
                cells.read(R.laps, (bit<32>) R.laps);
            }
        }
    }
}

control Outbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        hdr.seen = {
            (bit<8>) standard.instance_type, (bit<8>) standard.ingress_port,
            (bit<8>) standard.egress_rid, meta.kept, meta.lost, (bit<16>) standard.packet_length
        };
        bool is_clone = standard.instance_type == EGRESS_CLONE;
        if ((R.egress_clone == 1 && !is_clone) || R.special == CLONE_FOR_EVER) {
            clone_preserving_field_list(CloneType.E2E, (bit<32>) R.session, 1);
        }
        if ((R.recirculate == 1 && !is_clone) || R.special == RECIRCULATE_FOR_EVER) {
            R.recirculate = 0;
            R.group = 0;
            R.laps = R.laps + 1;
            recirculate_preserving_field_list(1);
        }
        if (R.drop_in_egress == 1 && !is_clone) {
            mark_to_drop(standard);
        }
    }
}

#include "plain.p4"

V1Switch(Parse(), NoChecksum(), Inbound(), Outbound(), NoChecksum(), EmitAll()) main;
