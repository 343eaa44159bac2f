# Backpropagation: steepest descent at a fixed rate.

from fastbp.engine.algebra cimport descend
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport splat


cdef inline void propose(Search* search) noexcept nogil:
    search.rate = splat(search.settings[0])
    descend(&search.space, search.weights, search.rate, search.gradient, search.weights)


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=0, vectors=0, backtracks=False)
