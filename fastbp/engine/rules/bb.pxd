# Barzilai–Borwein backpropagation (BBP) and its restarting form (R-BBP), after Plagianakos,
# Sotiropoulos and Vrahatis.

from fastbp.engine.algebra cimport Secant, descend, secant, swap
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport (
    absolute, at_most, equal, is_finite, less, real, splat, vec, where,
)

cdef struct Settings:
    real max_growth  # infinite for no cap
    real first_rate
    real tolerance  # zero for no restarts


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Settings* settings = <const Settings*>search.settings
    cdef Secant sums = secant(&search.space, search.vectors[0], search.gradient)
    cdef vec last = search.rate, cap = splat(settings.max_growth)
    cdef vec growth = -sums.pp / sums.py  # η / last, where η = s·s / s·y
    cdef vec rate = last * where(at_most(absolute(growth), cap), growth, cap)

    if settings.tolerance > 0:
        search.restart = ~search.fresh & (
            less(absolute(last * sums.py), splat(settings.tolerance) * search.error)
            | ~is_finite(growth) | ~is_finite(search.error))
    else:
        search.settled = ~search.fresh & (equal(sums.pp, splat(0)) | equal(rate, splat(0)))
    search.rate = where(search.fresh, splat(settings.first_rate), rate)
    descend(&search.space, search.weights, search.rate, search.gradient, search.weights)
    swap(&search.vectors[0], &search.gradient)


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=0, vectors=1, backtracks=False)
