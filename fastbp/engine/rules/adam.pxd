# Adam (Kingma and Ba, 2015), on the full batch.

from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport mul_add, mul_sub, real, splat, square_root, vec

cdef struct Settings:
    real rate, beta1, beta2, epsilon

cdef struct State:
    # 1 - beta^t: the same running means, taken of the constant 1.
    vec first_mass, second_mass


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Settings* settings = <const Settings*>search.settings
    cdef State* state = <State*>search.state
    cdef vec* weights = search.weights
    cdef const vec* gradient = search.gradient
    cdef vec* mean = search.vectors[0]
    cdef vec* square = search.vectors[1]
    cdef vec first_gain = splat(1) - splat(settings.beta1)
    cdef vec second_gain = splat(1) - splat(settings.beta2)
    cdef vec correction, rate, epsilon, g, m, v
    cdef Py_ssize_t j

    state.first_mass = mul_add(first_gain, splat(1) - state.first_mass, state.first_mass)
    state.second_mass = mul_add(second_gain, splat(1) - state.second_mass, state.second_mass)
    correction = square_root(state.second_mass)
    search.rate = splat(settings.rate)
    rate = search.rate * correction / state.first_mass
    epsilon = splat(settings.epsilon) * correction
    for j in range(search.space.vecs):
        g = gradient[j]
        m = mul_add(first_gain, g - mean[j], mean[j])
        v = mul_add(second_gain, mul_add(g, g, -square[j]), square[j])
        mean[j] = m
        square[j] = v
        weights[j] = mul_sub(rate, m / (square_root(v) + epsilon), weights[j])


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=sizeof(State), vectors=2, backtracks=False)
