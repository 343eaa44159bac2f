# Adaptive Barzilai–Borwein: the long or the short BB rate, under a non-monotone acceptance test.

from fastbp.engine.algebra cimport Secant, secant
from fastbp.engine.rules.interpolation cimport backtrack
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport (
    at_most, equal, is_finite, less, mask, maximum, minimum, mul_sub, real, splat, square_root,
    vec, where,
)

cdef enum:
    WINDOW = 10

cdef struct Settings:
    real first_rate, switch_ratio

cdef struct State:
    vec accepted[WINDOW]  # errors, latest first


cdef inline vec _growth(Secant sums, vec switch_ratio) noexcept nogil:
    """The next rate over the last, after an accepted step."""
    cdef mask convex = less(sums.py, splat(0))
    # The short rate over the long one is the squared cosine between s and y.
    cdef mask use_short = convex & less(sums.py * sums.py, switch_ratio * sums.pp * sums.yy)
    cdef vec growth = (where(use_short, -sums.py, sums.pp)
                       / where(convex & ~use_short, -sums.py, sums.yy))
    growth = where(convex, growth, square_root(growth))
    # A step too short to change the gradient says nothing about curvature.
    return where(is_finite(growth), growth, splat(10))


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Settings* settings = <const Settings*>search.settings
    cdef State* state = <State*>search.state
    cdef vec* base = search.vectors[0]
    cdef vec* base_gradient = search.vectors[1]
    cdef Secant sums = secant(&search.space, base_gradient, search.gradient)
    cdef vec promised = search.rate * sums.pp, worst = state.accepted[0], rate
    cdef mask kept
    cdef Py_ssize_t j

    for j in range(1, WINDOW):
        worst = maximum(worst, state.accepted[j])
    kept = search.fresh | at_most(search.error, mul_sub(splat(1e-4), promised, worst))
    rate = search.rate * where(kept, _growth(sums, splat(settings.switch_ratio)),
                               backtrack(promised, search.error - state.accepted[0]))
    rate = where(search.fresh, splat(settings.first_rate), minimum(rate, splat(1e30)))
    search.rate = rate
    search.settled = ~search.fresh & equal(promised, splat(0))

    for j in range(WINDOW - 1, 0, -1):
        state.accepted[j] = where(kept, state.accepted[j - 1], state.accepted[j])
    state.accepted[0] = where(kept, search.error, state.accepted[0])
    for j in range(search.space.vecs):
        base[j] = where(kept, search.weights[j], base[j])
        base_gradient[j] = where(kept, search.gradient[j], base_gradient[j])
        search.weights[j] = mul_sub(rate, base_gradient[j], base[j])


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=sizeof(State), vectors=2, backtracks=True)
