# Adam (Kingma and Ba, 2015), on the full batch.

from fastbp.engine.batch.protocol cimport Rule, Trials, make_rule
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.maths.simd cimport mul_add, mul_sub, real, splat, square_root, vec

cdef struct Settings:
    real rate, beta1, beta2, epsilon

cdef struct State:
    # 1 - beta^t: the same running means, taken of the constant 1.
    vec first_mass, second_mass


cdef inline void propose(Trials* trials) noexcept nogil:
    cdef const Settings* settings = <const Settings*>trials.settings
    cdef State* state = <State*>trials.state
    cdef vec* weights = trials.weights
    cdef const vec* gradient = trials.gradient
    cdef vec* mean = trials.vectors[0]
    cdef vec* square = trials.vectors[1]
    cdef vec first_gain = splat(1) - splat(settings.beta1)
    cdef vec second_gain = splat(1) - splat(settings.beta2)
    cdef vec correction, rate, epsilon, g, m, v
    cdef Py_ssize_t j

    state.first_mass = mul_add(first_gain, splat(1) - state.first_mass, state.first_mass)
    state.second_mass = mul_add(second_gain, splat(1) - state.second_mass, state.second_mass)
    correction = square_root(state.second_mass)
    trials.rate = splat(settings.rate)
    rate = trials.rate * correction / state.first_mass
    epsilon = splat(settings.epsilon) * correction
    for j in range(trials.space.vecs):
        g = gradient[j]
        m = mul_add(first_gain, g - mean[j], mean[j])
        v = mul_add(second_gain, mul_add(g, g, -square[j]), square[j])
        mean[j] = m
        square[j] = v
        weights[j] = mul_sub(rate, m / (square_root(v) + epsilon), weights[j])


cdef inline Rule describe(Settings settings, const Problem* problem) noexcept nogil:
    return make_rule(propose, &settings, sizeof(settings), state_bytes=sizeof(State),
                     vectors=2, backtracks=False)
