# Outputs of a trained network. Units lie across the lanes, so that a single row is cheap.

from fastbp.engine.maths.simd cimport (
    FROM_ZERO, LANES, Product, lane_of, multiply, real, round_up, splat, vec,
)
from fastbp.engine.network.activation cimport activate
from fastbp.engine.network.shape cimport Layer, Shape
from fastbp.engine.network.softmax cimport softmax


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


cdef inline void _softmax(real* row, Py_ssize_t units, vec* scratch) noexcept nogil:
    cdef Py_ssize_t unit
    for unit in range(units):
        scratch[unit] = splat(row[unit])
    softmax(scratch, units, 1)
    for unit in range(units):
        row[unit] = lane_of(scratch[unit], 0)


cdef inline const real* forward(const Shape* shape, const real* packed, const real* inputs,
                                Py_ssize_t rows, real* front, real* back) noexcept nogil:
    """The outputs, in padded rows, in `front` or `back`.

    Each of those has room for `rows` padded rows of the widest layer, and for a `vec` per output.
    """
    cdef Py_ssize_t width, row, v, stride = shape.inputs
    cdef int level
    cdef Layer layer
    cdef Product product
    cdef const vec* biases
    cdef vec* nets
    for level in range(shape.depth):
        layer = shape.layers[level]
        width = padded(layer.units)
        product = Product(rows=rows, columns=width, depth=layer.inputs, a=inputs, a_row=stride,
                          a_step=1, b=packed, b_row=width, c=front, c_row=width, start=FROM_ZERO)
        multiply(&product)
        biases = <const vec*>(packed + layer.inputs * width)
        for row in range(rows):
            nets = <vec*>(front + row * width)
            for v in range(width // LANES):
                nets[v] = nets[v] + biases[v]
        activate(layer.activation, <vec*>front, <vec*>front, rows * width // LANES)
        if shape.softmax and level == shape.depth - 1:
            for row in range(rows):
                _softmax(front + row * width, layer.units, <vec*>back)
        packed += (layer.inputs + 1) * width
        inputs, stride = front, width
        front, back = back, front
    return inputs
