// Every kind of table, and what a controller can attach to one. Each table writes what it found
// into one byte of the frame, which then goes back, or to the controller.
#include <core.p4>
#include <v1model.p4>

@controller_header("packet_out")
header packet_out_t {
    bit<9> port;
    bit<7> note;
}

@controller_header("packet_in")
header packet_in_t {
    bit<9> port;
    bit<7> note;
}

header keys_t {
    bit<8>  port;
    bit<7>  unused;
    bit<9>  small;
    bit<16> medium;
    bit<80> large;
}

header found_t {
    bit<8> exact_value;
    bit<8> lpm_value;
    bit<8> ternary_value;
    bit<8> range_value;
    bit<8> constant_value;
    bit<8> profile_value;
    bit<8> selector_value;
    bit<8> direct_color;
    bit<8> color;
    bit<8> stored;
}

struct headers_t {
    packet_out_t packet_out;
    packet_in_t  packet_in;
    keys_t       keys;
    found_t      found;
}

struct metadata_t {}

struct sighting_t {
    bit<16> medium;
    bit<9>  port;
}

const bit<9> CPU_PORT = 510;

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {
    state start {
        transition select(standard.ingress_port) {
            CPU_PORT: from_controller;
            default:  keys;
        }
    }
    state from_controller {
        packet.extract(hdr.packet_out);
        transition accept;
    }
    state keys {
        packet.extract(hdr.keys);
        transition accept;
    }
}

#define SETTER(name) action set_##name(bit<8> value) { hdr.found.name##_value = value; }

control Inbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    counter(512, CounterType.packets_and_bytes) by_small;
    direct_counter(CounterType.packets_and_bytes) prefix_hits;
    meter(4, MeterType.packets) policer;
    direct_meter<bit<8>>(MeterType.bytes) entry_policer;
    register<bit<8>>(4) store;
    action_profile(64) profile;
    action_selector(HashAlgorithm.crc16, 64, 16) spread;

    SETTER(exact)
    SETTER(lpm)
    SETTER(ternary)
    SETTER(range)
    SETTER(constant)
    SETTER(profile)
    SETTER(selector)

    action learn() {
        digest<sighting_t>(1, { hdr.keys.medium, standard.ingress_port });
    }

    action police() {
        entry_policer.read(hdr.found.direct_color);
    }

    table by_exact {
        key = {
            hdr.keys.small : exact @name("small");
            hdr.keys.large : exact @name("large");
        }
        actions = { @tableonly set_exact; learn; @defaultonly NoAction; }
        default_action = NoAction;
        support_timeout = true;
        size = 64;
    }

    table by_prefix {
        key = { hdr.keys.large : lpm @name("large"); }
        actions = { set_lpm; }
        default_action = set_lpm(0xee);
        counters = prefix_hits;
        size = 200000;
    }

    table by_ternary {
        key = {
            hdr.keys.large           : ternary @name("large");
            hdr.keys.small           : optional @name("small");
            hdr.keys.medium & 0x0ff0 : ternary @name("medium");
        }
        actions = { set_ternary; }
        const default_action = set_ternary(0);
    }

    table by_range {
        key = {
            hdr.keys.small  : range @name("small");
            hdr.keys.large  : range @name("large");
            hdr.keys.medium : lpm @name("medium");
        }
        actions = { set_range; NoAction; }
    }

    table by_constant {
        key = {
            hdr.keys.medium : ternary @name("medium");
            hdr.keys.small  : range @name("small");
        }
        actions = { set_constant; NoAction; }
        const entries = {
            (0x8000 &&& 0x8001, _)     : set_constant(1);
            (_, 10..300)               : set_constant(2);
            (0x0001 &&& 0x0001, 0..20) : set_constant(3);
        }
    }

    table by_profile {
        key = { hdr.keys.small : exact @name("small"); }
        actions = { set_profile; NoAction; }
        implementation = profile;
    }

    table by_selector {
        key = {
            hdr.keys.small : exact @name("small");
            hdr.keys.large : selector;
        }
        actions = { set_selector; NoAction; }
        implementation = spread;
    }

    table metered {
        key = { hdr.keys.small : exact @name("small"); }
        actions = { police; NoAction; }
        meters = entry_policer;
    }

    apply {
        if (hdr.packet_out.isValid()) {
            standard.egress_spec = hdr.packet_out.port;
            hdr.packet_out.setInvalid();
        } else if (!hdr.keys.isValid()) {
            mark_to_drop(standard);
        } else {
            hdr.found = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
            by_small.count((bit<32>) hdr.keys.small);
            by_exact.apply();
            by_prefix.apply();
            by_ternary.apply();
            by_range.apply();
            by_constant.apply();
            by_profile.apply();
            by_selector.apply();
            metered.apply();
            policer.execute_meter((bit<32>) hdr.keys.small[1:0], hdr.found.color);
            store.read(hdr.found.stored, (bit<32>) hdr.keys.small[1:0]);
            standard.egress_spec = hdr.keys.port == 0xff ? CPU_PORT : standard.ingress_port;
        }
    }
}

control Outbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        if (standard.egress_port == CPU_PORT) {
            hdr.packet_in = { standard.ingress_port, 5 };
        }
    }
}

#include "plain.p4"

V1Switch(Parse(), NoChecksum(), Inbound(), Outbound(), NoChecksum(), EmitAll()) main;
