# What each trial has of its own: its number, and any of rows, penalty, start and settings.

from libc.stdint cimport int64_t

from fastbp.engine.evaluation.packing cimport (
    EVERY_LANE, Table, pack_penalty, pack_rows, transpose_inputs,
)
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.maths.algebra cimport set_lane
from fastbp.engine.maths.simd cimport vec
from fastbp.engine.network.shape cimport Shape

cdef enum:
    # A trial's span: where its rows start in each array, and how many there are.
    X_START, Y_START, WEIGHT_START, LENGTH, SPAN

cdef struct Sets:
    Table rows  # of all trials
    const int64_t* spans  # or NULL, if the trials share their rows

cdef struct Feed:
    # Each array has an entry for each trial, or is NULL if they share that thing.
    const int64_t* numbers
    Sets training, validation, test
    const double* penalties
    const double* recipes
    const double* first_sizes  # of the first layer's initial weights
    const double* starts
    const double** settings  # an array for each member of the rule's `Settings`
    Py_ssize_t setting_count


cdef inline Table table_of(const Shape* shape, Sets sets, int64_t slot) noexcept nogil:
    cdef const int64_t* span = sets.spans + slot * <int>SPAN
    return Table(sets.rows.x + span[<int>X_START] * shape.inputs,
                 sets.rows.y + span[<int>Y_START] * shape.outputs,
                 sets.rows.weights + span[<int>WEIGHT_START], span[<int>LENGTH])


cdef inline void load(const Feed* feed, int64_t slot, const Problem* own, vec* settings,
                      int lane) noexcept nogil:
    """Put what a trial has into a lane of the problem and settings that its vector owns."""
    cdef Py_ssize_t k
    for k in range(feed.setting_count):
        if feed.settings[k] != NULL:
            set_lane(&own.space, settings + k, lane, feed.settings[k][slot])
    lane = EVERY_LANE if own.space.trials == 1 else lane
    if feed.training.spans != NULL:
        pack_rows(own, &own.training, table_of(&own.shape, feed.training, slot), lane)
        transpose_inputs(own)
    if feed.validation.spans != NULL:
        pack_rows(own, &own.validation, table_of(&own.shape, feed.validation, slot), lane)
    if feed.penalties != NULL:
        pack_penalty(own, feed.penalties[slot], lane)
