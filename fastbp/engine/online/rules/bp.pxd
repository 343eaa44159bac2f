# Online backpropagation at a fixed rate: Δw = rate · Jᵀe. On one linear unit it is LMS.

cimport fastbp.engine.online.layers as layers
cimport fastbp.engine.online.stream as stream
from fastbp.engine.maths.simd cimport real
from fastbp.engine.online.gradient cimport Gradient, backpropagate
from fastbp.engine.online.guards cimport Loudness
from fastbp.engine.online.learner cimport Block, Learner, Rule, make_rule

cdef struct Settings:
    real rate


cdef inline real _rate(const void* settings, real power) noexcept nogil:
    return (<const Settings*>settings).rate


cdef inline real update(Learner* learner, Loudness loudness) noexcept nogil:
    cdef Gradient gradient = backpropagate(learner, 0)
    cdef real rate = _rate(learner.settings, gradient.power)
    if not gradient.power > 0:
        return 0
    layers.move(&learner.stack, rate * gradient.size)
    return rate


cdef inline Py_ssize_t learn(Learner* learner, Block block) noexcept nogil:
    if stream.is_bare_linear_unit(learner):
        return stream.learn_linear_unit(learner, block, _rate)
    return stream.learn_each(learner, block, update)


cdef inline Rule describe(Settings settings) noexcept nogil:
    return make_rule(learn, &settings, sizeof(settings))
