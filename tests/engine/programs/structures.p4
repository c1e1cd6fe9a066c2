// Stacks, unions, varbit, lookahead, value sets and parser errors. A frame is a command, then
// items whose first byte tells their kind. It returns with a report on the parse.
#include <core.p4>
#include <v1model.p4>

header report_t {
    bit<8>  error_code;
    bit<8>  flags;
    bit<16> length;
}

header command_t {
    bit<4> operation;
    bit<2> unused;
    bit<2> index;
}

header label_t {
    bit<8>  kind;
    bit<12> value;
    bit<4>  mark;
}

header short_t {
    bit<8> kind;
    bit<8> value;
}

header long_t {
    bit<8>  kind;
    bit<32> value;
}

header option_t {
    bit<8>     kind;
    bit<8>     bits;
    varbit<96> content;
    bit<8>     trailer;
}

header_union either_t {
    short_t small;
    long_t  large;
}

struct headers_t {
    report_t    report;
    command_t   command;
    label_t[4]  labels;
    either_t    single;
    either_t[2] pairs;
    option_t    option;
    option_t    copy;
}

struct metadata_t {
    bool in_value_set;
}

error { BadLabel }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {
    value_set<bit<8>>(2) special_kinds;

    state start {
        packet.extract(hdr.command);
        transition item;
    }
    state item {
        transition select(packet.lookahead<bit<8>>()) {
            1:             label;
            2:             single_small;
            3:             single_large;
            4:             pair_small;
            5:             pair_large;
            6:             option;
            8..9:          padding;
            special_kinds: special;
            default:       accept;
        }
    }
    state label {
        packet.extract(hdr.labels.next);
        verify(hdr.labels.last.value != 0xfff, error.BadLabel);
        transition select(hdr.labels.last.mark, hdr.command.index) {
            (8 &&& 8, 3): accept;
            default:      item;
        }
    }
    state single_small {
        packet.extract(hdr.single.small);
        transition item;
    }
    state single_large {
        packet.extract(hdr.single.large);
        transition item;
    }
    state pair_small {
        packet.extract(hdr.pairs.next.small);
        transition item;
    }
    state pair_large {
        packet.extract(hdr.pairs.next.large);
        transition item;
    }
    state option {
        packet.extract(hdr.option, (bit<32>) packet.lookahead<bit<16>>()[7:0]);
        transition accept;
    }
    state padding {
        packet.advance((bit<32>) packet.lookahead<bit<16>>()[7:0] + 16);
        transition item;
    }
    state special {
        meta.in_value_set = true;
        transition accept;
    }
}

#define REPORT(name, code) \
    if (standard.parser_error == error.name) { hdr.report.error_code = code; }

control Inbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        hdr.report.setValid();
        hdr.report.error_code = 0;
        REPORT(PacketTooShort, 1)
        REPORT(StackOutOfBounds, 2)
        REPORT(HeaderTooShort, 3)
        REPORT(ParserInvalidArgument, 4)
        REPORT(BadLabel, 5)
        switch (hdr.command.operation) {
            1: { hdr.labels.pop_front(1); }
            2: { hdr.labels.pop_front(3); }
            3: {
                hdr.labels.push_front(2);
                hdr.labels[1].setValid();
                hdr.labels[1] = { 1, 0xabc, 0 };
            }
            4: {
                if (hdr.labels[3].isValid()) {
                    hdr.labels[hdr.command.index].value = hdr.labels[0].value + 1;
                }
            }
            5: { hdr.labels[3] = hdr.labels[0]; }
            6: { hdr.single = hdr.pairs[0]; }
            7: { hdr.pairs[1].large = { 5, 0x01020304 }; }
            8: { hdr.copy = hdr.option; }
            9: { hdr.option.setInvalid(); }
        }
        hdr.report.flags = 3w0 ++ (bit<1>) meta.in_value_set ++ (bit<1>) hdr.single.isValid()
                           ++ (bit<1>) hdr.pairs[1].large.isValid()
                           ++ (bit<1>) (hdr.labels[0] == hdr.labels[1])
                           ++ (bit<1>) (hdr.option == hdr.copy);
        standard.egress_spec = standard.ingress_port;
    }
}

control Outbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {
        hdr.report.length = (bit<16>) standard.packet_length;
    }
}

#include "plain.p4"

V1Switch(Parse(), NoChecksum(), Inbound(), Outbound(), NoChecksum(), EmitAll()) main;
