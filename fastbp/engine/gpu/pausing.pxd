# A trial that outlasts a launch is saved at its end, and restored at the start of the next.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastbp.engine.batch.driver cimport Group
from fastbp.engine.batch.stopping cimport Tally
from fastbp.engine.gpu.constants cimport (
    KEEPS_WEIGHTS, RECORDS, SCRATCH_VECS, STATE_VECS, VECTORS, WEIGHTS,
)
from fastbp.engine.gpu.job cimport SAVED_SCALARS
from fastbp.engine.maths.simd cimport less, no_lanes, splat, vec, where

cdef struct Store:
    vec* place  # of the thread's next number
    int64_t step  # from there to the one after
    bint saving  # or else restoring

cdef struct Scalars:
    Tally tally
    vec rate, fresh, points, traced, next_record, records_taken


cdef inline void _exchange(Store* store, vec* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        if store.saving:
            store.place[0] = values[j]
        else:
            values[j] = store.place[0]
        store.place += store.step


cdef inline void _exchange_arrays(Store* store, Group* group) noexcept nogil:
    """The gradient is not among them: each epoch begins by finding it."""
    cdef Py_ssize_t k
    _exchange(store, group.trials.weights, WEIGHTS)
    if KEEPS_WEIGHTS:
        _exchange(store, group.kept, WEIGHTS)
    for k in range(VECTORS):
        _exchange(store, group.trials.vectors[k], WEIGHTS)
    _exchange(store, <vec*>group.trials.state, STATE_VECS)
    _exchange(store, group.trials.scratch, SCRATCH_VECS)


cdef inline void save(Group* group, vec* place, int64_t step) noexcept nogil:
    cdef Store store = Store(place, step, True)
    cdef vec words[SAVED_SCALARS]
    cdef Scalars scalars
    scalars.tally = group.tally
    scalars.rate = group.trials.rate
    scalars.fresh = where(group.trials.fresh, splat(1), splat(0))
    scalars.points = splat(group.points[0])
    scalars.traced = splat(group.traced)
    scalars.next_record = group.cursor.next_epoch
    scalars.records_taken = splat(group.cursor.points[0])
    memcpy(words, &scalars, sizeof(Scalars))
    _exchange(&store, words, sizeof(Scalars) // sizeof(vec))
    _exchange_arrays(&store, group)


cdef inline void restore(Group* group, vec* place, int64_t step) noexcept nogil:
    cdef Store store = Store(place, step, False)
    cdef vec words[SAVED_SCALARS]
    cdef Scalars scalars
    _exchange(&store, words, sizeof(Scalars) // sizeof(vec))
    _exchange_arrays(&store, group)
    memcpy(&scalars, words, sizeof(Scalars))
    group.tally = scalars.tally
    group.trials.rate = scalars.rate
    group.trials.fresh = less(splat(0), scalars.fresh)
    group.trials.active = ~no_lanes()
    group.points[0] = <Py_ssize_t>scalars.points
    group.traced = <int>scalars.traced
    if RECORDS:
        group.cursor.next_epoch = scalars.next_record
        group.cursor.points[0] = <Py_ssize_t>scalars.records_taken
