// MoX's headers. They follow Ethernet directly.
//
//   DISPATCH, REQUEST   mox | edge, edge, ... | body       down a tree
//   RESULT              mox | hop, hop, ...   | body       up a path, as it is
//   SUM                 mox | lanes | hop, hop, ...        up a path, added to its siblings
//
// A switch takes its own edges or hop off the front and never parses the rest, so the size of a
// tree costs the parser no header stack.

const bit<16> ETHER_TYPE_MOX = 0x88b5;  // IEEE 802's first local experimental EtherType
const bit<32> MOX_SLOTS      = 8192;
const bit<32> MOX_BLOCKS     = 4;       // of lanes in a packet: 1,024 bytes

typedef bit<16>   mox_members_t;  // a bit for each accelerator that contributes to a token
typedef bit<8>    mox_port_t;     // a port's place among the switch's cabled ports, from 0
typedef bit<2048> mox_block_t;    // the widest field that p4c allows

enum bit<8> MoxKind {
    DISPATCH = 1,
    REQUEST  = 2,
    RESULT   = 3,
    SUM      = 4
}

header mox_t {
    bit<16>       next_switch;  // going down: whose edges to look for
    bit<8>        steps;        // the edges or hops that are left
    bit<32>       checksum;     // CRC-32 of the fields below, and of the body or the lanes
    MoxKind       kind;
    bit<5>        reserved;
    bit<1>        retry;
    bit<1>        wide;         // lanes are 32 bits, not 16
    bit<1>        overflow;
    bit<16>       source;
    bit<32>       message;
    bit<32>       first_slot;
    bit<16>       part;
    mox_members_t holds;        // going up: exactly whose results are in this packet
}

// One switch's edges lie together, and before those of the switches below it.
header mox_edge_t {
    bit<1>     last;  // of this switch's edges
    bit<15>    switch_id;
    mox_port_t port;
}

header mox_hop_t {
    mox_port_t    port;
    mox_members_t expects;  // whose results meet at this switch
}

header mox_lanes_t {
    mox_block_t block0;
    mox_block_t block1;
    mox_block_t block2;
    mox_block_t block3;
}

struct mox_metadata_t {
    bit<256> ports;    // a bit for each port that gets a copy
    bit<8>   buckets;  // the same, with places taken modulo 8: the multicast group
    bit<16>  removed_bytes;
}

// Indexes the `mox_events` counter.
enum bit<8> MoxEvent {
    STORED    = 0,  // the first result of a sum took a slot
    ADDED     = 1,
    COMPLETED = 2,  // the sum left, and the slot is free
    PASSED    = 3,  // went on unsummed, as its slot was taken
    DUPLICATE = 4,
    EXPIRED   = 5   // a sum that would never complete lost its slot to another
}
