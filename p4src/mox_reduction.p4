// Adds up the results that meet at this switch, and lets one packet go on.
//
//   its sum is under way, and has none of its members -> add; leave if complete, else stay
//   its sum is under way, and has one of its members  -> a duplicate: drop it
//   its sum has left, or a sibling has passed         -> pass
//   the slot is free, or its sum is too old           -> store it
//   the slot holds another sum                        -> pass, and note that for its siblings
//
// Whatever leaves says in `holds` exactly whose results it holds, each once. So no loss, repeat,
// collision or reboot can falsify a sum: it can only leave the source with something to ask for.
//
// BMv2 runs ingress in one thread, so the registers need no lock from one action to the next.

#define MOX_TWICE(x)    ((x) ++ (x))
#define MOX_8_TIMES(x)  MOX_TWICE(MOX_TWICE(MOX_TWICE(x)))
const mox_block_t MOX_SIGNS_16 = MOX_8_TIMES(MOX_8_TIMES(32w0x80008000));
const mox_block_t MOX_SIGNS_32 = MOX_8_TIMES(MOX_8_TIMES(32w0x80000000));

#define MOX_EACH_BLOCK(DO) DO(0) DO(1) DO(2) DO(3)

#define MOX_STORE(n) mox_sums.write(slot * MOX_BLOCKS + n, hdr.mox_lanes.block##n);

// All lanes at once: with the sign bits left out of the addition, no carry crosses into the next
// lane. A lane has overflowed if its terms agree in sign and their sum does not.
#define MOX_ADD(n)                                                                                 \
    mox_sums.read(stored, slot * MOX_BLOCKS + n);                                                  \
    total = ((stored & ~signs) + (hdr.mox_lanes.block##n & ~signs))                                \
            ^ ((stored ^ hdr.mox_lanes.block##n) & signs);                                         \
    if (((stored ^ total) & (hdr.mox_lanes.block##n ^ total) & signs) != 0) {                      \
        hdr.mox.overflow = 1;                                                                      \
    }                                                                                              \
    hdr.mox_lanes.block##n = total;

#define MOX_CHECKSUM                                                                               \
    hash(checksum, HashAlgorithm.crc32, 32w0,                                                      \
         { hdr.mox.kind, hdr.mox.reserved, hdr.mox.retry, hdr.mox.wide, hdr.mox.overflow,          \
           hdr.mox.source, hdr.mox.message, hdr.mox.first_slot, hdr.mox.part, hdr.mox.holds,       \
           hdr.mox_lanes.block0, hdr.mox_lanes.block1, hdr.mox_lanes.block2,                       \
           hdr.mox_lanes.block3 },                                                                 \
         64w0x100000000)

// What a slot knows. A tag is a source, a message and a part.
#define MOX_OWNER(state)    state[192:129]  // the tag of the sum that is here, or last was
#define MOX_PASSED(state)   state[128:65]   // the tag that was last turned away
#define MOX_SINCE(state)    state[64:17]
#define MOX_HOLDS(state)    state[16:1]     // 0 when the slot is free
#define MOX_OVERFLOW(state) state[0:0]

control MoxReduction(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t standard,
                     in bit<32> slot_mask, in bit<48> lifetime_ticks) {
    register<bit<193>>(MOX_SLOTS) mox_slots;
    register<mox_block_t>(MOX_SLOTS * MOX_BLOCKS) mox_sums;
    counter(8, CounterType.packets) mox_events;

    apply {
        bit<32> checksum;
        MOX_CHECKSUM;
        if (checksum != hdr.mox.checksum) {
            meta.drop_reason = DropReason.MOX_BAD_CHECKSUM;
            return;
        }

        bit<64> tag = hdr.mox.source ++ hdr.mox.message ++ hdr.mox.part;
        bit<32> slot = (hdr.mox.first_slot + (bit<32>) hdr.mox.part) & slot_mask & (MOX_SLOTS - 1);
        bit<48> now = standard.ingress_global_timestamp;
        bit<193> state;
        mox_slots.read(state, slot);

        MoxEvent event;
        if (MOX_OWNER(state) == tag && MOX_HOLDS(state) != 0) {
            event = (MOX_HOLDS(state) & hdr.mox.holds) == 0 ? MoxEvent.ADDED : MoxEvent.DUPLICATE;
        } else if (MOX_OWNER(state) == tag || MOX_PASSED(state) == tag) {
            event = MoxEvent.PASSED;
        } else if (MOX_HOLDS(state) == 0) {
            event = MoxEvent.STORED;
        } else if (now - MOX_SINCE(state) > lifetime_ticks) {
            mox_events.count((bit<32>) (bit<8>) MoxEvent.EXPIRED);
            event = MoxEvent.STORED;
        } else {
            MOX_PASSED(state) = tag;
            event = MoxEvent.PASSED;
        }

        if (event == MoxEvent.ADDED) {
            mox_block_t signs = hdr.mox.wide == 1 ? MOX_SIGNS_32 : MOX_SIGNS_16;
            mox_block_t stored;
            mox_block_t total;
            MOX_EACH_BLOCK(MOX_ADD)
            hdr.mox.holds = hdr.mox.holds | MOX_HOLDS(state);
            hdr.mox.overflow = hdr.mox.overflow | MOX_OVERFLOW(state);
            if (hdr.mox.holds == hdr.mox_hop.expects) {
                MOX_CHECKSUM;
                hdr.mox.checksum = checksum;
                MOX_HOLDS(state) = 0;
                event = MoxEvent.COMPLETED;
            }
        }
        if (event == MoxEvent.ADDED || event == MoxEvent.STORED) {
            MOX_EACH_BLOCK(MOX_STORE)
            MOX_OWNER(state) = tag;
            MOX_SINCE(state) = now;
            MOX_HOLDS(state) = hdr.mox.holds;
            MOX_OVERFLOW(state) = hdr.mox.overflow;
        }
        if (event != MoxEvent.COMPLETED && event != MoxEvent.PASSED) {
            mark_to_drop(standard);  // without a reason: what it held is in the slot
        }
        mox_slots.write(slot, state);
        mox_events.count((bit<32>) (bit<8>) event);
    }
}
