# The memory of mini-batch training. Units lie across the lanes, and weights are stored input by
# input, then the biases, so that the weights on a category are one run of vectors.

from libc.stdint cimport int64_t

from fastbp.engine.maths.simd cimport LANES, LINE_REALS, real, round_up, vec
from fastbp.engine.network.encoding cimport MOST_ROWS, Encoder
from fastbp.engine.network.loss cimport Loss
from fastbp.engine.network.shape cimport Shape

cdef enum:
    BLOCK = MOST_ROWS  # that go through the network together

cdef struct Stage:
    # What all threads share.
    Shape shape
    Encoder encoder
    Loss loss
    real quantile
    const double* cells
    const double* targets
    const double* row_weights
    # The first parts are written out and multiplied. The others are looked up in a table, which
    # follows the weights in each vector over them.
    Py_ssize_t dense_parts, dense_inputs
    Py_ssize_t* starts  # of each layer in such a vector, and the end of the last
    Py_ssize_t table
    real** transposed  # for each layer but the first: its weights, unit by unit

cdef struct Spot:
    # Where a cell falls in the table: at a slot, and a share of the way to the next.
    int slot
    real share

cdef struct Shard:
    # One thread's part of a batch.
    const int64_t* chosen  # the rows of the present block
    Py_ssize_t rows
    real* inputs
    Spot* spots  # a block of them for each part that is looked up
    real** nets  # for each layer
    real** outputs  # the same memory, unless the slope reads the net inputs
    real** deltas
    vec* by_unit  # a strip of the output layer, as a loss sees it
    real* gradient
    double loss


cdef inline Py_ssize_t stride_of(Py_ssize_t units) noexcept nogil:
    """Whole lines, but no multiple of four, at which rows would fight for cache sets."""
    cdef Py_ssize_t stride = round_up(units, LINE_REALS)
    return stride + LINE_REALS * (stride % (4 * LINE_REALS) == 0)


cdef inline Py_ssize_t vecs_of(Py_ssize_t units) noexcept nogil:
    return (units + LANES - 1) // LANES


cdef inline Py_ssize_t lookups(const Stage* stage) noexcept nogil:
    return stage.encoder.count - stage.dense_parts
