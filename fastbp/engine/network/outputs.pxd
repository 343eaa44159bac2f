# The output layer over one block of rows, in either layout: all that a loss sees.

from fastbp.engine.maths.simd cimport real, vec
from fastbp.engine.network.activation cimport Activation, activate_columns
from fastbp.engine.network.softmax cimport softmax

cdef struct Outputs:
    # Each array has one column of `span` vectors per unit, of which `vecs` are in use.
    vec* nets  # a loss may overwrite them
    vec* values  # set by `finish`
    const vec* targets
    const vec* row_weights
    Py_ssize_t units, span, vecs
    Activation activation
    bint softmax
    real quantile  # for the loss of that name


cdef inline void finish(const Outputs* out) noexcept nogil:
    """Turn the net inputs into the network's outputs."""
    cdef Py_ssize_t v
    activate_columns(out.activation, out.nets, out.values, out.units, out.span, out.vecs)
    for v in range(out.vecs if out.softmax else 0):
        softmax(out.values + v, out.units, out.span)
