# Levenberg–Marquardt: Gauss–Newton steps, damped until the error falls. One trial at a time.

cimport fastbp.engine.cholesky as cholesky
from fastbp.engine.algebra cimport copy_where, descend
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport (
    LINE_REALS, REAL_MAX, lane_of, lanes_of, less, mask, no_lanes, real, splat, vec,
)
from fastbp.engine.task cimport Task

cdef struct Settings:
    real first_damping, decrease, increase

cdef struct State:
    vec error, damping


cdef inline real _damping_limit(const real* matrix, Py_ssize_t n) noexcept nogil:
    """Past this, a step is too short to matter."""
    cdef double largest = 1
    cdef Py_ssize_t j
    for j in range(n):
        largest = max(largest, matrix[j * n + j])
    return <real>min(1e10 * largest, REAL_MAX)


cdef inline void propose(Search* search) noexcept nogil:
    cdef const Settings* settings = <const Settings*>search.settings
    cdef State* state = <State*>search.state
    cdef Py_ssize_t n = search.space.weights
    cdef real* matrix = search.scratch
    cdef real* factor = search.scratch + n * n
    cdef vec* base = search.vectors[0]
    cdef vec* base_gradient = search.vectors[1]
    cdef mask moved = search.fresh | less(search.error, state.error)
    cdef real damping = lane_of(state.damping, 0), limit

    if lanes_of(moved):
        damping = max(damping * settings.decrease, <real>1e-20)
        state.error = search.error
        search.curvature(search.task, search.workspace, <const real*>search.weights, matrix)
    else:
        damping *= settings.increase
    if lanes_of(search.fresh):
        damping = settings.first_damping
    copy_where(&search.space, moved, search.weights, base)
    copy_where(&search.space, moved, search.gradient, base_gradient)
    copy_where(&search.space, ~moved, base_gradient, search.gradient)

    limit = _damping_limit(matrix, n)
    while damping <= limit and not cholesky.factorise(matrix, damping, n, factor):
        damping *= max(settings.increase, <real>2)
    state.damping = splat(damping)
    search.rate = splat(1) / state.damping
    search.settled = no_lanes() if damping <= limit else ~no_lanes()
    if damping <= limit:
        cholesky.solve(factor, n, <real*>search.gradient)
        descend(&search.space, base, splat(1), search.gradient, search.weights)


cdef inline Rule describe(const Task* task) noexcept nogil:
    cdef Rule rule = make_rule(propose, state_bytes=sizeof(State), vectors=2, backtracks=True)
    rule.scratch_reals = 2 * task.shape.weights * task.shape.weights + LINE_REALS
    rule.uses_curvature = True
    return rule
