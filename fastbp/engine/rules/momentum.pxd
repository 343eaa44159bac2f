# Momentum and adaptive backpropagation (MBP and ABP): one loop, which rejects steps that raise
# the error too much.

from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport at_most, equal, less, mask, mul_sub, real, splat, vec, where

cdef struct Settings:
    real rate, momentum, grow, shrink, max_increase

cdef struct State:
    vec error  # at the last accepted point
    vec momentum  # in the step under test


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Settings* settings = <const Settings*>search.settings
    cdef State* state = <State*>search.state
    cdef vec* base = search.vectors[0]
    cdef vec* base_gradient = search.vectors[1]
    cdef vec* step = search.vectors[2]
    cdef vec highest = state.error * splat(settings.max_increase)
    cdef mask kept = search.fresh | at_most(search.error, highest)
    cdef vec factor = where(less(search.error, state.error), splat(settings.grow), splat(1))
    cdef vec rate = search.rate * where(kept, factor, splat(settings.shrink))
    cdef vec momentum = where(kept & ~search.fresh, splat(settings.momentum), splat(0))
    cdef vec pull
    cdef Py_ssize_t j

    search.stalled = ~kept & equal(state.momentum, splat(0)) & equal(rate, search.rate)
    search.rate = where(search.fresh, splat(settings.rate), rate)
    state.error = where(kept, search.error, state.error)
    state.momentum = momentum
    pull = (splat(1) - momentum) * search.rate
    for j in range(search.space.vecs):
        base[j] = where(kept, search.weights[j], base[j])
        base_gradient[j] = where(kept, search.gradient[j], base_gradient[j])
        step[j] = mul_sub(pull, base_gradient[j], where(kept, momentum * step[j], splat(0)))
        search.weights[j] = base[j] + step[j]


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=sizeof(State), vectors=3, backtracks=True)
