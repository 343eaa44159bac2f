# Records of each trial at chosen epochs. Taking them changes no bit of a trial.

from libc.math cimport INFINITY, NAN, isfinite, isnan
from libc.stdint cimport int64_t

cimport fastbp.engine.batch.feed as feed
cimport fastbp.engine.evaluation.objective as objective
from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.evaluation.packing cimport EVERY_LANE, pack_rows
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.evaluation.workspace cimport Point, Workspace
from fastbp.engine.maths.algebra cimport dot, read_trial, write_trial
from fastbp.engine.maths.simd cimport (
    LANES, aligned_vec, apart, equal, lane_of, lanes_of, lowest_lane, real, square_root, vec,
)

cdef enum:
    ABSENT = -1

cdef struct Columns:
    # Where each kind of record starts in a trial's row, or ABSENT. It has a value for each epoch.
    Py_ssize_t error, validation_error, test_error, gradient_norm, rate, weights

cdef struct Tester:
    # The test rows, as the training rows of a problem for one trial.
    const Problem* problem
    Workspace* work
    feed.Sets sets
    double* flat_weights
    vec* weights

cdef struct Records:
    double* values  # a row of `width` for each trial, or NULL if none are wanted
    Py_ssize_t width
    const real* epochs  # rising, and ended by infinity
    Columns columns
    bint of_weights  # whether `take_weights` has anything to do
    Tester tester

cdef struct Cursor:
    # How far each trial of a vector has come.
    aligned_vec next_epoch
    Py_ssize_t points[LANES]


cdef inline bint reads_weights(const Columns* columns) noexcept nogil:
    return (columns.test_error != ABSENT or columns.gradient_norm != ABSENT
            or columns.weights != ABSENT)


cdef inline void begin(const Records* records, Cursor* cursor, int lane,
                       int64_t slot) noexcept nogil:
    """A trial's records are NaN until it reaches their epochs."""
    cdef double* row = records.values + slot * records.width
    cdef Py_ssize_t j
    for j in range(records.width):
        row[j] = NAN
    cursor.points[lane] = 0
    (<real*>&cursor.next_epoch)[lane] = records.epochs[0]


cdef inline unsigned may_be_due(const Cursor* cursor, vec epochs) noexcept nogil:
    """The lanes that record in this epoch, and perhaps idle ones. Every epoch pays for this."""
    return lanes_of(equal(epochs, cursor.next_epoch))


cdef inline unsigned _in_use(const Trials* trials) noexcept nogil:
    return lanes_of(trials.active) & ((1u << trials.space.trials) - 1)


cdef inline double size_or_infinity(double value) noexcept nogil:
    """NaN arises only from overflow, and among the records it marks a trial that has ended."""
    return INFINITY if isnan(value) else value


cdef inline double _test_error(const Tester* tester, const Trials* trials, int lane,
                               int64_t slot) noexcept nogil:
    cdef const Problem* problem = tester.problem
    cdef Point point
    if tester.sets.spans != NULL:
        pack_rows(problem, &problem.training, feed.table_of(&problem.shape, tester.sets, slot),
                  EVERY_LANE)
    read_trial(&trials.space, trials.weights, lane, tester.flat_weights)
    write_trial(&problem.space, tester.flat_weights, 0, tester.weights)
    point.weights, point.gradient = tester.weights, NULL
    objective.evaluate_one(problem, tester.work, &point)
    return lane_of(point.error, 0)


cdef inline apart take_weights(const Records* records, const Cursor* cursor, const Trials* trials,
                               const int64_t* slots, unsigned due,
                               bint has_gradient) noexcept nogil:
    """The records that come from the weights and their gradient, before the rule moves them."""
    cdef Columns columns = records.columns
    cdef Point point
    cdef vec norm = trials.error
    cdef double* row
    cdef Py_ssize_t at
    cdef int lane
    due &= _in_use(trials)
    if due and columns.gradient_norm != ABSENT:
        if not has_gradient:
            point.weights, point.gradient = trials.weights, trials.gradient
            objective.evaluate_one(trials.problem, trials.work, &point)
        norm = square_root(dot(&trials.space, trials.gradient, trials.gradient))
    for lane in range(trials.space.trials):
        if not due >> lane & 1:
            continue
        row = records.values + slots[lane] * records.width
        at = cursor.points[lane]
        if columns.gradient_norm != ABSENT:
            row[columns.gradient_norm + at] = size_or_infinity(lane_of(norm, lane))
        if columns.test_error != ABSENT:
            row[columns.test_error + at] = size_or_infinity(
                _test_error(&records.tester, trials, lane, slots[lane]))
        if columns.weights != ABSENT:
            read_trial(&trials.space, trials.weights, lane,
                       row + columns.weights + at * trials.space.weights)


cdef inline void take_history(const Records* records, Cursor* cursor, const Trials* trials,
                              const vec* watched, const int64_t* slots,
                              unsigned due) noexcept nogil:
    """The records that a history has too, after the rule's step. The cursor then moves on."""
    cdef const Columns* columns = &records.columns
    cdef double* row
    cdef double rate
    cdef int lane
    due &= _in_use(trials)
    while due:
        lane = lowest_lane(due)
        due &= due - 1
        row = records.values + slots[lane] * records.width + cursor.points[lane]
        if columns.error != ABSENT:
            row[columns.error] = size_or_infinity((<const real*>&trials.error)[lane])
        if columns.validation_error != ABSENT:
            row[columns.validation_error] = size_or_infinity((<const real*>watched)[lane])
        if columns.rate != ABSENT:
            rate = (<const real*>&trials.rate)[lane]
            row[columns.rate] = rate if isfinite(rate) else 0
        cursor.points[lane] += 1
        (<real*>&cursor.next_epoch)[lane] = records.epochs[cursor.points[lane]]
