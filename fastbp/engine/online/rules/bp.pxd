# Online backpropagation at a fixed rate: Δw = rate · Jᵀe. On one linear unit it is LMS.

cimport fastbp.engine.online.layers as layers
from fastbp.engine.maths.simd cimport real
from fastbp.engine.online.gradient cimport Gradient, backpropagate
from fastbp.engine.online.learner cimport Learner, Rule, make_rule
from fastbp.engine.online.stream_step cimport Loudness

cdef struct Settings:
    real rate


cdef inline real linear_rate(const void* settings, real power) noexcept nogil:
    return (<const Settings*>settings).rate


cdef inline real update(Learner* learner, Loudness loudness) noexcept nogil:
    cdef Gradient gradient = backpropagate(learner, 0)
    cdef real rate = linear_rate(learner.settings, gradient.power)
    if not gradient.power > 0:
        return 0
    layers.move(&learner.stack, rate * gradient.size)
    return rate


cdef inline Rule describe(Settings settings) noexcept nogil:
    return make_rule(&settings, sizeof(settings))
