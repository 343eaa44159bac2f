# Initial weights, as a function of the seed, the trial and the restart alone.

from libc.math cimport sqrt
from libc.stdint cimport uint64_t

from fastbp.engine.network.shape cimport Layer, Shape

cdef extern from "philox.h" nogil:
    void philox(uint64_t seed, uint64_t* words) noexcept

cdef enum:
    # fastbp.network.initial writes the recipe. For each layer it holds these two numbers,
    # then a stretch and a centre for each input.
    NORMALISE, SIZE, RANGES


cdef inline Py_ssize_t recipe_length(const Shape* shape) noexcept nogil:
    cdef Py_ssize_t length = 0
    cdef int level
    for level in range(shape.depth):
        length += RANGES + 2 * shape.layers[level].inputs
    return length


cdef inline void uniform(uint64_t seed, uint64_t trial, uint64_t restart, Py_ssize_t count,
                         double* to) noexcept nogil:
    """Numbers from (-1, 1), none of them zero."""
    cdef uint64_t words[4]
    cdef Py_ssize_t block, j
    for block in range((count + 3) // 4):
        words[0], words[1], words[2], words[3] = block, restart, trial, 0
        philox(seed, words)
        for j in range(min(4, count - 4 * block)):
            to[4 * block + j] = <long long>(words[j] >> 11 | 1) / 4503599627370496.0 - 1


cdef inline void _shape_unit(Layer layer, const double* recipe, double size,
                             double* unit) noexcept nogil:
    cdef const double* ranges = recipe + <int>RANGES
    cdef double factor = size, squares = 0, shift = 0
    cdef Py_ssize_t i
    if recipe[<int>NORMALISE]:
        for i in range(layer.inputs):
            squares += unit[i] * unit[i]
        factor /= sqrt(squares)
    for i in range(layer.inputs):
        unit[i] *= factor * ranges[2 * i]
        shift += unit[i] * ranges[2 * i + 1]
    if layer.columns > layer.inputs:
        unit[layer.inputs] = unit[layer.inputs] * size - shift


cdef inline void draw(const Shape* shape, const double* recipe, const double* first_size,
                      uint64_t seed, uint64_t trial, uint64_t restart,
                      double* weights) noexcept nogil:
    """`first_size`, unless NULL, takes the place of the recipe's size for the first layer."""
    cdef double size
    cdef int level
    cdef Layer layer
    cdef Py_ssize_t unit
    uniform(seed, trial, restart, shape.weights, weights)
    for level in range(shape.depth):
        layer = shape.layers[level]
        size = first_size[0] if level == 0 and first_size != NULL else recipe[<int>SIZE]
        for unit in range(layer.units):
            _shape_unit(layer, recipe, size, weights + layer.offset + unit * layer.columns)
        recipe += RANGES + 2 * layer.inputs
