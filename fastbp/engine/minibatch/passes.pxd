# A block of rows through the network: forward, backward, and forward along a direction.

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

cimport fastbp.engine.minibatch.lookup as lookup
cimport fastbp.engine.network.loss as losses
from fastbp.engine.maths.simd cimport (
    FROM_C, FROM_ZERO, LANES, Product, Start, apart, multiply, prefetch, real, splat, transpose,
    vec,
)
from fastbp.engine.minibatch.stage cimport BLOCK, Shard, Stage, stride_of, vecs_of
from fastbp.engine.network.activation cimport activate_columns, scale_by_slopes
from fastbp.engine.network.encoding cimport encode
from fastbp.engine.network.outputs cimport Outputs, finish
from fastbp.engine.network.shape cimport Layer

cdef struct Matrix:
    const real* start
    Py_ssize_t columns, stride


cdef inline Py_ssize_t by_unit_vecs(const Stage* stage) noexcept nogil:
    """Net inputs, outputs, targets and deltas for each unit; then the rows' weights and losses."""
    return 4 * stride_of(stage.shape.outputs) + 2


cdef inline Matrix _inputs_of(const Stage* stage, const Shard* shard, int level) noexcept nogil:
    cdef Py_ssize_t inputs = stage.shape.layers[level].inputs
    if level:
        return Matrix(shard.outputs[level - 1], inputs, stride_of(inputs))
    return Matrix(shard.inputs, stage.dense_inputs, stride_of(stage.dense_inputs))


cdef inline void _multiply(Matrix left, Py_ssize_t rows, const real* right, Py_ssize_t units,
                           real* to, Start start) noexcept nogil:
    cdef Product product = Product(
        rows=rows, columns=vecs_of(units) * LANES, depth=left.columns, a=left.start,
        a_row=left.stride, a_step=1, b=right, b_row=stride_of(units), c=to, c_row=stride_of(units),
        start=start)
    if left.columns:
        multiply(&product)


cdef inline apart _net_inputs(const Stage* stage, const Shard* shard, int level,
                              const real* weights, real* nets) noexcept nogil:
    cdef Layer layer = stage.shape.layers[level]
    cdef Py_ssize_t row, stride = stride_of(layer.units)
    cdef const real* matrix = weights + stage.starts[level]
    for row in range(shard.rows):
        memcpy(nets + row * stride, matrix + layer.inputs * stride,
               vecs_of(layer.units) * sizeof(vec))
    _multiply(_inputs_of(stage, shard, level), shard.rows, matrix, layer.units, nets, FROM_C)
    if level == 0:
        lookup.look_up(stage, shard, weights, nets)


