# Sets of rows that lie end to end, one for each trial.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

cimport fastbp.engine.batch.feed as feed
from fastbp.engine.evaluation.packing cimport Table
from fastbp.engine.network.shape cimport Shape


cdef feed.Sets borrow_sets(const Shape* shape, sets, Py_ssize_t count) except *:
    cdef feed.Sets to
    cdef Py_ssize_t rows[3]
    cdef Py_ssize_t k, part
    cdef const int64_t* span
    rows[0] = borrow(sets.X, 8, False, <void**>&to.rows.x) // shape.inputs
    rows[1] = borrow(sets.y, 8, False, <void**>&to.rows.y) // shape.outputs
    rows[2] = to.rows.rows = borrow(sets.weight, 8, False, <void**>&to.rows.weights)
    to.spans = <const int64_t*>address(sets.spans, count * <int>feed.SPAN, 8)
    for k in range(count):
        span = to.spans + k * <int>feed.SPAN
        for part in range(3):
            if not (span[part] >= 0 and 0 < span[<int>feed.LENGTH] <= rows[part] - span[part]):
                raise ValueError(f"the engine expected the rows of set {k} within the arrays")
    return to


cdef void find_range(Table table, Py_ssize_t inputs, Py_ssize_t column, double* low,
                     double* high) noexcept nogil:
    cdef double least = INFINITY, greatest = -INFINITY
    cdef Py_ssize_t row
    for row in range(table.rows):
        if table.weights[row] > 0:
            least = min(least, table.x[row * inputs + column])
            greatest = max(greatest, table.x[row * inputs + column])
    low[column], high[column] = least, greatest


def find_input_ranges(sets, low, high):
    cdef Shape shape
    shape.inputs, shape.outputs = sets.X.shape[1], sets.y.shape[1]
    cdef Py_ssize_t k, column, count = len(sets.spans), inputs = shape.inputs
    cdef feed.Sets given = borrow_sets(&shape, sets, count)
    cdef double* lows = <double*>address(low, count * inputs, 8, True)
    cdef double* highs = <double*>address(high, count * inputs, 8, True)
    with nogil:
        for k in range(count):
            for column in range(inputs):
                find_range(feed.table_of(&shape, given, k), inputs, column, lows + k * inputs,
                           highs + k * inputs)
