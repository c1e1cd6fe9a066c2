"""A binary heap of events, ordered by time and then by when they were pushed."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport realloc

cdef struct Event:
    int64_t time_ps
    uint64_t order
    int kind
    int index
    void* item

cdef struct Events:
    Event* heap
    size_t count
    size_t capacity
    uint64_t pushed


cdef inline bint earlier(const Event* a, const Event* b) noexcept:
    return a.time_ps < b.time_ps or (a.time_ps == b.time_ps and a.order < b.order)


cdef inline int push(Events* events, int64_t time_ps, int kind, int index, void* item) except -1:
    cdef Event event = Event(time_ps, events.pushed, kind, index, item)
    cdef size_t place = events.count
    cdef void* grown
    if events.count == events.capacity:
        grown = realloc(events.heap, (2 * events.capacity + 64) * sizeof(Event))
        if grown == NULL:
            raise MemoryError
        events.heap = <Event*>grown
        events.capacity = 2 * events.capacity + 64
    while place and earlier(&event, &events.heap[(place - 1) // 2]):
        events.heap[place] = events.heap[(place - 1) // 2]
        place = (place - 1) // 2
    events.heap[place] = event
    events.count += 1
    events.pushed += 1
    return 0


cdef inline Event pop(Events* events) noexcept:
    cdef Event first = events.heap[0]
    cdef size_t place = 0, child = 1
    events.count -= 1
    cdef Event last = events.heap[events.count]
    while child < events.count:
        if child + 1 < events.count and earlier(&events.heap[child + 1], &events.heap[child]):
            child += 1
        if not earlier(&events.heap[child], &last):
            break
        events.heap[place] = events.heap[child]
        place, child = child, 2 * child + 1
    events.heap[place] = last
    return first