cdef inline void _scale_by_slopes(const Stage* stage, const Shard* shard, int level,
                                  real* values) noexcept nogil:
    cdef Layer layer = stage.shape.layers[level]
    scale_by_slopes(layer.activation, <vec*>shard.nets[level], <vec*>shard.outputs[level],
                    <vec*>values, shard.rows * stride_of(layer.units) // LANES)


cdef inline apart forward(const Stage* stage, Shard* shard, const real* weights) noexcept nogil:
    """Encode the chosen rows, and go up to the net inputs of the output layer."""
    cdef const double* rows[BLOCK]
    cdef Py_ssize_t row, cell
    cdef int level
    cdef Layer layer
    for row in range(shard.rows):
        rows[row] = stage.cells + shard.chosen[row] * stage.encoder.cells
        for cell in range(0, min(stage.encoder.cells, 64), 8):
            prefetch(<const vec*>(rows[row] + cell))
    encode(&stage.encoder, stage.dense_parts, rows, shard.rows, shard.inputs,
           stride_of(stage.dense_inputs))
    lookup.locate(stage, rows, shard)
    for level in range(stage.shape.depth):
        layer = stage.shape.layers[level]
        _net_inputs(stage, shard, level, weights, shard.nets[level])
        if level < stage.shape.depth - 1:
            activate_columns(layer.activation, <vec*>shard.nets[level], <vec*>shard.outputs[level],
                             shard.rows, stride_of(layer.units) // LANES, vecs_of(layer.units))


cdef inline void _turn(const Stage* stage, const real* by_row, Py_ssize_t first, Py_ssize_t rows,
                       vec* by_unit) noexcept nogil:
    cdef Py_ssize_t units = stage.shape.outputs, stride = stride_of(units)
    transpose(by_row + first * stride, stride, rows, units, <real*>by_unit, LANES)


cdef inline Py_ssize_t strip_rows(const Shard* shard, Py_ssize_t first) noexcept nogil:
    """Losses take a strip of LANES rows at a time: a block of many outputs outgrows the cache."""
    return min(<Py_ssize_t>LANES, shard.rows - first)


cdef inline Outputs outputs_of(const Stage* stage, const Shard* shard,
                               Py_ssize_t first) noexcept nogil:
    """The output layer after `forward`, with the strip's rows across the lanes."""
    cdef int last = stage.shape.depth - 1
    cdef Py_ssize_t row, unit, units = stage.shape.outputs, rows = strip_rows(shard, first)
    cdef const int64_t* chosen = shard.chosen + first
    cdef real* targets = <real*>(shard.by_unit + 2 * stride_of(units))
    cdef real* row_weights = <real*>(shard.by_unit + 4 * stride_of(units))
    _turn(stage, shard.nets[last], first, rows, shard.by_unit)
    for row in range(rows):
        row_weights[row] = <real>stage.row_weights[chosen[row]]
    for unit in range(units):
        for row in range(rows):
            targets[unit * LANES + row] = <real>stage.targets[chosen[row] * units + unit]
    return Outputs(shard.by_unit, shard.by_unit, <vec*>targets, <vec*>row_weights, units, 1, 1,
                   stage.shape.layers[last].activation, stage.shape.softmax, stage.quantile)


cdef inline apart score(const Stage* stage, Shard* shard, real share) noexcept nogil:
    """Add the block's loss to the shard's, and set the last deltas."""
    cdef Py_ssize_t strip, first, row, unit, stride = stride_of(stage.shape.outputs)
    cdef vec* deltas = shard.by_unit + 3 * stride
    cdef vec* row_losses = shard.by_unit + 4 * stride + 1
    cdef real* by_row = shard.deltas[stage.shape.depth - 1]
    cdef Outputs out
    for strip in range(vecs_of(shard.rows)):
        first = strip * LANES
        out = outputs_of(stage, shard, first)
        losses.score(stage.loss, &out, deltas, row_losses)
        for row in range(strip_rows(shard, first)):
            shard.loss += (<real*>row_losses)[row]
        for unit in range(out.units):
            deltas[unit] = splat(share) * deltas[unit]
        transpose(<real*>deltas, LANES, out.units, LANES, by_row + first * stride, stride)


cdef inline void _add_gradient(const Stage* stage, Shard* shard, int level,
                               bint add) noexcept nogil:
    cdef Layer layer = stage.shape.layers[level]
    cdef Matrix inputs = _inputs_of(stage, shard, level)
    cdef Py_ssize_t row, v, stride = stride_of(layer.units)
    cdef real* gradient = shard.gradient + stage.starts[level]
    cdef vec* biases = <vec*>(gradient + layer.inputs * stride)
    cdef Product product = Product(
        rows=inputs.columns, columns=vecs_of(layer.units) * LANES, depth=shard.rows, a=inputs.start,
        a_row=1, a_step=inputs.stride, b=shard.deltas[level], b_row=stride, c=gradient,
        c_row=stride, start=FROM_C if add else FROM_ZERO)
    multiply(&product)
    if not add:
        memset(biases, 0, stride * sizeof(real))
    for row in range(shard.rows):
        for v in range(vecs_of(layer.units)):
            biases[v] = biases[v] + (<vec*>(shard.deltas[level] + row * stride))[v]


cdef inline void backward(const Stage* stage, Shard* shard, real share, bint add) noexcept nogil:
    """Add the block's loss to the shard's, and `share` times its gradient."""
    cdef int level
    cdef Layer layer
    score(stage, shard, share)
    for level in range(stage.shape.depth - 1, -1, -1):
        _add_gradient(stage, shard, level, add)
        if level:
            layer = stage.shape.layers[level]
            _multiply(Matrix(shard.deltas[level], layer.units, stride_of(layer.units)), shard.rows,
                      stage.transposed[level], layer.inputs, shard.deltas[level - 1], FROM_ZERO)
            _scale_by_slopes(stage, shard, level - 1, shard.deltas[level - 1])
    lookup.scatter(stage, shard, add)


cdef inline double curvature_along(const Stage* stage, Shard* shard, const real* weights,
                                   const real* direction) noexcept nogil:
    """The block's mean ‖Ju‖², weighted by the loss's curvature. It overwrites the deltas."""
    cdef vec* moves = shard.by_unit + stride_of(stage.shape.outputs)
    cdef vec* squares = shard.by_unit + 4 * stride_of(stage.shape.outputs) + 1
    cdef Outputs out
    cdef int level
    cdef Layer layer
    cdef Py_ssize_t strip, first, row
    cdef double total = 0
    for level in range(stage.shape.depth):
        layer = stage.shape.layers[level]
        _net_inputs(stage, shard, level, direction, shard.deltas[level])
        if level:
            _multiply(Matrix(shard.deltas[level - 1], layer.inputs, stride_of(layer.inputs)),
                      shard.rows, weights + stage.starts[level], layer.units, shard.deltas[level],
                      FROM_C)
        if level < stage.shape.depth - 1:
            _scale_by_slopes(stage, shard, level, shard.deltas[level])
    for strip in range(vecs_of(shard.rows)):
        first = strip * LANES
        out = outputs_of(stage, shard, first)
        _turn(stage, shard.deltas[stage.shape.depth - 1], first, strip_rows(shard, first), moves)
        finish(&out)
        losses.curvature_along(stage.loss, &out, moves, squares)
        for row in range(strip_rows(shard, first)):
            total += (<real*>squares)[row]
    return total / shard.rows
