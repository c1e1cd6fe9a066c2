// [packet-out] | Ethernet -> IPv6 -> [SRH] -> [IPv6] -> [UDP or TCP ports]
//                         -> MoX
//
// A trimmed packet may end anywhere after its outer headers, so running out of bytes is not an
// error in itself. Admission decides by which headers are valid.

error { BadSrh }

parser FabricParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                    inout standard_metadata_t standard) {
    state start {
        transition select(packet.lookahead<mac_t>()) {
            0:       packet_out_header;
            default: ethernet;
        }
    }

    state packet_out_header {
        packet.extract(hdr.packet_out);
        transition accept;
    }

    state ethernet {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            ETHER_TYPE_IPV6: ipv6;
            ETHER_TYPE_MOX:  mox;
            default:         accept;
        }
    }

    state mox {
        MoxParser.apply(packet, hdr.mox, hdr.mox_edge, hdr.mox_lanes, hdr.mox_hop, meta.mox);
        transition accept;
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        transition select(hdr.ipv6.next_header) {
            NEXT_HEADER_ROUTING: srh;
            NEXT_HEADER_IPV6:    inner_ipv6;
            NEXT_HEADER_UDP:     ports;
            NEXT_HEADER_TCP:     ports;
            default:             accept;
        }
    }

    // The checks of RFC 8986, section 4.1.
    state srh {
        packet.extract(hdr.srh);
        verify(hdr.srh.routing_type == ROUTING_TYPE_SRH, error.BadSrh);
        verify(hdr.srh.last_entry < (hdr.srh.length >> 1), error.BadSrh);
        verify(hdr.srh.segments_left <= hdr.srh.last_entry + 1, error.BadSrh);
        transition select(hdr.srh.segments_left) {
            0:       srh_rest;
            default: next_segment;
        }
    }

    // The list is stored last segment first. Only the next one is ever needed.
    state next_segment {
        packet.extract(hdr.later_segments, ((bit<32>) hdr.srh.segments_left - 1) * 128);
        packet.extract(hdr.next_segment);
        transition srh_rest;
    }

    state srh_rest {
        packet.extract(hdr.srh_rest,
                       (bit<32>) hdr.srh.length * 64 - (bit<32>) hdr.srh.segments_left * 128);
        transition select(hdr.srh.next_header) {
            NEXT_HEADER_IPV6: inner_ipv6;
            NEXT_HEADER_UDP:  ports;
            NEXT_HEADER_TCP:  ports;
            default:          accept;
        }
    }

    state inner_ipv6 {
        packet.extract(hdr.inner_ipv6);
        transition select(hdr.inner_ipv6.next_header) {
            NEXT_HEADER_UDP: ports;
            NEXT_HEADER_TCP: ports;
            default:         accept;
        }
    }

    state ports {
        packet.extract(hdr.ports);
        meta.source_port = hdr.ports.source;
        meta.destination_port = hdr.ports.destination;
        transition accept;
    }
}

control FabricDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}
