# The gradient of one sample's outputs: Jᵀe, where J = ∂y/∂w and e holds the errors.

cimport fastbp.engine.online.layers as layers
from fastbp.engine.maths.simd cimport real
from fastbp.engine.online.learner cimport Learner
from fastbp.engine.online.lines cimport magnitude

cdef struct Gradient:
    # The stages hold Jᵀu, where u = e / size, so that no square overflows. For one output, u = 1.
    real size
    real power  # ‖Jᵀu‖²
    real output_power  # of the output layer's deltas


cdef inline real output_slope(const Learner* learner, Py_ssize_t unit,
                              real least_slope) noexcept nogil:
    cdef real slope = layers.output_slope(learner.stack.last, unit)
    return max(slope, least_slope) if least_slope else slope


cdef inline real _normalise(Learner* learner) noexcept nogil:
    """Divide `direction` by its largest entry, which is returned. One output's becomes 1."""
    cdef real* direction = <real*>learner.direction
    cdef real size = direction[0]
    cdef Py_ssize_t k
    if learner.outputs == 1:
        direction[0] = 1
        return size
    for k in range(learner.outputs):
        size = max(size, magnitude(direction[k]))
    if size > 0:
        for k in range(learner.outputs):
            direction[k] /= size
    return size


cdef inline Gradient backpropagate(Learner* learner, real least_slope) noexcept nogil:
    """From the errors in `direction`, which become u."""
    cdef real* deltas = <real*>learner.stack.last.delta
    cdef real size = _normalise(learner), output_power = 0
    cdef Py_ssize_t k
    for k in range(learner.outputs):
        deltas[k] = output_slope(learner, k, least_slope) * (<real*>learner.direction)[k]
        output_power += deltas[k] * deltas[k]
    return Gradient(size, layers.backward(&learner.stack, output_power), output_power)
