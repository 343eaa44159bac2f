# A network's shape. Flat weights run layer by layer and unit by unit.

from fastbp.engine.network.activation cimport Activation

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
    bint softmax  # follows the last layer, which is then linear
