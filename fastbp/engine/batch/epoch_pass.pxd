# An epoch as a pass of mini-batches, in an order of the rows that each trial draws for itself.
#
# A step gathers its rows into a small problem of the trials' own layout, so the usual evaluation
# and the usual rules serve. That problem's E is the batch's mean loss plus the penalty over the
# number of all rows: an unbiased estimate of the whole E over that number.

from libc.stdint cimport int32_t, uint64_t

cimport fastbp.engine.evaluation.objective as objective
from fastbp.engine.batch.protocol cimport Trials
from fastbp.engine.evaluation.packing cimport place_of
from fastbp.engine.evaluation.problem cimport LANE_ROWS, Data, Problem, block_at
from fastbp.engine.evaluation.tiles cimport vecs_for_rows
from fastbp.engine.evaluation.workspace cimport Point, Workspace
from fastbp.engine.maths.simd cimport (
    LANES, aligned_vec, apart, lane_of, mask, real, splat, transpose_square, vec,
)

cdef extern from "philox.h" nogil:
    void philox(uint64_t seed, uint64_t* words) noexcept

cdef enum:
    ORDER_STREAM = 1  # the last word of Philox's counter; initial weights have 0 there

cdef struct Room:
    # For the mini-batch in hand. All the vectors of trials take turns in it.
    Problem problem
    Workspace* work
    Py_ssize_t rows, size, steps  # of the whole problem, in a batch, and in a pass

cdef struct Pass:
    # One vector of trials' way through the rows.
    real* tables[LANES]  # each lane's rows, as `unpack` writes them
    int32_t* orders  # each lane's in turn
    vec* decay  # a step's share of the penalty, or NULL
    # What the trials held of the whole problem, and get back after the pass.
    const Problem* whole
    Workspace* work
    aligned_vec error
    mask fresh


cdef inline uint64_t _split_mix(uint64_t state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood, 2014). Philox would take as long as a small step."""
    cdef uint64_t bits = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline void shuffle(uint64_t seed, uint64_t trial, uint64_t epoch, Py_ssize_t rows,
                         int32_t* order) noexcept nogil:
    """The order of the pass that starts at this epoch, by Fisher and Yates's method."""
    cdef uint64_t words[4]
    cdef Py_ssize_t row, other
    words[0], words[1], words[2], words[3] = 0, epoch, trial, ORDER_STREAM
    philox(seed, words)
    cdef uint64_t state = words[0]
    # All the draws come first, in a loop that the compiler can vectorise.
    for row in range(rows):
        state += 0x9E3779B97F4A7C15ULL
        order[row] = <int32_t>((_split_mix(state) >> 32) * <uint64_t>(row + 1) >> 32)
    for row in range(rows):
        other = order[row]
        order[row] = order[other]
        order[other] = <int32_t>row


cdef inline Py_ssize_t _width(const Problem* problem) noexcept nogil:
    return problem.shape.inputs + problem.shape.outputs + 2


cdef inline Py_ssize_t table_reals(const Problem* whole) noexcept nogil:
    """The rows, one more for padding, and room to read the last in whole vectors."""
    return (whole.training.rows + 1) * _width(whole) + LANES


cdef inline void unpack(const Problem* whole, int lane, real* table) noexcept nogil:
    """Write a lane's training rows one after another, each with the columns of a block."""
    cdef Py_ssize_t row, j, rows = whole.training.rows, width = _width(whole)
    cdef const real* source
    for row in range(rows):
        source = <const real*>whole.training.blocks + place_of(whole, &whole.training, row) + lane
        for j in range(width):
            table[row * width + j] = source[j * whole.span * LANES]
    # Padding repeats a real row at no weight, so that it overflows only where the error does.
    for j in range(width - 1):
        table[rows * width + j] = table[j]
    table[rows * width + width - 1] = 0


cdef inline void _put_across_lanes(const real** rows, Py_ssize_t width, vec share, vec* to,
                                   Py_ssize_t span) noexcept nogil:
    """Write a row into each lane of the columns at `to`, with `share` of its weight."""
    cdef vec square[LANES]
    cdef vec columns[LANES]
    cdef Py_ssize_t first = 0, k
    while first < width:
        for k in range(LANES):
            square[k] = (<const vec*>(rows[k] + first))[0]
        transpose_square(<const real*>&square[0], LANES, LANES, <real*>&columns[0], LANES)
        for k in range(LANES):
            if first + k < width:
                to[(first + k) * span] = columns[k]
        first += LANES
    to[(width - 1) * span] = to[(width - 1) * span] * share


cdef inline void _gather(Room* room, const Pass* own, Py_ssize_t first, bint tiled,
                         bint lone) noexcept nogil:
    """Fill the room's blocks with the rows from that place in each trial's order."""
    cdef const Problem* problem = &room.problem
    cdef Py_ssize_t count = problem.training.rows, width = _width(problem)
    cdef Py_ssize_t index, v, k, lane, start, place, row
    cdef vec share = splat(<real>(1.0 / count))
    cdef const real* rows[LANES]
    for index in range(problem.training.count):
        start = index * problem.block_rows
        for v in range(vecs_for_rows(min(problem.block_rows, count - start)) if tiled
                       else <Py_ssize_t>LANE_ROWS):
            for k in range(LANES):
                lane = 0 if lone else k
                place = start + (v * LANES + k if tiled else v)
                row = own.orders[lane * room.rows + first + place] if place < count else room.rows
                rows[k] = own.tables[lane] + row * width
            _put_across_lanes(rows, width, share,
                              <vec*>block_at(problem, &problem.training, index) + v, problem.span)


cdef inline void begin(Room* room, Pass* own, Trials* trials, uint64_t seed,
                       const uint64_t* numbers, vec epochs) noexcept nogil:
    """Draw the orders, and turn the trials from the whole problem to the room's."""
    cdef Py_ssize_t j
    cdef int lane
    for lane in range(trials.space.trials):
        shuffle(seed, numbers[lane], <uint64_t>lane_of(epochs, lane), room.rows,
                own.orders + lane * room.rows)
    for j in range(trials.space.vecs if own.decay != NULL else 0):
        own.decay[j] = trials.problem.decay[j] / splat(room.rows)
    own.whole, trials.problem = trials.problem, &room.problem
    own.work, trials.work = trials.work, room.work
    own.error = trials.error
    own.fresh = trials.fresh


cdef inline apart evaluate(Room* room, const Pass* own, Trials* trials,
                           Py_ssize_t step) noexcept nogil:
    """Give the trials the error and gradient of that mini-batch. The last may be short."""
    cdef Data* data = &room.problem.training
    cdef Py_ssize_t first = step * room.size
    cdef Point point
    data.rows = min(room.size, room.rows - first)
    data.strand = data.count = (data.rows + room.problem.block_rows - 1) // room.problem.block_rows
    room.problem.decay = own.decay
    if trials.space.tiled:
        _gather(room, own, first, tiled=True, lone=True)
    elif trials.space.trials == 1:
        _gather(room, own, first, tiled=False, lone=True)
    else:
        _gather(room, own, first, tiled=False, lone=False)
    point.weights, point.gradient = trials.weights, trials.gradient
    objective.evaluate_one(&room.problem, room.work, &point)
    trials.error = point.error
    trials.step = step
    if step:
        trials.fresh = trials.fresh & ~own.fresh


cdef inline void end(const Pass* own, Trials* trials) noexcept nogil:
    trials.problem = own.whole
    trials.work = own.work
    trials.error = own.error
    trials.fresh = own.fresh
