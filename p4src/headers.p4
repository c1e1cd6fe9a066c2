// The headers that the fabric reads, and what the stages tell one another.

// No frame is addressed to MAC 0, so the parser knows this header by its leading zeros and the
// CPU's port number can be table data.
@controller_header("packet_out")
header packet_out_t {
    bit<48> zeros;
    port_t  egress_port;
}

@controller_header("packet_in")
header packet_in_t {
    port_t ingress_port;
}

header ethernet_t {
    mac_t   destination;
    mac_t   source;
    bit<16> ether_type;
}

header ipv6_t {
    bit<4>    version;
    dscp_t    dscp;
    bit<2>    ecn;
    bit<20>   flow_label;
    bit<16>   payload_length;
    bit<8>    next_header;
    bit<8>    hop_limit;
    address_t source;
    address_t destination;
}

header srh_t {
    bit<8>  next_header;
    bit<8>  length;  // of what follows, in units of 8 bytes
    bit<8>  routing_type;
    bit<8>  segments_left;
    bit<8>  last_entry;
    bit<8>  flags;
    bit<16> tag;
}

header segment_t {
    address_t address;
}

// A stretch of the SRH that this switch only carries along: up to 15 segments.
header srh_part_t {
    varbit<1920> content;
}

// The start of a UDP or TCP header.
header ports_t {
    bit<16> source;
    bit<16> destination;
}

struct headers_t {
    packet_out_t packet_out;
    packet_in_t  packet_in;
    ethernet_t   ethernet;
    ipv6_t       ipv6;
    srh_t        srh;
    srh_part_t   later_segments;
    segment_t    next_segment;
    srh_part_t   srh_rest;
    ipv6_t       inner_ipv6;
    ports_t      ports;
    mox_t        mox;
    mox_edge_t   mox_edge;
    mox_lanes_t  mox_lanes;
    mox_hop_t    mox_hop;
}

struct metadata_t {
    DropReason   drop_reason;
    TrafficClass traffic_class;
    port_t       cpu_port;
    bit<32>      hash_seed;
    bit<16>      source_port;       // both 0 when the packet has no UDP or TCP header
    bit<16>      destination_port;
    bool         routed;            // the egress port is chosen
    bool         from_controller;
    bool         segment_taken;     // the parser holds one segment, so a switch takes at most one
    mox_metadata_t mox;
}
