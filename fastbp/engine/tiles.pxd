# Error and gradient of one trial, on register-blocked tiles.
#
# A block of rows goes through the whole network while it is in cache. Values are stored unit by
# unit with the rows across the lanes, so narrow layers waste nothing and the flat weights are read
# as they are. For the gradient, a bias is the weight of a column of ones.

from libc.string cimport memset

cimport fastbp.engine.losses as losses
from fastbp.engine.activations cimport (
    Activation, activate, activate_columns, scale_by_slopes, slope,
)
from fastbp.engine.algebra cimport fold
from fastbp.engine.simd cimport (
    FROM_BIAS, FROM_C, FROM_ZERO, LANES, LINE_REALS, LINE_VECS, Product, mul_add, multiply,
    multiply_pairs, prefetch, real, round_up, splat, transpose, vec,
)
from fastbp.engine.task cimport Data, Layer, Task, block_at, count_blocks
from fastbp.engine.workspace cimport Workspace, inputs_of

cdef enum:
    CACHED_LINES = 16384  # data up to this size is still in cache from the last evaluation
    MOST_LINES_AHEAD = 2048  # more would push out what is in use

cdef struct Block:
    const vec* data
    Py_ssize_t rows
    Py_ssize_t vecs  # that hold the rows, in whole lines
    Py_ssize_t lines_ahead  # of the next block, to fetch meanwhile


