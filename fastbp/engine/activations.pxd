# Unit activations and their derivatives.

from fastbp.engine.simd cimport (
    less, maximum, mul_sub, splat, vec, vec_logistic, vec_tanh, where,
)

# In the order of fastbp.network.ACTIVATIONS. Softmax couples a layer's units, so it is the
# caller's work: here it counts as linear.
cdef enum Activation:
    LINEAR
    TANH
    LOGISTIC
    RELU
    SOFTMAX


cdef inline vec activated(Activation kind, vec net) noexcept nogil:
    if kind == TANH:
        return vec_tanh(net)
    if kind == LOGISTIC:
        return vec_logistic(net)
    if kind == RELU:
        return maximum(splat(0), net)
    return net


cdef inline vec slope(Activation kind, vec output) noexcept nogil:
    """The derivative, from the unit's output."""
    if kind == TANH:
        return mul_sub(output, output, splat(1))
    if kind == LOGISTIC:
        return mul_sub(output, output, output)
    if kind == RELU:
        return where(less(splat(0), output), splat(1), splat(0))
    return splat(1)


cdef inline void _activate_each(Activation kind, vec* values, Py_ssize_t count) noexcept nogil:
    # One activation is a long chain of dependent instructions, so four go side by side.
    cdef vec four[4]
    cdef Py_ssize_t i, k
    for i in range(count // 4):
        for k in range(4):
            four[k] = activated(kind, values[4 * i + k])
        for k in range(4):
            values[4 * i + k] = four[k]
    for i in range(count // 4 * 4, count):
        values[i] = activated(kind, values[i])


cdef inline void activate(Activation kind, vec* values, Py_ssize_t count) noexcept nogil:
    """Replace net inputs by outputs."""
    if kind == TANH:
        _activate_each(TANH, values, count)
    elif kind == LOGISTIC:
        _activate_each(LOGISTIC, values, count)
    elif kind == RELU:
        _activate_each(RELU, values, count)


cdef inline void activate_columns(Activation kind, vec* values, Py_ssize_t columns, Py_ssize_t span,
                                  Py_ssize_t count) noexcept nogil:
    """`activate` the first `count` vectors of columns that are `span` apart."""
    cdef Py_ssize_t column
    if count == span:
        activate(kind, values, columns * span)
    else:
        for column in range(columns):
            activate(kind, values + column * span, count)


cdef inline void _scale_each(Activation kind, const vec* outputs, vec* deltas,
                             Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        deltas[i] = deltas[i] * slope(kind, outputs[i])


cdef inline void scale_by_slopes(Activation kind, const vec* outputs, vec* deltas,
                                 Py_ssize_t count) noexcept nogil:
    if kind == TANH:
        _scale_each(TANH, outputs, deltas, count)
    elif kind == LOGISTIC:
        _scale_each(LOGISTIC, outputs, deltas, count)
    elif kind == RELU:
        _scale_each(RELU, outputs, deltas, count)
