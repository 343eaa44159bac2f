# Outputs of a trained network. Units lie across the lanes, so that a single row is cheap.

from libc.math cimport isfinite

from fastbp.engine.maths.simd cimport (
    FROM_ZERO, LANES, LINE_REALS, Product, lane_of, multiply, real, round_up, splat, vec,
)
from fastbp.engine.network.activation cimport activate
from fastbp.engine.network.encoding cimport Encoder, encode
from fastbp.engine.network.shape cimport Layer, Shape
from fastbp.engine.network.softmax cimport softmax

cdef enum:
    BLOCK_ROWS = 24  # at a time

cdef struct Average:
    # The mean of some networks, between two changes of units.
    const Shape* shape
    Py_ssize_t members
    real* packed
    bint complete  # a missing number is a fault
    Encoder encoder
    const double* output_centre
    const double* output_scale


cdef inline Py_ssize_t padded(Py_ssize_t units) noexcept nogil:
    return round_up(units, LANES)


cdef inline Py_ssize_t packed_reals(const Shape* shape) noexcept nogil:
    cdef Py_ssize_t total = 0
    cdef int level
    for level in range(shape.depth):
        total += (shape.layers[level].inputs + 1) * padded(shape.layers[level].units)
    return total


cdef inline void pack(const Shape* shape, const double* weights, real* packed) noexcept nogil:
    """Store each layer input by input, then its biases. `packed` starts as zeros."""
    cdef int level
    cdef Layer layer
    cdef Py_ssize_t unit, i
    for level in range(shape.depth):
        layer = shape.layers[level]
        for unit in range(layer.units):
            for i in range(layer.columns):
                packed[i * padded(layer.units) + unit] = <real>weights[
                    layer.offset + unit * layer.columns + i]
        packed += (layer.inputs + 1) * padded(layer.units)


cdef inline void pack_members(const Average* average, const double* weights) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(average.members):
        pack(average.shape, weights + k * average.shape.weights,
             average.packed + k * packed_reals(average.shape))


cdef inline void _softmax(real* row, Py_ssize_t units, vec* scratch) noexcept nogil:
    cdef Py_ssize_t unit
    for unit in range(units):
        scratch[unit] = splat(row[unit])
    softmax(scratch, units, 1)
    for unit in range(units):
        row[unit] = lane_of(scratch[unit], 0)


cdef inline const real* net_inputs(Layer layer, const real* packed, const real* inputs,
                                   Py_ssize_t stride, Py_ssize_t rows, real* to) noexcept nogil:
    """Write a layer's, in padded rows. Returns the next layer's weights."""
    cdef Py_ssize_t row, v, width = padded(layer.units)
    cdef const vec* biases = <const vec*>(packed + layer.inputs * width)
    cdef vec* nets
    cdef Product product = Product(
        rows=rows, columns=width, depth=layer.inputs, a=inputs, a_row=stride, a_step=1, b=packed,
        b_row=width, c=to, c_row=width, start=FROM_ZERO)
    multiply(&product)
    for row in range(rows):
        nets = <vec*>(to + row * width)
        for v in range(width // LANES):
            nets[v] = nets[v] + biases[v]
    return packed + (layer.inputs + 1) * width


cdef inline void activate_rows(const Shape* shape, int level, real* values, Py_ssize_t rows,
                               vec* scratch) noexcept nogil:
    """Replace a layer's net inputs by its outputs."""
    cdef Layer layer = shape.layers[level]
    cdef Py_ssize_t row, width = padded(layer.units)
    activate(layer.activation, <vec*>values, <vec*>values, rows * width // LANES)
    if shape.softmax and level == shape.depth - 1:
        for row in range(rows):
            _softmax(values + row * width, layer.units, scratch)


cdef inline const real* forward(const Shape* shape, const real* packed, const real* inputs,
                                Py_ssize_t rows, real* front, real* back) noexcept nogil:
    """The outputs, in padded rows, in `front` or `back`.

    Each of those has room for `rows` padded rows of the widest layer, and for a `vec` per output.
    """
    cdef Py_ssize_t stride = shape.inputs
    cdef int level
    for level in range(shape.depth):
        packed = net_inputs(shape.layers[level], packed, inputs, stride, rows, front)
        activate_rows(shape, level, front, rows, <vec*>back)
        inputs, stride = front, padded(shape.layers[level].units)
        front, back = back, front
    return inputs


cdef inline Py_ssize_t room_for(const Shape* shape, Py_ssize_t rows) noexcept nogil:
    """A third of the scratch memory that `predict_rows` needs."""
    return round_up(shape.widest, LINE_REALS) * max(min(rows, <Py_ssize_t>BLOCK_ROWS),
                                                    <Py_ssize_t>LANES)


cdef inline Py_ssize_t _finite_rows(const real* inputs, Py_ssize_t rows,
                                    Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t row, j
    cdef bint finite
    for row in range(rows):
        finite = True
        for j in range(width):
            finite &= isfinite(inputs[row * width + j]) != 0
        if not finite:
            return row
    return rows


cdef inline Py_ssize_t read_inputs(const Average* average, const double* x, Py_ssize_t rows,
                                   real* to) noexcept nogil:
    """Returns the first row that is not finite, or `rows`."""
    cdef const Encoder* encoder = &average.encoder
    cdef Py_ssize_t row, j, good, inputs = encoder.inputs
    cdef const double* block[BLOCK_ROWS]
    if encoder.plain:
        for row in range(rows):
            for j in range(inputs):
                to[row * inputs + j] = <real>(
                    (x[row * inputs + j] - encoder.centre[j]) / encoder.scale[j])
        good = _finite_rows(to, rows, inputs)
        if good == rows or average.complete:
            return good
    for row in range(rows):
        block[row] = x + row * encoder.cells
    encode(encoder, encoder.count, block, rows, to, inputs)
    return _finite_rows(to, rows, inputs)


cdef inline Py_ssize_t _predict_block(const Average* average, const double* x, Py_ssize_t rows,
                                      real* scratch, Py_ssize_t room, double* out) noexcept nogil:
    """Returns the first row that is not finite, or `rows`."""
    cdef Py_ssize_t outputs = average.shape.outputs
    cdef Py_ssize_t row, j, k, bad = read_inputs(average, x, rows, scratch)
    cdef const real* member
    cdef double* y
    for j in range(rows * outputs):
        out[j] = 0
    for k in range(average.members):
        member = forward(average.shape, average.packed + k * packed_reals(average.shape), scratch,
                         rows, scratch + room, scratch + 2 * room)
        for row in range(rows):
            for j in range(outputs):
                out[row * outputs + j] += member[row * padded(outputs) + j]
    for row in range(bad):
        y = out + row * outputs
        for j in range(outputs):
            y[j] = y[j] / average.members * average.output_scale[j] + average.output_centre[j]
            if not isfinite(y[j]):
                return row
    return bad


cdef inline Py_ssize_t predict_rows(const Average* average, const double* x, Py_ssize_t first,
                                    Py_ssize_t end, real* scratch, Py_ssize_t room,
                                    double* out) noexcept nogil:
    """Returns the first row that is not finite, or `end`."""
    cdef Py_ssize_t rows, good
    while first < end:
        rows = min(<Py_ssize_t>BLOCK_ROWS, end - first)
        good = _predict_block(average, x + first * average.encoder.cells, rows, scratch, room,
                              out + first * average.shape.outputs)
        first += good
        if good < rows:
            break
    return first
