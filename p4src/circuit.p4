// A photonic wafer, emulated as a cross-connect. It reads no address and never looks at the data.
//
//   senders         whose port did this light come in by?
//   live_version    which of that tenant's configurations is lit on this wafer?
//   cross_connect   where does that configuration lead this port and wavelength?
//   receivers       is the way out the same tenant's?
//
// The first wafer stamps a frame with its tenant and version, and any later wafer that is on
// another version drops it. So a frame follows one configuration from end to end, or is lost.

#include <core.p4>
#include <v1model.p4>

typedef bit<9>  port_t;
typedef bit<16> tenant_t;
typedef bit<32> version_t;

const bit<32> PORTS        = 512;
const bit<32> CONNECTIONS  = 8192;  // for the live version and the one being prepared
const bit<32> DROP_REASONS = 32;

const bit<16> ETHER_TYPE_LIGHT = 0x88b6;  // IEEE 802's second local experimental type

// Indexes the `drop_reasons` counter. The controller reads the names from the P4Info.
enum bit<8> DropReason {
    NONE            = 0,
    NOT_LIGHT       = 1,  // another EtherType, or cut short
    UNASSIGNED_PORT = 2,  // no tenant holds the port that it came in by
    NO_LIVE_VERSION = 3,
    OTHER_VERSION   = 4,  // stamped by a wafer that is on another configuration
    NO_CIRCUIT      = 5,
    OTHER_TENANT    = 6   // it came over, or was led to, a port that is not its tenant's
}

header ethernet_t {
    bit<48> dst;
    bit<48> src;
    bit<16> ether_type;
}

// The sender chooses the wavelength. Whatever it puts in the other two fields is overwritten.
header light_t {
    bit<8>    wavelength;
    tenant_t  tenant;
    version_t version;
}

struct headers_t {
    ethernet_t ethernet;
    light_t    light;
}

struct metadata_t {
    DropReason drop_reason;
    bool       from_tile;
    tenant_t   tenant;
    version_t  version;
}

parser LightParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                   inout standard_metadata_t standard) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            ETHER_TYPE_LIGHT: light;
            default: accept;
        }
    }

    state light {
        packet.extract(hdr.light);
        transition accept;
    }
}

control Wafer(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    counter(PORTS, CounterType.packets_and_bytes) port_in;
    counter(DROP_REASONS, CounterType.packets) drop_reasons;

    action refuse(DropReason reason) {
        meta.drop_reason = reason;
    }

    // A GPU is behind the port, and nothing that it says about itself is believed.
    action from_tile(tenant_t tenant) {
        meta.tenant = tenant;
        meta.from_tile = true;
    }

    // Another wafer is behind the port, and has stamped the frame.
    action from_fibre(tenant_t tenant) {
        meta.tenant = tenant;
    }

    table senders {
        key = { standard.ingress_port : exact @name("port"); }
        actions = { from_tile; from_fibre; @defaultonly refuse; }
        const default_action = refuse(DropReason.UNASSIGNED_PORT);
        size = PORTS;
    }

    action set_version(version_t version) {
        meta.version = version;
    }

    // A table, because P4Runtime cannot read BMv2's registers. Modifying one entry commits all of
    // a tenant's circuits on this wafer at once.
    table live_version {
        key = { meta.tenant : exact @name("tenant"); }
        actions = { set_version; @defaultonly refuse; }
        const default_action = refuse(DropReason.NO_LIVE_VERSION);
        size = PORTS;
    }

    action connect(port_t port) {
        standard.egress_spec = port;
    }

    // Entries of any version but the live one are dark.
    table cross_connect {
        key = {
            meta.tenant           : exact @name("tenant");
            meta.version          : exact @name("version");
            standard.ingress_port : exact @name("port");
            hdr.light.wavelength  : range @name("wavelength");
        }
        actions = { connect; @defaultonly refuse; }
        const default_action = refuse(DropReason.NO_CIRCUIT);
        size = CONNECTIONS;
    }

    action permit() {}

    // Keeps tenants apart even when a circuit is wrong.
    table receivers {
        key = {
            meta.tenant          : exact @name("tenant");
            standard.egress_spec : exact @name("port");
        }
        actions = { permit; @defaultonly refuse; }
        const default_action = refuse(DropReason.OTHER_TENANT);
        size = PORTS;
    }

    apply {
        port_in.count((bit<32>) standard.ingress_port);
        if (!hdr.light.isValid()) {
            meta.drop_reason = DropReason.NOT_LIGHT;
        } else if (senders.apply().hit) {
            if (live_version.apply().hit) {
                if (meta.from_tile) {
                    hdr.light.tenant = meta.tenant;
                    hdr.light.version = meta.version;
                }
                if (hdr.light.tenant != meta.tenant) {
                    meta.drop_reason = DropReason.OTHER_TENANT;
                } else if (hdr.light.version != meta.version) {
                    meta.drop_reason = DropReason.OTHER_VERSION;
                } else if (cross_connect.apply().hit) {
                    receivers.apply();
                }
            }
        }
        if (meta.drop_reason != DropReason.NONE) {
            drop_reasons.count((bit<32>) (bit<8>) meta.drop_reason);
            mark_to_drop(standard);
        }
    }
}

control Exit(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard) {
    counter(PORTS, CounterType.packets_and_bytes) port_out;

    apply {
        port_out.count((bit<32>) standard.egress_port);
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

control LightDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}

V1Switch(LightParser(), NoChecksum(), Wafer(), Exit(), NoChecksum(), LightDeparser()) main;
