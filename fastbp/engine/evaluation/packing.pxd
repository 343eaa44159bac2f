# Bringing rows and penalties into the layout, for all trials or for the one in a lane.

from fastbp.engine.evaluation.problem cimport LANE_ROWS, Data, Problem, block_vecs
from fastbp.engine.maths.simd cimport LANES, real, round_up, transpose
from fastbp.engine.network.shape cimport Layer

cdef enum:
    EVERY_LANE = -1

cdef struct Table:
    # The caller's rows. Those that weigh nothing are passed over.
    const double* x
    const double* y
    const double* weights
    Py_ssize_t rows


cdef inline void divide_rows(const Problem* problem, Py_ssize_t rows, Py_ssize_t strand,
                             Data* data) noexcept nogil:
    """Set the counts for so many rows, in strands of so many blocks, or of all if that is 0."""
    data.rows, data.count = rows, (rows + problem.block_rows - 1) // problem.block_rows
    data.strand = strand or data.count
    data.spread = strand > 0 and problem.space.trials < LANES
    if data.spread:
        data.count = round_up(data.count, strand * LANES) // LANES


cdef inline Py_ssize_t place_of(const Problem* problem, const Data* data,
                                Py_ssize_t row) noexcept nogil:
    """How many numbers of the blocks come before a row's first."""
    cdef Py_ssize_t index = row // problem.block_rows, strand, lane = 0
    if data.spread:
        strand = index // data.strand
        index, lane = strand // LANES * data.strand + index % data.strand, strand % LANES
    return (index * block_vecs(problem) * LANES
            + row % problem.block_rows * (1 if problem.space.tiled else LANES) + lane)


cdef inline void _put(real* to, Py_ssize_t copies, double value) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(copies):
        to[k] = <real>value


cdef inline void _put_row(const Problem* problem, Table table, Py_ssize_t row, double weight,
                          real* to, Py_ssize_t copies) noexcept nogil:
    cdef Py_ssize_t j, inputs = problem.shape.inputs, outputs = problem.shape.outputs
    cdef Py_ssize_t column = problem.span * LANES
    for j in range(inputs):
        _put(to + j * column, copies, table.x[row * inputs + j])
    _put(to + inputs * column, copies, 1)
    for j in range(outputs):
        _put(to + (inputs + 1 + j) * column, copies, table.y[row * outputs + j])
    _put(to + (inputs + 1 + outputs) * column, copies, weight)


cdef inline void pack_rows(const Problem* problem, const Data* data, Table table,
                           int lane) noexcept nogil:
    """Write to the blocks of `data`, which are the caller's own."""
    cdef bint shared = not problem.space.tiled and not data.spread
    cdef Py_ssize_t copies = LANES if shared and lane == EVERY_LANE else 1
    cdef real* blocks = <real*>data.blocks + max(lane, 0)
    cdef Py_ssize_t row, last = 0, stored = 0
    for row in range(table.rows):
        if table.weights[row] > 0 and stored < data.rows:
            _put_row(problem, table, row, table.weights[row],
                     blocks + place_of(problem, data, stored), copies)
            last, stored = row, stored + 1
    # Padding repeats a real row, so that it overflows only where the error does anyway.
    if not problem.space.tiled:
        for row in range(stored, data.count * LANE_ROWS * (LANES if data.spread else 1)):
            _put_row(problem, table, last, 0, blocks + place_of(problem, data, row), copies)


cdef inline Py_ssize_t transposed_vecs(const Problem* problem) noexcept nogil:
    return round_up(problem.shape.layers[0].columns, LANES) * problem.span


cdef inline void transpose_inputs(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t columns = problem.shape.layers[0].columns
    if problem.inputs_by_rows != NULL:
        transpose(<const real*>problem.training.blocks, problem.block_rows, columns,
                  problem.training.rows, <real*>problem.inputs_by_rows, round_up(columns, LANES))


cdef inline void pack_penalty(const Problem* problem, double penalty, int lane) noexcept nogil:
    cdef Py_ssize_t level, unit, i, step = 1 if problem.space.tiled else LANES
    cdef Layer layer
    for level in range(problem.shape.depth if problem.decay != NULL else 0):
        layer = problem.shape.layers[level]
        for unit in range(layer.units):
            for i in range(layer.inputs):
                _put(<real*>problem.decay + (layer.offset + unit * layer.columns + i) * step
                     + max(lane, 0), step if lane == EVERY_LANE else 1, penalty)
