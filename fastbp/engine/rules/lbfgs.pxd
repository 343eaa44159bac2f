# Limited-memory BFGS (Liu and Nocedal, 1989).

cimport fastbp.engine.rules.wolfe as wolfe
from fastbp.engine.algebra cimport copy_where, descend, dot, swap
from fastbp.engine.rules.protocol cimport Rule, Search, make_rule
from fastbp.engine.simd cimport (
    equal, is_finite, lanes_of, less, mask, real, splat, square_root, vec, where,
)

cdef enum:
    MAX_MEMORY = 100
    # The vectors. Pairs (s, y) follow, latest first, with one spare pair at the end.
    BASE = 0, BASE_GRADIENT, DIRECTION, PAIRS

cdef struct State:
    wolfe.Line line
    vec scale  # of the initial inverse Hessian; zero while no pair is known
    vec inverse_sy[MAX_MEMORY]  # zero for a pair not yet known; only `memory` of them exist


cdef inline void _remember(Search* search, State* state, int memory, mask moved) noexcept nogil:
    """Put the step just accepted at the head of the pairs, where it shows positive curvature."""
    cdef vec** pairs = search.vectors + <int>PAIRS
    cdef vec* s = pairs[2 * memory]
    cdef vec* y = pairs[2 * memory + 1]
    cdef vec sy, scale
    cdef mask useful
    cdef int k
    descend(&search.space, search.weights, splat(1), search.vectors[<int>BASE], s)
    descend(&search.space, search.gradient, splat(1), search.vectors[<int>BASE_GRADIENT], y)
    sy = dot(&search.space, s, y)
    scale = sy / dot(&search.space, y, y)
    useful = moved & less(splat(0), scale) & is_finite(scale) & is_finite(splat(1) / sy)
    for k in range(2 * memory + 1, 1, -1):
        swap(&pairs[k], &pairs[k - 2])
    # The pointers have moved on for every trial, so the trials that stay put copy theirs back.
    if lanes_of(~useful):
        for k in range(2 * memory):
            copy_where(&search.space, ~useful, pairs[k + 2], pairs[k])
    for k in range(memory - 1, 0, -1):
        state.inverse_sy[k] = where(useful, state.inverse_sy[k - 1], state.inverse_sy[k])
    state.inverse_sy[0] = where(useful, splat(1) / sy, state.inverse_sy[0])
    state.scale = where(useful, scale, state.scale)


cdef inline void _precondition(Search* search, const State* state, int memory,
                               vec* q) noexcept nogil:
    """Multiply q by the inverse Hessian: the two-loop recursion."""
    cdef vec** pairs = search.vectors + <int>PAIRS
    cdef vec alpha[MAX_MEMORY]
    cdef vec beta, scale = state.scale
    cdef Py_ssize_t k
    for k in range(memory):
        alpha[k] = state.inverse_sy[k] * dot(&search.space, pairs[2 * k], q)
        descend(&search.space, q, alpha[k], pairs[2 * k + 1], q)
    if lanes_of(equal(scale, splat(0))):
        scale = where(equal(scale, splat(0)), splat(1) / square_root(dot(&search.space, q, q)),
                      scale)
    for k in range(search.space.vecs):
        q[k] = q[k] * scale
    for k in range(memory - 1, -1, -1):
        beta = state.inverse_sy[k] * dot(&search.space, pairs[2 * k + 1], q)
        descend(&search.space, q, beta - alpha[k], pairs[2 * k], q)


cdef inline void propose(Search* search) noexcept nogil:
    cdef int k, memory = <int>search.settings[0]
    cdef State* state = <State*>search.state
    cdef vec* base = search.vectors[<int>BASE]
    cdef vec* base_gradient = search.vectors[<int>BASE_GRADIENT]
    cdef vec* direction = search.vectors[<int>DIRECTION]
    cdef vec descent = dot(&search.space, direction, search.gradient)
    cdef mask moved = search.fresh | wolfe.accepts(&state.line, search.rate, search.error, descent)
    cdef mask failed = ~moved & wolfe.exhausted(&state.line), turning = moved | failed

    # A failed line search forgets the pairs and tries steepest descent, once.
    search.settled = failed & equal(state.scale, splat(0))
    if lanes_of(turning):
        _remember(search, state, memory, moved & ~search.fresh)
        state.scale = where(failed, splat(0), state.scale)
        for k in range(memory):
            state.inverse_sy[k] = where(failed, splat(0), state.inverse_sy[k])
        copy_where(&search.space, moved, search.weights, base)
        copy_where(&search.space, moved, search.gradient, base_gradient)
        copy_where(&search.space, failed, base_gradient, search.gradient)
        _precondition(search, state, memory, search.gradient)
        copy_where(&search.space, turning, search.gradient, direction)
        wolfe.begin(&state.line, turning, where(moved, search.error, state.line.error),
                    dot(&search.space, direction, base_gradient))
        search.settled = search.settled | ~less(splat(0), state.line.descent)
    search.rate = where(turning, splat(1), wolfe.next_step(&state.line))
    descend(&search.space, base, search.rate, direction, search.weights)


cdef inline Rule describe(const real* settings) noexcept nogil:
    cdef int memory = <int>settings[0]
    return make_rule(propose, state_bytes=sizeof(State) - (MAX_MEMORY - memory) * sizeof(vec),
                     vectors=PAIRS + 2 * (memory + 1), backtracks=True)
