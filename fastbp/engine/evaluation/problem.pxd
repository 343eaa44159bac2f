# A training problem as the engine sees it. Read-only, so all threads share one.

from fastbp.engine.maths.algebra cimport Space
from fastbp.engine.maths.simd cimport real, vec
from fastbp.engine.network.loss cimport Loss
from fastbp.engine.network.shape cimport Shape

cdef enum:
    LANE_ROWS = 4  # rows in a block of the lane layout

cdef struct Data:
    # Blocks of rows, each stored column by column: inputs, ones, targets, row weights. Rows that
    # fill up the last block weigh nothing. The lane layout repeats each number in every lane.
    const vec* blocks
    Py_ssize_t rows

cdef struct Problem:
    Shape shape
    Space space
    Data training, validation
    const real* inputs_by_rows  # the transposed training inputs if they are one block, or NULL
    Loss loss
    const vec* decay  # each weight's L2 penalty, or NULL
    Py_ssize_t block_rows
    Py_ssize_t span  # vectors in one column of a block
    Py_ssize_t shards  # runs of blocks that are summed apart, so that threads can share them out
    const char* paired  # for each layer: whether its gradient is summed by `multiply_pairs`


cdef inline Py_ssize_t count_blocks(const Problem* problem, const Data* data) noexcept nogil:
    return (data.rows + problem.block_rows - 1) // problem.block_rows


cdef inline const vec* block_at(const Problem* problem, const Data* data,
                                Py_ssize_t index) noexcept nogil:
    return data.blocks + index * (problem.shape.inputs + problem.shape.outputs + 2) * problem.span


cdef inline const vec* targets_of(const Problem* problem, const vec* block) noexcept nogil:
    return block + (problem.shape.inputs + 1) * problem.span


cdef inline const vec* row_weights_of(const Problem* problem, const vec* block) noexcept nogil:
    return targets_of(problem, block) + problem.shape.outputs * problem.span


cdef inline const real* row_at(const Problem* problem, const Data* data,
                               Py_ssize_t row) noexcept nogil:
    """A row's first column, in the tile layout. Its columns are `problem.block_rows` apart."""
    return <const real*>block_at(problem, data,
                                 row // problem.block_rows) + row % problem.block_rows
