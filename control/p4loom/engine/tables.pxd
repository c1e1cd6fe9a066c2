from libc.stdint cimport uint64_t

from p4loom.engine.abi cimport Choice, Meter


# One entry. Its key follows it; then, in a table with ranges, their low and high ends; then the
# Choice that it uses unless it points to a member.
cdef struct Row:
    Row* next
    uint64_t rank
    Choice* choice
    uint64_t packets
    uint64_t bytes
    Meter* meter


# The rows that share a mask, hashed on the masked key. The mask follows it.
cdef struct MaskSet:
    uint64_t top_rank
    Row** buckets
    uint64_t shift
    uint64_t count


cdef struct Index:
    uint64_t words
    uint64_t set_count
    MaskSet** sets            # by falling top_rank
    Choice* default
    uint64_t range_count
    uint64_t* range_masks
    bint meters_bytes
    uint64_t number


cdef class Table:
    cdef Index index
    cdef size_t key_bytes, data_bytes
    cdef uint64_t insertions
    cdef dict entries, sets
    cdef bytes range_masks
    cdef object default_target

    cdef MaskSet* set_for(self, mask) except NULL
    cdef void promote(self, MaskSet* masks, uint64_t rank) noexcept
    cdef int grow(self, MaskSet* masks) except -1
