// Arithmetic, hashes, checksums and registers. Each packet gets a header of results.
#include <core.p4>
#include <v1model.p4>

header operands_t {
    bit<8>  shift;
    bit<3>  tiny;
    bit<13> odd;
    int<16> s;
    int<16> t;
    bit<64> a;
    bit<64> b;
    bit<16> checksum;
}

header wide_t {
    bit<2048> lanes;
    bit<136>  x;
    int<136>  y;
}

header results_t {
    bit<64> sum;
    bit<64> difference;
    bit<64> product;
    bit<64> left;
    bit<64> right;
    bit<64> mixed;
    bit<13> saturated_sum;
    bit<3>  negated;
    bit<16> saturated_difference;
    int<16> signed_sum;
    int<16> signed_saturated_sum;
    int<16> signed_saturated_difference;
    int<32> signed_product;
    int<16> signed_right;
    int<16> signed_left;
    bit<8>  comparisons;
    bit<8>  ones;
    bit<16> crc16;
    bit<32> crc32;
    bit<16> csum16;
    bit<16> xor16;
    bit<32> identity;
    bit<32> ranged;
    bit<32> running_total;
    bit<8>  checksum_error;
    bit<16> checksum;
    bit<16> partial_checksum;
}

struct headers_t {
    operands_t operands;
    wide_t     wide;
    results_t  results;
}

struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t standard) {
    state start {
        packet.extract(hdr.operands);
        transition select(hdr.operands.tiny) {
            4 &&& 4: wide;
            default: accept;
        }
    }
    state wide {
        packet.extract(hdr.wide);
        transition accept;
    }
}

control Verify(inout headers_t hdr, inout metadata_t meta) {
    apply {
        verify_checksum(hdr.operands.isValid(), { hdr.operands.a, hdr.operands.b },
                        hdr.operands.checksum, HashAlgorithm.csum16);
    }
}

#define I hdr.operands
#define O hdr.results

control Inbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    register<bit<32>>(8) totals;
    register<bit<2048>>(8) vectors;

    action unsigned_operations() {
        O.sum = I.a + I.b;
        O.difference = I.a - I.b;
        O.product = I.a * I.b;
        O.left = I.a << I.shift;
        O.right = I.a >> I.shift;
        O.mixed = (~I.a & I.b | I.a ^ 0xff00ff00ff00ff00) + (I.a[39:8] ++ I.b[31:0]);
        O.saturated_sum = I.odd |+| I.a[12:0];
        O.saturated_difference = I.a[15:0] |-| I.b[15:0];
        O.negated = -I.tiny;
    }

    action signed_operations() {
        O.signed_sum = I.s + I.t;
        O.signed_saturated_sum = I.s |+| I.t;
        O.signed_saturated_difference = I.s |-| I.t;
        O.signed_product = (int<32>) I.s * (int<32>) I.t;
        O.signed_right = I.s >> I.shift;
        O.signed_left = I.t << I.tiny;
        O.comparisons = (bit<1>) (I.s < I.t) ++ (bit<1>) (I.s >= -3) ++ (bit<1>) (I.a <= I.b)
                        ++ (bit<1>) (I.a > I.b && I.s != 0) ++ (bit<1>) (I.s == I.t || I.odd < 9)
                        ++ (I.s < 0 ? I.tiny : ~I.tiny);
    }

    action hashes() {
        hash(O.crc16, HashAlgorithm.crc16, 16w0, { I.tiny, I.a, I.odd }, 32w65536);
        hash(O.crc32, HashAlgorithm.crc32, 32w0, { I.a, I.s, I.b, 8w7 }, 64w1 << 32);
        hash(O.csum16, HashAlgorithm.csum16, 16w0, { I.shift, I.a, I.s }, 32w65536);
        hash(O.xor16, HashAlgorithm.xor16, 16w0, { I.shift, I.b }, 32w65536);
        hash(O.identity, HashAlgorithm.identity, 32w0, { I.odd, I.s }, 64w1 << 32);
        hash(O.ranged, HashAlgorithm.crc32_custom, I.odd, { I.a }, I.shift);
    }

    action wide_operations() {
        bit<2048> held;
        vectors.read(held, (bit<32>) I.tiny);
        held = (held + hdr.wide.lanes) ^ (hdr.wide.lanes >> I.shift) ^ (held << 33);
        vectors.write((bit<32>) I.tiny, held);
        hdr.wide.lanes = held;
        hdr.wide.x = hdr.wide.x * (bit<136>) I.a;
        hdr.wide.y = (hdr.wide.y >> I.shift) |-| (int<136>) I.s;
    }

    apply {
        if (!I.isValid()) {
            mark_to_drop(standard);
            exit;
        }
        O.setValid();
        unsigned_operations();
        signed_operations();
        hashes();
        if (hdr.wide.isValid()) {
            wide_operations();
        }
        O.ones = 0;
        for (bit<8> bits = I.shift; bits != 0; bits = bits >> 1) {
            O.ones = O.ones + (bits & 1);
        }
        totals.read(O.running_total, (bit<32>) I.tiny);
        totals.write((bit<32>) I.tiny, O.running_total + I.a[31:0]);
        O.checksum_error = (bit<8>) standard.checksum_error;
        standard.egress_spec = standard.ingress_port;
    }
}

control Outbound(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    apply {}
}

control Update(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum_with_payload(O.isValid(), { O.sum, I.shift }, O.checksum,
                                     HashAlgorithm.csum16);
        // BMv2 leaves out the fields of an invalid header, so the middle input comes and goes.
        update_checksum(O.isValid(), { I.tiny, hdr.wide.x, I.odd }, O.partial_checksum,
                        HashAlgorithm.crc16);
    }
}

control Deparse(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr.results);
        packet.emit(hdr.wide);
    }
}

V1Switch(Parse(), Verify(), Inbound(), Outbound(), Update(), Deparse()) main;
