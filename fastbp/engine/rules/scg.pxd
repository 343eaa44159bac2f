# Scaled conjugate gradient (Møller, 1993). An iteration takes two epochs: a short probe that
# measures the curvature along the direction, then the step.

from fastbp.engine.algebra cimport Secant, copy_where, descend, dot, secant
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport (
    REAL_EPSILON, at_most, equal, is_finite, less, mask, maximum, mul_add, real, splat,
    square_root, vec, where,
)

cdef struct Settings:
    real sigma, first_damping

cdef struct State:
    vec probing  # 1 if the proposal is a probe, 0 if it is a step
    vec error  # at the base
    vec slope, length2, curvature  # d·g, d·d and d·Hd at the base; steps go along -d
    vec damping
    vec iterations  # since the direction was last reset


cdef inline mask _judge_step(Search* search, State* state, mask stepped) noexcept nogil:
    """Adjust the damping by how well the quadratic model did; say where the error fell."""
    cdef vec bend = mul_add(state.damping, state.length2, state.curvature)
    cdef vec agreement = splat(2) * (state.error - search.error) / (search.rate * state.slope)
    cdef vec damping = state.damping
    agreement = where(is_finite(agreement), agreement, splat(-9))
    damping = where(at_most(splat(0.75), agreement), splat(0.25) * damping, damping)
    damping = where(less(agreement, splat(0.25)),
                    damping + bend * (splat(1) - agreement) / state.length2, damping)
    state.damping = where(stepped, damping, state.damping)
    return stepped & at_most(splat(0), agreement)


cdef inline void _turn(Search* search, State* state, mask moved) noexcept nogil:
    """Make the proposal the base, and choose the next conjugate direction."""
    cdef vec* base_gradient = search.vectors[1]
    cdef vec* direction = search.vectors[2]
    cdef Secant sums = secant(&search.space, search.gradient, base_gradient)
    cdef vec iterations = state.iterations + splat(1)
    cdef mask reset = search.fresh | at_most(splat(search.space.weights), iterations)
    cdef vec beta = where(reset, splat(0), -sums.py / state.slope)
    cdef Py_ssize_t j
    copy_where(&search.space, moved, search.weights, search.vectors[0])
    copy_where(&search.space, moved, search.gradient, base_gradient)
    for j in range(search.space.vecs):
        direction[j] = where(moved, mul_add(beta, direction[j], search.gradient[j]), direction[j])
    state.iterations = where(moved, where(reset, splat(0), iterations), state.iterations)
    state.error = where(moved, search.error, state.error)
    state.slope = dot(&search.space, direction, base_gradient)
    state.length2 = dot(&search.space, direction, direction)


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Settings* settings = <const Settings*>search.settings
    cdef State* state = <State*>search.state
    cdef const vec* direction = search.vectors[2]
    cdef mask probed = equal(state.probing, splat(1)), moved
    cdef vec slope = dot(&search.space, direction, search.gradient)
    cdef vec sigma = maximum(splat(settings.sigma), square_root(splat(REAL_EPSILON)))
    cdef vec bend

    state.curvature = where(probed, (state.slope - slope) / search.rate, state.curvature)
    state.damping = where(search.fresh, splat(settings.first_damping), state.damping)
    moved = search.fresh | _judge_step(search, state, ~probed & ~search.fresh)
    _turn(search, state, moved)

    bend = mul_add(state.damping, state.length2, state.curvature)
    state.damping = where(~moved & at_most(bend, splat(0)),
                          splat(2) * (state.damping - bend / state.length2), state.damping)
    bend = mul_add(state.damping, state.length2, state.curvature)
    state.probing = where(moved, splat(1), splat(0))
    search.rate = where(moved, sigma / square_root(state.length2), state.slope / bend)
    search.settled = ~is_finite(search.rate) | equal(search.rate, splat(0))
    descend(&search.space, search.vectors[0], search.rate, direction, search.weights)


cdef inline Rule describe() noexcept nogil:
    return make_rule(propose, state_bytes=sizeof(State), vectors=3, backtracks=True)
