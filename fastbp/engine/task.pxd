# A training problem as the engine sees it. Read-only, so all threads share one.

from fastbp.engine.activations cimport Activation
from fastbp.engine.algebra cimport Space
from fastbp.engine.simd cimport real, vec

cdef enum:
    LANE_ROWS = 4  # rows in a block of the lane layout

cdef struct Layer:
    Py_ssize_t inputs, units
    Py_ssize_t columns  # weights of one unit: its inputs, then a bias if it has one
    Py_ssize_t offset  # of the layer in the flat weights
    Activation activation

cdef struct Shape:
    Layer* layers
    int depth
    Py_ssize_t inputs, outputs, weights
    Py_ssize_t widest  # the most columns or units in any layer

cdef struct Data:
    # Blocks of rows, each stored column by column: inputs, ones, targets, row weights. Rows that
    # fill up the last block weigh nothing. The lane layout repeats each number in every lane.
    const vec* blocks
    Py_ssize_t rows

cdef struct Task:
    Shape shape
    Space space
    Data training, validation
    const real* inputs_by_rows  # the transposed training inputs if they are one block, or NULL
    bint cross_entropy
    const vec* decay  # each weight's L2 penalty, or NULL
    Py_ssize_t block_rows
    Py_ssize_t span  # vectors in one column of a block
    Py_ssize_t shards  # runs of blocks that are summed apart, so that threads can share them out
    const char* paired  # for each layer: whether its gradient is summed by `multiply_pairs`


cdef inline Py_ssize_t count_blocks(const Task* task, const Data* data) noexcept nogil:
    return (data.rows + task.block_rows - 1) // task.block_rows


cdef inline const vec* block_at(const Task* task, const Data* data,
                                Py_ssize_t index) noexcept nogil:
    return data.blocks + index * (task.shape.inputs + task.shape.outputs + 2) * task.span


cdef inline const vec* targets_of(const Task* task, const vec* block) noexcept nogil:
    return block + (task.shape.inputs + 1) * task.span


cdef inline const vec* row_weights_of(const Task* task, const vec* block) noexcept nogil:
    return targets_of(task, block) + task.shape.outputs * task.span


cdef inline const real* row_at(const Task* task, const Data* data, Py_ssize_t row) noexcept nogil:
    """A row's first column, in the tile layout. Its columns are `task.block_rows` apart."""
    return <const real*>block_at(task, data, row // task.block_rows) + row % task.block_rows
