# Limited-memory BFGS (Liu and Nocedal, 1989).

cimport fastbp.engine.batch.wolfe as wolfe
from fastbp.engine.batch.protocol cimport Rule, Trials, make_rule
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.maths.algebra cimport copy_where, descend, dot, swap
from fastbp.engine.maths.simd cimport (
    equal, is_finite, lanes_of, less, mask, real, splat, square_root, vec, where,
)

cdef enum:
    MAX_MEMORY = 100
    # The vectors. Pairs (s, y) follow, latest first, with one spare pair at the end.
    BASE = 0, BASE_GRADIENT, DIRECTION, PAIRS

cdef struct Settings:
    real memory

cdef struct State:
    wolfe.Line line
    vec scale  # of the initial inverse Hessian; zero while no pair is known
    vec inverse_sy[MAX_MEMORY]  # zero for a pair not yet known; only `memory` of them exist


cdef inline void _remember(Trials* trials, State* state, int memory, mask moved) noexcept nogil:
    """Put the step just accepted at the head of the pairs, where it shows positive curvature."""
    cdef vec** pairs = trials.vectors + <int>PAIRS
    cdef vec* s = pairs[2 * memory]
    cdef vec* y = pairs[2 * memory + 1]
    cdef vec sy, scale
    cdef mask useful
    cdef int k
    descend(&trials.space, trials.weights, splat(1), trials.vectors[<int>BASE], s)
    descend(&trials.space, trials.gradient, splat(1), trials.vectors[<int>BASE_GRADIENT], y)
    sy = dot(&trials.space, s, y)
    scale = sy / dot(&trials.space, y, y)
    useful = moved & less(splat(0), scale) & is_finite(scale) & is_finite(splat(1) / sy)
    for k in range(2 * memory + 1, 1, -1):
        swap(&pairs[k], &pairs[k - 2])
    # The pointers have moved on for every trial, so the trials that stay put copy theirs back.
    if lanes_of(~useful):
        for k in range(2 * memory):
            copy_where(&trials.space, ~useful, pairs[k + 2], pairs[k])
    for k in range(memory - 1, 0, -1):
        state.inverse_sy[k] = where(useful, state.inverse_sy[k - 1], state.inverse_sy[k])
    state.inverse_sy[0] = where(useful, splat(1) / sy, state.inverse_sy[0])
    state.scale = where(useful, scale, state.scale)


cdef inline void _precondition(Trials* trials, const State* state, int memory,
                               vec* q) noexcept nogil:
    """Multiply q by the inverse Hessian: the two-loop recursion."""
    cdef vec** pairs = trials.vectors + <int>PAIRS
    cdef vec alpha[MAX_MEMORY]
    cdef vec beta, scale = state.scale
    cdef Py_ssize_t k
    for k in range(memory):
        alpha[k] = state.inverse_sy[k] * dot(&trials.space, pairs[2 * k], q)
        descend(&trials.space, q, alpha[k], pairs[2 * k + 1], q)
    if lanes_of(equal(scale, splat(0))):
        scale = where(equal(scale, splat(0)), splat(1) / square_root(dot(&trials.space, q, q)),
                      scale)
    for k in range(trials.space.vecs):
        q[k] = q[k] * scale
    for k in range(memory - 1, -1, -1):
        beta = state.inverse_sy[k] * dot(&trials.space, pairs[2 * k + 1], q)
        descend(&trials.space, q, beta - alpha[k], pairs[2 * k], q)


cdef inline void propose(Trials* trials) noexcept nogil:
    cdef int k, memory = <int>(<const Settings*>trials.settings).memory
    cdef State* state = <State*>trials.state
    cdef vec* base = trials.vectors[<int>BASE]
    cdef vec* base_gradient = trials.vectors[<int>BASE_GRADIENT]
    cdef vec* direction = trials.vectors[<int>DIRECTION]
    cdef vec descent = dot(&trials.space, direction, trials.gradient)
    cdef mask moved = trials.fresh | wolfe.accepts(&state.line, trials.rate, trials.error, descent)
    cdef mask failed = ~moved & wolfe.exhausted(&state.line), turning = moved | failed

    # A failed line search forgets the pairs and tries steepest descent, once.
    trials.settled = failed & equal(state.scale, splat(0))
    if lanes_of(turning):
        _remember(trials, state, memory, moved & ~trials.fresh)
        state.scale = where(failed, splat(0), state.scale)
        for k in range(memory):
            state.inverse_sy[k] = where(failed, splat(0), state.inverse_sy[k])
        copy_where(&trials.space, moved, trials.weights, base)
        copy_where(&trials.space, moved, trials.gradient, base_gradient)
        copy_where(&trials.space, failed, base_gradient, trials.gradient)
        _precondition(trials, state, memory, trials.gradient)
        copy_where(&trials.space, turning, trials.gradient, direction)
        wolfe.begin(&state.line, turning, where(moved, trials.error, state.line.error),
                    dot(&trials.space, direction, base_gradient))
        trials.settled = trials.settled | ~less(splat(0), state.line.descent)
    trials.rate = where(turning, splat(1), wolfe.next_step(&state.line))
    descend(&trials.space, base, trials.rate, direction, trials.weights)


cdef inline Rule describe(Settings settings, const Problem* problem) noexcept nogil:
    cdef int memory = <int>settings.memory
    return make_rule(propose, &settings, sizeof(settings),
                     state_bytes=sizeof(State) - (MAX_MEMORY - memory) * sizeof(vec),
                     vectors=PAIRS + 2 * (memory + 1), backtracks=True)
