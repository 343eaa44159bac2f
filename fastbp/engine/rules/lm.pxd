# Levenberg–Marquardt: Gauss–Newton steps, damped until the error falls. One trial at a time.

cimport fastbp.engine.maths.cholesky as cholesky
from fastbp.engine.batch.protocol cimport Rule, Trials, make_rule
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.maths.algebra cimport copy_where, descend
from fastbp.engine.maths.simd cimport (
    LINE_REALS, REAL_MAX, lane_of, lanes_of, less, mask, no_lanes, real, splat, vec,
)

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


cdef inline void propose(Trials* trials) noexcept nogil:
    cdef const Settings* settings = <const Settings*>trials.settings
    cdef State* state = <State*>trials.state
    cdef Py_ssize_t n = trials.space.weights
    cdef real* matrix = trials.scratch
    cdef real* factor = trials.scratch + n * n
    cdef vec* base = trials.vectors[0]
    cdef vec* base_gradient = trials.vectors[1]
    cdef mask moved = trials.fresh | less(trials.error, state.error)
    cdef real damping = lane_of(state.damping, 0), limit

    if lanes_of(moved):
        damping = max(damping * settings.decrease, <real>1e-20)
        state.error = trials.error
        trials.curvature(trials.problem, trials.workspace, <const real*>trials.weights, matrix)
    else:
        damping *= settings.increase
    if lanes_of(trials.fresh):
        damping = settings.first_damping
    copy_where(&trials.space, moved, trials.weights, base)
    copy_where(&trials.space, moved, trials.gradient, base_gradient)
    copy_where(&trials.space, ~moved, base_gradient, trials.gradient)

    limit = _damping_limit(matrix, n)
    while damping <= limit and not cholesky.factorise(matrix, damping, n, factor):
        damping *= max(settings.increase, <real>2)
    state.damping = splat(damping)
    trials.rate = splat(1) / state.damping
    trials.settled = no_lanes() if damping <= limit else ~no_lanes()
    if damping <= limit:
        cholesky.solve(factor, n, <real*>trials.gradient)
        descend(&trials.space, base, splat(1), trials.gradient, trials.weights)


cdef inline Rule describe(Settings settings, const Problem* problem) noexcept nogil:
    cdef Rule rule = make_rule(propose, &settings, sizeof(settings), state_bytes=sizeof(State),
                               vectors=2, backtracks=True)
    rule.scratch_reals = 2 * problem.shape.weights * problem.shape.weights + LINE_REALS
    rule.uses_curvature = True
    return rule
