# What each trial has of its own, where the trials do not share one problem.

from libc.stdint cimport int64_t

from fastbp.engine.evaluation.packing cimport (
    EVERY_LANE, Table, pack_penalty, pack_rows, transpose_inputs,
)
from fastbp.engine.evaluation.problem cimport Problem

cdef enum:
    # A trial's span: where its rows start in each array, and how many there are.
    X_START, Y_START, WEIGHT_START, LENGTH, SPAN

cdef struct Sets:
    Table rows  # of all trials
    const int64_t* spans

cdef struct Feed:
    # Each array has an entry for each trial.
    Sets training, validation
    const int64_t* numbers
    const double* penalties
    const double* recipes
    const double* starts  # or NULL to draw them


cdef inline Table _table(const Problem* problem, Sets sets, int64_t slot) noexcept nogil:
    cdef const int64_t* span = sets.spans + slot * <int>SPAN
    return Table(sets.rows.x + span[<int>X_START] * problem.shape.inputs,
                 sets.rows.y + span[<int>Y_START] * problem.shape.outputs,
                 sets.rows.weights + span[<int>WEIGHT_START], span[<int>LENGTH])


cdef inline void load(const Feed* feed, int64_t slot, const Problem* own, int lane) noexcept nogil:
    """Put a trial's data into a lane of the problem that its vector of trials owns."""
    lane = EVERY_LANE if own.space.trials == 1 else lane
    pack_rows(own, &own.training, _table(own, feed.training, slot), lane)
    transpose_inputs(own)
    if own.validation.rows:
        pack_rows(own, &own.validation, _table(own, feed.validation, slot), lane)
    pack_penalty(own, feed.penalties[slot], lane)