cdef inline Block open_block(const Task* task, const Data* data, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t rows = min(task.block_rows, data.rows - index * task.block_rows)
    cdef const vec* start = block_at(task, data, index)
    cdef Py_ssize_t lines = (block_at(task, data, index + 1) - start) // LINE_VECS
    cdef bint fetch = (lines <= MOST_LINES_AHEAD and (index + 1) * task.block_rows < data.rows
                       and lines * data.rows > CACHED_LINES * task.block_rows)
    return Block(start, rows, round_up(rows, LINE_REALS) // LANES, lines if fetch else 0)


cdef inline void _activate_and_fetch(Layer layer, vec* values, Block block) noexcept nogil:
    """Activations leave the memory idle, so the next block comes in a little with each unit."""
    cdef Py_ssize_t unit, line, share = (block.lines_ahead + layer.units - 1) // layer.units
    cdef const vec* ahead = block.data + block.lines_ahead * LINE_VECS
    for unit in range(layer.units):
        for line in range(unit * share, min((unit + 1) * share, block.lines_ahead)):
            prefetch(ahead + line * LINE_VECS)
        activate(layer.activation, values + unit * block.vecs, block.vecs)


cdef inline losses.Outputs forward(const Task* task, Workspace* work, const real* weights,
                                   Block block) noexcept nogil:
    """Everything up to the net inputs of the output layer."""
    cdef int level, last = task.shape.depth - 1
    cdef Layer layer
    cdef Product product
    for level in range(last + 1):
        layer = task.shape.layers[level]
        product = Product(
            rows=layer.units, columns=block.vecs * LANES, depth=layer.inputs,
            a=weights + layer.offset, a_row=layer.columns, a_step=1,
            b=<const real*>inputs_of(work, block.data, level), b_row=task.block_rows,
            c=<real*>work.outputs[level], c_row=task.block_rows,
            start=FROM_BIAS if layer.columns > layer.inputs else FROM_ZERO)
        multiply(&product)
        if level < last and level == 0 and block.lines_ahead:
            _activate_and_fetch(layer, work.outputs[0], block)
        elif level < last:
            activate_columns(layer.activation, work.outputs[level], layer.units, task.span,
                             block.vecs)
    return losses.outputs_of(task, block.data, work.outputs[last], block.vecs)


cdef inline void _backward_narrow(Layer layer, Activation before, const real* weights,
                                  const vec* deltas, const vec* inputs, Py_ssize_t span,
                                  Py_ssize_t vecs, vec* earlier) noexcept nogil:
    """With one or two units the sums are too short for tiles, and one pass does it all."""
    cdef vec first, second, total
    cdef Py_ssize_t i, v
    for i in range(layer.inputs):
        first, second = splat(weights[i]), splat(weights[(layer.units - 1) * layer.columns + i])
        for v in range(vecs):
            total = first * deltas[v]
            if layer.units == 2:
                total = mul_add(second, deltas[span + v], total)
            earlier[i * span + v] = total * slope(before, inputs[i * span + v])


cdef inline void backward(const Task* task, Workspace* work, const real* weights, Block block,
                          int level) noexcept nogil:
    """From the deltas of layer `level` to those of the layer before it."""
    cdef Layer layer = task.shape.layers[level]
    cdef Activation before = task.shape.layers[level - 1].activation
    cdef const vec* inputs = work.outputs[level - 1]
    cdef const vec* deltas = work.deltas[level % 2]
    cdef vec* earlier = work.deltas[(level - 1) % 2]
    cdef Py_ssize_t i, span = task.span
    cdef Product product = Product(
        rows=layer.inputs, columns=block.vecs * LANES, depth=layer.units,
        a=weights + layer.offset, a_row=1, a_step=layer.columns, b=<const real*>deltas,
        b_row=task.block_rows, c=<real*>earlier, c_row=task.block_rows, start=FROM_ZERO)
    if layer.units <= 2:
        _backward_narrow(layer, before, product.a, deltas, inputs, span, block.vecs, earlier)
        return
    multiply(&product)
    if block.vecs == span:
        scale_by_slopes(before, inputs, earlier, layer.inputs * span)
    else:
        for i in range(layer.inputs):
            scale_by_slopes(before, inputs + i * span, earlier + i * span, block.vecs)


cdef inline void _add_gradient(const Task* task, Workspace* work, Block block, int level, bint add,
                               real* gradient) noexcept nogil:
    # This sum runs over the rows, across the lanes. A wide layer transposes its inputs to get
    # round that; a narrow one keeps a line of partial sums for each weight until the shard ends.
    cdef Layer layer = task.shape.layers[level]
    cdef const vec* inputs = inputs_of(work, block.data, level)
    cdef const real* by_rows = task.inputs_by_rows
    cdef Py_ssize_t padded = round_up(layer.columns, LANES)
    cdef Product product
    if task.paired[level]:
        if not add:
            memset(work.pair_sums[level], 0, layer.units * layer.columns * LINE_VECS * sizeof(vec))
        multiply_pairs(work.deltas[level % 2], layer.units, inputs, layer.columns, task.span,
                       block.vecs, work.pair_sums[level])
        return
    if level or by_rows == NULL:
        by_rows = work.transposed
        transpose(<const real*>inputs, task.block_rows, layer.columns, block.rows, work.transposed,
                  padded)
    product = Product(
        rows=layer.units, columns=layer.columns, depth=block.rows,
        a=<const real*>work.deltas[level % 2], a_row=task.block_rows, a_step=1,
        b=by_rows, b_row=padded, c=gradient + layer.offset, c_row=layer.columns,
        start=FROM_C if add else FROM_ZERO)
    multiply(&product)


cdef inline void _fold_pairs(const Task* task, const Workspace* work,
                             real* gradient) noexcept nogil:
    cdef int level
    cdef Layer layer
    cdef Py_ssize_t j
    for level in range(task.shape.depth):
        layer = task.shape.layers[level]
        if task.paired[level]:
            for j in range(layer.units * layer.columns):
                gradient[layer.offset + j] = fold(work.pair_sums[level] + j * LINE_VECS, LINE_VECS)


cdef inline double _sum_losses(vec* row_losses, Py_ssize_t vecs) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(LINE_VECS, vecs):
        row_losses[v % LINE_VECS] = row_losses[v % LINE_VECS] + row_losses[v]
    return fold(row_losses, LINE_VECS)


cdef inline double _evaluate_blocks(const Task* task, const Data* data, Workspace* work,
                                    Py_ssize_t first, Py_ssize_t end, const real* weights,
                                    real* gradient) noexcept nogil:
    cdef int level, last = task.shape.depth - 1
    cdef double error = 0
    cdef Py_ssize_t index
    cdef Block block
    cdef losses.Outputs out
    for index in range(first, end):
        block = open_block(task, data, index)
        out = forward(task, work, weights, block)
        losses.score(&out, work.deltas[last % 2], work.row_losses)
        error += _sum_losses(work.row_losses, block.vecs)
        if gradient != NULL:
            for level in range(last, -1, -1):
                _add_gradient(task, work, block, level, index > first, gradient)
                if level:
                    backward(task, work, weights, block, level)
    if gradient != NULL:
        _fold_pairs(task, work, gradient)
    return error


cdef inline double evaluate_shard(const Task* task, Workspace* work, Py_ssize_t shard,
                                  const vec* weights, vec* gradient) noexcept nogil:
    cdef Py_ssize_t blocks = count_blocks(task, &task.training)
    return _evaluate_blocks(task, &task.training, work, shard * blocks // task.shards,
                            (shard + 1) * blocks // task.shards, <const real*>weights,
                            <real*>gradient)


cdef inline vec evaluate(const Task* task, const Data* data, Workspace* work, const vec* weights,
                         vec* gradient) noexcept nogil:
    """The loss summed over the rows, and its gradient unless that is NULL.

    Shards are added in one order whoever evaluated them, so threads change no bit.
    """
    cdef double error = 0
    cdef Py_ssize_t shard, j
    cdef vec* part
    if gradient == NULL:
        return splat(<real>_evaluate_blocks(task, data, work, 0, count_blocks(task, data),
                                            <const real*>weights, NULL))
    for shard in range(task.shards):
        if work.shard_gradients != NULL:
            part = work.shard_gradients + shard * task.space.vecs
            error += work.shard_errors[shard]
        else:
            part = work.spare if shard else gradient
            error += evaluate_shard(task, work, shard, weights, part)
        if part != gradient:
            for j in range(task.space.vecs):
                gradient[j] = gradient[j] + part[j] if shard else part[j]
    return splat(<real>error)
