# Normalised backpropagation on a stream. nbp_step.pxi has its equations.
#
# For several outputs, with G = JJᵀ + εI, ‖Ge‖² / eᵀGe stands for ‖∇y‖² + ε, and Jᵀe for e ∇y.

cimport fastbp.engine.online.layers as layers
cimport fastbp.engine.online.stream_step as nbp
from fastbp.engine.maths.simd cimport real
from fastbp.engine.online.gradient cimport Gradient, backpropagate, output_slope
from fastbp.engine.online.learner cimport Learner, Rule, make_rule

cdef struct Settings:
    real mu, eps, guarded
    real low, high, steepest  # an output unit's range, and its greatest slope


cdef inline real linear_rate(const void* settings, real power) noexcept nogil:
    return nbp.rate((<const Settings*>settings).mu, power, (<const Settings*>settings).eps)


cdef inline real _curvature(const Learner* learner, real gradient_power, real eps,
                            real least_slope) noexcept nogil:
    """‖Gu‖² / uᵀGu, for the errors u in `direction`."""
    cdef const real* u = <const real*>learner.direction
    cdef const real* tangent = <const real*>learner.stack.last.tangent
    cdef real along = gradient_power, moved, total = 0
    cdef Py_ssize_t k
    layers.push_forward(&learner.stack)
    for k in range(learner.outputs):
        along += eps * u[k] * u[k]
    for k in range(learner.outputs):
        moved = (output_slope(learner, k, least_slope) * tangent[k] + eps * u[k]) / along
        total += moved * moved
    return total * along


cdef inline real update(Learner* learner, nbp.Loudness loudness) noexcept nogil:
    cdef const Settings* settings = <const Settings*>learner.settings
    cdef bint guarded = learner.guarded
    cdef real steepest = settings.steepest
    cdef real least_slope = nbp.least_slope(steepest) if guarded else 0
    cdef Gradient gradient = backpropagate(learner, least_slope)
    cdef real eps = settings.eps, curvature, eta, distance
    if guarded and gradient.output_power > 0:
        eps += nbp.regulariser(learner.guards, loudness,
                               gradient.power * (steepest * steepest / gradient.output_power))
    if not gradient.power > 0:
        return 0
    if learner.outputs == 1:
        eta = nbp.rate(settings.mu, gradient.power, eps)
    else:
        curvature = _curvature(learner, gradient.power, eps, least_slope)
        eta = nbp.rate(settings.mu, curvature, 0) if curvature > 0 else 0
    distance = eta * gradient.size
    if guarded and not nbp.is_safe(distance, gradient.power):
        return 0
    if guarded and not (nbp.is_moderate(distance * distance)
                        or layers.can_move(&learner.stack, distance)):
        return 0
    layers.move(&learner.stack, distance)
    return eta


cdef inline Rule describe(Settings settings) noexcept nogil:
    cdef Rule rule = make_rule(&settings, sizeof(settings))
    rule.guarded, rule.low, rule.high = settings.guarded != 0, settings.low, settings.high
    return rule
