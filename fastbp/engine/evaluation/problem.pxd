# A training problem as the engine sees it. Read-only, so all threads share one.

from fastbp.engine.maths.algebra cimport Space
from fastbp.engine.maths.simd cimport LANES, lane_of, real, splat, vec
from fastbp.engine.network.loss cimport Loss
from fastbp.engine.network.shape cimport Shape

cdef enum:
    LANE_ROWS = 4  # rows in a block of the lane layout

cdef struct Data:
    # Blocks of rows, each stored column by column: inputs, ones, targets, row weights. Rows that
    # fill up the last block weigh nothing.
    const vec* blocks
    Py_ssize_t rows, count  # of blocks
    # The lane layout sums each strand of blocks apart, then adds the strands in order. A batch
    # has each number in every lane. A lone trial's data is `spread`: each lane has its own strand.
    Py_ssize_t strand
    bint spread

cdef struct Strand:
    const vec* blocks
    Py_ssize_t count

cdef struct Problem:
    Shape shape
    Space space
    Data training, validation
    const real* inputs_by_rows  # the transposed training inputs if they are one block, or NULL
    Loss loss
    real quantile
    const vec* decay  # each weight's L2 penalty, or NULL
    Py_ssize_t block_rows
    Py_ssize_t span  # vectors in one column of a block
    Py_ssize_t shards  # runs of blocks that are summed apart, so that threads can share them out
    const char* paired  # for each layer: whether its gradient is summed by `multiply_pairs`


cdef inline Py_ssize_t block_vecs(const Problem* problem) noexcept nogil:
    return (problem.shape.inputs + problem.shape.outputs + 2) * problem.span


cdef inline const vec* block_at(const Problem* problem, const Data* data,
                                Py_ssize_t index) noexcept nogil:
    return data.blocks + index * block_vecs(problem)


cdef inline Strand strand_at(const Problem* problem, const Data* data,
                             Py_ssize_t first) noexcept nogil:
    return Strand(block_at(problem, data, first), min(data.strand, data.count - first))


cdef inline const vec* targets_of(const Problem* problem, const vec* block) noexcept nogil:
    return block + (problem.shape.inputs + 1) * problem.span


cdef inline const vec* row_weights_of(const Problem* problem, const vec* block) noexcept nogil:
    return targets_of(problem, block) + problem.shape.outputs * problem.span


cdef inline void add_strand(const Data* data, const vec* part, Py_ssize_t count,
                            vec* total) noexcept nogil:
    cdef Py_ssize_t j
    cdef int lane
    cdef real sum
    for j in range(0 if data.spread else count):
        total[j] = total[j] + part[j]
    for j in range(count if data.spread else 0):
        sum = lane_of(total[j], 0)
        for lane in range(LANES):
            sum += (<const real*>(part + j))[lane]
        total[j] = splat(sum)
