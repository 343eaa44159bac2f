# Levenberg–Marquardt: Gauss–Newton steps, damped until the error falls.

cimport fastbp.engine.evaluation.curvature as curvature
from fastbp.engine.batch.protocol cimport Rule, Trials, make_rule
from fastbp.engine.evaluation.problem cimport Problem
from fastbp.engine.evaluation.workspace cimport INTERLEAVED
from fastbp.engine.maths.simd cimport (
    REAL_MAX, at_most, lanes_of, less, mask, maximum, minimum, real, splat, vec, where,
)

cdef struct Settings:
    real first_damping, decrease, increase

cdef struct State:
    vec error, damping
    vec limit  # of the damping; past it, a step is too short to matter


cdef inline vec _judge(Trials* trials, curvature.System system) noexcept nogil:
    """Keep the step where the error fell, set up the next system, and return its damping."""
    cdef const Settings* settings = <const Settings*>trials.settings
    cdef State* state = <State*>trials.state
    cdef vec* base = trials.vectors[0]
    cdef vec* base_gradient = trials.vectors[1]
    cdef mask moved = trials.fresh | less(trials.error, state.error)
    cdef vec damping = where(moved, maximum(state.damping * splat(settings.decrease), splat(1e-20)),
                             state.damping * splat(settings.increase))
    cdef Py_ssize_t j
    state.error = where(moved, trials.error, state.error)
    for j in range(trials.space.vecs):
        base[j] = where(moved, trials.weights[j], base[j])
        system.x[j] = base_gradient[j] = where(moved, trials.gradient[j], base_gradient[j])
    if lanes_of(moved & trials.active):  # the other lanes get the matrix that they had
        state.limit = minimum(splat(REAL_MAX), splat(1e10) * curvature.measure(
            trials.problem, trials.work, base, system))
    return where(trials.fresh, splat(settings.first_damping), damping)


cdef inline void _step(Trials* trials, curvature.System system, vec damping) noexcept nogil:
    cdef State* state = <State*>trials.state
    cdef const vec* base = trials.vectors[0]
    cdef Py_ssize_t j
    state.damping, trials.rate = damping, splat(1) / damping
    trials.settled = ~at_most(damping, state.limit)
    for j in range(trials.space.vecs):
        trials.weights[j] = base[j] - system.x[j]


cdef inline void propose(Trials** groups, int count) noexcept nogil:
    cdef const Problem* problem = groups[0].problem
    cdef vec increase = splat(max((<const Settings*>groups[0].settings).increase, <real>2))
    cdef curvature.System systems[INTERLEAVED]
    cdef vec dampings[INTERLEAVED]
    cdef mask positive[INTERLEAVED]
    cdef mask again
    cdef int k
    for k in range(count):
        systems[k] = curvature.system_at(problem, groups[k].scratch)
        dampings[k] = _judge(groups[k], systems[k])
    curvature.factorise(problem, systems, dampings, count, positive)
    for k in range(count):  # rounding can leave a matrix with too little damping indefinite
        while True:
            again = (groups[k].active & ~positive[k]
                     & at_most(dampings[k], (<State*>groups[k].state).limit))
            if not lanes_of(again):
                break
            dampings[k] = where(again, dampings[k] * increase, dampings[k])
            curvature.factorise(problem, &systems[k], &dampings[k], 1, &positive[k])
    curvature.solve(problem, systems, count)
    for k in range(count):
        _step(groups[k], systems[k], dampings[k])


cdef inline Rule describe(Settings settings, const Problem* problem) noexcept nogil:
    cdef Rule rule = make_rule(NULL, &settings, sizeof(settings), state_bytes=sizeof(State),
                               vectors=2, backtracks=True)
    rule.propose_together, rule.scratch_vecs = propose, curvature.system_vecs(problem)
    return rule
